"""KITTI depth completion, read in place from its official archives' layouts."""

import re
from pathlib import Path

from dcjax.datasets.file_source import FileSource, pair
from dcjax.datasets.layout import Layout, Request, holds
from dcjax.errors import InputError
from dcjax.io.files import StrPath, list_files
from dcjax.io.settings import MissingSettingError

_SELECTIONS = {"val_selection": "val_selection_cropped", "test": "test_depth_completion_anonymous"}
SPLITS = ("train", "val", *_SELECTIONS)
_PNG = (".png",)


def _first_folder(*candidates: Path) -> Path | None:
    return next((folder for folder in candidates if folder.is_dir()), None)


def frame_name(stem: str) -> str:
    """The name that a selected frame's files share: <drive>_<frame>_<camera>, without the kind."""
    return re.sub("_sync_(image|velodyne_raw|groundtruth_depth)_", "_sync_", stem, count=1)


def _selection(root: Path, split: str, labels: bool, images: bool) -> FileSource:
    name = _SELECTIONS[split]
    archive = root / "data_depth_selection"
    parents = root / "depth_selection", archive / "depth_selection", archive, root
    folder = _first_folder(*(parent / name for parent in parents)) or root
    if not (folder / "velodyne_raw").is_dir():
        raise InputError(f"{root}: no depth_selection/{name}; unpack data_depth_selection.zip here")

    def files(kind: str) -> dict[str, str]:
        return {frame_name(stem): path for stem, path in list_files(folder / kind, _PNG).items()}

    depth = files("groundtruth_depth") if labels else {}
    return pair(folder, files("image") if images else None, files("velodyne_raw"), depth, "kitti")


def _projected(root: Path, archive: str, split: str, kind: str) -> dict[str, str]:
    """Files named <drive>/<camera>/<frame>, whether the archives were merged or kept apart."""
    pattern = f"{split}/*_sync/proj_depth/{kind}"
    return {
        f"{folder.parents[1].name}/{name}": path
        for folder in (*root.glob(pattern), *(root / archive).glob(pattern))
        for name, path in list_files(folder, _PNG).items()
    }


def _has_ground_truth(root: Path, split: str) -> bool:
    pattern = f"{split}/*_sync/proj_depth/groundtruth"
    return split in _SELECTIONS or any(
        any(root.glob(p + pattern)) for p in ("", "data_depth_annotated/")
    )


def _drives(root: Path, split: str, labels: bool, raw: Path | None) -> FileSource:
    sparse = _projected(root, "data_depth_velodyne", split, "velodyne_raw")
    if not sparse:
        raise InputError(
            f"{root}: no {split}/*/proj_depth/velodyne_raw; unpack data_depth_velodyne.zip here"
        )
    depth = _projected(root, "data_depth_annotated", split, "groundtruth") if labels else {}
    if labels and not depth:
        raise InputError(
            f"{root}: no {split}/*/proj_depth/groundtruth; unpack data_depth_annotated.zip here"
        )
    if raw is None:
        return pair(root, None, sparse, depth, "kitti")

    rgb: dict[str, str] = {}
    for drive, camera in sorted({tuple(name.split("/")[:2]) for name in sparse}):
        parents = [raw / name / drive[:10] for name in ("", "raw", "kitti_raw")] + [raw / split]
        if folder := _first_folder(*(parent / drive / camera / "data" for parent in parents)):
            rgb |= {f"{drive}/{camera}/{n}": path for n, path in list_files(folder, _PNG).items()}
    if not rgb:
        drive = min(sparse).split("/")[0]
        cause = f"{raw}: no images, such as {drive[:10]}/{drive}; unpack KITTI raw here or name it"
        raise MissingSettingError(cause, "raw_root", "", "DIR")
    # Raw drives have five more frames at either end, by design.
    return pair(root, {n: rgb[n] for n in rgb.keys() & sparse.keys()}, sparse, depth, "kitti")


def _open(request: Request, raw_root: StrPath = "") -> FileSource:
    """`raw_root` holds KITTI raw, with the images of "train" and "val", if not in the root."""
    root, split, labels, images = request.root, request.split, request.labels, request.images
    if split not in SPLITS:
        raise InputError(f"unknown KITTI split {split!r}; choose from {', '.join(SPLITS)}")
    if split in _SELECTIONS:
        return _selection(root, split, labels, images)
    raw = Path(raw_root or root).expanduser()
    return _drives(root, split, labels, raw if images else None)


_MARKS = "*depth_selection", "data_depth_*", "*/*_sync/proj_depth", "velodyne_raw"
LAYOUT = Layout(
    "KITTI depth completion: data_depth_velodyne.zip, data_depth_annotated.zip and "
    "data_depth_selection.zip from "
    "https://www.cvlibs.net/datasets/kitti/eval_depth.php?benchmark=depth_completion, and "
    "for training the synced drives of https://www.cvlibs.net/datasets/kitti/raw_data.php",
    holds(*_MARKS, *_SELECTIONS.values()),
    _open,
    options=("raw_root",),
    has_input=lambda root: True,
    has_labels=_has_ground_truth,
)
