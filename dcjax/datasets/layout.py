"""What a data set's reader declares to the registry, and what it is asked to open."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from dcjax.data.source import Source


class Request(NamedTuple):
    """Which frames to open, and how to read them.

    Attributes:
        root: The folder.
        labels: Whether to read labels. Without this, no label file is even listed.
        dense: Whether a sparsifier will make the input, so that only labelled frames are wanted.
        split: "train", "val", "val_selection" or "test".
        encoding: The encoding of the depth files, for a layout that does not fix it.
        images: False to use flat grey in place of the images.
        resize_depth: Whether to bring depth maps of another resolution to their image's size.
    """

    root: Path
    labels: bool
    dense: bool = False
    split: str = "train"
    encoding: str = ""
    images: bool = True
    resize_depth: bool = False


class Layout(NamedTuple):
    """One way in which frames are laid out on disk.

    Attributes:
        expected: Tells a user what to download or make.
        recognises: Whether a folder has this layout.
        open: Opens a `Request`, with the `options` that were set as keyword arguments.
        options: The names of the settings that only this layout has. They become keys of a role
            in `config.data`, with the defaults of `open`.
        has_input: Whether a folder has sparse depth, rather than only dense depth.
        has_labels: False where a folder's split cannot be opened with labels.
        has_splits: Whether the request's split selects frames.
        is_container: Whether it may hold any data set, so that it is accepted for any layout.
        searches: Whether `recognises` looks below the folder, so that it is asked only if no other
            layout fits.
    """

    expected: str
    recognises: Callable[[Path], bool]
    open: Callable[..., Source]
    options: tuple[str, ...] = ()
    has_input: Callable[[Path], bool] = lambda root: False
    has_labels: Callable[[Path, str], bool] = lambda root, split: True
    has_splits: bool = True
    is_container: bool = False
    searches: bool = False


def holds(*patterns: str) -> Callable[[Path], bool]:
    """Recognises a folder in which any of these glob patterns matches."""
    return lambda root: any(any(root.glob(pattern)) for pattern in patterns)
