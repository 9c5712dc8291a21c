"""A run's tables, and the choice of the model that is its result."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from dcjax.console import say
from dcjax.errors import InputError
from dcjax.evaluation.metrics import Scores
from dcjax.evaluation.proxy import choose_stage
from dcjax.models.baselines import BASELINES
from dcjax.models.folder import load_trained
from dcjax.models.model import TrainedModel
from dcjax.training.job import INITIAL, Job
from dcjax.training.logs import Record

Table = dict[str, dict[str, Scores]]  # By the stage's name, and then by "eval" or "proxy".


class Run(NamedTuple):
    """A finished run.

    Attributes:
        model: The last stage's model, or the one that the proxy score selected.
        results: Scores by the title of each row; empty without labelled frames.
        proxy: The same rows for held-out points; empty without `config.data.holdout`.
        verdict: With those, which stage the model is from, and why.
    """

    model: TrainedModel
    results: dict[str, Scores]
    proxy: dict[str, Scores]
    verdict: str


def conclude(
    job: Job, workdir: Path, scored: Table, last: Mapping[str, TrainedModel]
) -> tuple[Run, Table]:
    """Completes the rows that this process has `scored`, and selects a model.

    Stages that an earlier process finished are scored again rather than read from the log, as a
    new release may simulate other labels, withhold other points or complete frames differently.
    """
    titles = {job.baseline: BASELINES[job.baseline].title}
    titles |= {INITIAL: "Initial model"} if job.start.is_model or job.start.is_lost else {}
    titles |= {name: title for phase in job.phases for name, title in phase.models.items()}
    networks = {name: phase.stage.task.network for phase in job.phases for name in phase.models}

    def model_of(stage: str) -> TrainedModel | None:
        if stage in last:
            return last[stage]
        if stage == INITIAL:
            return None if job.start.is_lost else job.initial_model()
        for folder in workdir / "stages" / stage, workdir / "model":  # Either may be deleted.
            with contextlib.suppress(InputError):
                if (model := load_trained(folder, networks[stage])).origin["stage"] == stage:
                    return model
        return None

    table: Table = {}
    for stage in titles if job.scored else ():
        if stage in scored:
            table[stage] = scored[stage]
        elif model := model_of(stage):
            table[stage] = job.score(model.predict)
        else:
            say(f'The row "{titles[stage]}" is left out, as its weights are missing or damaged.')
    results, proxy = (
        {stage: row[kind] for stage, row in table.items() if kind in row}
        for kind in ("eval", "proxy")
    )
    best, verdict = choose_stage(proxy, titles) if proxy else (job.phases[-1].name, "")
    results, proxy = ({titles[stage]: x for stage, x in rows.items()} for rows in (results, proxy))
    return Run(model_of(best) or last[job.phases[-1].name], results, proxy, verdict), table


def comparable(job: Job, records: Sequence[Record], table: Table) -> list[Record]:
    """The log for the report's curves, with the table's scores if the logged ones differ."""
    ends: Mapping[str, int] = {job.baseline: 0, INITIAL: 0} | job.ends
    logged = {(line["step"], line["stage"], line["kind"]): line for line in records}
    fresh: dict[tuple, Record] = {
        (ends[stage], stage, kind): {"step": ends[stage], "stage": stage, "kind": kind, **scores}
        for stage, row in table.items()
        for kind, scores in row.items()
    }
    is_same = all(stage in table for _, stage, kind in logged if kind != "train") and all(
        key in logged and math.isclose(logged[key]["rmse"], line["rmse"], rel_tol=1e-3)
        for key, line in fresh.items()
    )
    return (
        [*records] if is_same else [*(x for x in records if x["kind"] == "train"), *fresh.values()]
    )
