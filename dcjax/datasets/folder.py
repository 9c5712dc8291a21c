"""A plain folder: `rgb/`, `sparse/` and optionally `depth/`, with files paired by name."""

from dataclasses import replace
from pathlib import Path

from dcjax.data.source import FrameFiles
from dcjax.datasets.file_source import FileSource, pair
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


def _with_units(source: FileSource, root: Path | None, encoding: str) -> FileSource:
    """`source` with the encoding of its depth files, and with any `rig.json` in `root`."""
    if rig := root and read_rig(root, encoding):
        intrinsics = rig.calibration.intrinsics
        return replace(source, encoding=rig.encoding, intrinsics=intrinsics, rig_file=rig)
    first = source.frames[0]
    return replace(source, encoding=find_encoding(str(first.sparse or first.depth), encoding))


def open_pair(
    image: Path, sparse: Path, encoding: str = "", resize_depth: bool = False
) -> FileSource:
    """One image and its sparse depth, with the `rig.json` of the plain folder that holds them."""
    root = next((p.parent for p in sparse.resolve().parents if p.name.lower() == "sparse"), None)
    files = FrameFiles(image.stem, str(image), str(sparse), None)
    return _with_units(FileSource([files], resize_depth=resize_depth), root, encoding)


def _open(request: Request) -> FileSource:
    """The three folders may have subfolders, which must mirror each other."""
    root = request.root
    source = pair(
        root,
        list_files(_subfolder(root, "rgb"), IMAGE_SUFFIXES) if request.images else None,
        None if request.dense else list_files(_subfolder(root, "sparse"), DEPTH_SUFFIXES),
        list_files(_subfolder(root, "depth"), DEPTH_SUFFIXES) if request.labels else {},
    )
    return _with_units(replace(source, resize_depth=request.resize_depth), root, request.encoding)


LAYOUT = Layout(
    "a folder with rgb/, sparse/ and, for labels, depth/",
    lambda root: any(_subfolder(root, name).is_dir() for name in ("sparse", "depth")),
    _open,
    has_input=lambda root: _subfolder(root, "sparse").is_dir(),
    has_splits=False,
    is_container=True,
)
