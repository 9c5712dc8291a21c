"""Refuses a calibration that can be read but cannot be right.

A wrong calibration still gives a plausible depth map, so each check compares it with how rigs are
built. What is unusual about a real rig is `Declared`, and then checked against that instead.
"""

import math
from typing import NamedTuple

import numpy as np

from dcjax.errors import InputError

MAX_TILT = 35.0  # Degrees by which the LiDAR's tilt may differ from the declared one.
_MAX_DISTANCE = 4.0  # Metres between the sensors. From a car's rear axle to its camera it is 2.6.
_MAX_MEDIAN_RANGE = 150.0  # Metres. A street's is about 10, and a room's in centimetres 200 to 400.
_MAX_FIELD_OF_VIEW = 160.0  # Degrees, across the undistorted image.


class Declared(NamedTuple):
    """What the user says is unusual about a rig.

    Attributes:
        lidar_tilt: Degrees between the LiDAR's z axis and the image's upward direction: 180 if
            either sensor is upside down, and 90 if one lies on its side.
        lidar_distance: Metres between the sensors, if that is more than 4.
        scene_distance: Metres from the LiDAR to most of its points, if that is more than 150.
        left_handed: Whether the points have left-handed axes, which the transform mirrors.
        off_centre: Whether the principal point is far from the image's centre, as after a crop.
    """

    lidar_tilt: float = 0.0
    lidar_distance: float = 0.0
    scene_distance: float = 0.0
    left_handed: bool = False
    off_centre: bool = False


def tilt(rotation: np.ndarray) -> float:
    """Degrees between the LiDAR's z axis and the image's upward direction, which is -y."""
    return math.degrees(math.acos(np.clip(-rotation[1, 2], -1, 1)))


def check_camera_matrix(matrix: np.ndarray) -> None:
    """Refuses a (3, 3) matrix that is not a pinhole camera's."""
    (fx, skew, _), (below, fy, _), last = matrix
    zeros_in_place = not below and abs(skew) <= 0.01 * fx and last.tolist() == [0, 0, 1]
    if not (np.isfinite(matrix).all() and min(fx, fy) > 0 and zeros_in_place):
        raise InputError(
            "the camera matrix must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with positive focal "
            "lengths; is it transposed?"
        )


def check_rigid(transform: np.ndarray) -> None:
    """Refuses a (4, 4) or (3, 4) matrix that is not a rotation beside a translation."""
    if transform[3:].tolist() not in ([], [[0, 0, 0, 1]]):
        raise InputError("the transform must end in the row 0 0 0 1; is it transposed?")
    with np.errstate(all="ignore"):
        error = np.abs(transform[:3, :3] @ transform[:3, :3].T - np.eye(3)).max()
    if not (np.isfinite(transform).all() and error <= 0.02):  # Allows for numbers of two decimals.
        raise InputError("the transform's first three columns are not a rotation")


def check_image_size(
    intrinsics: np.ndarray, size: tuple[int, int], declared: Declared, *, stated: bool
) -> None:
    """Refuses intrinsics that belong to images of another height and width than `size`.

    Sky and bonnet are often cropped away, so the principal point may lie in any row if the size
    was `stated` together with the intrinsics.
    """
    (height, width), ((fx, _, cx), (_, fy, cy), _) = size, intrinsics
    across, down = abs((cx + 0.5) / width - 0.5), abs((cy + 0.5) / height - 0.5)
    if (across > 0.075 or down > (0.5 if stated else 0.1)) and not declared.off_centre:
        raise InputError(
            f"the principal point ({cx:.0f}, {cy:.0f}) is far from the centre of a "
            f"{width}x{height} image; the intrinsics seem to be for about {2 * cx:.0f}x"
            f"{2 * cy:.0f}. Scale them as the images were resized or, if they do allow for a crop, "
            "declare --off-centre"
        )
    view = 2 * math.degrees(math.atan(max(width / fx, height / fy) / 2))
    if view > _MAX_FIELD_OF_VIEW:
        raise InputError(
            f"a focal length of {min(fx, fy):.3g} gives a field of view of {view:.0f} degrees; it "
            "must be in pixels"
        )


def _too_far_apart(distance: float, why: str = "") -> InputError:
    return InputError(
        f"the transform puts the sensors {distance:.3g} m apart{why}. If its translation is in "
        "centimetres or millimetres, give metres or state --translation-unit; if the sensors are "
        f"that far apart, declare --lidar-distance {distance:.3g}"
    )


def check_transform(transform: np.ndarray, declared: Declared) -> None:
    """Refuses a (4, 4) or (3, 4) transform that is mirrored, or not in metres."""
    check_rigid(transform)
    if (np.linalg.det(transform[:3, :3]) < 0) != declared.left_handed:
        raise InputError(
            "the points are declared left-handed, but the transform does not mirror them; for "
            "CARLA's, negate its second column"
            if declared.left_handed
            else "the transform's axes are mirrored, so it is not a rotation. Check its signs or, "
            "if the points have left-handed axes as CARLA's do, declare --left-handed"
        )
    distance = float(np.linalg.norm(transform[:3, 3]))
    if distance > max(_MAX_DISTANCE, 1.25 * declared.lidar_distance):
        raise _too_far_apart(distance)


def _check_orientation(rotation: np.ndarray, directions: np.ndarray, expected: float) -> None:
    """Compares the LiDAR's tilt with the `expected` degrees, given its points' (N, 3) directions.

    Inverting an upright rig's transform lays the LiDAR on its side or its head, unless the camera
    looks along the LiDAR's -y axis: that rotation is its own inverse.
    """
    error, inverse_error = (abs(tilt(matrix) - expected) for matrix in (rotation, rotation.T))
    if error <= MAX_TILT and not (error > 12 and inverse_error < error / 3):
        return
    cause = "The transform may be inverted, or for other axes than the points have"
    if rotation[2, 2] > math.cos(math.radians(MAX_TILT)):
        # A depth camera's points rightly have z forward. A LiDAR's spread along x and y.
        x, y, z = np.square(directions).sum(0)
        if z >= max(x / 3, y) and rotation[1, 1] > math.cos(math.radians(MAX_TILT)):
            return
        cause = (
            "The transform seems to end in the camera's body axes (camera_link: x forward, z up), "
            "not in its optical frame (x right, y down, z forward)"
        )
    elif inverse_error <= MAX_TILT:
        cause = "The transform seems to be inverted: as camera to LiDAR it would fit"
    raise InputError(
        f"the LiDAR's z axis is {tilt(rotation):.0f} degrees from the image's upward direction, "
        f"not about {expected:.0f}. {cause}. If the LiDAR really is mounted so, declare its tilt "
        "in degrees with --lidar-tilt"
    )


def check_rig(transform: np.ndarray, points: np.ndarray, declared: Declared) -> None:
    """Refuses a LiDAR-to-camera transform that is inverted, or in other units or axes than a scan.

    Args:
        transform: (4, 4) or (3, 4).
        points: The scan's (N, 3) finite points, without the origin.
        declared: What is unusual about the rig.
    """
    check_transform(transform, declared)
    sample = points[:: len(points) // 5000 | 1].astype(float)  # An odd step meets every beam.
    ranges = np.linalg.norm(sample, axis=1)
    _check_orientation(transform[:3, :3], sample / ranges[:, None], declared.lidar_tilt)
    if not len(points):
        return
    if (median := np.median(ranges)) > max(_MAX_MEDIAN_RANGE, 2 * declared.scene_distance):
        raise InputError(
            f"the scan's median range is {median:.0f} m. Points must be in metres and in the "
            "LiDAR's own axes; if the scene is that far away, declare --scene-distance"
        )
    distance = float(np.linalg.norm(transform[:3, 3]))
    if distance > max(1, 1.25 * declared.lidar_distance, np.percentile(ranges, 90)):
        raise _too_far_apart(distance, ", which is beyond nine tenths of the scan")
