"""What a LiDAR beside the camera sees, and where its points then land in the image.

A `mount` is the LiDAR's position in metres right of, above and ahead of the camera. Both look the
same way, and the LiDAR's view is a depth map with the camera's intrinsics.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from dcjax.geometry.projection import lift, project

_SKY = np.float32(1e4)  # Metres. The sky is a background too, though it returns nothing.


def to_camera(view: np.ndarray, intrinsics: np.ndarray, mount: Sequence[float]) -> np.ndarray:
    """Moves the points of a LiDAR's view (H, W) into the image.

    Occlusion is not tested, so background points land on the foreground as they do on real rigs.
    """
    right, up, ahead = mount
    shift = np.c_[np.eye(3), (right, -up, ahead)]
    return project(lift(view, intrinsics), intrinsics, shift, view.shape)


def imagine_lidar_view(
    depth: np.ndarray, intrinsics: np.ndarray, mount: Sequence[float]
) -> np.ndarray:
    """The LiDAR's view, from the camera's dense depth (H, W) alone.

    Moving the depth map opens gaps where the LiDAR sees what the camera cannot. The background
    beside each gap is taken to continue through it.
    """
    view = to_camera(np.where(depth > 0, depth, _SKY), intrinsics, [-axis for axis in mount])
    for size in (3, 7, 15, 31, 63, 127):
        # A window that closes a gap reaches both of its sides, so its maximum is the background.
        closed = cv2.morphologyEx(
            (view > 0).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((size, size))
        )
        view = np.where(
            (view == 0) & (closed > 0), cv2.dilate(view, np.ones((2 * size - 1,) * 2)), view
        )
    return view * (view < _SKY / 2)
