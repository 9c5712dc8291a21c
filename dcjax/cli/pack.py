"""`dcjax pack`."""

import argparse
from typing import Any

from dcjax.cli.options import ENCODING_HELP, SPLITS, changed_config
from dcjax.errors import InputError


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "pack",
        help="store frames so that training reads them faster",
        description="Writes frames as ArrayRecord shards, which can stand wherever they could.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("data", nargs="?", help="a plain folder or a data set")
    add("--out", required=True, help="a new folder")
    add("--split", choices=SPLITS, default="train", help="of a data set (default: train)")
    add("--encoding", default="", help=ENCODING_HELP)
    add("--layout", default="auto", help="if the folder holds several data sets: kitti, carla, ...")
    add("--raw-root", default="", help="where KITTI raw is, if not in DATA")
    add("--no-images", action="store_true", help="use flat grey in place of the images")
    add("--scene20", action="store_true", help="keep Virtual KITTI's clone of a validation drive")
    add("--simulate", metavar="CONFIG", help="in place of DATA: this config's simulated source")
    parser.set_defaults(run=run, settings=[])


def run(options: argparse.Namespace) -> None:
    from dcjax.workflows.pack import pack, write_pack

    if bool(options.data) == bool(options.simulate):
        raise InputError("name the data to pack, or a config with --simulate")
    if options.data:
        if options.settings:
            raise InputError(f"cannot read {options.settings[0]!r}")
        names = "split", "encoding", "layout", "raw_root", "scene20"
        settings = {name: getattr(options, name) for name in names}
        count = pack(options.data, options.out, images=not options.no_images, **settings)
    else:
        from dcjax.config.checks import check
        from dcjax.workflows.sources import simulated

        check(config := changed_config(options.simulate, options.settings))
        if not config.data.source.simulator.frames:
            raise InputError(f"{options.simulate}: its source is not simulated")
        count = write_pack(simulated(config.data.source.simulator, "source", True), options.out)
    print(f"Packed {count} frames into {options.out}.")
