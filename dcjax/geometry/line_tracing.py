"""Finds a LiDAR's scan lines in a depth map, without knowing the sensor or the calibration."""

from typing import NamedTuple

import numpy as np

_MIN_POINTS = 100
_MIN_COHERENCE = 0.35  # Of the directions to nearest neighbours: 1 if parallel, 0 if random.
_CANDIDATES = 10  # Neighbours among which a point's successor on its line is sought.


class Layout(NamedTuple):
    """How the N points of a depth map lie, in the order of `np.nonzero`.

    Attributes:
        position: (N, 2) pixels, in axes that run along the scan lines and across them.
        nearest: (N,) the index of each point's nearest neighbour.
        step: The usual distance to that neighbour in pixels.
    """

    position: np.ndarray
    nearest: np.ndarray
    step: float


def find_layout(sparse: np.ndarray) -> Layout | None:
    """The layout of an (H, W) map, or None if its points do not line up in one direction."""
    from scipy.spatial import KDTree

    pixels = np.argwhere(sparse > 0)[:, ::-1]
    if len(pixels) < _MIN_POINTS or len(pixels) > 0.75 * sparse.size:
        return None
    distance, index = (x[:, 1:] for x in KDTree(pixels).query(pixels, 5))
    points = pixels @ (1, 1j)
    # Squaring makes opposite directions equal. Ties all count, or a grid would seem to have lines.
    offsets = (points[index] - points[:, None])[distance == distance[:, :1]]
    direction = np.mean((offsets / np.abs(offsets)) ** 2)
    if np.abs(direction) < _MIN_COHERENCE:
        return None
    points *= np.exp(-0.5j * np.angle(direction))
    return Layout(np.c_[points.real, points.imag], index[:, 0], float(np.median(distance[:, 0])))


def _slopes(layout: Layout) -> np.ndarray:
    """The slope of the scan line at each point, as a smooth function of its position."""
    position, nearest, step = layout
    x, y = ((position - position.mean(0)) / (position.std(0) + 1)).T
    terms = np.polynomial.polynomial.polyvander2d(x, y, (3, 1))
    along, across = (position[nearest] - position).T
    used = (np.abs(across) <= np.abs(along)) & (np.abs(along) < 3 * step)
    return terms @ np.linalg.lstsq((terms * along[:, None])[used], across[used])[0]


def trace_lines(layout: Layout) -> np.ndarray:
    """(N,) numbers that are equal for the points of one scan line, and say nothing of its height.

    Each point is linked to a successor, the closest and straightest links first. A second pass
    joins the pieces across lost returns, and across the jumps that parallax causes at depth edges.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    position, slopes, count = layout.position, _slopes(layout), len(layout.position)
    links: dict[int, int] = {}
    for reach, jump in ((2.5 * layout.step, 0.3 * layout.step), (30 * layout.step, layout.step)):
        taken = set(links.values())
        ends, starts = (np.setdiff1d(np.arange(count), [*linked]) for linked in (links, taken))
        found = KDTree(position[starts]).query(position[ends], min(_CANDIDATES, len(starts)))[1]
        first, second = np.repeat(ends, found.size // len(ends)), starts[found.ravel()]
        along, across = (position[second] - position[first]).T
        across = np.abs(across - slopes[first] * along)
        usable = np.flatnonzero((along > 0.1) & (along < reach) & (across < 1 + jump + 0.1 * along))
        usable = usable[np.argsort((along + 3 * across)[usable], stable=True)]
        for end, start in zip(first[usable].tolist(), second[usable].tolist(), strict=True):
            if end not in links and start not in taken:
                links[end] = start
                taken.add(start)
    graph = coo_array((np.ones(len(links)), ([*links], [*links.values()])), (count, count))
    return connected_components(graph, directed=False)[1]
