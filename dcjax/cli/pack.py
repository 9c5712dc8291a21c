"""`dcjax pack`."""

import argparse
from typing import Any

from dcjax.cli.options import SPLITS, add_data_set, add_reading, changed_config, data_settings
from dcjax.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "pack",
        help="store frames so that training reads them faster",
        description="Writes frames as ArrayRecord shards, which training reads in place of DATA.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("data", nargs="?", help="a plain folder or a data set")
    add("--out", required=True, help="the folder to write, which must be new or empty")
    add("--split", choices=SPLITS, default="train", help="a data set's split (default: train)")
    add_reading(parser)
    add_data_set(parser)
    add(
        "--layout",
        default="auto",
        help="which data set to pack, such as kitti, if DATA has several",
    )
    add("--scene20", action="store_true", help="keep Virtual KITTI's copy of a validation drive")
    add("--simulate", metavar="CONFIG", help="pack this config's simulated source instead of DATA")
    parser.set_defaults(run=run, settings=[])


def run(options: argparse.Namespace) -> None:
    from dcjax.workflows.pack import pack, write_pack

    if bool(options.data) == bool(options.simulate):
        raise InputError("name the data to pack, or a config with --simulate")
    if options.data:
        if options.settings:
            raise InputError(f"cannot read {options.settings[0]!r}; settings need --simulate")
        count = pack(options.data, options.out, **data_settings(options))
    else:
        from dcjax.config.checks import check
        from dcjax.workflows.sources import simulated

        check(config := changed_config(options.simulate, options.settings))
        if not config.data.source.simulator.frames:
            raise InputError(f"{options.simulate}: its source is not simulated")
        count = write_pack(simulated(config.data.source.simulator, "source", True), options.out)
    print(f"Packed {count} frames into {options.out}.")
