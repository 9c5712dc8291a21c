"""What the studies in this folder share: their flags, the loop over seeds, and the table."""

import argparse
import copy
import statistics
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import dcjax
from dcjax.console import say
from dcjax.evaluation.tables import print_rows
from dcjax.io.files import write_json
from dcjax.runtime import prepare_process

Results = dict[str, dict[str, float]]
Variants = dict[str, tuple[str, dict[str, Any]]]  # By folder: a title, and settings.


def parser(description: str, workdir: str, variants: Sequence[str]) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--workdir", type=Path, default=Path(workdir))
    flags.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags.add_argument("--variants", nargs="*", choices=variants, default=list(variants))
    return flags


def after_stage_one(config: ConfigDict, folder: Path, variants: Variants) -> Results:
    """Trains the config's Stage I once, and from there each variant of its Stage II."""
    first = copy.deepcopy(config)
    first.stage2 = dcjax.config.base_config().stage2
    first.stage2.epochs = 0
    results = dcjax.train(first, folder / "stage1").results
    results["Stage I"] = results.pop("After Stage I")
    for name, (title, settings) in variants.items():
        second = copy.deepcopy(config)
        second.initial_model, second.stage1.steps = str(folder / "stage1"), 0
        second.update_from_flattened_dict(settings)
        say(f"Seed {config.seed}: {title}")
        *_, results[title] = dcjax.train(second, folder / name).results.values()
    return results


def summary(by_seed: list[Results]) -> list[list[str]]:
    rows = [["", "RMSE mm", "RMSE by seed", "MAE mm", "MAE by seed"]]
    for title in by_seed[0]:
        rows.append([title])
        for key in ("rmse", "mae"):
            values = [1000 * results[title][key] for results in by_seed]
            rows[-1] += [f"{statistics.mean(values):.1f}", ", ".join(f"{x:.1f}" for x in values)]
    return rows


def run_study(options: Any, run_seed: Callable[[Any, int, Path], Results]) -> None:
    prepare_process()
    try:
        by_seed = [run_seed(options, n, options.workdir / f"seed{n}") for n in options.seeds]
    except dcjax.InputError as error:
        sys.exit(f"error: {error}")
    write_json(options.workdir / "results.json", dict(zip(options.seeds, by_seed, strict=True)))
    print_rows(summary(by_seed))
