"""A whole run: its checks, its training, and the files that it leaves in its folder."""

import contextlib
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.console import say
from dcjax.data.source import spread_over
from dcjax.errors import InputError
from dcjax.evaluation.report import report
from dcjax.io.files import write_atomically, write_json
from dcjax.models.baselines import BASELINES
from dcjax.models.folder import RUN_RECORD, checksum, save_model
from dcjax.training import run_folder
from dcjax.training.checkpoints import Checkpoints
from dcjax.training.hosts import all_see, from_each, is_first
from dcjax.training.job import Job
from dcjax.training.logs import Log, Record
from dcjax.training.loop import Loop
from dcjax.training.results import Run, comparable, conclude

_EXAMPLES = 3


def _write_report(
    job: Job, workdir: Path, run: Run, records: Sequence[Record], details: Mapping[str, Any]
) -> None:
    shown = job.evaluation or job.sources.get("target") or job.sources["source"]
    frames = [shown[i] for i in spread_over(len(shown), _EXAMPLES)]
    if (draw := job.augmentation.sparsifier) and shown is job.sources["source"]:
        frames = [draw(frame, np.random.default_rng(0)) for frame in frames]
    examples = [(frame, run.model.complete(frame.rgb, frame.sparse)) for frame in frames]
    name = workdir.resolve().name
    page = report(
        name, run.results, records, examples, details, proxy=run.proxy, verdict=run.verdict
    )
    write_atomically(workdir / "report.html", page.encode(errors="replace"))


def _check_processes(workdir: Path, record: Mapping[str, Any]) -> None:
    """Waits for the first process to claim the folder, and refuses any with another job."""
    if len(from_each(zlib.crc32(repr((record["identity"], record["frames"])).encode()))) > 1:
        raise InputError(f"{workdir}: the processes were given different settings or frames")
    if not all_see(workdir / RUN_RECORD):
        raise InputError(f"{workdir}: must be on a file system that all hosts share")


def _check_lost_start(job: Job, workdir: Path, done: int) -> None:
    """Refuses or warns a run of format 1 that needs an earlier release's bundled model."""
    remedy = "pass the folder dcjax/bundled of the release that began it as --config.initial_model"
    if not done:
        raise InputError(f"{workdir}: has neither a checkpoint nor its initial model; {remedy}")
    if any(
        job.inherits(phase) and job.ends[phase.name] - phase.steps >= done for phase in job.phases
    ):
        say(f"New students start from their teachers. To use the initial model, {remedy}.")


def run_job(
    job: Job,
    workdir: Path,
    earlier: run_folder.StoredRun | None,
    config: Mapping[str, Any],
    identity: Mapping[str, Any],
    accept_changes: bool,
) -> Run:
    """Starts `job` in a new or empty `workdir`, or resumes the `earlier` run there.

    `config` and `identity` are the settings to store; the caller has compared the latter with those
    of `earlier`. With `accept_changes`, the run may resume on other training frames.
    """
    sources = {**job.sources, "eval": job.evaluation}
    details = {"versions": run_folder.versions(), "batch_size": job.batch_size, "mixed": job.mixed}
    start = {} if job.start.is_lost else {run_folder.CHECKSUM: checksum(job.start.variables)}
    frames = {role: source and source.fingerprint() for role, source in sources.items()}
    record = details | {**job.sizes, "identity": {**identity, **start}, "frames": frames}
    if earlier:
        earlier.check_identity(start, {})
        earlier.check_frames(frames, accept_changes)
    # Reading data first finds most bad input before any compilation, and before a folder exists.
    for phase in job.phases:
        job.batches(phase)[0]
    baseline = job.score(BASELINES[job.baseline].predict)

    with contextlib.ExitStack() as stack:
        if is_first():
            stack.enter_context(run_folder.claim(workdir, earlier, record, job.start))
            write_json(workdir / run_folder.SETTINGS, config)
            if job.split:
                write_json(workdir / "split.json", {"labelled": job.split})
        _check_processes(workdir, record)
        checkpoints = stack.enter_context(contextlib.closing(Checkpoints(workdir / "checkpoints")))
        if job.start.is_lost:
            _check_lost_start(job, workdir, checkpoints.newest)
        log = stack.enter_context(contextlib.closing(Log(workdir, checkpoints.newest)))
        for kind in baseline if not log.records else ():
            log.write(0, job.baseline, kind, baseline[kind])

        loop = Loop(job, workdir, checkpoints, log)
        last = loop.run()
        run, table = conclude(job, workdir, {job.baseline: baseline, **loop.scores}, last)
        if not is_first():
            return run
        save_model(run.model, workdir / "model")
        write_json(workdir / "results.json", run.results)
        if run.proxy:
            write_json(workdir / "proxy.json", {"verdict": run.verdict, "scores": run.proxy})
        else:  # An earlier release may have left one.
            (workdir / "proxy.json").unlink(missing_ok=True)
        records = comparable(job, log.records, table)
        _write_report(job, workdir, run, records, details | {"config": config})
    return run
