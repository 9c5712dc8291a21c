"""IP-Basic (Ku et al., CRV 2018) as in its paper: fast fill, extrapolation, Gaussian blur."""

import cv2
import numpy as np

_VALID = 0.1
_DIAMOND = (np.abs(np.mgrid[-2:3, -2:3]).sum(0) <= 2).astype(np.uint8)


def _fill_empty(nearness: np.ndarray, size: int) -> np.ndarray:
    return np.where(nearness < _VALID, cv2.dilate(nearness, np.ones((size, size))), nearness)


def ip_basic(sparse: np.ndarray) -> np.ndarray:
    """Completes float32 (H, W) metres without an image. Columns far from any point stay 0."""
    # Counting back from a far plane lets dilation favour near points. The paper's is at 100 m;
    # ours recedes for a longer-range LiDAR, whose far points would otherwise vanish.
    far = np.float32(max(100, sparse.max() + 1))
    nearness = np.where(sparse > _VALID, far - sparse, np.float32(0))
    nearness = cv2.morphologyEx(cv2.dilate(nearness, _DIAMOND), cv2.MORPH_CLOSE, np.ones((5, 5)))
    nearness = _fill_empty(nearness, 7)

    rows = np.maximum(np.arange(len(sparse))[:, None], np.argmax(nearness > _VALID, 0))
    nearness = _fill_empty(np.take_along_axis(nearness, rows, 0), 31)

    nearness = cv2.medianBlur(nearness, 5)
    nearness = np.where(nearness > _VALID, cv2.GaussianBlur(nearness, (5, 5), 0), nearness)
    return np.where(nearness > _VALID, far - nearness, np.float32(0))
