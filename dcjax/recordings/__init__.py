"""Reads timed images and scans from folders or bags, pairs them, and makes frames of them."""
