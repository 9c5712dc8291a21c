"""Turns a config into a job, and runs it."""

import dataclasses
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from dcjax.config.checks import check, check_effects
from dcjax.config.defaults import base_config
from dcjax.config.identity import as_json, identity
from dcjax.config.loading import load_config
from dcjax.console import say
from dcjax.data.pipeline import Augmentation
from dcjax.data.sparsifiers import without_sky
from dcjax.errors import InputError
from dcjax.io.files import StrPath
from dcjax.methods import Needs, SourceTask
from dcjax.networks import NETWORKS, DCPlugin, Network, Surfaces
from dcjax.ops.precision import has_bfloat16
from dcjax.runtime import describe_devices, prepare_devices
from dcjax.training.job import Job
from dcjax.training.results import Run
from dcjax.training.run import run_job
from dcjax.training.run_folder import StoredRun, read_run, settings_file
from dcjax.workflows.features import cached_encoder
from dcjax.workflows.phases import build_phases, choose_methods
from dcjax.workflows.sources import is_set, open_sources
from dcjax.workflows.start import check_frozen, find_start

_CUT = "crop", "rows", "flip", "rotation", "zoom", "jitter", "centred", "follow_points"


def _network(choice: str | Network) -> Network:
    return NETWORKS[choice] if isinstance(choice, str) else choice


def _roles(config: ConfigDict, needs: list[Needs]) -> dict[str, bool]:
    """The data that the job reads, and whether it reads the labels of each."""
    data, labels = config.data, {"source": True}
    measures = data.match_target or data.holdout or data.source.sparsifier.pattern == "masks"
    if config.style or measures or any(x.target or x.target_labels or x.rounds for x in needs):
        labels["target"] = any(x.target_labels for x in needs)
    if is_set(data.eval) or data.eval.layout != "auto":
        labels["eval"] = True
    return labels


def _global_batch(wanted: int, parts: int) -> int:
    devices = jax.device_count()
    batch = math.ceil(wanted / (devices * parts)) * devices * parts
    if batch != wanted:
        shared = f"on {devices} devices" + f" in {parts} microbatches" * (parts > 1)
        say(f"Batch size {wanted} becomes {batch} {shared}; the epochs stay the same.")
    return batch


def _is_mixed(config: ConfigDict, record: Mapping[str, Any]) -> bool:
    # Only its author knows in which layers a user's own network carries depth.
    ours = isinstance(config.network, str) and isinstance(config.stage2.student, str)
    suits = ours and has_bfloat16() and (not record or record.get("mixed", False))
    return suits if config.precision == "auto" else config.precision == "mixed"


def build_job(config: ConfigDict, earlier: StoredRun | None = None) -> Job:
    """Checks a config and opens its data. An `earlier` run keeps its batch size and its start."""
    data, record = config.data, earlier.record if earlier else {}
    check(config)
    check_effects(config, earlier.settings if earlier else {})
    plugin = None if config.plugin.kind == "none" else DCPlugin(**config.plugin)
    choices = choose_methods(config, plugin)
    needs = [choice.needs for choice in choices.values()]
    network = _network(config.network)
    student = _network(needs[-1].student or network) if needs[-1].rounds else None

    labels = _roles(config, needs)
    sources, sparsifier, split, proxy = open_sources(data, labels)
    evaluation = sources.pop("eval", None)

    start = find_start(config, network, student, plugin, earlier)
    if plugin and not (start.is_model or start.is_lost or any(x.trains_plugin for x in needs)):
        raise InputError("no chosen method trains the plugin; set --config.plugin.kind=none")
    check_frozen(network, config.freeze, start, "network")

    batch_size = record.get("batch_size") or _global_batch(data.batch_size, config.accumulate)
    sizes = {"steps_per_epoch": (data.epoch_frames or len(sources["source"])) / batch_size}
    if student:
        sizes["steps_per_target_epoch"] = len(sources["target"]) / batch_size
    sizes = {name: record.get(name, size) for name, size in sizes.items()}
    task = second_task = SourceTask(
        network,
        style=config.style,
        criterion=config.loss,
        steps_per_epoch=sizes["steps_per_epoch"],
        first_epoch=start.epoch,
        rematerialise=config.rematerialise,
        freeze=config.freeze,
    )
    if student:
        second_task = dataclasses.replace(task, steps_per_epoch=sizes["steps_per_target_epoch"])
    if student and student != network:
        check_frozen(student, (), start, "student")
        second_task = dataclasses.replace(second_task, network=student, first_epoch=0.0, freeze=())
    tasks = {"stage1": task, "stage2": second_task}
    phases = build_phases(config, choices, tasks, plugin, batch_size)
    if any("target" in phase.stage.domains for phase in phases) and "target" not in sources:
        raise InputError("a stage reads the target, so its Method needs `needs=Needs(target=True)`")
    knows_sky = config.loss == "own" and all(type(x.network) is Surfaces for x in tasks.values())
    if sparsifier and data.source.sparsifier.pattern == "assorted" and not knows_sky:
        sparsifier = without_sky(sparsifier)
    cut = {name: data[name] for name in _CUT}
    augmentation = Augmentation(sparsifier=sparsifier, pad=data.match_target, **cut)
    # Style transfer changes the images after the pipeline has encoded them.
    if any(x.features for x in needs) and network.frozen_parts() and not config.style:
        encode = cached_encoder(network, start.variables["network"], data.cache_gb * 1e9)
        augmentation = dataclasses.replace(augmentation, encode=encode)
    return Job(
        task=task,
        plugin=plugin,
        start=start,
        phases=phases,
        sources=sources,
        labelled=tuple(role for role in sources if labels[role]),
        evaluation=evaluation,
        baseline=config.yardstick,
        split=split,
        proxy=proxy,
        sizes=sizes,
        augmentation=augmentation,
        batch_size=batch_size,
        parts=config.accumulate,
        mixed=_is_mixed(config, record),
        seed=config.seed,
        threads=data.threads,
        log_every=config.log_every,
        evaluate_every=config.evaluate_every,
        checkpoint_every=config.checkpoint_every,
        max_bad_steps=config.max_bad_steps,
    )


def run_config(config: ConfigDict, workdir: Path, *, is_stored: bool = False) -> Run:
    """Does the work of `train`. `is_stored` says that the config is the run's own record."""
    prepare_devices()
    check(config)
    if earlier := read_run(workdir):
        earlier = earlier._replace(checks_files=not is_stored)
        version = earlier.record["format_version"]
        earlier.check_identity(identity(config, version), identity(base_config()))
    job = build_job(config, earlier)
    counts = ", ".join(f"{len(source)} {domain}" for domain, source in job.sources.items())
    scored = "no labelled" if job.evaluation is None else len(job.evaluation)
    plan = ", ".join(f"{phase.steps} in {phase.title}" for phase in job.phases)
    say(f"{counts} and {scored} evaluation frames. Steps: {plan}.")
    precision = "mixed precision (bfloat16)" if job.mixed else "float32"
    say(f"Training on {describe_devices()} in {precision}.")
    return run_job(
        job, workdir, earlier, as_json(config), identity(config), config.data.accept_changes
    )


def train(config: ConfigDict | StrPath | None, workdir: StrPath) -> Run:
    """Runs a job, or resumes it if `workdir` already holds it.

    Args:
        config: Settings, a config file, or a built-in config's name. None resumes the run in
            `workdir` with the settings that it stored.
        workdir: The run's folder.

    Returns:
        The final `model`, and `results`: the scores of the baseline and after each stage. With
        held-out frames, `proxy` has the same rows for those, and `verdict` says what they show.
    """
    workdir, is_stored = Path(workdir).expanduser(), config is None
    if not isinstance(config, ConfigDict):
        config = load_config(str(config or settings_file(workdir)))
    return run_config(config, workdir, is_stored=is_stored)
