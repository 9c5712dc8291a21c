"""Writing files so that an interruption leaves the old content or the new, never a part."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dcjax.errors import InputError

StrPath = str | os.PathLike[str]


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Tells a full disk or a read-only folder by the name of what was to be written."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file or folder to make, which becomes `path` if all goes well."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            shutil.rmtree(partial) if partial.is_dir() else partial.unlink()


def check_new_folder(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder}: exists and is not empty; choose another --out")


def write_atomically(path: Path, content: bytes, *, parents: bool = False) -> None:
    with replacing(path) as partial:
        if parents:
            path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def read_versioned_json(path: Path, version: int, limit: int = 1_000_000) -> dict[str, Any]:
    """Reads a JSON object whose `format_version` must be one that this release knows."""
    try:
        if path.stat().st_size > limit:
            raise ValueError(f"larger than the limit of {limit:,} bytes")
        value = json.loads(path.read_bytes())
        found = value["format_version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not a readable dcjax file ({error})") from error
    if found != version:
        raise InputError(f"{path}: format version {found}; this dcjax reads {version}. Upgrade it.")
    return value
