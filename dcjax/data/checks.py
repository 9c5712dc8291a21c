"""Checks frames, above all those that a user's own code makes."""

import contextlib
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from dcjax.data.source import Frame, Source, spread_over
from dcjax.errors import InputError, naming
from dcjax.io.depth import check_range, clean_depth

_SAME = 0.006  # Metres. Two encodings of one depth differ by no more than this.
_ENOUGH = 10  # Fewer pixels than this could all be outliers.
_SAMPLES = 8  # The number of frames that are checked before any work.


def check_same_unit(depth: np.ndarray, sparse: np.ndarray, name: str, remedy: str) -> None:
    """Refuses a depth map that is in another unit than the input, judged where both have a value.

    Any two encodings differ by a factor of at least 2.56.
    """
    both = (depth > 0) & (sparse > 0)
    if both.sum() >= _ENOUGH and not 0.45 < (ratio := np.median(depth[both] / sparse[both])) < 2.2:
        raise InputError(f"{name} is {ratio:.3g} times the input, so their units differ; {remedy}")


def check_labels(frame: Frame) -> None:
    """Refuses labels that are in another unit than the input, or that only repeat it."""
    if frame.depth is None or not (labelled := frame.depth > 0).any():
        return
    check_same_unit(frame.depth, frame.sparse, f"frame {frame.name}: the label", "store both alike")
    if np.mean(np.abs(frame.depth[labelled] - frame.sparse[labelled]) < _SAME) >= 0.99:
        raise InputError(
            f"frame {frame.name}: its labels are the same points as its input, so they neither "
            "teach nor test completion. Give denser labels, or score without any by --proxy"
        )


def _describe(value: object) -> str:
    return f"{value.dtype} {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__


def _depth_map(depth: object, field: str, size: tuple[int, ...]) -> np.ndarray:
    if not isinstance(depth, np.ndarray) or depth.dtype.kind != "f" or depth.shape != size:
        wanted = f"a NumPy array of floating-point metres with the image's shape {size}"
        raise InputError(f"{field} must be {wanted}, not {_describe(depth)}")
    check_range(depth := clean_depth(depth), field)
    return depth


def checked_frame(frame: object) -> Frame:
    """A copy with the exact types of `Frame`. NaN, infinite and negative depth becomes missing."""
    if not isinstance(frame, Frame):
        raise InputError(f"must be a dcjax.Frame(name, rgb, sparse, depth), not {_describe(frame)}")
    name, rgb, sparse, depth, intrinsics, view = frame
    if not isinstance(name, str):
        raise InputError(f"name must be a str, not {_describe(name)}")
    if not (
        isinstance(rgb, np.ndarray) and rgb.dtype == np.uint8 and rgb.shape[2:] == (3,) and rgb.size
    ):
        raise InputError(f"rgb must be a NumPy array of uint8 (H, W, 3), not {_describe(rgb)}")
    size = rgb.shape[:2]
    if intrinsics is not None:
        intrinsics = np.array(intrinsics, float)
        if intrinsics.shape != (3, 3) or intrinsics[2].tolist() != [0, 0, 1]:
            raise InputError("intrinsics must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]], or None")
    return Frame(
        name,
        rgb.copy(),
        np.zeros(size, np.float32) if sparse is None else _depth_map(sparse, "sparse", size),
        None if depth is None else _depth_map(depth, "depth", size),
        intrinsics,
        view and view._replace(depth=_depth_map(view.depth, "lidar_view.depth", size)),
    )


class CheckedSource(Source):
    """A user's own frames: a `Source`, a list, or anything with `__len__` and `__getitem__`.

    Every frame is checked when it is read. Unless `labels` is set, labels are dropped unseen.
    """

    def __init__(self, frames: Source | Sequence[Frame], labels: bool) -> None:
        is_indexed = hasattr(frames, "__len__") and hasattr(frames, "__getitem__")
        if not is_indexed or isinstance(frames, str | dict | Frame) or not len(frames):
            wanted = "a list of frames, or have __len__ and __getitem__, and not be empty"
            raise InputError(f"frames must be {wanted}; it is a {_describe(frames)}")
        self._frames, self._labels = frames, labels
        self._own = frames if isinstance(frames, Source) else None
        # Only a `Source` promises to be safe in threads; an open video or HDF5 file is not.
        self._lock = contextlib.nullcontext() if self._own else threading.Lock()
        self._catalogue: dict[str, bool] = {}
        self.stores_points = any([self.points(i).any() for i in spread_over(len(self), _SAMPLES)])
        readings: list[Any] = [self[0][:4], self[0][:4]]
        if not all(map(np.array_equal, *readings)):
            raise InputError(
                "frames[0] differs each time that it is read, so a run could not resume. Seed any "
                "randomness by the index; training crops, flips and draws points by itself"
            )

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        with self._lock, naming(f"frames[{index}]"):
            frame = self._frames[index]
            if not self._labels and isinstance(frame, Frame):
                frame = frame._replace(depth=None)
            return checked_frame(frame)

    def catalogue(self) -> dict[str, bool]:
        if not self._catalogue:
            found = self._own.catalogue() if self._own else super().catalogue()
            self._catalogue = {name: has and self._labels for name, has in found.items()}
        return self._catalogue

    def fingerprint(self) -> str:
        is_own = self._own and type(self._own).fingerprint is not Source.fingerprint
        return self._own.fingerprint() if self._own and is_own else super().fingerprint()
