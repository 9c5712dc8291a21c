"""Defers Ctrl-C and SIGTERM until between steps, as a running step owns the state's buffers."""

import contextlib
import signal
import threading
from collections.abc import Iterator

import jax

from dcjax.console import say
from dcjax.training.hosts import from_each

_ASK_EVERY = 5  # Steps between polls of the other hosts, as each poll stalls the devices.


class Interrupts:
    """Remembers a signal, to act on later. A second Ctrl-C does not wait."""

    def __init__(self) -> None:
        self._received = 0

    def _handle(self, number: int, _: object) -> None:
        if self._received == number == signal.SIGINT:
            raise KeyboardInterrupt
        self._received = number

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in signal.SIGINT, signal.SIGTERM:
                    stack.callback(signal.signal, number, signal.signal(number, self._handle))
            yield

    def pending(self, step: int = 0) -> int:
        """The number of a signal that any process has received, or 0; the same on all of them."""
        if jax.process_count() > 1 and step % _ASK_EVERY:
            return 0
        return max(from_each(self._received))


def leave(number: int, step: int) -> None:
    """Ends the process as the signal would have. The caller has saved `step`."""
    if number == signal.SIGINT:
        raise KeyboardInterrupt
    say(f"Terminated, with step {step} saved. Run the same command again to resume.")
    raise SystemExit(128 + number)
