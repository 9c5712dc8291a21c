"""A whole run: checks, training, and what it leaves in its folder."""

import contextlib
import functools
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from dcjax.evaluation.evaluate import evaluate
from dcjax.evaluation.metrics import Scores
from dcjax.evaluation.report import report
from dcjax.evaluation.yardsticks import YARDSTICKS
from dcjax.files import write_atomically, write_json
from dcjax.inference.model import TrainedModel
from dcjax.inference.model_folder import save_model
from dcjax.methods.stage import Tree
from dcjax.training import run_folder
from dcjax.training.checkpoints import Checkpoints
from dcjax.training.job import Job
from dcjax.training.logs import Log
from dcjax.training.loop import INITIAL, Loop

_EXAMPLES = 3


class Run(NamedTuple):
    """A finished run: its final model, and the rows of its table (none without labelled frames)."""

    model: TrainedModel
    results: dict[str, Scores]


def _checksum(variables: Tree) -> int:
    return functools.reduce(
        lambda total, leaf: zlib.crc32(np.asarray(leaf).tobytes(), total),
        jax.tree.leaves(variables),
        0,
    )


def _results(job: Job, log: Log) -> dict[str, Scores]:
    titles = {job.yardstick: YARDSTICKS[job.yardstick].title, INITIAL: "Initial model"}
    titles |= {phase.name: f"After {phase.title}" for phase in job.phases}
    return {  # A phase's last evaluation replaces its earlier ones.
        titles[record["stage"]]: {
            k: v for k, v in record.items() if k not in ("step", "stage", "kind")
        }
        for record in log.records
        if record["kind"] == "eval"
    }


def _write_report(job: Job, workdir: Path, run: Run, log: Log, details: Mapping[str, Any]) -> None:
    shown = job.evaluation or job.sources.get("target") or job.sources["source"]
    frames = [shown[i] for i in sorted({*np.linspace(0, len(shown) - 1, _EXAMPLES, dtype=int)})]
    examples = [(frame, run.model.complete(frame.rgb, frame.sparse)) for frame in frames]
    page = report(workdir.resolve().name, run.results, log.records, examples, details)
    write_atomically(workdir / "report.html", page.encode(errors="replace"))


def run_job(
    job: Job,
    workdir: Path,
    config: Mapping[str, Any],
    identity: Mapping[str, Any],
    accept_changes: bool,
) -> Run:
    """Starts or resumes `job` in `workdir`.

    Args:
        job: The job.
        workdir: A new or empty folder, or one that holds this job.
        config: The settings that made it, for the record.
        identity: Those settings, flat, that must not change when it resumes.
        accept_changes: Whether it may resume on other training frames.
    """
    sources = {**job.sources, "eval": job.evaluation}
    details = {"versions": run_folder.versions(), "batch_size": job.batch_size}
    record = details | {
        **job.sizes,
        "identity": {**identity, "the initial weights' checksum": _checksum(job.initial)},
        "frames": {role: source and source.fingerprint() for role, source in sources.items()},
    }
    run_folder.check_same_job(workdir, record, accept_changes)
    # Reading data first finds most bad input before any compilation, and before a folder exists.
    for phase in job.phases:
        job.batches(phase)[0]
    baseline = job.evaluation and evaluate(YARDSTICKS[job.yardstick].predict, job.evaluation).scores

    with contextlib.ExitStack() as stack:
        stack.enter_context(run_folder.claim(workdir, record))
        write_json(workdir / "config.json", config)
        if job.split:
            write_json(workdir / "split.json", {"labelled": job.split})
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(workdir / "checkpoints")))
        log = stack.enter_context(contextlib.closing(Log(workdir, checkpoints.newest)))
        if baseline and not log.records:
            log.write(0, job.yardstick, "eval", baseline)

        run = Run(Loop(job, workdir, checkpoints, log).run(), _results(job, log))
        save_model(run.model, workdir / "model")
        write_json(workdir / "results.json", run.results)
        _write_report(job, workdir, run, log, details | {"config": config})
    return run
