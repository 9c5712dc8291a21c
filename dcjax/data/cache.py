"""Keeps frames in memory, so that a small data set is decoded or rendered only once."""

import numpy as np

from dcjax.data.source import DerivedSource, Frame, Source
from dcjax.data.sparse_maps import Arrays, expand, shrink


class CachedSource(DerivedSource):
    """The frames of `source`. Those that are read first are kept, up to `budget` bytes."""

    def __init__(self, source: Source, budget: int) -> None:
        super().__init__(source)
        self._budget = budget
        self._frames: dict[int, tuple[Frame, list[Arrays]]] = {}

    def __getitem__(self, index: int) -> Frame:
        if index in self._frames:
            rest, maps = self._frames[index]
            sparse, *label = map(expand, maps)
            return rest._replace(sparse=sparse, depth=label[0] if label else None)
        frame = self.source[index]
        if self._budget > 0:
            maps = [shrink(depth) for depth in (frame.sparse, frame.depth) if depth is not None]
            kept = [frame.rgb, *(array for arrays in maps for array in arrays.values())]
            for array in kept + ([frame.lidar_view.depth] if frame.lidar_view else []):
                array.flags.writeable = False
                self._budget -= array.nbytes
            self._frames[index] = frame._replace(sparse=np.empty(0), depth=None), maps
        return frame
