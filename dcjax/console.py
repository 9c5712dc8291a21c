"""What the user sees in the terminal: messages on stderr, and progress."""

import contextlib
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress

_SECONDS_BETWEEN_LINES = 30

# Without markup, a file called "[bold]" is printed as it is.
console = rich.console.Console(stderr=True, markup=False, emoji=False, highlight=False)


def say(message: str) -> None:
    console.print(message, soft_wrap=True)


@contextlib.contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
    """Yields a function that counts one more. Shows a bar, or in a log file a line now and then."""
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.MofNCompleteColumn(),
        rich.progress.TimeElapsedColumn(),
        rich.progress.TimeRemainingColumn(),
        rich.progress.TextColumn("left"),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=120,
    )
    task_id = bar.add_task(title, total=total, completed=done)
    task, last_line = bar.tasks[0], time.monotonic()

    def advance() -> None:
        nonlocal last_line
        bar.advance(task_id)
        if task.completed == done + 1:  # The first may have compiled, and says nothing of the pace.
            last_line = time.monotonic()
        if (
            bar.disable
            and task.time_remaining
            and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES
        ):
            say(f"{title}: {task.completed:.0f}/{total}, {task.time_remaining / 60:.1f} min left")
            last_line = time.monotonic()

    with bar:
        yield advance
