"""What the commands and the top-level calls do, from their arguments to their files."""
