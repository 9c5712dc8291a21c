"""From `config.stage1` and `config.stage2` to the phases of a job."""

import dataclasses
import math

from ml_collections import ConfigDict

from dcjax.errors import InputError
from dcjax.methods import CommonDomain, CoTraining, SourceTask, Stage, Supervised, SynthProj
from dcjax.networks import DCPlugin
from dcjax.training.job import Phase
from dcjax.training.optimizers import make_optimizer

# Each second stage's class, and its title in tables.
METHODS = {
    "co_training": (CoTraining, "Stage II"),
    "synthproj": (SynthProj, "SynthProj (channel-wise style)"),
    "supervised": (Supervised, "source-only control"),
}


def runs(stage: ConfigDict) -> bool:
    return bool(stage.steps or stage.epochs)


def uses_oracle(config: ConfigDict) -> bool:
    second = config.stage2
    return runs(second) and second.method == "co_training" and second.confidence == "oracle"


def needs_target(config: ConfigDict, plugin: DCPlugin | None) -> bool:
    adapts = runs(config.stage2) and config.stage2.method != "supervised"
    has_token = runs(config.stage1) and plugin is not None and plugin.has_token
    return config.style or adapts or has_token or config.data.source.sparsifier.pattern == "masks"


def _first(config: ConfigDict, task: SourceTask, plugin: DCPlugin | None, steps: int) -> Stage:
    settings = config.stage1
    optimizer, rule = (
        make_optimizer(steps, **settings.optimizer),
        settings.plugin_optimizer.to_dict(),
    )
    if plugin is None:
        return Supervised(task=task, optimizer=optimizer)
    return CommonDomain(
        task=task,
        plugin=plugin,
        optimizer=optimizer,
        plugin_optimizer=make_optimizer(steps, **rule),
        discriminator_optimizer=make_optimizer(steps, **rule | {"name": "adam", "weight_decay": 0}),
        beta=config.beta,
        adversarial_weight=settings.adversarial_weight,
    )


def _second(config: ConfigDict, task: SourceTask, plugin: DCPlugin | None, steps: int) -> Phase:
    settings = config.stage2
    kind, title = METHODS[settings.method]
    if (
        kind is CoTraining
        and settings.confidence == "plugin"
        and settings.plugin_weight
        and not plugin
    ):
        raise InputError("Stage II needs a plugin, unless config.stage2.confidence is uniform")
    offered = settings.to_dict() | {"task": task, "plugin": plugin, "beta": config.beta}
    offered["optimizer"] = make_optimizer(steps, **settings.optimizer)
    stage = kind(**{field.name: offered[field.name] for field in dataclasses.fields(kind)})
    return Phase("stage2", title + " (oracle: target labels)" * uses_oracle(config), stage, steps)


def build_phases(
    config: ConfigDict, task: SourceTask, plugin: DCPlugin | None, batch_size: int
) -> tuple[Phase, ...]:
    """A `batch_size` above the config's shortens each stage, so that it sees as many examples."""

    def steps(stage: ConfigDict) -> int:
        asked = stage.steps * config.data.batch_size / batch_size
        return math.ceil(asked or stage.epochs * task.steps_per_epoch)

    phases = []
    if count := steps(config.stage1):
        phases.append(Phase("stage1", "Stage I", _first(config, task, plugin, count), count))
    if count := steps(config.stage2):
        phases.append(_second(config, task, plugin, count))
    if not phases:
        raise InputError("neither config.stage1 nor config.stage2 has any steps")
    return tuple(phases)
