"""Stores a sparse depth map as a list of its points, to save memory."""

import numpy as np

Arrays = dict[str, np.ndarray]


def shrink(depth: np.ndarray) -> Arrays:
    """float32 (H, W) as it is or, if that is smaller, as flat positions and their depths."""
    positions = np.flatnonzero(depth > 0).astype(np.uint32)
    if 2 * len(positions) > depth.size:
        return {"map": np.ascontiguousarray(depth)}
    return {"size": np.array(depth.shape), "positions": positions, "depths": depth.take(positions)}


def expand(arrays: Arrays) -> np.ndarray:
    """The inverse of `shrink`."""
    if "map" in arrays:
        return arrays["map"]
    depth = np.zeros(arrays["size"], np.float32)
    depth.reshape(-1)[arrays["positions"]] = arrays["depths"]
    return depth
