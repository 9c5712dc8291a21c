"""Cells, and the overlapping windows of pixels that they predict.

A cell is 4x4 pixels, and its window the 8x8 around it. Cells are numbered through the whole batch,
row by row. Arrays have the cells last, so that a CPU vectorises along them.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.ops.neighbours import divide
from dcjax.ops.onnx_forms import exported_as, gather, operator
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total
from dcjax.ops.stacks import take as take

CELL = 4
PIXELS = (2 * CELL) ** 2
_STEPS = np.indices((2 * CELL, 2 * CELL), np.int32).reshape(2, PIXELS, 1) - CELL // 2
OFFSETS = np.float32(_STEPS - (CELL - 1) / 2)  # (2, PIXELS, 1): down and across from the middle.
# Each pixel lies in four windows, whose bilinear weights sum to 1.
TENT = np.prod(1 - np.abs(OFFSETS) / CELL, 0)
_INNER = np.int32(np.flatnonzero(np.abs(OFFSETS).max(0) < CELL / 2))


def positions_near(cells: Array, shape: tuple[int, ...], scale: int, steps: np.ndarray) -> Array:
    """Flat positions (K, cells) in maps (N, H, W) that have `scale` entries to a cell's side.

    They lie `steps` (2, K, 1) from each cell's first entry, and stop at the border of its frame.
    """
    _, height, width = shape
    row, column = divide(cells, width // scale)
    top = divide(row, height // scale)[0] * height
    row, column = scale * row, scale * column
    rows = jnp.clip(materialize(row) + steps[0], materialize(top), top + (height - 1))
    return materialize(rows * width + jnp.clip(materialize(column) + steps[1], 0, width - 1))


def window_positions(cells: Array, shape: tuple[int, ...]) -> Array:
    """The flat positions (PIXELS, cells) of the cells' windows, in frames of `shape` (N, H, W)."""
    return positions_near(cells, shape, CELL, _STEPS)


@exported_as(lambda windows: gather(windows, _INNER, windows.ndim - 2))
def inner(windows: Array) -> Array:
    """The cell's own 16 pixels, (..., 16, cells), of (..., PIXELS, cells)."""
    *first, _, count = windows.shape
    middle = slice(CELL // 2, -CELL // 2)
    square = windows.reshape(*first, 2 * CELL, 2 * CELL, count)[..., middle, middle, :]
    return square.reshape(*first, CELL**2, count)


def _transposed_convolution(windows: Array, shape: tuple[int, ...]) -> Array:
    batch, height, width = shape
    cells = windows.reshape(PIXELS, batch, height // CELL, width // CELL).swapaxes(0, 1)
    kernel = np.diag(TENT[:, 0]).reshape(PIXELS, 1, 2 * CELL, 2 * CELL)
    steps = {"strides": (CELL, CELL), "pads": (CELL // 2,) * 4}
    return operator("ConvTranspose", (batch, 1, height, width), cells, kernel, **steps)[:, 0]


@exported_as(_transposed_convolution)
def _overlap(windows: Array, shape: tuple[int, ...]) -> Array:
    """The weighted sum (N, H, W) of each pixel's four predictions in windows (PIXELS, cells).

    Beyond the border there are no cells, and their predictions are 0.
    """
    batch, height, width = shape
    quarters = (TENT * windows).reshape(2, CELL, 2, CELL, batch, height // CELL, width // CELL)
    predictions = []
    for down, across in np.ndindex(2, 2):
        plane = quarters[down, :, across].transpose(2, 3, 0, 4, 1).reshape(shape)
        plane = jnp.pad(materialize(plane), [(0, 0), (CELL // 2,) * 2, (CELL // 2,) * 2])
        predictions.append(plane[:, CELL * (1 - down) :, CELL * (1 - across) :][:, :height, :width])
    return total(predictions)


def blend_windows(windows: Array, shape: tuple[int, ...]) -> Array:
    """The weighted mean (N, H, W) of all cells' windows (PIXELS, cells)."""
    _, height, width = shape
    # Only the two outermost pixels lack a neighbouring cell, and with it some of their weight.
    rows, columns = (
        np.minimum(np.minimum(x, x[::-1]) + (CELL + 1) / 2, CELL, dtype="f4") / CELL
        for x in (np.arange(height), np.arange(width))
    )
    return _overlap(windows, shape) / rows[:, None] / columns
