"""One config over several seeds, each in the folder `seed<number>` of a common folder."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

from dcjax.config.checks import check
from dcjax.config.loading import load_config
from dcjax.console import say
from dcjax.errors import InputError
from dcjax.io.files import StrPath
from dcjax.models.folder import RUN_RECORD
from dcjax.training.results import Run
from dcjax.workflows.train import run_config

SEED_FOLDER = re.compile(r"seed\d+")
SEED_SETTINGS = "seed", "data.few_shot.seed"


def seed_folders(folder: Path) -> list[Path]:
    """The runs that `train_seeds` has begun in this folder."""
    return sorted(path for path in folder.glob("seed*") if SEED_FOLDER.fullmatch(path.name))


def _for_seed(config: ConfigDict, seed: int) -> ConfigDict:
    # Frames from Python may be large, or impossible to copy.
    frames = (config.data[role].frames for role in ("source", "target", "eval"))
    config = copy.deepcopy(config, {id(x): x for x in frames})
    config.update_from_flattened_dict(dict.fromkeys(SEED_SETTINGS, seed))
    if config.initial_model and seed_folders(start := Path(config.initial_model).expanduser()):
        if not (start := start / f"seed{seed}").is_dir():
            raise InputError(f"{start.parent}: has no run of seed {seed} to start from")
        config.initial_model = str(start)
    check(config)
    return config


def train_seeds(
    config: ConfigDict | StrPath, workdir: StrPath, seeds: Sequence[int] = (0, 1, 2)
) -> dict[int, Run]:
    """Runs or resumes a job once for each seed, one after another.

    A seed decides the weights, the batches and which frames keep their labels, so two configs
    with the same seeds can be compared in pairs. If `config.initial_model` is itself a folder of
    seeds, each run starts from the model of its own seed.
    """
    workdir = Path(workdir).expanduser()
    if workdir.is_file() or (workdir / RUN_RECORD).exists():
        raise InputError(f"{workdir}: is a file or a single run; choose another --workdir")
    config = config if isinstance(config, ConfigDict) else load_config(str(config))
    runs = {}
    for seed, own in {seed: _for_seed(config, seed) for seed in seeds}.items():
        say(f"Seed {seed}, in {workdir / f'seed{seed}'}.")
        runs[seed] = run_config(own, workdir / f"seed{seed}")
    return runs
