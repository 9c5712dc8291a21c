"""Flags that several commands share."""

import argparse
from typing import TYPE_CHECKING, Any

from dcjax.errors import InputError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from dcjax.networks import Network

_PREFIX = "--config."
SPLITS = "val_selection", "val", "train", "test"
ENCODING_HELP = (
    "how a plain folder's depth files store metres: kitti (1/256 m), mm, cm, vkitti, carla or m. "
    "Integer files need it, unless the folder has a rig.json"
)


def add_reading(parser: argparse.ArgumentParser) -> None:
    """The flags that say how to read a plain folder's depth files."""
    parser.add_argument("--encoding", default="", help=ENCODING_HELP)
    parser.add_argument(
        "--resize-depth",
        action="store_true",
        help="bring depth maps that show the image's view at another resolution to its size",
    )


def add_data_set(parser: argparse.ArgumentParser) -> None:
    """The flags for a data set whose images are elsewhere or absent."""
    parser.add_argument("--raw-root", default="", help="the folder of KITTI raw, if not in DATA")
    parser.add_argument(
        "--no-images", dest="images", action="store_false", help="use flat grey in place of images"
    )


def data_settings(options: argparse.Namespace) -> dict[str, Any]:
    """The values of those flags that have the name of a setting of `open_data`."""
    from dcjax.datasets.registry import SETTINGS

    return {name: value for name, value in vars(options).items() if name in SETTINGS}


def changed_config(name: str, arguments: list[str]) -> "ConfigDict":
    """Loads a config, and applies every `--config.NAME=VALUE` among the arguments."""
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
    parser.add_argument("--config", help="if the network is your own, the config that defines it")


def own_network(config: str | None) -> "Network | None":
    """The module that a config's final model has, unless that is a built-in one."""
    if not config:
        return None
    from dcjax.config import load_config
    from dcjax.config.stages import values_of

    settings = load_config(config)
    student = values_of(settings, "stage2").get("student")
    return None if isinstance(network := student or settings.network, str) else network
