"""A run's folder: what it records, who may write to it, and whether a job may continue in it."""

import contextlib
import importlib.metadata
import json
import platform
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dcjax.errors import InputError
from dcjax.io.files import clear_partials, locked, read_versioned_json, write_json
from dcjax.models.folder import RUN_RECORD, read_variables, write_variables
from dcjax.runtime import describe_devices
from dcjax.training.job import Start

FORMAT_VERSION = 2
CHECKSUM = "the initial weights' checksum"
SETTINGS, _INITIAL, _LOCK = "config.json", "initial.safetensors", ".lock"
_PACKAGES = "dcjax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "grain", "numpy"


def _with_classes(identity: Mapping[str, Any]) -> dict[str, Any]:
    """Renames "config.x.class" to "config.x", so that swapping an object for a name is a change."""
    return {name.removesuffix(".class"): value for name, value in identity.items()}


class StoredRun(NamedTuple):
    """A run that has trained weights in its folder.

    Attributes:
        folder: Its folder.
        record: The content of its `run.json`.
        settings: The content of its `config.json`.
        checks_files: Whether to compare its initial weights with the files that they came from.
    """

    folder: Path
    record: dict[str, Any]
    settings: dict[str, Any]
    checks_files: bool = True

    def start(self) -> Start | None:
        """The run's own copy of the weights that it began with, or None if it has none."""
        if "start" not in self.record or not (self.folder / _INITIAL).is_file():
            return None
        return Start(read_variables(self.folder / _INITIAL), **self.record["start"])

    def check_identity(self, now: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        """Refuses another job. A setting that is newer than the run counts as its default."""
        before = dict(defaults) | _with_classes(self.record["identity"])
        if changes := [
            f"{name} was {before[name]!r}, now {value!r}"
            for name, value in _with_classes(now).items()
            if before.get(name, value) != value
        ]:
            command = f"dcjax train --workdir={shlex.quote(str(self.folder))}"
            advice = f"resume it with the settings that it stored: {command}"
            if '"user.' in json.dumps(self.settings):
                advice = "undo the change to resume it"
            raise InputError(
                f"{self.folder}: holds another job ({'; '.join(changes)}). "
                f"Choose another --workdir, or {advice}"
            )

    def check_frames(self, now: Mapping[str, Any], accept_changes: bool) -> None:
        """Refuses other evaluation frames, and other training frames unless they are accepted."""
        roles = [role for role, old in self.record["frames"].items() if now.get(role, old) != old]
        if "eval" in roles or (roles and not accept_changes):
            way_out = ", or go on with these frames by --config.data.accept_changes=true"
            raise InputError(
                f"{self.folder}: the {' and '.join(roles)} frames changed since it began. Choose "
                f"another --workdir{way_out * ('eval' not in roles)}."
            )


def settings_file(workdir: Path) -> Path:
    """The file from which a run resumes when it is given no config."""
    if not all((workdir / name).is_file() for name in (RUN_RECORD, SETTINGS)):
        raise InputError(f"{workdir}: holds no run to resume; name a config to start one")
    return workdir / SETTINGS


def read_run(workdir: Path) -> StoredRun | None:
    """The run in `workdir`, or None if the folder has no trained weights to keep."""
    # Looked at first, as another host may write the record meanwhile.
    is_taken = workdir.is_file() or any(not path.name.startswith(".") for path in workdir.glob("*"))
    if not (workdir / RUN_RECORD).is_file():
        if is_taken:
            raise InputError(f"{workdir}: exists and is not a dcjax run; choose another --workdir")
        return None
    record = read_versioned_json(workdir / RUN_RECORD, FORMAT_VERSION)
    if not any(path.name.isdigit() for path in workdir.glob("checkpoints/*")):
        if (workdir / "model").exists():
            raise InputError(
                f"{workdir}: finished, and has no checkpoints; choose another --workdir"
            )
        if not (workdir / "stages").exists():
            return None
    settings = {}
    with contextlib.suppress(OSError, ValueError):  # A run that is given its config needs none.
        settings = json.loads((workdir / SETTINGS).read_bytes())
    return StoredRun(workdir, record, settings)


def versions() -> dict[str, str]:
    installed = {
        d.name: d.version for n in _PACKAGES for d in importlib.metadata.distributions(name=n)
    }
    return installed | {"python": platform.python_version(), "devices": describe_devices()}


@contextlib.contextmanager
def claim(
    workdir: Path, earlier: StoredRun | None, record: Mapping[str, Any], start: Start
) -> Iterator[None]:
    """Locks the folder for one process, and stores `record` and `start` in it."""
    with locked(workdir, workdir / _LOCK):
        if read_run(workdir) and not earlier:
            raise InputError(f"{workdir}: another process has begun a run here meanwhile")
        clear_partials(workdir, below=True)
        if earlier:  # A resumed run keeps the versions that it began with.
            identity = earlier.record["identity"] | record["identity"]
            record = earlier.record | {"frames": record["frames"], "identity": identity}
        origin = {name: x for name, x in start._asdict().items() if name != "variables"}
        write_json(
            workdir / RUN_RECORD, {**record, "format_version": FORMAT_VERSION, "start": origin}
        )
        if not start.variables:
            (workdir / _INITIAL).unlink(missing_ok=True)
        elif not (earlier and (workdir / _INITIAL).is_file()):
            write_variables(workdir / _INITIAL, start.variables)
        yield
