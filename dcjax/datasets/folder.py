"""A plain folder: `rgb/`, `sparse/` and optionally `depth/`, with files paired by name."""

from pathlib import Path

from dcjax.data.source import FrameFiles
from dcjax.datasets.file_source import FileSource, Paired, pair
from dcjax.datasets.layout import Layout, Request
from dcjax.io.depth import DEPTH_SUFFIXES, find_encoding
from dcjax.io.files import list_files
from dcjax.io.images import IMAGE_SUFFIXES
from dcjax.io.rig_file import read_rig


def _subfolder(root: Path, name: str) -> Path:
    """The folder of this name in any letter case, so that a copy from Windows or macOS works."""
    exact = root / name
    if exact.is_dir():
        return exact
    return next((path for path in root.iterdir() if path.name.lower() == name), exact)


def _source(frames: Paired, root: Path | None, encoding: str, resize_depth: bool) -> FileSource:
    if rig := root and read_rig(root, encoding):
        return FileSource(frames, rig.encoding, rig.calibration.intrinsics, rig, resize_depth)
    encoding = find_encoding(str(frames[0].sparse or frames[0].depth), encoding)
    return FileSource(frames, encoding, resize_depth=resize_depth)


def open_pair(
    image: Path, sparse: Path, encoding: str = "", resize_depth: bool = False
) -> FileSource:
    """One image and its sparse depth, with the `rig.json` of the plain folder that holds them."""
    root = next((p.parent for p in sparse.resolve().parents if p.name.lower() == "sparse"), None)
    frames = Paired([FrameFiles(image.stem, str(image), str(sparse), None)])
    return _source(frames, root, encoding, resize_depth)


def _open(request: Request) -> FileSource:
    """The three folders may have subfolders, which must mirror each other."""
    root = request.root
    frames = pair(
        root,
        list_files(_subfolder(root, "rgb"), IMAGE_SUFFIXES) if request.images else None,
        None if request.dense else list_files(_subfolder(root, "sparse"), DEPTH_SUFFIXES),
        list_files(_subfolder(root, "depth"), DEPTH_SUFFIXES) if request.labels else {},
    )
    return _source(frames, root, request.encoding, request.resize_depth)


LAYOUT = Layout(
    "a folder with rgb/, sparse/ and, for labels, depth/",
    lambda root: any(_subfolder(root, name).is_dir() for name in ("sparse", "depth")),
    _open,
    has_input=lambda root: _subfolder(root, "sparse").is_dir(),
    has_splits=False,
    is_container=True,
)
