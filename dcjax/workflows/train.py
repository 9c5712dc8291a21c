"""From a config to a job, and to a run of it."""

import dataclasses
import fnmatch
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from dcjax.config.checks import check
from dcjax.config.defaults import base_config
from dcjax.config.loading import flatten, load_config
from dcjax.console import say
from dcjax.data.pipeline import Augmentation
from dcjax.errors import InputError
from dcjax.io.files import StrPath
from dcjax.methods import SourceTask
from dcjax.models.folder import describe, load_trained
from dcjax.networks import NETWORKS, DCPlugin, Network, Nlspn
from dcjax.networks.base import Tree
from dcjax.networks.published.imagenet import imagenet_variables
from dcjax.ops.precision import has_bfloat16
from dcjax.training.job import Job
from dcjax.training.run import Run, run_job
from dcjax.training.run_folder import read_run
from dcjax.workflows.phases import build_phases, needs_target, runs, self_trains, uses_oracle
from dcjax.workflows.sources import is_set, open_sources

# These may differ when a run resumes. What the paths lead to is compared instead.
_PATHS = "*root", "initial_model", "imagenet", "pretrained"
_RESOURCES = "data.threads", "data.cache_gb", "precision", "rematerialise"
_FREE = *_PATHS, *_RESOURCES, "data.accept_changes", "*_every", "max_bad_steps"
_CUT = "crop", "rows", "flip", "rotation", "zoom", "jitter", "centred", "follow_points"


def _network(choice: str | Network) -> Network:
    return NETWORKS[choice] if isinstance(choice, str) else choice


def _starting_point(
    config: ConfigDict, network: Network, plugin: DCPlugin | None
) -> tuple[Tree, Mapping[str, Any]]:
    """The variables of `config.initial_model`, and where they came from."""
    if not config.initial_model:
        if not runs(config.stage1):
            raise InputError("without Stage I, set config.initial_model to a model to start from")
        return {}, {}

    model = load_trained(config.initial_model, network)
    variables = {"network": model.variables["network"]}
    if plugin and model.plugin == plugin:
        variables["plugin"] = model.variables["plugin"]
    elif plugin and not runs(config.stage1):
        has = describe(model.plugin)["options"] if model.plugin else "none"
        raise InputError(
            f"{config.initial_model}: config.plugin differs from its plugin ({has}); "
            "match it or run Stage I"
        )
    return variables, model.origin


def _initial_variables(
    config: ConfigDict, loaded: Tree, network: Network, student: Network | None
) -> Tree:
    """What replaces random variables. A student starts where a teacher of its network would."""
    initial = dict(loaded)
    wanting = {"network": None if loaded else network, "student": student}
    if student == network:
        del wanting["student"]
    if config.pretrained:
        found = {
            part: (
                imagenet_variables(net, net.resnet, config.pretrained)
                if isinstance(net, Nlspn)
                else net.pretrained_variables(config.pretrained)
            )
            for part, net in wanting.items()
            if net
        }
        if not any(found.values()):
            raise InputError("config.pretrained has no effect: no network here needs such weights")
        initial |= {part: variables for part, variables in found.items() if variables}
    if student == network and "network" in initial:
        initial["student"] = initial["network"]
    return initial


def _global_batch(wanted: int, parts: int) -> int:
    devices = jax.device_count()
    batch = math.ceil(wanted / (devices * parts)) * devices * parts
    if batch != wanted:
        shared = f"on {devices} devices" + f" in {parts} parts" * (parts > 1)
        say(f"Batch size {wanted} becomes {batch} {shared}; the epochs stay the same.")
    return batch


def _is_mixed(config: ConfigDict, earlier: Mapping[str, Any] | None) -> bool:
    # Only its author knows in which layers a user's own network carries depth.
    ours = isinstance(config.network, str) and isinstance(config.stage2.student, str)
    suits = ours and has_bfloat16() and (not earlier or earlier.get("mixed", False))
    return suits if config.precision == "auto" else config.precision == "mixed"


def build_job(config: ConfigDict, earlier: Mapping[str, Any] | None = None) -> Job:
    """Checks a config and opens its data. A run keeps the sizes in its `earlier` record."""
    check(config)
    data = config.data
    network = _network(config.network)
    student = _network(config.stage2.student or network) if self_trains(config) else None
    plugin = None if config.plugin.kind == "none" else DCPlugin(**config.plugin)

    labels = {"source": True}
    if needs_target(config, plugin):
        labels["target"] = uses_oracle(config)
    if is_set(data.eval) or data.eval.layout != "auto":
        labels["eval"] = True
    sources, sparsifier, split, proxy = open_sources(data, labels)
    evaluation = sources.pop("eval", None)

    parts = config.accumulate
    batch_size = earlier["batch_size"] if earlier else _global_batch(data.batch_size, parts)
    sizes = {"steps_per_epoch": (data.epoch_frames or len(sources["source"])) / batch_size}
    if student:
        sizes["steps_per_target_epoch"] = len(sources["target"]) / batch_size
    sizes = {name: (earlier or sizes).get(name, size) for name, size in sizes.items()}
    loaded, origin = _starting_point(config, network, plugin)
    task = second_task = SourceTask(
        network,
        config.style,
        config.loss,
        sizes["steps_per_epoch"],
        origin.get("epoch", 0.0),
        config.rematerialise,
        config.freeze,
    )
    if student:
        second_task = dataclasses.replace(
            task,
            network=student,
            steps_per_epoch=sizes["steps_per_target_epoch"],
            first_epoch=task.first_epoch if student == network else 0.0,
        )
    return Job(
        task=task,
        plugin=plugin,
        initial=_initial_variables(config, loaded, network, student),
        starts_whole=bool(loaded) and (not plugin or "plugin" in loaded),
        earlier_steps=origin.get("step", 0),
        phases=build_phases(config, task, second_task, plugin, batch_size),
        sources=sources,
        labelled=tuple(role for role in sources if labels[role]),
        evaluation=evaluation,
        yardstick=config.yardstick,
        split=split,
        proxy=proxy,
        sizes=sizes,
        augmentation=Augmentation(sparsifier=sparsifier, **{name: data[name] for name in _CUT}),
        batch_size=batch_size,
        parts=parts,
        mixed=_is_mixed(config, earlier),
        seed=config.seed,
        threads=data.threads,
        log_every=config.log_every,
        evaluate_every=config.evaluate_every,
        checkpoint_every=config.checkpoint_every,
        max_bad_steps=config.max_bad_steps,
    )


def _recorded(config: ConfigDict) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings as JSON holds them; and flat, those that must not change when a run resumes."""
    plain = config.to_dict()
    for role in "source", "target", "eval":
        plain["data"][role]["frames"] = plain["data"][role]["frames"] and "given in Python"
    settings = json.loads(json.dumps(plain, default=describe))
    return settings, {
        f"config.{name}": value
        for name, value in flatten(settings).items()
        if not any(fnmatch.fnmatchcase(name, pattern) for pattern in _FREE)
    }


def train(config: ConfigDict | StrPath, workdir: StrPath) -> Run:
    """Runs a job, or resumes it if `workdir` already holds it.

    Args:
        config: Settings, a config file, or a built-in config's name.
        workdir: The run's folder.

    Returns:
        The final `model`, and `results`: the scores of the yardstick and after each stage. With
        held-out frames also `proxy`, the like for those, and a `verdict` on the adaptation.
    """
    if not isinstance(config, ConfigDict):
        config = load_config(str(config))
    workdir = Path(workdir).expanduser()
    job = build_job(config, read_run(workdir))
    (settings, identity), (_, defaults) = _recorded(config), _recorded(base_config())
    counts = ", ".join(f"{len(source)} {domain}" for domain, source in job.sources.items())
    scored = "no labelled" if job.evaluation is None else len(job.evaluation)
    plan = ", ".join(f"{phase.steps} in {phase.title}" for phase in job.phases)
    say(f"{counts} and {scored} evaluation frames. Steps: {plan}.")
    return run_job(job, workdir, settings, identity, defaults, config.data.accept_changes)
