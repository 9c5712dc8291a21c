"""A plain folder: `rgb/`, `sparse/` and optionally `depth/`, with files paired by name."""

from pathlib import Path

from dcjax.data.depth_files import DEPTH_SUFFIXES, ENCODINGS
from dcjax.data.file_source import FileSource, list_files, pair
from dcjax.data.images import IMAGE_SUFFIXES
from dcjax.errors import InputError


def _subfolder(root: Path, name: str) -> Path:
    """The folder of this name in any letter case, so that a copy from Windows or macOS works."""
    exact = root / name
    return (
        exact
        if exact.is_dir()
        else next((p for p in root.iterdir() if p.name.lower() == name), exact)
    )


def is_folder(root: Path) -> bool:
    return _subfolder(root, "sparse").is_dir()


def open_folder(root: Path, encoding: str, *, labels: bool, images: bool = True) -> FileSource:
    """Opens a plain folder, whose three parts may have subfolders that mirror each other.

    Args:
        root: The folder.
        encoding: Of `sparse/` and `depth/`. It may be "" only for `.npy` files of float metres.
        labels: Whether to look at `depth/` at all.
        images: False to use flat grey in place of `rgb/`.
    """
    frames = pair(
        root,
        list_files(_subfolder(root, "rgb"), IMAGE_SUFFIXES) if images else None,
        list_files(_subfolder(root, "sparse"), DEPTH_SUFFIXES),
        list_files(_subfolder(root, "depth"), DEPTH_SUFFIXES) if labels else {},
    )
    if not encoding and not frames[0].sparse.lower().endswith(".npy"):
        choices = ", ".join(ENCODINGS)
        raise InputError(
            f"{root}: its depth files do not state a unit; set the encoding ({choices})"
        )
    return FileSource(frames, encoding or "m")
