"""Depth as ROS 2 messages: the live node, and what it shares with `complete` on a bag."""
