"""Cells, and the overlapping windows of pixels that they predict.

A cell is 4x4 pixels, and its window the 8x8 around it. Cells are numbered through the whole batch,
row by row. Arrays have the cells last, so that a CPU vectorises along them.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total

CELL = 4
PIXELS = (2 * CELL) ** 2
_STEPS = np.indices((2 * CELL, 2 * CELL), np.int32).reshape(2, PIXELS, 1) - CELL // 2
OFFSETS = np.float32(_STEPS - (CELL - 1) / 2)  # (2, PIXELS, 1): down and across from the middle.
# Each pixel lies in four windows, whose bilinear weights sum to 1.
TENT = np.prod(1 - np.abs(OFFSETS) / CELL, 0)


def take(table: Array, index: Array) -> Array:
    """Reads a table of any shape at flat positions that are known to lie inside it."""
    places = table.ravel().at[index]
    return materialize(places.get(mode="promise_in_bounds", wrap_negative_indices=False))


def positions_near(cells: Array, shape: tuple[int, ...], scale: int, steps: np.ndarray) -> Array:
    """Flat positions (K, cells) in maps (N, H, W) that have `scale` entries to a cell's side.

    They lie `steps` (2, K, 1) from each cell's first entry, and stop at the border of its frame.
    """
    _, height, width = shape
    row, column = (scale * x for x in jnp.divmod(cells, width // scale))
    top = row - row % height
    rows = jnp.clip(materialize(row) + steps[0], materialize(top), top + height - 1)
    return materialize(rows * width + jnp.clip(materialize(column) + steps[1], 0, width - 1))


def window_positions(cells: Array, shape: tuple[int, ...]) -> Array:
    """The flat positions (PIXELS, cells) of the cells' windows, in frames of `shape` (N, H, W)."""
    return positions_near(cells, shape, CELL, _STEPS)


def inner(windows: Array) -> Array:
    """The cell's own 16 pixels, (..., 16, cells), of (..., PIXELS, cells)."""
    *first, _, count = windows.shape
    middle = slice(CELL // 2, -CELL // 2)
    square = windows.reshape(*first, 2 * CELL, 2 * CELL, count)[..., middle, middle, :]
    return square.reshape(*first, CELL**2, count)


def spread_windows(windows: Array, shape: tuple[int, ...]) -> list[Array]:
    """The four predictions (N, H, W) of each pixel, from all cells' windows (PIXELS, cells).

    Beyond the border there are no cells, and their predictions are 0.
    """
    batch, height, width = shape
    quarters = windows.reshape(2, CELL, 2, CELL, batch, height // CELL, width // CELL)
    predictions = []
    for down, across in np.ndindex(2, 2):
        plane = quarters[down, :, across].transpose(2, 3, 0, 4, 1).reshape(shape)
        plane = jnp.pad(materialize(plane), [(0, 0), (CELL // 2,) * 2, (CELL // 2,) * 2])
        predictions.append(plane[:, CELL * (1 - down) :, CELL * (1 - across) :][:, :height, :width])
    return predictions


def blend_windows(windows: Array, shape: tuple[int, ...]) -> Array:
    """The weighted mean (N, H, W) of all cells' windows (PIXELS, cells)."""
    _, height, width = shape
    # Only the two outermost pixels lack a neighbouring cell, and with it some of their weight.
    rows, columns = (
        np.float32(np.minimum(np.minimum(x, x[::-1]) + (CELL + 1) / 2, CELL) / CELL)
        for x in (np.arange(height), np.arange(width))
    )
    return total(spread_windows(TENT * windows, shape)) / rows[:, None] / columns
