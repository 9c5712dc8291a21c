"""`dcjax import-torch`."""

import argparse
from pathlib import Path
from typing import Any

from dcjax.io.files import check_new_folder


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "import-torch",
        help="turn a published network's PyTorch checkpoint into a model folder",
        description="Turns a published network's PyTorch checkpoint into a model folder.",
    )
    parser.add_argument("network", help="the name of a published network, such as msg_chn")
    parser.add_argument("checkpoint", type=Path, help="a .safetensors or PyTorch file")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> None:
    check_new_folder(out := options.out.expanduser())
    from dcjax.models.folder import save_model
    from dcjax.models.torch_import import import_torch

    save_model(import_torch(options.network, options.checkpoint), out)
    print(f"Model: dcjax.load({str(out)!r})")
    if options.network == "nlspn":
        print("If these are NLSPN's released weights, import them as nlspn_legacy instead.")
