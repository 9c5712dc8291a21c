"""A run's folder: who may write to it, and whether a job may continue in it."""

import contextlib
import importlib.metadata
import platform
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import jax

from dcjax.errors import InputError
from dcjax.files import read_versioned_json, write_json

FORMAT_VERSION = 1
_RUN, _LOCK = "run.json", ".lock"
_PACKAGES = "dcjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy"


def read_run(workdir: Path) -> dict[str, Any] | None:
    """What an earlier start recorded in `workdir`, or None if the folder is new or empty."""
    if (workdir / _RUN).is_file():
        return read_versioned_json(workdir / _RUN, FORMAT_VERSION)
    if workdir.is_file() or any(not path.name.startswith(".") for path in workdir.glob("*")):
        raise InputError(f"{workdir}: exists and is not a dcjax run; choose another --workdir")
    return None


def versions() -> dict[str, str]:
    installed = {
        d.name: d.version for n in _PACKAGES for d in importlib.metadata.distributions(name=n)
    }
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    return installed | {"python": platform.python_version(), "devices": devices}


def check_same_job(workdir: Path, before: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuses to mix two jobs. Both are flat settings, of which `before` may lack newer ones."""
    changes = [
        f"{name} changed"
        if name.endswith("frames on disk")
        else f"{name} was {old!r}, now {now[name]!r}"
        for name, old in before.items()
        if name in now and now[name] != old
    ]
    if changes:
        listed = "; ".join(changes)
        raise InputError(f"{workdir}: holds another job ({listed}). Choose another --workdir.")


@contextlib.contextmanager
def claim(workdir: Path, record: Mapping[str, Any]) -> Iterator[None]:
    """Locks the folder for one process, and writes `record` as its `run.json` if it is new."""
    lock = filelock.FileLock(workdir / _LOCK, blocking=False)
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"{workdir}: another process is training here") from error
    except OSError as error:
        raise InputError(f"{workdir}: {error.strerror}") from error
    try:
        if not read_run(workdir):
            write_json(workdir / _RUN, {"format_version": FORMAT_VERSION, **record})
        yield
    finally:
        lock.release()
