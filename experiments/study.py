"""What the studies in this folder share. Run one again to resume it."""

import argparse
import copy
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import dcjax
from dcjax.cli.compare import print_comparison
from dcjax.runtime import prepare_process
from dcjax.workflows.pack import write_pack
from dcjax.workflows.sources import simulated

Variants = dict[str, dict[str, Any]]  # By the folder's name, the settings that differ.


def parser(description: str, workdir: str, variants: Sequence[str]) -> argparse.ArgumentParser:
    flags = argparse.ArgumentParser(description=description)
    flags.add_argument("--workdir", type=Path, default=Path(workdir))
    flags.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    flags.add_argument("--variants", nargs="+", choices=variants, default=list(variants))
    return flags


def changed(config: ConfigDict, settings: Mapping[str, Any]) -> ConfigDict:
    config = copy.deepcopy(config)
    config.update_from_flattened_dict(settings)
    return config


def with_packed_source(config: ConfigDict, folder: Path) -> ConfigDict:
    """Renders the config's simulated source into a pack, once, so that no run renders it again."""
    if not (folder / "pack.json").exists():
        write_pack(simulated(config.data.source.simulator, "source", True), folder)
    return changed(config, {"data.source.root": str(folder)})


def from_one_stage_one(
    config: ConfigDict, variants: Variants, options: argparse.Namespace
) -> dict[str, ConfigDict]:
    """The config's Stage I alone, and each chosen variant of Stage II that starts from it."""
    start = {"initial_model": str(options.workdir / "stage1"), "stage1.steps": 0}
    return {"stage1": changed(config, {"stage2.steps": 0})} | {
        name: changed(config, start | variants[name]) for name in options.variants
    }


def run_study(options: argparse.Namespace, configs: Mapping[str, ConfigDict]) -> None:
    """Trains each config over the seeds, and compares them with the first of the variants."""
    prepare_process()
    try:
        for name, config in configs.items():
            dcjax.train_seeds(config, options.workdir / name, options.seeds)
        runs = [options.workdir / name for name in options.variants or configs]
        print_comparison(dcjax.compare(runs, out=options.workdir / "study.html", overwrite=True))
    except dcjax.InputError as error:
        sys.exit(f"error: {error}")
