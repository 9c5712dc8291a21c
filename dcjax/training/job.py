"""Everything that a run needs, built and checked."""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import grain

from dcjax.data.pipeline import Augmentation, Batch, batches
from dcjax.data.source import Source
from dcjax.methods.source_task import SourceTask
from dcjax.methods.stage import Stage
from dcjax.networks import DCPlugin
from dcjax.networks.base import Tree
from dcjax.training.hosts import own_rows


class Phase(NamedTuple):
    """A stage, how long it runs, and what it is called in files (`name`) and in tables.

    `fresh` says that the stage begins with a new student.
    """

    name: str
    title: str
    stage: Stage
    steps: int
    fresh: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """A training job.

    Attributes:
        task: The first depth network, and its loss on the source.
        plugin: The plugin, or None.
        initial: Some or all variables of the first "network", of the "plugin" and of each fresh
            "student", in place of random ones.
        starts_whole: Whether `initial` is a whole model, which is then scored too.
        earlier_steps: Those that `initial` was trained for. Batches and noise go on from there.
        phases: Run in order, on one count of steps.
        sources: The training frames, by domain.
        labelled: The domains whose labels training may see.
        evaluation: Labelled frames that are only ever scored, or None.
        proxy: Held-out frames, labelled with points of their own, that choose the stage; or None.
        yardstick: The name of the classical method that is scored beside the models.
        split: The names of the frames that kept their labels, if not all did.
        sizes: The lengths of epochs in steps, which stay the same when a run resumes.
        augmentation: How examples are cut from frames.
        batch_size: Examples per domain and step, over all devices.
        parts: Of each batch, which run in turn.
        mixed: Whether steps use mixed precision.
        seed: Of the weights, the batches and the steps' noise.
        threads: That prepare batches.
        log_every: Steps between lines of losses.
        evaluate_every: Steps between evaluations; 0 for only at the end of each phase.
        checkpoint_every: Steps between checkpoints.
        max_bad_steps: Non-finite steps in a row after which the run stops.
    """

    task: SourceTask
    plugin: DCPlugin | None
    initial: Tree
    starts_whole: bool
    earlier_steps: int
    phases: tuple[Phase, ...]
    sources: Mapping[str, Source]
    labelled: tuple[str, ...]
    evaluation: Source | None
    proxy: Source | None
    yardstick: str
    split: tuple[str, ...] | None
    sizes: Mapping[str, float]
    augmentation: Augmentation
    batch_size: int
    parts: int
    mixed: bool
    seed: int
    threads: int
    log_every: int
    evaluate_every: int
    checkpoint_every: int
    max_bad_steps: int

    @property
    def scored(self) -> dict[str, Source]:
        """The frames that are scored, by the kind of their lines in the log."""
        sources = {"eval": self.evaluation, "proxy": self.proxy}
        return {kind: source for kind, source in sources.items() if source is not None}

    def batches(self, phase: Phase) -> grain.MapDataset[Batch]:
        """This process's share of every step's batch, with only the domains that `phase` reads."""
        sources = {domain: self.sources[domain] for domain in phase.stage.domains}
        size, rows = self.batch_size, own_rows(self.batch_size)
        endless = batches(sources, self.augmentation, size, self.seed, self.labelled, rows)
        return endless[self.earlier_steps :]
