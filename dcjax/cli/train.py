"""`dcjax train`, which is also `python -m dcjax.main`."""

import argparse
from typing import Any

from dcjax.cli.options import changed_config
from dcjax.errors import InputError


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
    hosts = parser.add_argument_group("several hosts, each of which runs the same command")
    hosts.add_argument("--coordinator", help="the first's HOST:PORT; auto for Slurm or TPUs")
    hosts.add_argument("--processes", type=int, help="how many there are")
    hosts.add_argument("--process", type=int, help="which this one is, from 0")
    parser.set_defaults(run=run, settings=[])


def _join(options: argparse.Namespace) -> None:
    from dcjax.training.hosts import join

    numbers = options.processes, options.process
    if options.coordinator != "auto" and (None in numbers or not options.coordinator):
        raise InputError("give --coordinator, --processes and --process together")
    join(options.coordinator, *numbers)


def run(options: argparse.Namespace) -> None:
    from dcjax.config.loading import locate

    if bool(options.name) == bool(options.config):
        raise InputError("name one config, such as quickstart or --config=configs/quickstart.py")
    from dcjax.runtime import prepare_process

    prepare_process()
    if options.coordinator or options.processes or options.process:
        _join(options)
    name = options.name or options.config
    config = changed_config(name, options.settings)
    path, variant = locate(name)
    workdir = options.workdir or f"runs/{path.stem}{variant and '_'}{variant}"

    from dcjax.evaluation import tables
    from dcjax.training.hosts import failing_at_once, is_first
    from dcjax.workflows.train import train

    try:
        with failing_at_once():
            finished = train(config, workdir)
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Run the same command again to resume.") from None
    if not is_first():
        return
    if finished.results:
        tables.print_results(finished.results)
        if not config.data.eval.root:
            print("Those frames are simulated; config.data.eval.root scores others.")
    if finished.proxy:
        tables.print_results(finished.proxy, proxy=True)
        print(f"\n{finished.verdict}")
    print(f"Report: {workdir}/report.html\nModel:  dcjax.load({workdir!r})")
