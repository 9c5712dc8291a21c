"""Point clouds and cameras."""
