"""Everything that completes frames, and the folders that store it. It imports no training code."""
