"""A camera and its LiDAR: where points land, and how images are undistorted to match."""

import contextlib
import dataclasses
import functools
from typing import Any

import cv2
import numpy as np

from dcjax.console import say
from dcjax.errors import InputError, naming
from dcjax.geometry import projection, rig_check
from dcjax.geometry.rig_check import Declared

MIN_RANGE = 0.3  # Metres. Nearer returns come from the LiDAR's own housing, or dirt on its window.


@dataclasses.dataclass(frozen=True, eq=False)
class Calibration:
    """One camera and one LiDAR.

    Attributes:
        intrinsics: The (3, 3) camera matrix in pixels, with pixel centres at whole numbers.
        lidar_to_camera: (4, 4), from the LiDAR's axes to x right, y down, z forward, in metres.
        distortion: OpenCV's distortion coefficients; empty for none.
        fisheye: Whether the coefficients are those of OpenCV's fisheye (equidistant) model.
        size: Height and width of the images that the intrinsics are for, if known.
        declared: What the user says is unusual about the rig.
        origin: Where the calibration came from, for error messages.
    """

    intrinsics: np.ndarray
    lidar_to_camera: np.ndarray
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    size: tuple[int, int] | None = None
    declared: Declared = dataclasses.field(default_factory=Declared)
    origin: str = ""

    @property
    def is_distorted(self) -> bool:
        return self.fisheye or any(self.distortion)

    @property
    def mount(self) -> tuple[float, float, float]:
        """The LiDAR's position in metres right of, above and ahead of the camera."""
        right, down, ahead = self.lidar_to_camera[:3, 3].tolist()
        return right, -down, ahead

    def _named(self) -> contextlib.AbstractContextManager[None]:
        return naming(f"with {self.origin}") if self.origin else contextlib.nullcontext()

    def check_size(self, size: tuple[int, int]) -> None:
        """Refuses an image's height and width if the intrinsics are for another."""
        with self._named():
            if self.size and tuple(self.size) != tuple(size):
                raise InputError(
                    f"the image is {size[1]} wide and {size[0]} high, but the calibration is for "
                    f"images {self.size[1]} wide and {self.size[0]} high"
                )
            rig_check.check_camera_matrix(self.intrinsics)
            rig_check.check_image_size(self.intrinsics, size, self.declared, stated=bool(self.size))

    def undistorted(self, size: tuple[int, int], width: int = 0) -> "Calibration":
        """The calibration of what `rectify` makes of images of `size`, `width` pixels wide."""
        if size is None:
            raise InputError("the calibration states no image size; pass image.shape[:2]")
        self.check_size(size)
        if width > size[1]:
            raise InputError(f"is {size[1]} pixels wide, less than the {width} asked for")
        new = (max(1, round(size[0] * width / size[1])), width) if width else size
        intrinsics = projection.resizing(size, new) @ self.intrinsics
        return dataclasses.replace(
            self, intrinsics=intrinsics, distortion=(), fisheye=False, size=new
        )

    def rectify(self, image: np.ndarray, width: int = 0) -> np.ndarray:
        """The image without distortion, and shrunk to `width` pixels if that is given."""
        size = self.undistorted(image.shape[:2], width).size
        assert size is not None
        if self.is_distorted:
            image = cv2.remap(image, *_maps(self, image.shape[:2]), cv2.INTER_LINEAR)
        return cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA)

    def project(self, points: np.ndarray, min_range: float = MIN_RANGE) -> tuple[np.ndarray, int]:
        """Checks the rig against a scan, and projects the scan into the undistorted image.

        Args:
            points: (N, 3) metres in the LiDAR's axes. Those that are not finite or at the origin
                are lost pulses, and are dropped.
            min_range: Points nearer to the LiDAR than this many metres are left out.

        Returns:
            (H, W) float32 metres along the optical axis, with the nearest point at each pixel and
            0 where none lands; and the number of points that were nearer than `min_range`.
        """
        if self.size is None:
            raise InputError("the calibration states no image size; use undistorted(size) first")
        if not min_range >= 0:
            raise InputError(f"the minimum range must be 0 or more metres, not {min_range}")
        self.check_size(self.size)
        ranges = np.sqrt(np.einsum("ij,ij->i", points, points, dtype=float))
        returned = np.isfinite(ranges) & (ranges > 0)
        kept = points.compress(returned & (ranges >= min_range), 0)
        too_near = int(returned.sum()) - len(kept)
        if too_near and not len(kept):
            raise InputError(
                f"all {too_near} points are within {min_range:g} m of the LiDAR. Points must be in "
                "metres; if the scene is that near, lower --min-range"
            )
        with self._named():
            rig_check.check_rig(self.lidar_to_camera, kept, self.declared)
            depth = projection.project(kept, self.intrinsics, self.lidar_to_camera, self.size)
            if len(kept) and not depth.any():
                raise InputError(
                    f"none of {len(kept)} points lands in the image. Is the transform inverted or "
                    "for another camera, or are the units wrong (metres, and pixels of this size)?"
                )
        return depth, too_near


def project(
    points: np.ndarray,
    intrinsics: np.ndarray,
    lidar_to_camera: np.ndarray,
    size: tuple[int, int],
    *,
    min_range: float = MIN_RANGE,
    **declared: Any,
) -> np.ndarray:
    """Projects a scan into a pinhole camera, after checking that the rig can be right.

    Args:
        points: (N, 3) metres; further columns are ignored. Points that are not finite or not in
            view are dropped, but it is an error if none is left.
        intrinsics: The (3, 3) camera matrix, with pixel centres at whole numbers.
        lidar_to_camera: (4, 4) or (3, 4), to x right, y down, z forward, in metres.
        size: The image's height and width.
        min_range: Points nearer to the LiDAR than this many metres are left out, and counted.
        **declared: What is unusual about the rig: `lidar_tilt`, `lidar_distance`,
            `scene_distance`, `left_handed` or `off_centre`, as in docs/calibration.md.

    Returns:
        (H, W) float32 metres along the optical axis, with the nearest point at each pixel and 0
        where none lands.
    """
    points, intrinsics, transform = map(np.asarray, (points, intrinsics, lidar_to_camera))
    shapes = points.shape, intrinsics.shape, transform.shape
    if points.ndim != 2 or shapes[0][1] < 3 or shapes[1:] not in [((3, 3), (n, 4)) for n in (3, 4)]:
        raise InputError(
            f"points, intrinsics and transform must be (N, 3), (3, 3) and (4, 4), not {shapes}"
        )
    rig = Calibration(intrinsics, transform, size=size, declared=Declared(**declared))
    depth, too_near = rig.project(points[:, :3], min_range)
    if too_near:
        say(f"{too_near} points nearer than {min_range:g} m to the LiDAR were left out.")
    return depth


@functools.lru_cache(maxsize=2)
def _maps(calibration: Calibration, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """For `cv2.remap`: where each pixel of the undistorted image lies in the distorted one."""
    make = (cv2.fisheye if calibration.fisheye else cv2).initUndistortRectifyMap
    matrix, coefficients = calibration.intrinsics, np.array(calibration.distortion or [0.0] * 4)
    column, row = make(matrix, coefficients, np.eye(3), matrix, size[::-1], cv2.CV_32FC1)
    column += matrix[0, 1] * (row - matrix[1, 2]) / matrix[1, 1]  # OpenCV leaves out the skew.
    return cv2.convertMaps(column, row, cv2.CV_16SC2)
