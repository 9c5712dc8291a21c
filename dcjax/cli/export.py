"""`dcjax export`."""

import argparse
import re
from typing import Any

from dcjax.cli.options import ENCODING_HELP, SPLITS, add_own_network, own_network


def _size(text: str) -> tuple[int, int]:
    if not (found := re.fullmatch(r"(\d+) *[xX,] *(\d+)", text.strip())):
        raise argparse.ArgumentTypeError("write height x width, as in 352x1216")
    return int(found[1]), int(found[2])


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "export",
        help="write a model as ONNX or StableHLO",
        description="Writes a model for one image size, and checks it against the JAX result.",
    )
    add = parser.add_argument
    add("model", help="bundled, large, a run folder or a model folder")
    add("--out", required=True, metavar="FILE", help="the file to write, .onnx or .stablehlo")
    frames = parser.add_mutually_exclusive_group(required=True)
    frames.add_argument("--data", help="take the size from this folder's first frame")
    frames.add_argument("--size", type=_size, metavar="HxW", help="the image size in pixels")
    add("--encoding", default="", help=ENCODING_HELP)
    add("--split", choices=SPLITS, default="val_selection", help="which split of a KITTI folder")
    add_own_network(parser)
    add("--half", action="store_true", help="ONNX features in float16; depth stays in float32")
    add("--overwrite", action="store_true", help="replace the file if it exists")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    from dcjax.runtime import prepare_process

    prepare_process()
    from dcjax.datasets.registry import open_data
    from dcjax.models.folder import load
    from dcjax.workflows.export import export

    example = options.size
    if options.data:
        source = open_data(
            options.data, labels=False, encoding=options.encoding, split=options.split
        )
        example = source[0][1:3]
    model = load(options.model, network=own_network(options.config))
    check = export(model, options.out, example, half=options.half, overwrite=options.overwrite)
    print(
        f"Wrote {options.out} for frames {check.height} high and {check.width} wide. "
        f"It differs from JAX by at most {check.depth:.1e} of the depth, and "
        f"{check.confidence:.1e} in confidence."
    )
