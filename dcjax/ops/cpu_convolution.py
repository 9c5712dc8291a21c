"""A convolution and its gradients in float32, in the forms that XLA runs fastest on a CPU."""

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops import winograd
from dcjax.ops.platforms import materialize
from dcjax.ops.windows import Window, read_pixels, slide, slide_back

_VALUES = 2**20  # Unfolded inputs in each block of a kernel gradient, which stay in the cache.
# The fewest inputs and outputs at which Winograd's form pays. It gains more for the gradients.
_WIDE, _WIDE_FOR_GRADIENTS = 64, 24


def _suits_winograd(x: Array, kernel: Array, window: Window, channels: int) -> bool:
    """Whether the layer is at least that wide, and has enough pixels to fill its tiles."""
    if window.stride > 1 or window.size not in ((3, 3), (3, 1), (1, 3)):
        return False
    fills = np.less_equal(winograd.tile_size(window), x.shape[1:3]).all()
    return min(kernel.shape[2:]) >= channels and math.prod(x.shape[:3]) >= 256 and bool(fills)


def forward(x: Array, kernel: Array, window: Window) -> Array:
    if _suits_winograd(x, kernel, window, _WIDE):
        return winograd.convolve(x, kernel, window)
    return slide(materialize(x), kernel, window)


def kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    """A product of dy with the unfolded patches of x, a few rows at a time."""
    (batch, rows, columns, outputs), patch = dy.shape, math.prod(window.size) * x.shape[-1]
    blocks = -(-batch * rows * columns * max(patch, outputs) // _VALUES)
    count = -(-batch * rows // blocks)
    (top, _), (left, _) = window.padding
    down, across = window.dilation * np.indices(window.size).reshape(2, -1)

    def add_block(summed: Array, first: Array) -> tuple[Array, None]:
        # An image beyond the last reads as zeros.
        image, row = jnp.divmod(first + jnp.arange(count)[:, None, None], rows)
        column = jnp.arange(columns)[:, None]
        corner = window.stride * row - top, window.stride * column - left
        patches = read_pixels(x, image, corner[0] + down, corner[1] + across).reshape(-1, patch)
        errors = read_pixels(dy, image, row, column).reshape(-1, outputs)
        # The product is up to twice as fast with the wider operand on the right.
        pair = (errors, patches) if patch > outputs else (patches, errors)
        return summed + jnp.einsum("pi,pj->ij", *pair), None

    summed = jnp.zeros(sorted((patch, outputs)))
    summed, _ = lax.scan(add_block, summed, jnp.arange(0, batch * rows, count))
    return materialize(summed.T if patch > outputs else summed).reshape(*window.size, -1, outputs)


def gradients(x: Array, kernel: Array, dy: Array, window: Window) -> tuple[Array, Array]:
    """The gradients of `forward` for x and for the kernel."""
    if _suits_winograd(x, kernel, window, _WIDE_FOR_GRADIENTS):
        return winograd.gradients(x, kernel, dy, window)
    dx = slide_back(dy, kernel, window, x.shape)
    if dy.shape[:3] == x.shape[:3] and window.stride == 1 and dy.shape[3] < x.shape[3]:
        # Unfolding the narrower of the two copies less, and gives the mirrored kernel's gradient.
        return dx, materialize(kernel_gradient(dy, x, window)[::-1, ::-1].mT)
    return dx, kernel_gradient(x, dy, window)
