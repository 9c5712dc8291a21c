"""`dcjax train`, which is also `python -m dcjax.main`."""

import argparse
from typing import Any

from dcjax.errors import InputError

_PREFIX = "--config."


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "train",
        help="train and adapt a model",
        description="Trains a model. Run the same command again to resume.",
        epilog="Change any setting with --config.NAME=VALUE, as in --config.data.target.root=DIR.",
        allow_abbrev=False,
    )
    parser.add_argument("name", nargs="?", help="a built-in config's name, or a config file")
    parser.add_argument("--config", help="the same, as a flag")
    parser.add_argument("--workdir", help="the run's folder (default: runs/<config name>)")
    parser.set_defaults(run=run, settings=[])


def _settings(arguments: list[str]) -> dict[str, str]:
    settings = {}
    for argument in arguments:
        name, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not argument.startswith(_PREFIX) or not equals:
            raise InputError(f"cannot read {argument!r}; write settings as --config.NAME=VALUE")
        settings[name] = value
    return settings


def run(options: argparse.Namespace) -> None:
    from dcjax.config.loading import load_config, locate, override

    settings = _settings(options.settings)
    if bool(options.name) == bool(options.config):
        raise InputError("name one config, such as quickstart or --config=configs/quickstart.py")
    name = options.name or options.config
    config = load_config(name)
    override(config, settings)
    path, variant = locate(name)
    workdir = options.workdir or f"runs/{path.stem}{variant and '_'}{variant}"

    from dcjax.config.job import train
    from dcjax.evaluation import tables

    try:
        finished = train(config, workdir)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Run the same command again to resume.") from None
    if finished.results:
        tables.print_results(finished.results)
        if not config.data.eval.root:
            print("Those frames are simulated; config.data.eval.root scores others.")
    if finished.proxy:
        tables.print_results(finished.proxy, proxy=True)
        print(f"\n{finished.verdict}")
    print(f"Report: {workdir}/report.html\nModel:  dcjax.load({workdir!r})")
