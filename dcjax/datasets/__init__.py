"""One reader for each data set, and the registry that recognises them."""
