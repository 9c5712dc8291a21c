"""Several processes that train one job. All of them compute, and the first alone writes."""

import jax
import numpy as np
from jax.experimental import multihost_utils

from dcjax.console import console
from dcjax.errors import InputError

_LOOPBACK = "localhost", "127.0.0.1"


def join(coordinator: str, processes: int | None, process: int | None) -> None:
    """Connects to the others at "HOST:PORT", or with "auto" as Slurm or a TPU slice says."""
    # That service would swallow the SIGTERM on which we save.
    jax.config.update("jax_enable_preemption_service", False)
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
    console.quiet = not is_first()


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
