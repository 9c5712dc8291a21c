"""The classical methods that tables show beside the models. Neither looks at the image."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dcjax.data.source import Frame
from dcjax.models.ip_basic import ip_basic


def linear_interpolation(sparse: np.ndarray) -> np.ndarray:
    """Completes (H, W) metres linearly on Delaunay triangles, and outside them from the nearest."""
    from scipy.interpolate import griddata
    from scipy.spatial import QhullError

    points, values = np.argwhere(sparse > 0), sparse[sparse > 0]
    if not len(points):
        return np.zeros_like(sparse)
    try:
        depth = griddata(points, values, tuple(np.indices(sparse.shape)))
    except QhullError:  # The points lie in one line.
        depth = np.full(sparse.shape, np.nan)
    outside = np.isnan(depth)
    depth[outside] = griddata(points, values, np.argwhere(outside), "nearest")
    return depth.astype(np.float32)


class Baseline(NamedTuple):
    """A method's name in tables, and its function from sparse to dense depth."""

    title: str
    complete: Callable[[np.ndarray], np.ndarray]

    def predict(self, frame: Frame) -> tuple[np.ndarray, None]:
        return self.complete(frame.sparse), None


BASELINES = {
    "ip_basic": Baseline("IP-Basic", ip_basic),
    "linear": Baseline("Linear interpolation", linear_interpolation),
}
