"""The `dcjax` command. Commands import their work late, so that `--help` answers at once."""

import argparse
import sys
from collections.abc import Sequence

from dcjax.cli import (
    compare,
    complete,
    evaluate,
    export,
    import_torch,
    inspect,
    pack,
    project,
    ros,
    train,
)
from dcjax.errors import InputError

_COMMANDS = project, inspect, pack, train, compare, complete, ros, evaluate, export, import_torch


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="dcjax", description="Depth completion in JAX.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in _COMMANDS:
        command.register(commands)
    options, rest = parser.parse_known_args(arguments)
    if rest and "settings" not in options:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.settings = rest
    try:
        options.run(options)
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt as advice:
        print(f"Interrupted. {advice}", file=sys.stderr)
        sys.exit(130)
