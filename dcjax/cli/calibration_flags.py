"""The flags that name a calibration, state what its files leave open, and describe the scans."""

import argparse
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcjax.geometry.calibration import Calibration

Flags = dict[str, dict[str, Any]]  # By flag, the keyword arguments of `add_argument`.
_KINDS = "raw", "rectified"
_CAMERA_FLAGS: Flags = {
    "--calibration": {
        "action": "append",
        "metavar": "FILE",
        "help": "a calibration file, or a date's folder of KITTI; repeat the flag if the "
        "calibration is in several files. With several cameras: CAMERA=FILE, or a folder with a "
        "file for each",
    },
    "--camera": {
        "metavar": "NAME",
        "help": "which camera, if the files have several (KITTI's default: 2, the left colour one)",
    },
    "--image-type": {
        "choices": _KINDS,
        "help": "which images you have, if the calibration describes both, as ROS's does",
    },
    "--off-centre": {
        "action": "store_const",
        "const": True,
        "help": "the principal point really is far from the image's centre, as after a crop",
    },
}
_LIDAR_FLAGS: Flags = {
    "--lidar": {
        "metavar": "NAME",
        "help": "the frame that the points are in, if the files have several or call it otherwise",
    },
    "--direction": {
        "choices": ("lidar_to_camera", "camera_to_lidar"),
        "help": "which way the transform moves points, if its file does not say",
    },
    "--quaternion-order": {
        "choices": ("xyzw", "wxyz"),
        "help": "the order of a quaternion whose numbers have no names",
    },
    "--translation-unit": {
        "choices": ("m", "cm", "mm"),
        "help": "the unit of the calibration's translations (default: m)",
    },
    "--camera-frame": {
        "choices": _KINDS,
        "help": "for a camera of a ROS stereo pair: whether the transform ends in its own raw "
        "frame, or in the pair's rectified frame",
    },
    "--lidar-tilt": {
        "type": float,
        "metavar": "DEGREES",
        "help": "the angle from the image's upward direction to the LiDAR's z axis: 180 if it is "
        "upside down, 90 on its side (default: 0)",
    },
    "--lidar-distance": {
        "type": float,
        "metavar": "METRES",
        "help": "the distance between the sensors, if it is more than 4 m",
    },
    "--scene-distance": {
        "type": float,
        "metavar": "METRES",
        "help": "the distance to most points, if it is more than 150 m",
    },
    "--left-handed": {
        "action": "store_const",
        "const": True,
        "help": "the points have left-handed axes, as CARLA's do, and the transform mirrors them",
    },
}
_POINT_FLAGS: Flags = {
    "--columns": {
        "help": "the layout of a .bin file: the count of float32 numbers per point (KITTI 4, "
        "nuScenes 5), or each field's name and type, such as x:f4,y:f4,z:f4,intensity:u1,ring:u2",
    },
    "--min-range": {
        "type": float,
        "metavar": "METRES",
        "help": "points nearer than this to the LiDAR are left out, and counted (default: 0.3, and "
        "0 for a bag's depth images)",
    },
}
# Those that apply to a bag as well as to files, which --columns does not.
RIG_FLAGS = _CAMERA_FLAGS | _LIDAR_FLAGS | {"--min-range": _POINT_FLAGS["--min-range"]}


def add_group(parser: argparse.ArgumentParser, title: str, flags: Flags) -> None:
    group = parser.add_argument_group(title)
    for flag, settings in flags.items():
        group.add_argument(flag, **settings)


def given(options: argparse.Namespace, flags: Flags) -> dict[str, Any]:
    """The values of those `flags` that the user gave, as keyword arguments."""
    names = (each.get("dest", flag[2:].replace("-", "_")) for flag, each in flags.items())
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def add_rig_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of a command that projects scans."""
    add_group(parser, "calibration (see docs/calibration.md)", _CAMERA_FLAGS | _LIDAR_FLAGS)
    add_group(parser, "point clouds", _POINT_FLAGS)


def read_camera(options: argparse.Namespace) -> "Calibration | None":
    """The camera that the flags describe, without a LiDAR, if they name a calibration file."""
    from dcjax.io.calibration import read_intrinsics

    stated = given(options, _CAMERA_FLAGS)
    return read_intrinsics(stated.pop("calibration"), **stated) if options.calibration else None
