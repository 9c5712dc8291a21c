"""Several cameras in one folder: `CAMERA/` is a plain folder or a pack, with its `rig.json`."""

import bisect
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from dcjax.data.source import Frame, FrameFiles, Source
from dcjax.data.splits import with_camera
from dcjax.datasets import folder, packed
from dcjax.datasets.layout import Layout, Request
from dcjax.errors import InputError
from dcjax.io.rig_file import RIG_FILE, read_rig


class CameraSet(Source):
    """The frames of one camera after those of another, each named `CAMERA//NAME`."""

    def __init__(self, cameras: Mapping[str, Source]) -> None:
        self._cameras = cameras
        self._starts = [0, *itertools.accumulate(map(len, cameras.values()))]
        self.camera_rigs = {camera: source.rig_file for camera, source in cameras.items()}
        self.unpaired = [path for source in cameras.values() for path in source.unpaired]
        self.stores_points = all(source.stores_points for source in cameras.values())
        encodings = {source.encoding for source in cameras.values()}
        self.encoding = encodings.pop() if len(encodings) == 1 else ""

    def __len__(self) -> int:
        return self._starts[-1]

    def _find(self, index: int) -> tuple[str, Source, int]:
        index = range(len(self))[index]
        number = bisect.bisect(self._starts, index) - 1
        return *list(self._cameras.items())[number], index - self._starts[number]

    def __getitem__(self, index: int) -> Frame:
        camera, source, index = self._find(index)
        frame = source[index]
        return frame._replace(name=with_camera(camera, frame.name))

    def points(self, index: int) -> np.ndarray:
        _, source, index = self._find(index)
        return source.points(index)

    def files(self, index: int) -> FrameFiles | None:
        camera, source, index = self._find(index)
        files = source.files(index)
        return files and files._replace(name=with_camera(camera, files.name))

    def catalogue(self) -> dict[str, bool]:
        return {
            with_camera(camera, name): has_label
            for camera, source in self._cameras.items()
            for name, has_label in source.catalogue().items()
        }

    def fingerprint(self) -> str:
        parts = [(camera, source.fingerprint()) for camera, source in self._cameras.items()]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def _reader(path: Path) -> Layout:
    return packed.LAYOUT if packed.LAYOUT.recognises(path) else folder.LAYOUT


def _subfolders(root: Path) -> list[Path]:
    visible = (path for path in sorted(root.glob("*/")) if not path.name.startswith("."))
    return [path for path in visible if _reader(path).recognises(path)]


def camera_folders(root: Path) -> dict[str, Path]:
    """Each camera's folder by its name. Folders that only split one camera's frames are refused."""
    seen: dict[Path, np.ndarray] = {}
    for path in _subfolders(root):
        if not (rig := read_rig(path)):
            raise InputError(f"{path}: has no {RIG_FILE}, which each camera of {root} needs")
        pose = rig.calibration.lidar_to_camera
        # Were train/ and val/ taken for two cameras, a job would train on both.
        if same := [other for other, known in seen.items() if np.allclose(known, pose, atol=1e-6)]:
            raise InputError(
                f"{root}: {same[0].name}/ and {path.name}/ hold frames of the same camera, so this "
                "is no folder of several cameras; name one of them"
            )
        seen[path] = pose
    if not seen:
        raise InputError(f"{root}: expected {LAYOUT.expected}")
    return {path.name: path for path in seen}


def _open(request: Request) -> CameraSet:
    paths = camera_folders(request.root).items()
    return CameraSet({name: _reader(p).open(request._replace(root=p)) for name, p in paths})


LAYOUT = Layout(
    f"a folder for each camera, with its rgb/, sparse/ and {RIG_FILE}",
    lambda root: any(root.glob(f"*/{RIG_FILE}")) and len(_subfolders(root)) > 1,
    _open,
    has_input=lambda root: all(_reader(path).has_input(path) for path in _subfolders(root)),
    has_splits=False,
    is_container=True,
    searches=True,
)
