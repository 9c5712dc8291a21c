"""Which pixels of a completed frame become a point cloud."""

import numpy as np

from dcjax.errors import InputError
from dcjax.geometry.flying_pixels import flying_pixels
from dcjax.geometry.projection import lift

_CLOUD_CONFIDENCE = 0.5


def check_min_confidence(min_confidence: float | None) -> None:
    if not 0 <= (min_confidence or 0) <= 1:
        raise InputError(f"the minimum confidence must be between 0 and 1, not {min_confidence}")


def point_cloud(
    depth: np.ndarray, confidence: np.ndarray, intrinsics: np.ndarray, min_confidence: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) metres in the camera's axes, and the (H, W) mask of the pixels that they come from.

    Left out are pixels that hang between two surfaces, and those below `min_confidence`, which is
    0.5 unless it is given.
    """
    least = _CLOUD_CONFIDENCE if min_confidence is None else min_confidence
    kept = (confidence >= least) & (depth > 0) & ~flying_pixels(depth, intrinsics)
    return lift(depth * kept, intrinsics), kept
