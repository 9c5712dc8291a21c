"""Keeps frames in memory, so that a small data set is decoded or rendered only once."""

import itertools

import numpy as np

from dcjax.data.source import Frame, Source

Points = tuple[np.ndarray, np.ndarray]  # Flat indices and depths: sparse maps shrink tenfold.


def _pack(depth: np.ndarray) -> Points:
    index = np.flatnonzero(depth).astype(np.int32)
    return index, depth.take(index)


def _unpack(points: Points, shape: tuple[int, ...]) -> np.ndarray:
    depth = np.zeros(shape, np.float32)
    depth.put(*points)
    return depth


class CachedSource:
    """The frames of `source`, of which the first `budget` bytes to be read are kept."""

    def __init__(self, source: Source, budget: int) -> None:
        self._source, self._budget = source, budget
        self._frames: dict[int, tuple[Frame, list[Points]]] = {}

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> Frame:
        if index in self._frames:
            rest, maps = self._frames[index]
            sparse, *label = (_unpack(points, rest.rgb.shape[:2]) for points in maps)
            return rest._replace(sparse=sparse, depth=label[0] if label else None)
        frame = self._source[index]
        if self._budget > 0:
            maps = [_pack(depth) for depth in (frame.sparse, frame.depth) if depth is not None]
            whole = [frame.rgb, frame.lidar_view.depth] if frame.lidar_view else [frame.rgb]
            for array in whole:
                array.flags.writeable = False
            self._frames[index] = frame._replace(sparse=np.empty(0), depth=None), maps
            self._budget -= sum(array.nbytes for array in itertools.chain(whole, *maps))
        return frame

    def fingerprint(self) -> str:
        return self._source.fingerprint()
