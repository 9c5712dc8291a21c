"""From `config.stage1` and `config.stage2` to the phases of a job."""

import dataclasses
import functools
import math
from typing import Any

from ml_collections import ConfigDict

from dcjax.errors import InputError
from dcjax.methods import (
    CommonDomain,
    CoTraining,
    SelfTraining,
    SourceTask,
    Stage,
    Supervised,
    SynthProj,
)
from dcjax.networks import DCPlugin
from dcjax.training.job import Phase
from dcjax.training.optimizers import make_optimizer

# Each second stage's class, and its title in tables.
METHODS = {
    "co_training": (CoTraining, "Stage II"),
    "self_training": (SelfTraining, "round"),
    "synthproj": (SynthProj, "SynthProj (channel-wise style)"),
    "supervised": (Supervised, "source-only control"),
}


def runs(stage: ConfigDict) -> bool:
    return bool(stage.steps or stage.epochs)


def self_trains(config: ConfigDict) -> bool:
    return runs(config.stage2) and config.stage2.method == "self_training"


def _has_teacher(config: ConfigDict) -> bool:
    return runs(config.stage2) and config.stage2.method in ("co_training", "self_training")


def uses_oracle(config: ConfigDict) -> bool:
    return _has_teacher(config) and config.stage2.confidence == "oracle"


def needs_target(config: ConfigDict, plugin: DCPlugin | None) -> bool:
    adapts = runs(config.stage2) and config.stage2.method != "supervised"
    has_token = runs(config.stage1) and plugin is not None and plugin.has_token
    data = config.data
    measures = data.match_target or data.holdout or data.source.sparsifier.pattern == "masks"
    return bool(config.style or adapts or has_token or measures)


def _first(config: ConfigDict, task: SourceTask, plugin: DCPlugin | None, steps: int) -> Stage:
    settings = config.stage1
    make = functools.partial(make_optimizer, steps, config.accumulate)
    optimizer, rule = make(**settings.optimizer), settings.plugin_optimizer.to_dict()
    if plugin is None:
        return Supervised(task=task, optimizer=optimizer)
    return CommonDomain(
        task=task,
        plugin=plugin,
        optimizer=optimizer,
        plugin_optimizer=make(**rule),
        discriminator_optimizer=make(**rule | {"name": "adam", "weight_decay": 0}),
        beta=config.beta,
        adversarial_weight=settings.adversarial_weight,
    )


def _second(config: ConfigDict, steps: int, **parts: Any) -> Stage:
    settings = config.stage2
    scores = _has_teacher(config) and settings.confidence == "plugin" and settings.plugin_weight
    if scores and not parts["plugin"]:
        raise InputError("Stage II needs a plugin, unless config.stage2.confidence is uniform")
    offered = settings.to_dict() | parts | {"beta": config.beta, "round_steps": steps}
    offered["optimizer"] = make_optimizer(steps, config.accumulate, **settings.optimizer)
    kind, _ = METHODS[settings.method]
    return kind(**{field.name: offered[field.name] for field in dataclasses.fields(kind)})


def build_phases(
    config: ConfigDict,
    task: SourceTask,
    second_task: SourceTask,
    plugin: DCPlugin | None,
    batch_size: int,
) -> tuple[Phase, ...]:
    """A `batch_size` above the config's shortens each stage, so that it sees as many examples."""

    def steps(stage: ConfigDict, task: SourceTask) -> int:
        asked = stage.steps * config.data.batch_size / batch_size
        return math.ceil(asked or stage.epochs * task.steps_per_epoch)

    phases = []
    if first := steps(config.stage1, task):
        title = "the teacher's stage" if self_trains(config) else "Stage I"
        phases.append(Phase("stage1", title, _first(config, task, plugin, first), first))
    if count := steps(config.stage2, second_task):
        parts = {"task": second_task, "plugin": plugin, "teacher": task.network}
        stage: Any = _second(config, count, first_step=first, **parts)
        title, mark = (
            METHODS[config.stage2.method][1],
            " (oracle: target labels)" * uses_oracle(config),
        )
        if not self_trains(config):
            return *phases, Phase("stage2", title + mark, stage, count)
        for number in range(1, config.stage2.rounds + 1):
            phases.append(Phase(f"round{number}", f"{title} {number}{mark}", stage, count, True))
            stage = dataclasses.replace(stage, teacher=second_task.network)
    if not phases:
        raise InputError("neither config.stage1 nor config.stage2 has any steps")
    return tuple(phases)
