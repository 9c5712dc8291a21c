"""`dcjax project`."""

import argparse
from pathlib import Path
from typing import Any

from dcjax.cli import calibration_flags, recording_flags
from dcjax.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "project",
        help="turn a bag, or images and point clouds, into a plain folder",
        description="Undistorts images and projects point clouds into them, as rgb/ and sparse/. "
        "Run it again to go on after an interruption, or to add recordings.",
    )
    add = parser.add_argument
    add("images", metavar="BAG | IMAGES", help="a ROS bag or MCAP, or an image file or folder")
    add("points", nargs="?", metavar="POINTS", help="after IMAGES, a point cloud file or folder")
    add("--out", type=Path, required=True, metavar="DIR", help="the plain folder to write")
    add(
        "--pair",
        choices=("name", "time"),
        help="pair files of the same name (the default), or by the timestamps in their names",
    )
    add(
        "--time-unit",
        choices=("s", "ms", "us", "ns"),
        help="the unit of the timestamps, where the names do not tell it",
    )
    add("--width", type=int, default=0, metavar="PIXELS", help="shrink the frames to this width")
    add(
        "--encoding",
        default="",
        help="the encoding of sparse/ and of any labels (default: kitti; mm for depth images)",
    )
    add("--overlays", type=int, default=8, metavar="N", help="draw points on N images (default: 8)")
    add("--overwrite", action="store_true", help="replace these frames' earlier results")
    recording_flags.add_recording_flags(parser)
    calibration_flags.add_rig_flags(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.workflows.project import project_bag, project_folder

    settings = recording_flags.recording_settings(options)
    settings |= {x: getattr(options, x) for x in ("width", "encoding", "overlays", "overwrite")}
    names = "columns", "pair", "time_unit"
    for_files = {name: value for name in names if (value := getattr(options, name))}
    if options.points is None:
        if for_files:
            raise InputError("--columns, --pair and --time-unit need both IMAGES and POINTS")
        outcome = project_bag(options.images, options.out, **settings)
    else:
        if calibration_flags.given(options, recording_flags.BAG_FLAGS):
            raise InputError("topics and --time-offset are for a bag, which is given as one path")
        if not (calibration := settings.pop("calibration", None)):
            raise InputError("images and point clouds need their calibration: --calibration FILE")
        settings |= for_files
        outcome = project_folder(
            options.images, options.points, calibration, options.out, **settings
        )
    print(f"Done: {outcome.done} frame(s) in {options.out}.")
    if options.overlays:
        is_one_camera = (options.out.expanduser() / "rgb").is_dir()
        overlays = options.out / ("overlays" if is_one_camera else "*/overlays")
        print(f"Check the calibration in {overlays}: colours must change at edges.")
    outcome.check()
