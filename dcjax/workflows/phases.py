"""Turns `config.stage1` and `config.stage2` into the phases of a job."""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from dcjax.config.stages import is_trained, method_of, values_of
from dcjax.errors import InputError
from dcjax.methods import METHODS, Context, Method, Needs, SourceTask
from dcjax.networks import DCPlugin
from dcjax.training.job import Phase
from dcjax.training.optimizers import make_optimizer


class Choice(NamedTuple):
    """A stage's method, the values of its settings, and what it needs with those values."""

    method: Method
    settings: Mapping[str, Any]
    needs: Needs


def choose_methods(config: ConfigDict, plugin: DCPlugin | None) -> dict[str, Choice]:
    """The method of each stage that has steps. Refuses one whose needs the config cannot meet."""
    choices: dict[str, Choice] = {}
    for stage in METHODS:
        if not (is_trained(config[stage]) and (method := method_of(config, stage))):
            continue
        values = values_of(config, stage)
        needs = method.needs(values, plugin) if callable(method.needs) else method.needs
        if needs.plugin and not plugin:
            way_out = ", or set config.stage2.confidence to uniform" * ("confidence" in values)
            raise InputError(
                f"config.{stage}.method needs a plugin; set config.plugin.kind{way_out}"
            )
        if needs.teacher and not (choices or config.initial_model):
            raise InputError(
                f"config.{stage}.method needs a trained model as its teacher, and no stage before "
                "it trains one; set config.initial_model"
            )
        if needs.rounds and stage == "stage1":
            raise InputError("config.stage1.method has rounds, which only a second stage can have")
        choices[stage] = Choice(method, values, needs)
    if not choices:
        raise InputError("neither config.stage1 nor config.stage2 has any steps")
    return choices


def build_phases(
    config: ConfigDict,
    choices: Mapping[str, Choice],
    tasks: Mapping[str, SourceTask],
    plugin: DCPlugin | None,
    batch_size: int,
) -> tuple[Phase, ...]:
    """A `batch_size` above the config's shortens each stage, so that it sees as many examples."""
    has_rounds = any(choice.needs.rounds for choice in choices.values())
    titles = {"stage1": "the teacher's stage" if has_rounds else "Stage I", "stage2": "Stage II"}
    phases: list[Phase] = []
    for name, (method, settings, needs) in choices.items():
        task, asked = tasks[name], config[name].steps * config.data.batch_size / batch_size
        steps = math.ceil(asked or config[name].epochs * task.steps_per_epoch)
        make = functools.partial(make_optimizer, steps, config.accumulate)
        context = Context(
            task=task,
            optimizer=make(**config[name].optimizer),
            make_optimizer=make,
            plugin=plugin,
            teacher=tasks["stage1"].network,
            beta=config.beta,
            first_step=sum(phase.steps for phase in phases),
            steps=steps,
        )
        stage = method.build(context, **settings)
        title, mark = method.title or titles[name], " (oracle: target labels)" * needs.target_labels
        if not needs.rounds:
            again = " again" * any(phase.title == title + mark for phase in phases)
            phase = Phase(name, title + again + mark, stage, steps, features=needs.features)
            withhold = config.stage1.withhold if name == "stage1" else 0.0
            phases.append(phase._replace(averages=needs.averages, withhold=withhold))
        for number in range(1, needs.rounds + 1):
            phases.append(Phase(f"round{number}", f"{title} {number}{mark}", stage, steps, True))
            if context.teacher != task.network:  # Otherwise the rounds share one compiled step.
                context = context._replace(teacher=task.network)
                stage = method.build(context, **settings)
    return tuple(phases)
