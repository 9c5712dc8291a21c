"""Procedural scenes, seen by a camera and by a LiDAR from its own position."""
