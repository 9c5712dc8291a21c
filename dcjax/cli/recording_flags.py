"""The flags that choose a bag's topics, pair images with scans, and correct for motion."""

import argparse
from typing import Any

from dcjax.cli.calibration_flags import RIG_FLAGS, Flags, add_group, given

BAG_FLAGS: Flags = {
    "--image-topic": {
        "dest": "image_topics",
        "action": "append",
        "metavar": "TOPIC",
        "help": "a camera's images; repeat it for several (default: all that have a CameraInfo)",
    },
    "--scan-topic": {
        "metavar": "TOPIC",
        "help": "the point clouds, or a depth camera's images (default: the only such topic)",
    },
    "--info-topic": {
        "dest": "info_topics",
        "action": "append",
        "metavar": "IMAGES=INFO",
        "help": "the CameraInfo topic of an image topic, if it is not beside it",
    },
    "--time-offset": {
        "type": float,
        "metavar": "SECONDS",
        "help": "added to the scans' stamps, if the LiDAR has a clock of its own",
    },
}
_TIME_FLAGS: Flags = {
    "--max-gap": {
        "type": float,
        "metavar": "SECONDS",
        "help": "the longest time between an image and its scan (default: 0.05)",
    },
    "--poses": {
        "metavar": "SOURCE",
        "help": "a trajectory in TUM's format; for a bag also an odometry topic or a fixed frame "
        "of tf (default: the bag's tf, or else its odometry)",
    },
    "--poses-of": {
        "metavar": "NAME",
        "help": "whose poses those are: lidar (a file's default), camera, the name of one of "
        "several cameras, or a frame of tf",
    },
    "--motion": {
        "choices": ("auto", "points", "scans", "off"),
        "help": "move each point from its own time, each scan as a whole (for scans that are "
        "corrected already), or nothing (default: auto, which tells from the scans)",
    },
    "--sweeps": {
        "type": int,
        "metavar": "N",
        "help": "gather N scans for each image: its own and those before it (default: 1)",
    },
}


def add_recording_flags(parser: argparse.ArgumentParser) -> None:
    """Adds the flags for a bag, other than those of `calibration_flags.add_rig_flags`."""
    add_group(parser, "bags (see docs/bags.md)", BAG_FLAGS)
    add_group(parser, "time and motion (see docs/bags.md)", _TIME_FLAGS)


def recording_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The given flags, with those of the rig, as keyword arguments."""
    return given(options, BAG_FLAGS | _TIME_FLAGS | RIG_FLAGS)
