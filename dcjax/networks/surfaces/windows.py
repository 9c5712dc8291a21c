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
from dcjax.ops.onnx_forms import exported_as, gather, operator
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total
from dcjax.ops.stacks import read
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


def _covering(length: int, count: Any) -> tuple[Array, Array, Array]:
    """Along one axis of `count` cells, the two windows that cover each of `length` pixels.

    Returns:
        Their cells, the pixel's place in each, and weights that sum to 1 (or to 0 beyond the last
        cell); each (2, length).
    """
    pixel, which = jnp.arange(length), np.arange(2, dtype=np.int32)[:, None]
    cell, place = divide(pixel + CELL // 2, CELL)
    cell, place = cell - which, place + CELL * which
    exists = (cell >= 0) & (cell < count) & (pixel < CELL * count)
    weight = exists * (CELL - jnp.abs(place - (CELL - 0.5)))
    return jnp.clip(cell, 0, count - 1), place, weight / jnp.maximum(weight[0] + weight[1], 1)


def _transposed_convolution(windows: Array, shape: tuple[int, ...], *_: Any) -> Array:
    batch, height, width = shape
    cells = windows.reshape(PIXELS, batch, height // CELL, width // CELL).swapaxes(0, 1)
    kernel = np.diag(TENT[:, 0]).reshape(PIXELS, 1, 2 * CELL, 2 * CELL)
    steps = {"strides": (CELL, CELL), "pads": (CELL // 2,) * 4}
    summed = operator("ConvTranspose", (batch, 1, height, width), cells, kernel, **steps)[:, 0]
    # Only the two outermost pixels lack a neighbouring cell, and with it some of their weight.
    rows, columns = (
        np.minimum(np.minimum(x, x[::-1]) + (CELL + 1) / 2, CELL, dtype="f4") / CELL
        for x in (np.arange(height), np.arange(width))
    )
    return summed / rows[:, None] / columns


@exported_as(_transposed_convolution)
def blend_windows(
    windows: Array, shape: tuple[int, ...], extent: Size = None, starts: Array | None = None
) -> Array:
    """The weighted mean (N, H, W) of all cells' windows (PIXELS, cells), and 0 beyond the frame.

    `starts` (N, H / 4) says where in `windows` each row of cells begins, if there are gaps.
    """
    batch, height, width = shape
    counts = (height // CELL, width // CELL) if extent is None else extent
    if starts is None:
        starts = counts[1] * jnp.arange(batch * height // CELL).reshape(batch, -1)
    (rows, lower, down), (columns, right, across) = map(_covering, (height, width), counts)
    rows = materialize(starts[:, rows] + lower * (2 * CELL * windows.shape[1]))
    columns, down, across = map(materialize, (columns + right * windows.shape[1], down, across))
    return total(
        down[i, :, None] * across[j] * read(windows, rows[:, i, :, None] + columns[j])
        for i, j in np.ndindex(2, 2)
    )
