"""Cells, and the overlapping windows of pixels that they predict.

A cell is 4x4 pixels, and its window the 8x8 around it. Cells are numbered through the whole batch,
row by row. Arrays have the cells last, so that a CPU vectorises along them. On a
canvas, `extent` is the size of the frame in cells.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.ops.canvas import Size
from dcjax.ops.neighbours import divide
from dcjax.ops.onnx_forms import exported_as, gather
from dcjax.ops.platforms import materialize
from dcjax.ops.stacks import read, reduce_planes
from dcjax.ops.stacks import take as take

CELL = 4
PIXELS = (2 * CELL) ** 2
_STEPS = np.indices((2 * CELL, 2 * CELL), np.int32).reshape(2, PIXELS, 1) - CELL // 2
OFFSETS = np.float32(_STEPS - (CELL - 1) / 2)  # (2, PIXELS, 1): down and across from the middle.
# Each pixel lies in four windows, whose bilinear weights sum to 1.
TENT = np.prod(1 - np.abs(OFFSETS) / CELL, 0)
_INNER = np.int32(np.flatnonzero(np.abs(OFFSETS).max(0) < CELL / 2))


def positions_near(
    cells: Array, shape: tuple[int, ...], scale: int, steps: Any, extent: Size = None
) -> Array:
    """Flat positions (K, cells) in maps (N, H, W) that have `scale` entries to a cell's side.

    They lie `steps` (2, K, 1 or cells) from each cell's first entry, and stop at the border.
    """
    batch, height, width = shape
    rows, columns = (height, width) if extent is None else scale * extent
    row, column = divide(cells, width // scale)
    top = divide(row, height // scale)[0] * height if batch > 1 else 0
    row = jnp.clip(materialize(scale * row) + steps[0], top, top + (rows - 1))
    column = jnp.clip(materialize(scale * column) + steps[1], 0, columns - 1)
    return materialize(row * width + column)


def window_positions(cells: Array, shape: tuple[int, ...], extent: Size = None) -> Array:
    """The flat positions (PIXELS, cells) of the cells' windows, in frames of `shape` (N, H, W)."""
    return positions_near(cells, shape, CELL, _STEPS, extent)


@exported_as(lambda windows: gather(windows, _INNER, windows.ndim - 2))
def inner(windows: Array) -> Array:
    """The cell's own 16 pixels, (..., 16, cells), of (..., PIXELS, cells)."""
    *first, _, count = windows.shape
    middle = slice(CELL // 2, -CELL // 2)
    square = windows.reshape(*first, 2 * CELL, 2 * CELL, count)[..., middle, middle, :]
    return square.reshape(*first, CELL**2, count)


def _covering(length: int, count: Any) -> tuple[Any, Any, Any]:
    """Along one axis of `count` cells, the two windows that cover each of `length` pixels.

    Returns:
        Their cells, the pixel's place in each, and weights that sum to 1 (or to 0 beyond the last
        cell); each (2, length).
    """
    xp = np if isinstance(count, int) else jnp  # Constants, if the size is known.
    cell, place = np.divmod(np.arange(length, dtype=np.int32) + CELL // 2, CELL)
    cell, place = np.stack([cell, cell - 1]), np.stack([place, place + CELL])
    exists = (cell >= 0) & (cell < count) & (np.arange(length) < CELL * count)
    weight = exists * (CELL - np.abs(place - (CELL - 0.5), dtype=np.float32))
    return xp.clip(cell, 0, count - 1), place, weight / xp.maximum(weight[0] + weight[1], 1)


def blend_windows(
    windows: Array, shape: tuple[int, ...], extent: Size = None, starts: Any = None
) -> Array:
    """The weighted mean (N, H, W) of all cells' windows (PIXELS, cells), and 0 beyond the frame.

    `starts` (N, H / 4) says where in `windows` each row of cells begins, if there are gaps.
    """
    batch, height, width = shape
    counts = (height // CELL, width // CELL) if extent is None else extent
    if starts is None:
        starts = counts[1] * np.arange(batch * height // CELL, dtype=np.int32).reshape(batch, -1)
    (rows, lower, down), (columns, right, across) = map(_covering, (height, width), counts)
    rows = materialize((starts[:, rows] + lower * (2 * CELL * windows.shape[1])).swapaxes(0, 1))
    columns, down, across = map(materialize, (columns + right * windows.shape[1], down, across))
    # Both are (windows down, windows across, N, H, W).
    places = jnp.add(rows[:, None, ..., None], columns[:, None, None])
    weights = jnp.multiply(down[:, None, None, :, None], across[:, None, None])
    return reduce_planes(jnp.add, (weights * read(windows, places)).reshape(4, *shape))
