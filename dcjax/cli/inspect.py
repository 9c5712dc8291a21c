"""`dcjax inspect`."""

import argparse
import json
from typing import Any

from dcjax.cli.options import SPLITS, add_data_set, add_reading, data_settings
from dcjax.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "inspect",
        help="say what a folder of frames or a bag holds, and what is wrong with it",
        description="Reads a plain folder, a data set or a bag. Fails if a part of it is broken.",
    )
    add = parser.add_argument
    add("data", help="a plain folder, a data set as downloaded, or a ROS bag or MCAP")
    add_reading(parser)
    add_data_set(parser)
    add("--split", choices=SPLITS, default="train", help="a data set's split (default: train)")
    add("--sample", type=int, default=0, metavar="N", help="read only N frames, evenly spread")
    add("--json", action="store_true", help="print JSON, in which no list is shortened")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.workflows.inspect import inspect, summary_text

    summary = inspect(options.data, sample=options.sample, **data_settings(options))
    print(json.dumps(summary, indent=2) if options.json else summary_text(summary))
    if summary["broken"] and summary["layout"] == "bag":
        raise InputError(f"{options.data}: parts of this bag are damaged or missing")
    if summary["broken"]:
        raise InputError(f"{options.data}: {len(summary['broken'])} frame(s) are broken")
