"""The error for faults that the user can fix."""

import contextlib
from collections.abc import Iterator


class InputError(ValueError):
    """A bad file, folder, array or setting. The command line prints it without a traceback."""


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wraps the import of an optional package, and names the install command if it is missing."""
    try:
        yield
    except ImportError as error:
        raise InputError(f"{purpose} needs: pip install 'dcjax[{extra}]' ({error})") from error


@contextlib.contextmanager
def naming(what: object) -> Iterator[None]:
    """Puts the file or setting that is being worked on in front of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None
