"""The one training loop: runs a job's phases from wherever its checkpoints left off."""

import contextlib
import functools
import itertools
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import jax
import numpy as np

from dcjax.console import progress, say
from dcjax.data.pipeline import batches, read_ahead
from dcjax.errors import InputError
from dcjax.evaluation.evaluate import evaluate
from dcjax.inference.model import TrainedModel
from dcjax.inference.model_folder import save_model
from dcjax.methods.stage import Metrics, State, initial_state
from dcjax.training.checkpoints import Checkpoints
from dcjax.training.job import Job, Phase
from dcjax.training.logs import Log
from dcjax.training.step import compile_step, make_mesh, replicated


@contextlib.contextmanager
def _deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Yields whether Ctrl-C was pressed. Inside a step the state is donated and cannot be saved."""
    pressed = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield pressed.is_set
        return

    def handle(*_: object) -> None:
        if pressed.is_set():
            raise KeyboardInterrupt
        pressed.set()

    previous = signal.signal(signal.SIGINT, handle)
    try:
        yield pressed.is_set
    finally:
        signal.signal(signal.SIGINT, previous)


def _means(window: list[Metrics]) -> dict[str, float]:
    """Each term's mean over the steps that were applied, and the number of those that were not."""
    applied = [metrics for metrics in window if not metrics["skipped"]]
    names = applied[0] if applied else ()
    means = {name: float(np.mean([metrics[name] for metrics in applied])) for name in names}
    return means | {"skipped": len(window) - len(applied)}


class Loop:
    """Trains a job in a folder that the caller has claimed."""

    def __init__(self, job: Job, workdir: Path, checkpoints: Checkpoints, log: Log) -> None:
        self._job, self._workdir, self._checkpoints, self._log = job, workdir, checkpoints, log
        self._mesh = make_mesh(job.batch_size)
        self._batches = batches(job.sources, job.augmentation, job.batch_size, job.seed)

    def run(self) -> TrainedModel:
        """Trains what is left, and returns the final model."""
        job, done = self._job, self._checkpoints.newest
        stops = list(itertools.accumulate(phase.steps for phase in job.phases))
        starts = [0, *stops[:-1]]
        state = self._restore(sum(start < done for start in starts)) if done else None
        for index, (phase, start, stop) in enumerate(zip(job.phases, starts, stops, strict=True)):
            if stop <= done:
                continue
            if start >= done:
                state = jax.jit(
                    self._begin, static_argnums=0, out_shardings=replicated(self._mesh)
                )(index, state)
            state = self._train(phase, state, stop)
        return self._model(state)

    def _begin(self, index: int, state: State | None) -> State:
        """The state at the start of a phase, from that at the end of the last."""
        job = self._job
        # This generator's random numbers compile several times faster than the default's.
        network_key, key = jax.random.split(jax.random.key(job.seed, impl="rbg"))
        if state is None:
            state = initial_state(job.network, network_key)
        return job.phases[index].stage.init(state, jax.random.fold_in(key, index))

    def _restore(self, phases_begun: int) -> State:
        shapes = None
        for index in range(phases_begun):
            shapes = jax.eval_shape(functools.partial(self._begin, index), shapes)
        say(f"Resuming after step {self._checkpoints.newest}.")
        return self._checkpoints.restore(shapes, replicated(self._mesh))

    def _model(self, state: State) -> TrainedModel:
        variables = jax.device_get({"network": state.student, "plugin": state.plugin})
        return TrainedModel(self._job.network, self._job.plugin, jax.device_put(variables))

    def _evaluate(self, phase: Phase, state: State) -> None:
        if self._job.evaluation is None:
            return
        model = self._model(state)
        scores = evaluate(
            lambda frame: model.complete(frame.rgb, frame.sparse).depth, self._job.evaluation
        )
        self._log.write(int(state.step), phase.name, "eval", scores)
        errors = f"RMSE {1000 * scores['rmse']:.1f} mm, MAE {1000 * scores['mae']:.1f} mm"
        say(f"{phase.title}, step {state.step}: {errors}")

    def _train(self, phase: Phase, state: State, stop: int) -> State:
        job, first = self._job, int(state.step)
        take_step = compile_step(phase.stage, self._mesh, job.seed)
        window: list[Metrics] = []
        bad_steps = 0
        with (
            contextlib.closing(read_ahead(self._batches, first, stop, job.threads)) as stream,
            progress(phase.title, phase.steps, first - (stop - phase.steps)) as advance,
            _deferred_interrupt() as interrupted,
        ):
            for step, batch in enumerate(stream, first + 1):
                state, metrics = take_step(state, batch)
                window.append(metrics)
                advance()

                def due(every: int, step: int = step) -> bool:
                    return step == stop or (every > 0 and step % every == 0)

                # Waiting for the step before this one keeps the device busy and the bar honest.
                jax.block_until_ready(window[-2:][0])
                if due(job.log_every) or due(job.checkpoint_every) or interrupted():
                    window = jax.device_get(window)
                    for metrics in window:
                        bad_steps = bad_steps + 1 if metrics["skipped"] else 0
                    self._log.write(step, phase.name, "train", _means(window))
                    window = []
                    if bad_steps >= min(job.max_bad_steps, phase.steps):
                        raise InputError(
                            f"{self._workdir}: stopped at step {step}, after {bad_steps} steps in a "
                            "row that were not finite; the last checkpoint is good. Try a lower "
                            "learning rate, and check the depth encoding."
                        )
                if due(job.evaluate_every):
                    self._evaluate(phase, state)
                # The checkpoint comes last: it says that everything up to its step is on disk.
                if step == stop:
                    origin = {"run": self._workdir.name, "stage": phase.name, "step": step}
                    save_model(self._model(state), self._workdir / "stages" / phase.name, origin)
                if due(job.checkpoint_every) or interrupted():
                    self._checkpoints.save(state)
                    if interrupted():
                        raise KeyboardInterrupt
        return state
