"""The two stages of DCPlugin, which adapts a network from synthetic frames to real ones."""
