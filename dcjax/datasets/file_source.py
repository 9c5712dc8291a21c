"""A source that reads each frame from files, and the pairing of those files."""

import dataclasses
import hashlib
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcjax.data.source import Frame
from dcjax.errors import InputError
from dcjax.io.depth import read_depth
from dcjax.io.images import read_image
from dcjax.io.rig_file import RIG_FILE, RigFile

_log = logging.getLogger(__name__)
GREY = 128


class FrameFiles(NamedTuple):
    """Paths, of which `sparse` or `depth` must be given."""

    name: str
    rgb: str | None
    sparse: str | None
    depth: str | None


class Paired(list[FrameFiles]):
    """Frames, and the paths of the files that found no partner."""

    unpaired: Sequence[str] = ()


def spread_over(length: int, count: int) -> list[int]:
    """Up to `count` positions below `length`, evenly from the first to the last."""
    return sorted({*np.linspace(0, length - 1, min(count, length), dtype=int).tolist()})


def grey_image(size: tuple[int, ...]) -> np.ndarray:
    return np.full((*size, 3), GREY, np.uint8)


def check_same_size(arrays: Mapping[str, np.ndarray]) -> None:
    """Refuses arrays, by the names of their files, that differ in height or width."""
    sizes = {"x".join(map(str, array.shape[:2])): path for path, array in arrays.items()}
    if len(sizes) > 1:
        raise InputError(", but ".join(f"{path} is {size}" for size, path in sizes.items()))


@dataclasses.dataclass(frozen=True, eq=False)
class FileSource:
    """Frames on disk. One without an image gets flat grey, and one without an input no points."""

    frames: Sequence[FrameFiles]
    encoding: str
    intrinsics: np.ndarray | None = None
    rig: RigFile | None = None

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Frame:
        name, rgb, sparse, depth = self.frames[index]
        arrays = {path: read_depth(path, self.encoding) for path in (sparse, depth) if path}
        size = next(iter(arrays.values())).shape
        if rgb:
            arrays[rgb] = read_image(rgb)
        check_same_size(arrays)
        if self.rig and self.rig.calibration.size != size:
            raise InputError(f"{sparse or depth}: its size is not the one in {RIG_FILE}")
        return Frame(
            name,
            arrays[rgb] if rgb else grey_image(size),
            arrays[sparse] if sparse else np.zeros(size, np.float32),
            arrays[depth] if depth else None,
            self.intrinsics,
        )

    def catalogue(self) -> dict[str, bool]:
        return {files.name: bool(files.depth) for files in self.frames}

    def fingerprint(self) -> str:
        """Of names and file sizes, so the data may move or be copied."""
        digest = hashlib.sha256()
        for name, *paths in self.frames:
            digest.update(repr((name, [Path(p).stat().st_size for p in paths if p])).encode())
        return digest.hexdigest()


def rig_of(source: object) -> RigFile | None:
    """What a source's folder says of its sensors, if anything."""
    return source.rig if isinstance(source, FileSource) else None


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
    sparse: Mapping[str, str] | None,
    depth: Mapping[str, str],
) -> Paired:
    """Joins files of the same name into frames, in sorted order, and reports those left over.

    `rgb` is None to do without images. `sparse` is None for a dense source, whose frames then need
    labels; otherwise those are optional for each frame.
    """
    needed = depth if sparse is None else sparse
    names = needed.keys() if rgb is None else needed.keys() & rgb.keys()
    if not names:
        counts = f"{len(needed)} depth maps and {len(rgb or ())} images"
        examples = " and ".join(min(files.values()) for files in (needed, rgb) if files)
        hint = f", but no two with the same name (such as {examples})" if needed and rgb else ""
        raise InputError(f"{root}: no frames. Found {counts}{hint}")
    kinds = rgb or {}, sparse or {}, depth
    if left := [files[name] for files in kinds for name in files.keys() - names]:
        _log.warning("%s: %d files have no partner, such as %s", root, len(left), min(left))
    frames = Paired(
        FrameFiles(name, *(files.get(name) for files in kinds)) for name in sorted(names)
    )
    frames.unpaired = sorted(left)
    return frames
