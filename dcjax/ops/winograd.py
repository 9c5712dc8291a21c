"""3x3 convolutions with a quarter of the multiplications, for wide layers on a CPU.

This is F(4x4, 3x3) of Lavin and Gray, "Fast algorithms for convolutional neural networks" (2016).
Tiles of 6x6 pixels, the kernel and 4x4 results are each mapped to 36 values, between which the
convolution is 36 matrix products. It rounds about five times as much as the direct sum.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.ops.resampling import pad_to_multiple

_POINTS = 0, 1, -1, 2, -2  # The interpolation points, besides infinity.


def _powers(count: int) -> np.ndarray:
    return np.r_[np.vander(_POINTS, count, increasing=True), np.eye(count)[-1:]]


# A product of polynomials is found from its values. Correlation is that map's transpose.
_INPUT, _KERNEL, _OUTPUT = np.linalg.inv(_powers(6)).T, _powers(3), _powers(4)


def _transform(matrix: np.ndarray, x: Array) -> Array:
    """Applies `matrix` down and across a tile, whose pixels are the first axis of x."""
    both = jnp.asarray(np.kron(matrix, matrix), jnp.float32)
    return (both @ x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


def _tiles(x: Array) -> Array:
    """Cuts x (N, H, W, C) into 6x6 tiles, and returns their transforms (36, tiles, C)."""
    _, height, width, channels = (x := pad_to_multiple(x, 4)).shape
    x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
    pixels = [x[:, i : i + height - 3 : 4, j : j + width - 3 : 4] for i, j in np.ndindex(6, 6)]
    return _transform(_INPUT, jnp.stack(pixels).reshape(36, -1, channels))


def convolve(x: Array, kernel: Array) -> Array:
    """Cross-correlates x (N, H, W, in) with (3, 3, in, out), reading 0 outside."""
    batch, height, width, channels = x.shape
    rows, columns = -(-height // 4), -(-width // 4)
    y = _transform(_OUTPUT.T, _tiles(x) @ _transform(_KERNEL, kernel.reshape(9, channels, -1)))
    y = y.reshape(4, 4, batch, rows, columns, -1).transpose(2, 3, 0, 4, 1, 5)
    return y.reshape(batch, 4 * rows, 4 * columns, -1)[:, :height, :width]


def kernel_gradient(x: Array, dy: Array) -> Array:
    """The gradient of `convolve` for its kernel, given dy (N, H, W, out) for its result."""
    batch, height, width, outputs = (dy := pad_to_multiple(dy, 4)).shape
    dy = dy.reshape(batch, height // 4, 4, width // 4, 4, outputs).transpose(2, 4, 0, 1, 3, 5)
    products = jnp.einsum(
        "pti,pto->pio", _tiles(x), _transform(_OUTPUT, dy.reshape(16, -1, outputs))
    )
    return _transform(_KERNEL.T, products).reshape(3, 3, -1, outputs)
