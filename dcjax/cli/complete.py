"""`dcjax complete`."""

import argparse
from typing import Any

from dcjax.cli.options import ENCODING_HELP, SPLITS, add_own_network, own_network


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "complete",
        help="complete one frame or a folder",
        description="Writes dense depth, its confidence and a preview for each frame.",
    )
    add = parser.add_argument
    add("data", help="an image; or a plain folder, or KITTI")
    add("sparse", nargs="?", help="with an image, its sparse depth")
    add("--model", default="bundled", help="or a run folder, a model folder, ip_basic or linear")
    add("--out", default="completed", help="a folder (default: completed), or one .png or .npy")
    add("--encoding", default="", help=f"{ENCODING_HELP}; for one pair, kitti unless given")
    add("--out-encoding", default="", help="of the depth; m writes .npy (default: the input's)")
    add("--split", choices=SPLITS, default="val_selection", help="of KITTI")
    add("--no-confidence", action="store_true", help="write no confidence")
    add("--no-preview", action="store_true", help="write no preview")
    add("--ply", action="store_true", help="also write a coloured point cloud")
    add("--min-confidence", type=float, default=0.5, help="of its points (default: 0.5)")
    add("--calibration", help="for its intrinsics, if the folder has no rig.json")
    add_own_network(parser)
    add("--overwrite", action="store_true", help="replace output files that exist")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.runtime import prepare_process

    prepare_process()
    from dcjax.models.folder import load
    from dcjax.workflows.complete import OUTPUTS, complete_files

    wanted = True, not options.no_confidence, not options.no_preview, options.ply
    outputs = [kind for kind, write in zip(OUTPUTS, wanted, strict=True) if write]
    names = "out", "encoding", "out_encoding", "split", "calibration", "min_confidence", "overwrite"
    settings = {name: getattr(options, name) for name in names}
    model = load(options.model, network=own_network(options.config))
    outcome = complete_files(model, options.data, options.sparse, outputs=outputs, **settings)
    if outcome.done:
        print(f"Wrote {', '.join(outputs)} of {outcome.done} frame(s) to {options.out}.")
    outcome.check()
