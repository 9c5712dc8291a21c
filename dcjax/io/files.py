"""Lists files, and writes them so that an interruption leaves the old content or the new."""

import contextlib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from dcjax.errors import InputError

StrPath = str | os.PathLike[str]
_PARTIAL = re.compile(r"\.(.+)\.\d+\.partial")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Reports a full disk or a read-only folder as an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextlib.contextmanager
def locked(path: Path, lock_file: Path) -> Iterator[None]:
    """Keeps other processes from writing `path`. The lock ends when its process does."""
    lock = filelock.FileLock(lock_file, blocking=False)
    with writing(path):
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"{path}: another process is writing it") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # Windows does not delete a file that is open.
            lock_file.unlink()
        lock.release()


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def clear_partials(folder: Path, name: str = "", *, below: bool = False) -> None:
    """Deletes what killed processes left half written. The caller must hold the lock on it.

    Args:
        folder: Where to look.
        name: The file or folder whose leftovers to delete; by default, any.
        below: Whether to look in subfolders too.
    """
    for path in list((folder.rglob if below else folder.glob)(".*.partial")):
        if (match := _PARTIAL.fullmatch(path.name)) and name in ("", match[1]):
            _remove(path)


@contextlib.contextmanager
def _staged(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with writing(path):
            yield partial
            partial.replace(path)
    finally:
        _remove(partial)


@contextlib.contextmanager
def claiming(path: Path) -> Iterator[None]:
    """Locks one file or folder that is to be replaced, and clears what earlier attempts left."""
    with locked(path, path.with_name(f".{path.name}.lock")):
        clear_partials(path.parent, path.name)
        yield


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary path. The file or folder made there becomes `path` if all goes well."""
    with claiming(path), _staged(path) as partial:
        yield partial


def list_files(folder: Path, suffixes: Collection[str]) -> dict[str, str]:
    """Maps the name of each file below `folder`, relative and without its suffix, to its path.

    Hidden files and folders, which operating systems and editors leave behind, are skipped.
    """
    found: dict[str, str] = {}
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir"))]
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        for name in names:
            stem, dot, suffix = name.rpartition(".")
            if name.startswith(".") or (dot + suffix).lower() not in suffixes:
                continue
            path = f"{parent}{os.sep}{name}"
            if found.setdefault(prefix + stem, path) != path:
                raise InputError(f"{found[prefix + stem]} and {path} are one frame; keep one")
    return found


def check_new_folder(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder}: exists and is not empty; choose another --out")


def write_together(files: Mapping[Path, bytes], *, parents: bool = False) -> None:
    """Writes files that belong together. None of them appears before all have been written."""
    with contextlib.ExitStack() as stack:
        for path, content in files.items():
            partial = stack.enter_context(_staged(path))
            if parents:
                path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)


def write_atomically(path: Path, content: bytes, *, parents: bool = False) -> None:
    write_together({path: content}, parents=parents)


def write_json(path: Path, value: Any) -> None:
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def read_versioned_json(path: Path, version: int, limit: int = 1_000_000) -> dict[str, Any]:
    """Reads a JSON object whose `format_version` is at most `version`, the newest that is known."""
    try:
        if path.stat().st_size > limit:
            raise ValueError(f"larger than the limit of {limit:,} bytes")
        value = json.loads(path.read_bytes())
        found = value["format_version"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path}: not a readable dcjax file ({error})") from error
    if found not in range(1, version + 1):
        raise InputError(f"{path}: format version {found}; this dcjax reads {version}. Upgrade it.")
    return value
