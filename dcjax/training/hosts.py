"""Several processes that train one job. All of them compute, and the first alone writes."""

import contextlib
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from dcjax.console import console
from dcjax.errors import InputError

_LOOPBACK = "localhost", "127.0.0.1"


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """Connects to the others at "HOST:PORT", or with "auto" as Slurm or a TPU slice says."""
    try:
        if coordinator == "auto":
            jax.distributed.initialize(num_processes=processes, process_id=process)
        else:
            is_local = coordinator.rpartition(":")[0] in _LOOPBACK
            jax.distributed.initialize(
                coordinator,
                processes,
                process,
                cluster_detection_method="deactivate",
                coordinator_bind_address=coordinator if is_local else None,
            )
    except (RuntimeError, ValueError) as error:
        raise InputError(f"cannot join the other processes at {coordinator}: {error}") from error
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # JAX's handler would swallow it before training.
    console.quiet = not is_first()


@contextlib.contextmanager
def failing_at_once() -> Iterator[None]:
    """Ends one of several processes on a fault. JAX's own exit would wait minutes for the rest."""
    try:
        yield
    except Exception as error:
        if jax.process_count() == 1:
            raise
        is_plain = isinstance(error, InputError | OSError)
        print(
            f"error: {error}" if is_plain else traceback.format_exc(), file=sys.stderr, flush=True
        )
        os._exit(1)


def all_see(path: Path) -> bool:
    """Whether all processes find the file. NFS remembers for a minute that it was missing."""
    deadline = time.monotonic() + 70
    while not path.is_file() and time.monotonic() < deadline:
        time.sleep(1)
    return from_each(path.is_file()) == {True}


def is_first() -> bool:
    return jax.process_index() == 0


def own_rows(batch_size: int) -> range:
    """The examples of each batch that this process reads."""
    share = batch_size // jax.process_count()
    return range(jax.process_index() * share, (jax.process_index() + 1) * share)


def from_each(value: int) -> set[int]:
    """The values, below 2**32, that the processes give. It waits for all of them."""
    if jax.process_count() == 1:
        return {value}
    return set(multihost_utils.process_allgather(np.uint32(value)).tolist())
