"""Frames, the sources that give them, and the batches made from them."""
