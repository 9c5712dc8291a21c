"""A plain folder: `rgb/`, `sparse/` and optionally `depth/`, with files paired by name."""

from pathlib import Path

from dcjax.datasets.file_source import FileSource, list_files, pair
from dcjax.errors import InputError
from dcjax.io.depth import DEPTH_SUFFIXES, ENCODINGS
from dcjax.io.images import IMAGE_SUFFIXES
from dcjax.io.rig_file import read_rig


def _subfolder(root: Path, name: str) -> Path:
    """The folder of this name in any letter case, so that a copy from Windows or macOS works."""
    exact = root / name
    return (
        exact
        if exact.is_dir()
        else next((p for p in root.iterdir() if p.name.lower() == name), exact)
    )


def is_folder(root: Path) -> bool:
    return any(_subfolder(root, name).is_dir() for name in ("sparse", "depth"))


def has_input(root: Path) -> bool:
    return _subfolder(root, "sparse").is_dir()


def open_folder(
    root: Path, encoding: str, *, labels: bool, images: bool = True, dense: bool = False
) -> FileSource:
    """Opens a plain folder, whose three parts may have subfolders that mirror each other.

    Args:
        root: The folder.
        encoding: Of `sparse/` and `depth/`. It may be "" only for `.npy` files of float metres,
            or with a `rig.json`.
        labels: Whether to look at `depth/` at all.
        images: False to use flat grey in place of `rgb/`.
        dense: True to do without `sparse/`, when a sparsifier makes the input.
    """
    if not dense and not has_input(root):
        raise InputError(f"{root}: has no sparse/; add it, or choose a sparsifier to make it")
    frames = pair(
        root,
        list_files(_subfolder(root, "rgb"), IMAGE_SUFFIXES) if images else None,
        None if dense else list_files(_subfolder(root, "sparse"), DEPTH_SUFFIXES),
        list_files(_subfolder(root, "depth"), DEPTH_SUFFIXES) if labels else {},
    )
    if rig := read_rig(root, encoding):
        return FileSource(frames, rig.encoding, rig.calibration.intrinsics, rig)
    if not encoding and not str(frames[0].sparse or frames[0].depth).lower().endswith(".npy"):
        choices = ", ".join(ENCODINGS)
        raise InputError(f"{root}: its depth files state no unit; set the encoding ({choices})")
    return FileSource(frames, encoding or "m")
