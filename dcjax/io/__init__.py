"""Readers and writers of single files: images, depth maps, point clouds, calibrations, weights."""
