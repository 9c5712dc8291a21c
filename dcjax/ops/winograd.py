"""Convolutions with half the multiplications along each axis that has three taps, for a CPU.

This is F(4, 3) of Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016). Six
pixels, the three taps and four results are each mapped to values at six points, between which the
convolution is one matrix product for each point. A 3x3 kernel has 36 points for 4x4 results.
Windows have no stride here, and one or three taps along each axis.
"""

import functools
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total
from dcjax.ops.windows import Window, read_pixels

_POINTS = 0, 3 / 2, -3 / 2, 2 / 3, -2 / 3  # And infinity. They round half as much as 0, 1 and 2.
_VALUES = 5_000_000  # Transformed values in a block: in the cache, yet enough for several threads.
_TILES = 256  # The fewest in a block, since each block reads the whole transformed kernel.


def _powers(count: int) -> np.ndarray:
    return np.r_[np.vander(_POINTS, count, increasing=True), np.eye(count)[-1:]]


# A product of polynomials is found from its values. Correlation is that map's transpose.
_INPUT, _KERNEL, _OUTPUT = np.linalg.inv(_powers(6)).T, _powers(3), _powers(4)


def tile_size(window: Window) -> list[int]:
    """The rows and columns of results that a tile gives, with all its phases if it is dilated."""
    return [4 * window.dilation if size == 3 else 1 for size in window.size]


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """`matrix` times the vector of `parts`, along a new axis. A `dot` would copy them first."""
    columns = matrix.T.astype(np.float32).reshape(len(parts), -1, *[1] * (parts[0].ndim - axis))
    pairs = zip(parts, columns, strict=True)
    return materialize(total(jnp.expand_dims(part, axis) * column for part, column in pairs))


def _to_points(matrix: np.ndarray, x: Array, window: Window) -> Array:
    """Transforms each tile of x (N, H, W, C), into (points, N, tiles down, tiles across, C)."""
    x, taps, axes = x[None], matrix.shape[1], [a for a in (2, 3) if window.size[a - 2] == 3]
    for axis in axes:
        (points, *before), after = x.shape[:axis], x.shape[axis + 1 :]
        x = x.reshape(points, *before, -1, window.dilation, *after)
        parts = [lax.slice_in_dim(x, i, x.shape[axis] - taps + i + 1, 4, axis) for i in range(taps)]
        # A first transform keeps each tile's points together, and so reads its input only once.
        place = 1 if axis == axes[-1] else axis + 1
        x = jnp.moveaxis(_mix(matrix, parts, place), place, 1)
        x = x.reshape(6 * points, *before, -1, *after)
    return x


def _to_pixels(y: Array, window: Window) -> Array:
    """The results (N, H, W, C) for products (points, N, tiles down, tiles across, C)."""
    for axis in (a for a in (3, 2) if window.size[a - 2] == 3):
        (points, *before), after = y.shape[:axis], y.shape[axis + 1 :]
        parts = jnp.unstack(y.reshape(points // 6, 6, *before, -1, window.dilation, *after), axis=1)
        y = _mix(_OUTPUT.T, parts, axis + 1).reshape(points // 6, *before, -1, *after)
    return y[0]


def _block_shape(x: Array, weights: Array, window: Window) -> tuple[int, int, int]:
    """The images, rows and columns of a block: a band of one image, or several whole images."""
    (batch, height, width, _), (down, across) = x.shape, tile_size(window)
    tiles = max(_VALUES // (len(weights) * sum(weights.shape[1:])), _TILES)
    lines = max(tiles * 4 ** window.size.count(3) // width, down)
    bands = max(round(height / lines), 1)
    images = max(n for n in range(1, max(lines // height, 1) + 1) if batch % n == 0)
    return images, down * -(-height // (down * bands)), across * -(-width // across)


def _in_blocks(
    x: Array, weights: Array, window: Window, other: Array | None
) -> tuple[Array, Array]:
    """Convolves x (N, H, W, in) with a transformed kernel (points, in, out).

    If `other` (N, H, W, out) is given, the second result is its transform times that of x, summed
    over the tiles: (points, out, in).
    """
    (batch, height, width, _), (points, channels, outputs) = x.shape, weights.shape
    images, rows, columns = _block_shape(x, weights, window)
    bands = -(-height // rows)
    count = batch // images * bands

    def read(array: Array, number: Array, top: int, left: int) -> Array:
        if count == 1:  # Unlike a gather, padding needs no indices.
            widths = (top, top + rows - height), (left, left + columns - width)
            return materialize(jnp.pad(array, [(0, 0), *widths, (0, 0)]))
        image = number // bands * images + jnp.arange(images)[:, None, None]
        row = number % bands * rows + jnp.arange(-top, rows + top)[:, None]
        return read_pixels(array, image, row, jnp.arange(-left, columns + left))

    def block(number: Array, results: tuple[Array, Array]) -> tuple[Array, Array]:
        (y, summed), ((top, _), (left, _)) = results, window.padding
        tiles = _to_points(_INPUT, read(x, number, top, left), window)
        values = tiles.reshape(points, -1, channels)
        if other is not None:
            others = _to_points(_OUTPUT, read(other, number, 0, 0), window)
            summed += jnp.einsum("pto,pti->poi", others.reshape(points, -1, outputs), values)
        pixels = _to_pixels((values @ weights).reshape(*tiles.shape[:-1], outputs), window)
        return lax.dynamic_update_index_in_dim(y, pixels, number, 0), summed

    # Every value is overwritten. XLA would share zeros with other layers, and then copy them.
    y = jnp.full((count, images, rows, columns, outputs), x[0, 0, 0, 0])
    results = y, jnp.zeros((points, outputs, channels))
    y, summed = lax.fori_loop(0, count, block, results, unroll=count == 1)
    return y.reshape(batch, bands * rows, columns, outputs)[:, :height, :width], summed


def _kernel_matrix(window: Window) -> np.ndarray:
    """Maps a kernel's taps, row by row, to its points."""
    return functools.reduce(np.kron, [_KERNEL] * window.size.count(3)).astype(np.float32)


def _times(matrix: np.ndarray, kernel: Array) -> Array:
    """Applies `matrix` along the taps or points of a kernel (..., in, out)."""
    return (matrix @ kernel.reshape(matrix.shape[1], -1)).reshape(-1, *kernel.shape[-2:])


def convolve(x: Array, kernel: Array, window: Window) -> Array:
    """Cross-correlates x (N, H, W, in) with (rows, columns, in, out), reading 0 outside."""
    return _in_blocks(x, _times(_kernel_matrix(window), kernel), window, None)[0]


def gradients(x: Array, kernel: Array, dy: Array, window: Window) -> tuple[Array, Array]:
    """The gradients of `convolve` for x and the kernel, which share one transform of dy."""
    mirrored = _kernel_matrix(window)[:, ::-1]
    dx, summed = _in_blocks(dy, _times(mirrored, kernel).mT, window, x)
    return dx, _times(mirrored.T, summed).reshape(kernel.shape)
