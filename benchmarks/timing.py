"""What the benchmarks share: a clock, and a new process for each thing that is timed."""

import multiprocessing
import os
import resource
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple


class Timing(NamedTuple):
    """Seconds for the first call, which compiles, and the median after it; the peak in bytes."""

    first: float
    seconds: float
    peak: float


def _peak() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(call: Callable[[], object], repeats: int) -> Timing:
    """Times `call`, which must wait for its result: `repeats` times, and for at least a second.

    Calls that raise the peak of memory are left out, as a long run has only a few of them.
    """
    times: list[float] = []
    while len(times) <= repeats or sum(times[1:]) < 1:
        before, start = _peak(), time.perf_counter()
        call()
        if not times or _peak() < 1.05 * before:
            times.append(time.perf_counter() - start)
    return Timing(times[0], statistics.median(times[1:]), _peak())


def set_allocator(keep_freed_memory: bool) -> None:
    """Gives later processes glibc's defaults, or the settings of `runtime.prepare_process`."""
    tunables = "mmap_max=0", f"trim_threshold={2**62}", "arena_max=1"
    chosen = (f"glibc.malloc.{tunable}" for tunable in tunables if keep_freed_memory)
    os.environ["GLIBC_TUNABLES"] = ":".join(chosen)


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls it in a new process, where no earlier work holds memory, threads or the device."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_row(title: str, *cells: str) -> None:
    print(f"{title:52}" + "".join(f"{cell:>12}" for cell in cells), flush=True)
