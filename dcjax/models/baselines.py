"""The classical methods that tables show beside the models. Neither looks at the image."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from dcjax.data.source import Frame
from dcjax.models.ip_basic import ip_basic


def linear_interpolation(sparse: np.ndarray) -> np.ndarray:
    """Completes (H, W) metres linearly on Delaunay triangles, and outside them from the nearest."""
    from scipy.interpolate import griddata
    from scipy.spatial import QhullError

    # A point with points all round is in no triangle over a gap. Dense depth has few others.
    enclosed = cv2.erode((sparse > 0).astype(np.uint8), np.ones((3, 3)), borderValue=0) > 0
    corners, gaps = (sparse > 0) & ~enclosed, sparse <= 0
    points, values, depth = np.argwhere(corners), sparse[corners], sparse.astype(np.float32)
    if not (len(points) and gaps.any()):
        return depth
    try:
        depth[gaps] = griddata(points, values, np.argwhere(gaps))
    except QhullError:  # The points lie in one line.
        depth[gaps] = np.nan
    outside = np.isnan(depth)
    depth[outside] = griddata(points, values, np.argwhere(outside), "nearest")
    return depth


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
