"""`dcjax project`."""

import argparse
from pathlib import Path
from typing import Any


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "project",
        help="turn images, point clouds and a calibration into a plain folder",
        description="Undistorts images and projects point clouds into them, as rgb/ and sparse/.",
    )
    add = parser.add_argument
    add("images", help="a folder of images, or one")
    add("points", help="a folder of .bin, .npy, .pcd or .ply files, or one")
    add("--calibration", required=True, help="a YAML or JSON file, or KITTI's (a file or a folder)")
    add("--out", type=Path, required=True, metavar="DIR", help="the plain folder")
    add("--columns", type=int, help="float32 numbers per point of a .bin: KITTI 4, nuScenes 5")
    add("--pair", choices=("name", "time"), default="name", help="time: by timestamps in the names")
    add("--time-unit", choices=("s", "ms", "us", "ns"), default="", help="if not Unix time")
    add("--max-gap", type=float, default=0.05, metavar="SECONDS", help="of a pair (default: 0.05)")
    add("--width", type=int, default=0, metavar="PIXELS", help="shrink the frames to this width")
    add("--camera", type=int, choices=range(4), default=2, help="KITTI's (default: 2, left colour)")
    add(
        "--overlays", type=int, default=8, metavar="N", help="frames to draw points on (default: 8)"
    )
    add("--overwrite", action="store_true", help="replace frames that exist")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.io.calibration import read_calibration
    from dcjax.workflows.project import project_folder

    calibration = read_calibration(options.calibration, options.camera)
    names = "columns", "pair", "time_unit", "max_gap", "width", "overlays", "overwrite"
    settings = {name: getattr(options, name) for name in names}
    outcome = project_folder(options.images, options.points, calibration, options.out, **settings)
    print(f"Wrote {outcome.done} frame(s) to {options.out}.")
    if options.overlays:
        print(f"Check the calibration in {options.out / 'overlays'}: colours must change at edges.")
    outcome.check()
