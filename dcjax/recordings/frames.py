"""The one way from an image and a scan, as arrays, to a frame."""

import numpy as np

from dcjax.data.source import Frame
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.io.images import to_8_bits


def make_frame(
    name: str,
    image: np.ndarray,
    points: np.ndarray,
    calibration: Calibration,
    *,
    width: int = 0,
    bits: int = 16,
    min_range: float = MIN_RANGE,
) -> tuple[Frame, int]:
    """Undistorts an image, and projects a scan into it after checking that the rig can be right.

    Args:
        name: The frame's name.
        image: (H, W, 3) RGB as the camera took it, uint8 or uint16.
        points: (N, 3) metres in the LiDAR's axes.
        calibration: The camera and the LiDAR.
        width: The frame's width in pixels; 0 keeps the image's.
        bits: How many bits a uint16 image uses, which should be the same for a whole recording.
        min_range: Points nearer to the LiDAR than this many metres are left out.

    Returns:
        The frame, and the number of points that were nearer than `min_range`.
    """
    camera = calibration.undistorted(image.shape[:2], width)
    sparse, too_near = camera.project(points, min_range)
    rgb = calibration.rectify(to_8_bits(image, bits), width)
    return Frame(name, rgb, sparse, None, camera.intrinsics), too_near
