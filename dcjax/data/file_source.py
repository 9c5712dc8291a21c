"""A source that reads each frame from files, and the pairing of those files."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcjax.data.depth_files import read_depth
from dcjax.data.images import read_image
from dcjax.data.source import Frame
from dcjax.errors import InputError

_log = logging.getLogger(__name__)
GREY = 128


class FrameFiles(NamedTuple):
    name: str
    rgb: str | None
    sparse: str
    depth: str | None


@dataclasses.dataclass(frozen=True)
class FileSource:
    """Frames on disk. One without an image file gets a flat grey image."""

    frames: Sequence[FrameFiles]
    encoding: str

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Frame:
        files = self.frames[index]
        sparse = read_depth(files.sparse, self.encoding)
        rgb = read_image(files.rgb) if files.rgb else np.full((*sparse.shape, 3), GREY, np.uint8)
        depth = read_depth(files.depth, self.encoding) if files.depth else None
        for path, array in ((files.rgb, rgb), (files.depth, depth)):
            if array is not None and array.shape[:2] != sparse.shape:
                sizes = [f"{shape[0]}x{shape[1]}" for shape in (array.shape, sparse.shape)]
                raise InputError(f"{path} is {sizes[0]}, but {files.sparse} is {sizes[1]}")
        return Frame(files.name, rgb, sparse, depth)

    def fingerprint(self) -> str:
        """Of names and file sizes, so the data may move or be copied."""
        digest = hashlib.sha256()
        for name, *paths in self.frames:
            digest.update(repr((name, [Path(p).stat().st_size for p in paths if p])).encode())
        return digest.hexdigest()


def list_files(folder: Path, suffixes: Collection[str]) -> dict[str, str]:
    """Maps the name of each file below `folder`, relative and without its suffix, to its path.

    Hidden files and folders, which systems and editors leave about, are passed over.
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


def pair(
    root: Path,
    rgb: Mapping[str, str] | None,
    sparse: Mapping[str, str],
    depth: Mapping[str, str],
) -> list[FrameFiles]:
    """Joins files of the same name into frames, in sorted order, and reports those left over.

    Labels are optional for each frame; `rgb` is None to do without images.
    """
    names = sparse.keys() if rgb is None else sparse.keys() & rgb.keys()
    if not names:
        counts = f"{len(sparse)} sparse depth maps and {len(rgb or ())} images"
        examples = " and ".join(min(files.values()) for files in (sparse, rgb) if files)
        hint = f", but no two with the same name (such as {examples})" if sparse and rgb else ""
        raise InputError(f"{root}: no frames. Found {counts}{hint}")
    left = [files[name] for files in (rgb or {}, sparse, depth) for name in files.keys() - names]
    if left:
        _log.warning(
            "%s: %d files have no partner and are left out, such as %s", root, len(left), min(left)
        )
    return [
        FrameFiles(name, None if rgb is None else rgb[name], sparse[name], depth.get(name))
        for name in sorted(names)
    ]
