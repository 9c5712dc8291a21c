"""Timed images and scans as sensors recorded them, and their way to a frame."""
