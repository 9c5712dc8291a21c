"""Flags that several commands share."""

import argparse
from typing import TYPE_CHECKING

from dcjax.errors import InputError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from dcjax.networks import Network

_PREFIX = "--config."
SPLITS = "val_selection", "val", "train", "test"
ENCODING_HELP = "of a plain folder's depth files: kitti, mm, cm, vkitti, carla or m"


def changed_config(name: str, arguments: list[str]) -> "ConfigDict":
    """A config, with the settings of any `--config.NAME=VALUE`."""
    from dcjax.config.loading import load_config, override

    settings = {}
    for argument in arguments:
        setting, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not argument.startswith(_PREFIX) or not equals:
            raise InputError(f"cannot read {argument!r}; write settings as --config.NAME=VALUE")
        settings[setting] = value
    override(config := load_config(name), settings)
    return config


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
