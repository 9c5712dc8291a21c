"""A source that reads each frame from files, and the pairing of those files."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from dcjax.data.source import Frame, FrameFiles, Source
from dcjax.errors import InputError
from dcjax.geometry.projection import move_points, resizing
from dcjax.io.depth import read_depth
from dcjax.io.images import ImageSeries
from dcjax.io.rig_file import RIG_FILE, RigFile
from dcjax.io.settings import MissingSettingError

_log = logging.getLogger(__name__)
GREY = 128


def grey_image(size: tuple[int, ...]) -> np.ndarray:
    return np.full((*size, 3), GREY, np.uint8)


def check_same_size(arrays: Mapping[str, np.ndarray]) -> None:
    """Refuses arrays that differ in height or width. The keys are the names of their files."""
    sizes = {"x".join(map(str, array.shape[:2])): path for path, array in arrays.items()}
    if len(sizes) > 1:
        raise InputError(", but ".join(f"{path} is {size}" for size, path in sizes.items()))


def fit_depth(
    depth: np.ndarray, path: str, image: np.ndarray, image_path: str, resize: bool, dense: bool
) -> np.ndarray:
    """A depth map at its image's size. One of another size is refused unless `resize` is set.

    Each measurement moves to one pixel, so none is invented and no two are blended. With `dense`,
    each pixel takes the nearest measurement instead.
    """
    size = image.shape[0], image.shape[1]
    if depth.shape == size:
        return depth
    cause = "{} is {}x{}, but {} is {}x{}".format(path, *depth.shape, image_path, *size)
    down, across = np.divide(size, depth.shape)
    if abs(np.log(down / across)) > 0.005 + 1 / min(*size, *depth.shape):  # More than rounding.
        raise InputError(f"{cause}; their proportions differ, so they do not show the same view")
    if not resize:
        remedy = "if both show the same view, pass --resize-depth (in a config: resize_depth=true)"
        raise MissingSettingError(cause, "resize_depth", True, remedy=remedy)
    if dense:
        return cv2.resize(depth, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return move_points(depth, resizing(depth.shape, size)[:2], size)


@dataclasses.dataclass(eq=False)
class FileSource(Source):
    """Frames on disk. Flat grey stands in for a missing image, and zeros for missing input."""

    frames: Sequence[FrameFiles]
    encoding: str = ""
    intrinsics: np.ndarray | None = None
    rig_file: RigFile | None = None
    resize_depth: bool = False
    unpaired: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.stores_points = bool(self.frames[0].sparse)
        self._images = ImageSeries(files.rgb for files in self.frames if files.rgb)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Frame:
        name, rgb, sparse, depth = self.frames[index]
        maps = {path: read_depth(path, self.encoding) for path in (sparse, depth) if path}
        largest = max(maps, key=lambda path: maps[path].size)
        image = self._images.read(rgb) if rgb else grey_image(maps[largest].shape)
        for path, array in maps.items():
            maps[path] = fit_depth(
                array, path, image, rgb or largest, self.resize_depth, not sparse
            )
        if self.rig_file and self.rig_file.calibration.size != image.shape[:2]:
            raise InputError(f"{rgb or largest}: its size is not the one in {RIG_FILE}")
        points = maps[sparse] if sparse else np.zeros(image.shape[:2], np.float32)
        return Frame(name, image, points, maps[depth] if depth else None, self.intrinsics)

    def points(self, index: int) -> np.ndarray:
        if (path := self.frames[index].sparse) and not self.resize_depth:
            return read_depth(path, self.encoding)
        return self[index].sparse

    def catalogue(self) -> dict[str, bool]:
        return {files.name: bool(files.depth) for files in self.frames}

    def fingerprint(self) -> str:
        """A hash of names and file sizes, so that the data may be moved or copied."""
        digest = hashlib.sha256()
        for name, *paths in self.frames:
            digest.update(repr((name, [Path(p).stat().st_size for p in paths if p])).encode())
        return digest.hexdigest()

    def files(self, index: int) -> FrameFiles:
        return self.frames[index]


def pair(
    root: Path,
    rgb: Mapping[str, str] | None,
    sparse: Mapping[str, str] | None,
    depth: Mapping[str, str],
    encoding: str = "",
) -> FileSource:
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
        cause = f"{root}: no frames. Found {counts}{hint}"
        if needed and not rgb:
            raise MissingSettingError(cause, "images", False)
        raise InputError(cause)
    kinds = rgb or {}, sparse or {}, depth
    if left := [files[name] for files in kinds for name in files.keys() - names]:
        _log.warning("%s: %d files have no partner, such as %s", root, len(left), min(left))
    frames = [FrameFiles(name, *(files.get(name) for files in kinds)) for name in sorted(names)]
    return FileSource(frames, encoding, unpaired=sorted(left))
