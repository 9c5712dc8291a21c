"""From a config to a job, and to a run of it."""

import fnmatch
import json
import math
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from dcjax.config.checks import check
from dcjax.config.loading import flatten, load_config
from dcjax.config.sources import is_set, open_source
from dcjax.console import say
from dcjax.data.cache import CachedSource
from dcjax.data.images import StrPath
from dcjax.data.pipeline import Augmentation
from dcjax.data.source import Source
from dcjax.errors import InputError
from dcjax.inference.model_folder import describe
from dcjax.methods import CommonDomain, CoTraining
from dcjax.networks import NETWORKS, DCPlugin
from dcjax.training.job import Job, Phase
from dcjax.training.optimizers import make_optimizer
from dcjax.training.run import Run, run_job
from dcjax.training.run_folder import read_run

# These change no weight and no score, so they may differ when a run resumes.
_FREE = "*root", "data.threads", "data.cache_gb", "*_every", "max_bad_steps"


def _phases(config: ConfigDict, shared: dict[str, Any], frames: int, batch: int) -> list[Phase]:
    def steps(stage: ConfigDict) -> int:
        return math.ceil((stage.steps * config.data.batch_size or stage.epochs * frames) / batch)

    def rest(stage: ConfigDict) -> dict[str, Any]:
        return {k: v for k, v in stage.items() if not k.endswith(("epochs", "steps", "optimizer"))}

    shared = shared | {
        "steps_per_epoch": frames / batch,
        "style": config.style,
        "beta": config.beta,
    }
    phases = []
    if count := steps(first := config.stage1):
        plugin_rule = first.plugin_optimizer.to_dict()
        common_domain = CommonDomain(
            optimizer=make_optimizer(count, **first.optimizer),
            plugin_optimizer=make_optimizer(count, **plugin_rule),
            discriminator_optimizer=make_optimizer(
                count, **plugin_rule | {"name": "adam", "weight_decay": 0}
            ),
            **shared,
            **rest(first),
        )
        phases.append(Phase("stage1", "Stage I", common_domain, count))
    else:
        raise InputError("config.stage1 has no steps, so Stage II would have nothing to adapt")
    if count := steps(second := config.stage2):
        optimizer = make_optimizer(count, **second.optimizer)
        co_training = CoTraining(optimizer=optimizer, **shared, **rest(second))
        phases.append(Phase("stage2", "Stage II", co_training, count))
    return phases


def _global_batch(wanted: int) -> int:
    devices = jax.device_count()
    batch = math.ceil(wanted / devices) * devices
    if batch != wanted:
        say(f"Batch size {wanted} becomes {batch} on {devices} devices; the epochs stay the same.")
    return batch


def build_job(config: ConfigDict, batch_size: int | None = None) -> Job:
    """Checks a config and opens its data. `batch_size` is that of a run being resumed."""
    check(config)
    data = config.data

    def frames(role: str, labels: bool) -> Source:
        return CachedSource(open_source(data[role], role, labels=labels), int(data.cache_gb * 1e9))

    sources = {"source": frames("source", True), "target": frames("target", False)}
    evaluation = frames("eval", True) if is_set(data.eval) else None
    network = NETWORKS[config.network] if isinstance(config.network, str) else config.network
    modules = {"network": network, "plugin": DCPlugin(**config.plugin)}
    batch_size = batch_size or _global_batch(data.batch_size)
    return Job(
        **modules,
        phases=tuple(_phases(config, modules, len(sources["source"]), batch_size)),
        sources=sources,
        evaluation=evaluation,
        augmentation=Augmentation(data.crop, data.rows, data.flip),
        batch_size=batch_size,
        seed=config.seed,
        threads=data.threads,
        log_every=config.log_every,
        evaluate_every=config.evaluate_every,
        checkpoint_every=config.checkpoint_every,
        max_bad_steps=config.max_bad_steps,
    )


def train(config: ConfigDict | StrPath, workdir: StrPath) -> Run:
    """Runs a job, or resumes it if `workdir` already holds it.

    Args:
        config: Settings, a config file, or a built-in config's name.
        workdir: The run's folder.

    Returns:
        The final `model`, and `results`: the scores of IP-Basic and after each stage.
    """
    if not isinstance(config, ConfigDict):
        config = load_config(str(config))
    workdir = Path(workdir).expanduser()
    earlier = read_run(workdir)
    job = build_job(config, earlier and earlier["batch_size"])
    settings = json.loads(json.dumps(config.to_dict(), default=describe))
    identity = {
        f"config.{name}": value
        for name, value in flatten(settings).items()
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in _FREE)
    }
    counts = ", ".join(f"{len(source)} {domain}" for domain, source in job.sources.items())
    scored = "no labelled" if job.evaluation is None else len(job.evaluation)
    plan = ", ".join(f"{phase.title} {phase.steps} steps" for phase in job.phases)
    say(f"{counts} and {scored} evaluation frames. {plan}.")
    return run_job(job, workdir, settings, identity)
