"""`dcjax project`."""

import argparse
from pathlib import Path
from typing import Any

from dcjax.cli import calibration_flags


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "project",
        help="turn images, point clouds and a calibration into a plain folder",
        description="Undistorts images and projects point clouds into them, as rgb/ and sparse/. "
        "Run it again to go on after an interruption, or to add recordings.",
    )
    add = parser.add_argument
    add("images", help="a folder of images, or one image")
    add("points", help="a folder of point clouds, or one point cloud")
    add("--out", type=Path, required=True, metavar="DIR", help="the plain folder to write")
    add(
        "--pair",
        choices=("name", "time"),
        default="name",
        help="pair files of the same name (the default), or by the timestamps in their names",
    )
    add(
        "--time-unit",
        choices=("s", "ms", "us", "ns"),
        default="",
        help="the unit of the timestamps, where the names do not tell it",
    )
    add(
        "--max-gap",
        type=float,
        default=0.05,
        metavar="SECONDS",
        help="the longest time between an image and its scan (default: 0.05)",
    )
    add("--width", type=int, default=0, metavar="PIXELS", help="shrink the frames to this width")
    add("--encoding", default="", help="of sparse/ and of any labels in DIR (default: kitti)")
    add("--overlays", type=int, default=8, metavar="N", help="draw points on N images (default: 8)")
    add("--overwrite", action="store_true", help="replace these frames' earlier results")
    calibration_flags.add_rig_flags(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.workflows.project import project_folder

    calibration = calibration_flags.read_rig(options)
    names = "columns pair time_unit max_gap width min_range encoding overlays overwrite"
    settings = {name: getattr(options, name) for name in names.split()}
    outcome = project_folder(options.images, options.points, calibration, options.out, **settings)
    print(f"Done: {outcome.done} frame(s) in {options.out}.")
    if options.overlays:
        print(f"Check the calibration in {options.out / 'overlays'}: colours must change at edges.")
    outcome.check()
