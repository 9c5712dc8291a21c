"""Stores a run's model as the package ships it: without its frozen encoder, which users fetch.

python experiments/ship_model.py RUN dcjax/large
"""

import argparse
from pathlib import Path

from dcjax.models.folder import load_trained, save_model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    save_model(load_trained(options.run), options.folder, with_frozen=False)
