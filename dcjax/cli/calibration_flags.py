"""The flags that name a calibration, state what its files leave open, and describe the scans."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcjax.geometry.calibration import Calibration

_KINDS = "raw", "rectified"
_CAMERA_FLAGS: dict[str, dict[str, Any]] = {
    "camera": {
        "metavar": "NAME",
        "help": "which camera, if the files have several (KITTI's default: 2, the left colour one)",
    },
    "image_type": {
        "choices": _KINDS,
        "help": "which images you have, if the calibration describes both, as ROS's does",
    },
    "off_centre": {
        "action": "store_const",
        "const": True,
        "help": "the principal point really is far from the image's centre, as after a crop",
    },
}
_LIDAR_FLAGS: dict[str, dict[str, Any]] = {
    "lidar": {
        "metavar": "NAME",
        "help": "the frame that the points are in, if the files have several or call it otherwise",
    },
    "direction": {
        "choices": ("lidar_to_camera", "camera_to_lidar"),
        "help": "which way the transform moves points, if its file does not say",
    },
    "quaternion_order": {
        "choices": ("xyzw", "wxyz"),
        "help": "the order of a quaternion whose numbers have no names",
    },
    "translation_unit": {
        "choices": ("m", "cm", "mm"),
        "help": "the unit of the calibration's translations (default: m)",
    },
    "camera_frame": {
        "choices": _KINDS,
        "help": "for a camera of a ROS stereo pair: whether the transform ends in its own raw "
        "frame, or in the pair's rectified frame",
    },
    "lidar_tilt": {
        "type": float,
        "metavar": "DEGREES",
        "help": "the angle from the image's upward direction to the LiDAR's z axis: 180 if it is "
        "upside down, 90 on its side (default: 0)",
    },
    "lidar_distance": {
        "type": float,
        "metavar": "METRES",
        "help": "the distance between the sensors, if it is more than 4 m",
    },
    "scene_distance": {
        "type": float,
        "metavar": "METRES",
        "help": "the distance to most points, if it is more than 150 m",
    },
    "left_handed": {
        "action": "store_const",
        "const": True,
        "help": "the points have left-handed axes, as CARLA's do, and the transform mirrors them",
    },
}


def _add(parser: argparse.ArgumentParser, flags: dict[str, Any]) -> None:
    add = parser.add_argument_group("calibration (see docs/calibration.md)").add_argument
    add(
        "--calibration",
        action="append",
        metavar="FILE",
        help="a calibration file, or a date's folder of KITTI; repeat the flag if the calibration "
        "is in several files. With several cameras: CAMERA=FILE, or a folder with a file for each",
    )
    for name, settings in flags.items():
        add(f"--{name.replace('_', '-')}", **settings)


def _stated(options: argparse.Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name in flags if (value := getattr(options, name)) is not None}


def add_camera_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of a command that may be given a camera's intrinsics."""
    _add(parser, _CAMERA_FLAGS)


def add_rig_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of a command that projects scans, `--columns` and `--min-range` among them."""
    _add(parser, _CAMERA_FLAGS | _LIDAR_FLAGS)
    add = parser.add_argument_group("point clouds").add_argument
    add(
        "--columns",
        help="the layout of a .bin file: the count of float32 numbers per point (KITTI 4, nuScenes "
        "5), or each field's name and type, such as x:f4,y:f4,z:f4,intensity:u1,ring:u2",
    )
    add(
        "--min-range",
        type=float,
        metavar="METRES",
        help="points nearer than this to the LiDAR are left out, and counted (default: 0.3, and 0 "
        "for a bag's depth images)",
    )


def read_camera(options: argparse.Namespace) -> "Calibration | None":
    """The camera that the flags of `add_camera_flags` describe, if they name a file."""
    from dcjax.io.calibration import read_intrinsics

    stated = _stated(options, _CAMERA_FLAGS)
    return read_intrinsics(options.calibration, **stated) if options.calibration else None


def rig_statements(options: argparse.Namespace) -> dict[str, Any]:
    """What the flags of `add_rig_flags` state, as keyword arguments of `read_calibration`."""
    return _stated(options, _CAMERA_FLAGS | _LIDAR_FLAGS)
