"""A whole run: checks, training, and what it leaves in its folder."""

import contextlib
import functools
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from dcjax.data.source import spread_over
from dcjax.errors import InputError
from dcjax.evaluation.evaluate import evaluate
from dcjax.evaluation.metrics import Scores
from dcjax.evaluation.proxy import choose_stage
from dcjax.evaluation.report import report
from dcjax.io.files import write_atomically, write_json
from dcjax.models.baselines import BASELINES
from dcjax.models.folder import RUN_RECORD, load_trained, save_model
from dcjax.models.model import TrainedModel
from dcjax.networks.base import Tree
from dcjax.training import run_folder
from dcjax.training.checkpoints import Checkpoints
from dcjax.training.hosts import all_see, from_each, is_first
from dcjax.training.job import Job
from dcjax.training.logs import Log
from dcjax.training.loop import INITIAL, Loop, initial_model

_EXAMPLES = 3


class Run(NamedTuple):
    """A finished run.

    Attributes:
        model: The model that it hands over.
        results: The rows of its table; none without labelled frames.
        proxy: The like, for held-out points; none without `config.data.holdout`.
        verdict: With those, which stage the model is from, and why.
    """

    model: TrainedModel
    results: dict[str, Scores]
    proxy: dict[str, Scores]
    verdict: str


def _checksum(variables: Tree) -> int:
    return functools.reduce(
        lambda total, leaf: zlib.crc32(np.asarray(leaf).tobytes(), total),
        jax.tree.leaves(variables),
        0,
    )


def _last_scores(log: Log, kind: str) -> dict[str, Scores]:
    """By stage. A phase's last evaluation replaces its earlier ones."""
    return {
        record["stage"]: {k: v for k, v in record.items() if k not in ("step", "stage", "kind")}
        for record in log.records
        if record["kind"] == kind
    }


def _conclude(job: Job, workdir: Path, log: Log, model: TrainedModel) -> Run:
    """The tables, and the last `model` unless the proxy prefers an earlier one."""
    titles = {job.yardstick: BASELINES[job.yardstick].title, INITIAL: "Initial model"}
    titles |= {phase.name: f"After {phase.title}" for phase in job.phases}
    results, proxy = (
        {titles[stage]: scores for stage, scores in _last_scores(log, kind).items()}
        for kind in ("eval", "proxy")
    )
    best, verdict = choose_stage(proxy) if proxy else ("", "")
    if best == titles[INITIAL]:
        model = initial_model(job)
    for phase in job.phases[:-1]:
        if best == titles[phase.name]:
            model = load_trained(workdir / "stages" / phase.name, phase.stage.task.network)
    return Run(model, results, proxy, verdict)


def _write_report(job: Job, workdir: Path, run: Run, log: Log, details: Mapping[str, Any]) -> None:
    shown = job.evaluation or job.sources.get("target") or job.sources["source"]
    frames = [shown[i] for i in spread_over(len(shown), _EXAMPLES)]
    examples = [(frame, run.model.complete(frame.rgb, frame.sparse)) for frame in frames]
    page = report(
        workdir.resolve().name,
        run.results,
        log.records,
        examples,
        details,
        proxy=run.proxy,
        verdict=run.verdict,
    )
    write_atomically(workdir / "report.html", page.encode(errors="replace"))


def _check_processes(workdir: Path, record: Mapping[str, Any]) -> None:
    """Waits for the first process to claim the folder, and refuses any that are at odds with it."""
    if len(from_each(zlib.crc32(repr((record["identity"], record["frames"])).encode()))) > 1:
        raise InputError(f"{workdir}: the processes were given different settings or frames")
    if not all_see(workdir / RUN_RECORD):
        raise InputError(f"{workdir}: must be on a file system that all hosts share")


def run_job(
    job: Job,
    workdir: Path,
    config: Mapping[str, Any],
    identity: Mapping[str, Any],
    defaults: Mapping[str, Any],
    accept_changes: bool,
) -> Run:
    """Starts or resumes `job` in `workdir`.

    Args:
        job: The job.
        workdir: A new or empty folder, or one that holds this job.
        config: The settings that made it, for the record.
        identity: Those settings, flat, that must not change when it resumes.
        defaults: The same for a run from before a setting existed.
        accept_changes: Whether it may resume on other training frames.
    """
    sources = {**job.sources, "eval": job.evaluation}
    details = {"versions": run_folder.versions(), "batch_size": job.batch_size, "mixed": job.mixed}
    record = details | {
        **job.sizes,
        "identity": {**identity, "the initial weights' checksum": _checksum(job.initial)},
        "frames": {role: source and source.fingerprint() for role, source in sources.items()},
    }
    run_folder.check_same_job(workdir, record, defaults, accept_changes)
    # Reading data first finds most bad input before any compilation, and before a folder exists.
    for phase in job.phases:
        job.batches(phase)[0]
    baselines = {
        kind: evaluate(BASELINES[job.yardstick].predict, source, by_range=kind == "proxy").scores
        for kind, source in job.scored.items()
    }

    with contextlib.ExitStack() as stack:
        if is_first():
            stack.enter_context(run_folder.claim(workdir, record))
            write_json(workdir / "config.json", config)
            if job.split:
                write_json(workdir / "split.json", {"labelled": job.split})
        _check_processes(workdir, record)
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(workdir / "checkpoints")))
        log = stack.enter_context(contextlib.closing(Log(workdir, checkpoints.newest)))
        for kind in baselines if not log.records else ():
            log.write(0, job.yardstick, kind, baselines[kind])

        run = _conclude(job, workdir, log, Loop(job, workdir, checkpoints, log).run())
        if not is_first():
            return run
        save_model(run.model, workdir / "model")
        write_json(workdir / "results.json", run.results)
        if run.proxy:
            write_json(workdir / "proxy.json", {"verdict": run.verdict, "scores": run.proxy})
        _write_report(job, workdir, run, log, details | {"config": config})
    return run
