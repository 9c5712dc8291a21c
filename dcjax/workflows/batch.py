"""Works through many frames in threads, with progress. A broken frame does not stop the others."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from dcjax.console import progress, say
from dcjax.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_NAMED = 20  # Only this many failures are printed as they happen.


class Outcome(NamedTuple):
    """How many frames were done, and the message of each that was not."""

    done: int
    failures: list[str]

    def check(self) -> None:
        """Raises an `InputError` if any frame failed."""
        if self.failures:
            total = self.done + len(self.failures)
            raise InputError(f"{len(self.failures)} of {total} frames failed: {self.failures[0]}")


def each(
    title: str,
    work: Callable[[Item], Result],
    items: Sequence[Item],
    failures: list[str],
    *,
    quiet: bool = False,
) -> Iterator[Result]:
    """Yields the results of `work` in order. An item with bad input adds to `failures` instead."""
    threads = min(8, (os.cpu_count() or 1) + 1)  # One more than cores, for waits on the disk.
    waiting: collections.deque[Future[Result]] = collections.deque()
    with progress(title, len(items)) as advance, ThreadPoolExecutor(threads) as pool:
        submitted = 0
        while waiting or submitted < len(items):
            # Only as many as can run are under way, so memory stays flat and Ctrl-C is prompt.
            while submitted < len(items) and len(waiting) <= threads:
                waiting.append(pool.submit(work, items[submitted]))
                submitted += 1
            try:
                yield waiting.popleft().result()
            except InputError as error:
                failures.append(str(error))
                if not quiet and len(items) > 1 and len(failures) <= _NAMED:
                    say(f"Skipped: {error}")
            advance()


def check_outputs(paths: Iterable[Path], overwrite: bool, inputs: Iterable[str] = ()) -> None:
    """Refuses, before any work, to replace files unasked, and to replace an input at all."""
    if not (taken := [path for path in paths if path.exists()]):
        return
    if not overwrite:
        others = f", as do {len(taken) - 1} more outputs" * (len(taken) > 1)
        raise InputError(f"{taken[0]}: exists{others}; choose another place, or pass --overwrite")
    sources = {Path(path).resolve() for path in inputs}
    for path in taken:
        if path.resolve() in sources:
            raise InputError(f"{path}: is an input, and would be overwritten")
