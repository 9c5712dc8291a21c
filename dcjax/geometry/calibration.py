"""A camera and its LiDAR: where points land, and how images are made to match."""

import dataclasses
import functools

import cv2
import numpy as np

from dcjax.errors import InputError
from dcjax.geometry import projection


def project(
    points: np.ndarray, intrinsics: np.ndarray, lidar_to_camera: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """Projects a scan into a pinhole camera; the nearest point wins a pixel.

    Args:
        points: (N, 3) metres; further columns are ignored. Points that are not finite or not in
            view are dropped, but if that is all of them, something is wrong and this says so.
        intrinsics: (3, 3), with pixel centres at whole numbers.
        lidar_to_camera: (4, 4) or (3, 4), to x right, y down, z forward.
        size: Height and width.

    Returns:
        (H, W) float32 metres along the optical axis, 0 where no point lands.
    """
    points, intrinsics, transform = map(np.asarray, (points, intrinsics, lidar_to_camera))
    shapes = points.shape, intrinsics.shape, transform.shape
    if points.ndim != 2 or shapes[0][1] < 3 or shapes[1:] not in [((3, 3), (n, 4)) for n in (3, 4)]:
        raise InputError(
            f"points, intrinsics and transform must be (N, 3), (3, 3), (4, 4): {shapes}"
        )
    depth = projection.project(points[:, :3], intrinsics, transform, size)
    if len(points) and not depth.any():
        raise InputError(
            f"none of {len(points)} points lands in the image. Is the transform inverted (it must "
            "go from LiDAR to camera), or are the units wrong (metres, and pixels of this size)?"
        )
    return depth


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """One camera and one LiDAR.

    Attributes:
        intrinsics: (3, 3) pixels.
        lidar_to_camera: (4, 4), from the LiDAR's axes to x right, y down, z forward, in metres.
        distortion: OpenCV's coefficients; empty for none.
        fisheye: Whether those are of OpenCV's fisheye (equidistant) model.
        size: Height and width of the images that it is for, if known.
    """

    intrinsics: np.ndarray
    lidar_to_camera: np.ndarray
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    size: tuple[int, int] | None = None

    @property
    def is_distorted(self) -> bool:
        return self.fisheye or any(self.distortion)

    @property
    def mount(self) -> tuple[float, float, float]:
        """The LiDAR's position in metres right of, above and ahead of the camera."""
        right, down, ahead = self.lidar_to_camera[:3, 3].tolist()
        return right, -down, ahead

    def undistorted(self, size: tuple[int, int], width: int = 0) -> "Calibration":
        """The pinhole camera that `rectify` turns images of `size` into, `width` pixels wide."""
        if self.size not in (None, size):
            raise InputError(
                f"is {size[1]} wide and {size[0]} high, but the calibration is for images "
                f"{self.size[1]} wide and {self.size[0]} high"
            )
        if width > size[1]:
            raise InputError(f"is {size[1]} pixels wide, less than the {width} asked for")
        new = (max(1, round(size[0] * width / size[1])), width) if width else size
        scaling = projection.resizing(size, new)
        return Calibration(scaling @ self.intrinsics, self.lidar_to_camera, size=new)

    def rectify(self, image: np.ndarray, width: int = 0) -> np.ndarray:
        """The image without distortion, and `width` pixels wide if that is given."""
        size = self.undistorted(image.shape[:2], width).size
        assert size is not None
        if self.is_distorted:
            image = cv2.remap(image, *_maps(self, image.shape[:2]), cv2.INTER_LINEAR)
        return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)


@functools.lru_cache(maxsize=2)
def _maps(calibration: Calibration, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    make = (cv2.fisheye if calibration.fisheye else cv2).initUndistortRectifyMap
    matrix, coefficients = calibration.intrinsics, np.array(calibration.distortion or [0.0] * 4)
    return make(matrix, coefficients, np.eye(3), matrix, size[::-1], cv2.CV_16SC2)
