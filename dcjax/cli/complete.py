"""`dcjax complete`."""

import argparse
from typing import Any

from dcjax.cli import calibration_flags
from dcjax.cli.options import SPLITS, add_own_network, add_reading, own_network


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "complete",
        help="complete one frame or a folder",
        description="Writes dense depth, its confidence and a preview for each frame. Run it again "
        "to go on after an interruption, or to add frames.",
    )
    add = parser.add_argument
    add("data", help="an image; or a plain folder, a pack or KITTI")
    add("sparse", nargs="?", help="after an image, the file of its sparse depth")
    add("--model", default="bundled", help="bundled, a run or model folder, ip_basic or linear")
    add("--out", default="completed", help="a folder (default: completed), or one depth file")
    add_reading(parser)
    add("--out-encoding", default="", help="the written depth's encoding (default: the input's)")
    add("--split", choices=SPLITS, default="val_selection", help="which split of KITTI to complete")
    add("--no-confidence", action="store_true", help="write no confidence")
    add("--no-preview", action="store_true", help="write no preview")
    add("--ply", action="store_true", help="also write a coloured point cloud")
    add(
        "--min-confidence",
        type=float,
        help="leave pixels of lower confidence out of the depth and the point cloud (default: the "
        "depth is dense, and the point cloud has the pixels from 0.5 up)",
    )
    add_own_network(parser)
    add("--overwrite", action="store_true", help="replace these frames' earlier results")
    calibration_flags.add_camera_flags(parser)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.runtime import prepare_devices, prepare_process

    prepare_process()
    prepare_devices()
    from dcjax.models.folder import load
    from dcjax.workflows.complete import OUTPUTS, complete_files

    wanted = True, not options.no_confidence, not options.no_preview, options.ply
    outputs = [kind for kind, write in zip(OUTPUTS, wanted, strict=True) if write]
    names = "out encoding out_encoding resize_depth split min_confidence overwrite"
    settings = {name: getattr(options, name) for name in names.split()}
    settings["calibration"] = calibration_flags.read_camera(options)
    model = load(options.model, network=own_network(options.config))
    outcome = complete_files(model, options.data, options.sparse, outputs=outputs, **settings)
    if outcome.done:
        print(f"Done: {', '.join(outputs)} of {outcome.done} frame(s) in {options.out}.")
    outcome.check()
