"""Trains a model: `python -m dcjax.main --config=FILE [--workdir=DIR] [--config.NAME=VALUE ...]`"""

import sys

from dcjax.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
