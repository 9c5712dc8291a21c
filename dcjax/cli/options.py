"""Flags that several commands share."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dcjax.networks import Network

SPLITS = "val_selection", "val", "train", "test"
ENCODING_HELP = "of a plain folder's depth files: kitti, mm, cm, vkitti, carla or m"


def add_own_network(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", help="the config that defines the model's network, if your own")


def own_network(config: str | None) -> "Network | None":
    """The module that a config's final model has, unless that is a built-in one."""
    if not config:
        return None
    from dcjax.config import load_config

    settings = load_config(config)
    student = settings.stage2.method == "self_training" and settings.stage2.student
    return None if isinstance(network := student or settings.network, str) else network
