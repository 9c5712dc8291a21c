"""`dcjax ros`."""

import argparse
from typing import Any

from dcjax.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "ros",
        help="run the ROS 2 node",
        usage="dcjax ros [--ros-args -r image:=TOPIC -r points:=TOPIC -p NAME:=VALUE ...]",
        description="Completes a camera's images with a LiDAR's scans as they arrive, and "
        "publishes depth, confidence and a point cloud. docs/ros.md lists the topics and the "
        "parameters.",
        allow_abbrev=False,
    )
    parser.set_defaults(run=run, settings=[])


def run(options: argparse.Namespace) -> None:
    if options.settings[:1] not in ([], ["--ros-args"]):
        raise InputError(f"cannot read {options.settings[0]!r}; write --ros-args -p NAME:=VALUE")
    try:
        import rclpy  # noqa: F401
    except ImportError as error:
        raise InputError(
            "dcjax ros needs rclpy: source the setup.bash of a ROS 2 that was built for this "
            f"version of Python ({str(error).splitlines()[0]})"
        ) from error
    from dcjax.runtime import prepare_devices, prepare_process

    prepare_process()
    prepare_devices()
    from dcjax.ros import node

    node.run(options.settings)
