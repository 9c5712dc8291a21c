"""Other authors' networks, equal to their PyTorch code."""
