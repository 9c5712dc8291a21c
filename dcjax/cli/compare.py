"""`dcjax compare`."""

import argparse
from typing import TYPE_CHECKING, Any

from dcjax.cli.options import add_data_set, add_own_network, add_reading, data_settings, own_network

if TYPE_CHECKING:
    from dcjax.workflows.compare import Comparison


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "compare",
        help="compare finished runs, over seeds",
        description="Prints one table of several runs' scores, and the settings that differ. Runs "
        "that differ only in their seed are averaged. Changes are relative to the first run.",
    )
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="a run's folder, or one of `dcjax train --seeds`")
    add("--out", default="", metavar="HTML", help="also write the tables and curves to this page")
    add("--overwrite", action="store_true", help="replace that page if it exists")
    add("--proxy", action="store_true", help="compare proxy scores, and not those by labels")
    add("--data", default="", help="score every stage anew on these labelled frames")
    add_reading(parser)
    add_data_set(parser)
    add_own_network(parser)
    parser.set_defaults(run=run)


def print_comparison(comparison: "Comparison") -> None:
    from dcjax.evaluation.tables import print_rows

    print_rows(comparison.scores)
    print(comparison.caption)
    if comparison.settings:
        print_rows(comparison.settings)


def run(options: argparse.Namespace) -> None:
    from dcjax.runtime import prepare_process

    prepare_process()
    from dcjax.workflows.compare import compare

    flags = {name: getattr(options, name) for name in ("data", "proxy", "out", "overwrite")}
    network = own_network(options.config)
    print_comparison(compare(options.runs, network=network, **flags, **data_settings(options)))
    print(f"Curves: {options.out}" if options.out else "For the curves, add --out FILE.html.")
