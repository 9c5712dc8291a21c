"""Frames, batches of them, and the sources that give them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

# Per domain: "rgb" uint8 (N, H, W, 3), "sparse" and, if it is labelled, "depth" (N, H, W) metres.
Batch = Mapping[str, Mapping[str, Any]]


class LidarView(NamedTuple):
    """Dense depth (H, W) as seen from the LiDAR, with the camera's intrinsics and orientation.

    `mount` is the LiDAR's position in metres right of, above and ahead of the camera.
    """

    depth: np.ndarray
    mount: tuple[float, float, float]


class Frame(NamedTuple):
    """One instant of one camera.

    Attributes:
        name: What to call it in messages and reports.
        rgb: uint8 (H, W, 3).
        sparse: float32 (H, W) metres along the optical axis, 0 where nothing was measured.
        depth: The label, like `sparse`, or None.
        intrinsics: (3, 3), if the source knows them.
        lidar_view: If the source has one; a sparsifier makes realistic input from it.
    """

    name: str
    rgb: np.ndarray
    sparse: np.ndarray
    depth: np.ndarray | None
    intrinsics: np.ndarray | None = None
    lidar_view: LidarView | None = None

    def label_map(self) -> np.ndarray:
        """`depth`, or a map in which every label is missing."""
        return np.zeros_like(self.sparse) if self.depth is None else self.depth


class Source(Protocol):
    """Frames by index. The same index always gives the same frame, from any thread."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Frame: ...

    def fingerprint(self) -> str:
        """Changes when the frames do, so that a run does not resume on other data."""
        ...


class ListedSource(Source, Protocol):
    """A source that knows its frames without reading them."""

    def catalogue(self) -> dict[str, bool]:
        """Each frame's name, in order, and whether it has a label."""
        ...
