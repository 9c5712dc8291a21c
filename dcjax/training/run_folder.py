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
from dcjax.io.files import read_versioned_json, write_json
from dcjax.models.folder import RUN_RECORD

FORMAT_VERSION = 1
_LOCK = ".lock"
_PACKAGES = "dcjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy"


def read_run(workdir: Path) -> dict[str, Any] | None:
    """What the run in `workdir` recorded, or None if no trained weights are there to keep."""
    # Looked at first, as another host may write the record meanwhile.
    is_taken = workdir.is_file() or any(not path.name.startswith(".") for path in workdir.glob("*"))
    if not (workdir / RUN_RECORD).is_file():
        if is_taken:
            raise InputError(f"{workdir}: exists and is not a dcjax run; choose another --workdir")
        return None
    record = read_versioned_json(workdir / RUN_RECORD, FORMAT_VERSION)
    if any(path.name.isdigit() for path in workdir.glob("checkpoints/*")):
        return record
    if (workdir / "model").exists():
        raise InputError(f"{workdir}: finished, and has no checkpoints; choose another --workdir")
    return record if (workdir / "stages").exists() else None


def versions() -> dict[str, str]:
    installed = {
        d.name: d.version for n in _PACKAGES for d in importlib.metadata.distributions(name=n)
    }
    devices = f"{jax.device_count()} x {jax.devices()[0].device_kind}"
    return installed | {"python": platform.python_version(), "devices": devices}


def check_same_job(
    workdir: Path, record: Mapping[str, Any], defaults: Mapping[str, Any], accept_changes: bool
) -> None:
    """Refuses to mix `record`'s job with another. An earlier one had newer settings' defaults."""
    earlier = dict(read_run(workdir) or record)
    earlier["identity"] = {**defaults, **earlier["identity"]}
    settings, frames = (
        {name: old for name, old in earlier[part].items() if record[part].get(name, old) != old}
        for part in ("identity", "frames")
    )
    changes = [
        f"{name} was {old!r}, now {record['identity'][name]!r}" for name, old in settings.items()
    ]
    if changes := changes + ["the eval frames changed"] * ("eval" in frames):
        raise InputError(
            f"{workdir}: holds another job ({'; '.join(changes)}). Choose another --workdir."
        )
    if frames and not accept_changes:
        raise InputError(
            f"{workdir}: the {' and '.join(frames)} frames changed since it began. Choose another "
            "--workdir, or go on with these frames by --config.data.accept_changes=true."
        )


@contextlib.contextmanager
def claim(workdir: Path, record: Mapping[str, Any]) -> Iterator[None]:
    """Locks the folder for one process, and writes `record` as its `run.json`."""
    lock = filelock.FileLock(workdir / _LOCK, blocking=False)
    try:
        workdir.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout as error:
        raise InputError(f"{workdir}: another process is training here") from error
    except OSError as error:
        raise InputError(f"{workdir}: {error.strerror}") from error
    try:
        # A resumed run keeps the versions that it began with.
        record = {**(read_run(workdir) or record), "frames": record["frames"]}
        write_json(workdir / RUN_RECORD, {"format_version": FORMAT_VERSION, **record})
        yield
    finally:
        lock.release()
