"""Everything that a run needs, built and checked."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from dcjax.data.pipeline import Augmentation
from dcjax.data.source import Source
from dcjax.methods.stage import Stage
from dcjax.networks import DCPlugin, Network


class Phase(NamedTuple):
    """A stage, how long it runs, and what it is called in files (`name`) and in tables."""

    name: str
    title: str
    stage: Stage
    steps: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """A training job.

    Attributes:
        network: The depth network.
        plugin: The plugin.
        phases: Run in order, on one count of steps.
        sources: The training frames, by domain.
        evaluation: Labelled frames that are only ever scored, or None.
        augmentation: How examples are cut from frames.
        batch_size: Examples per domain and step, over all devices.
        seed: Of the weights, the batches and the steps' noise.
        threads: That prepare batches.
        log_every: Steps between lines of losses.
        evaluate_every: Steps between evaluations; 0 for only at the end of each phase.
        checkpoint_every: Steps between checkpoints.
        max_bad_steps: Non-finite steps in a row after which the run stops.
    """

    network: Network
    plugin: DCPlugin
    phases: tuple[Phase, ...]
    sources: Mapping[str, Source]
    evaluation: Source | None
    augmentation: Augmentation
    batch_size: int
    seed: int
    threads: int
    log_every: int
    evaluate_every: int
    checkpoint_every: int
    max_bad_steps: int
