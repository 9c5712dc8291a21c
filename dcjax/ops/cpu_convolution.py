"""A convolution and its two gradients, in the forms that XLA runs fastest on a CPU."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops import winograd
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total
from dcjax.ops.windows import Shape, Window, slide

_PIXELS = 8192  # Pixels in each block of a kernel gradient; the fastest of 4096 to 32768.
_PRODUCTS = 2  # Matrix products that a block is split into, so that threads can share it.


def _suits_winograd(window: Window, x: Array, outputs: int) -> bool:
    """Winograd's transforms pay off only in wide layers with enough pixels."""
    pixels, pairs = x.size // x.shape[-1], x.shape[-1] * outputs
    is_wide = min(x.shape[-1], outputs) >= 64 and pairs >= 64 * 128
    return window == Window((3, 3)) and x.dtype == jnp.float32 and is_wide and pixels >= 256


def _correlate(x: Array, kernel: Array, padding: list[tuple[int, int]], dilation: int) -> Array:
    """`slide` without a stride. With few taps and outputs, XLA's own keeps one thread busy."""
    rows, columns, channels, outputs = kernel.shape
    if not (rows * columns * outputs <= 192 and outputs <= channels and x.dtype == jnp.float32):
        return slide(x, kernel, padding, dilation=dilation)
    x = lax.pad(x, jnp.float32(0), [(0, 0, 0), *((*pair, 0) for pair in padding), (0, 0, 0)])
    height, width = x.shape[1] - dilation * (rows - 1), x.shape[2] - dilation * (columns - 1)
    # One product gives what each pixel adds through each tap.
    shares = x @ jnp.moveaxis(kernel, 2, 0).reshape(channels, -1)
    taps = zip(np.ndindex(rows, columns), jnp.split(shares, rows * columns, -1), strict=True)
    return total(y[:, i * dilation :, j * dilation :][:, :height, :width] for (i, j), y in taps)


def forward(x: Array, kernel: Array, window: Window) -> Array:
    x = materialize(x)
    if _suits_winograd(window, x, kernel.shape[-1]):
        return materialize(winograd.convolve(x, kernel))
    if window.stride == 1:
        return materialize(_correlate(x, kernel, window.padding, window.dilation))
    return slide(x, kernel, window.padding, window.stride, window.dilation)


def input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    """An ordinary convolution for each of the stride x stride phases of the input's pixels."""
    stride, (batch, height, width, channels) = window.stride, shape
    if stride > 1 and window.dilation > 1:  # Then the taps do not split into phases so simply.
        x = jax.ShapeDtypeStruct(shape, dy.dtype)
        return jax.linear_transpose(lambda x: forward(x, kernel, window), x)(dy)[0]
    if stride == 1 and window.size[0] % 2 and window.size[1] % 2:
        return forward(dy, kernel[::-1, ::-1].swapaxes(2, 3), window)
    dy = materialize(dy)
    cells = -(-height // stride), -(-width // stride)

    def phase(*offsets: int) -> Array:
        (down, top), (across, left) = [
            divmod(offset + before, stride)
            for offset, (before, _) in zip(offsets, window.padding, strict=True)
        ]
        taps = kernel[top::stride, left::stride][::-1, ::-1].swapaxes(2, 3)
        if not taps.size:
            return jnp.zeros((batch, *cells, channels), dy.dtype)
        padding = [
            (
                window.dilation * (taps.shape[axis] - 1) - shift,
                cells[axis] - dy.shape[1 + axis] + shift,
            )
            for axis, shift in enumerate((down, across))
        ]
        return materialize(_correlate(dy, taps, padding, window.dilation))

    rows = [jnp.stack([phase(i, j) for j in range(stride)], 3) for i in range(stride)]
    dx = jnp.stack(rows, 2).reshape(batch, cells[0] * stride, cells[1] * stride, channels)
    return materialize(dx[:, :height, :width])


def kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    """Matrix products over a few rows at a time, which stay in the cache.

    Putting the row shifts of x and the column shifts of dy side by side gives all taps in one
    product, for 3 + 3 copies with a 3x3 kernel where unfolding patches makes 9. With a stride, dy
    has too few columns for that, and x makes both shifts.
    """
    (_, height, width, channels), (batch, rows, columns, outputs) = x.shape, dy.shape
    if _suits_winograd(window, x, outputs):
        return winograd.kernel_gradient(x, dy)
    (size, stride, dilation), ((top, _), (left, _)) = window, window.padding
    turns = -(-batch * rows * columns // _PIXELS)
    count = _PRODUCTS * -(-batch * rows // (_PRODUCTS * turns))

    def read(array: Array, index: Array) -> Array:
        lines = array.reshape(-1, *array.shape[2:])
        return lines.at[index].get(mode="fill", fill_value=0, wrap_negative_indices=False)

    def shifts(lines: Array, padding: tuple[int, int], length: int) -> list[Array]:
        lines = jnp.pad(lines, [(0, 0), padding, (0, 0)])
        starts = range(0, size[1] * dilation, dilation)
        return [lines[:, j : j + stride * (length - 1) + 1 : stride] for j in starts]

    def add_rows(turn: Array, summed: Array) -> Array:
        image, row = jnp.divmod(index := turn * count + jnp.arange(count), rows)
        above = (stride * row + dilation * i - top for i in range(size[0]))
        xs = [read(x, jnp.where((y >= 0) & (y < height), image * height + y, -1)) for y in above]
        dys = [read(dy, index)]
        if stride == 1:
            dys = shifts(dys[0], (window.reach[1] - left, width - columns + left), width)[::-1]
        else:
            xs = [part for lines in xs for part in shifts(lines, (left, left), columns)]
        both = (
            jnp.concatenate(p, 2).reshape(_PRODUCTS, -1, len(p) * p[0].shape[2]) for p in (xs, dys)
        )
        return summed + jnp.einsum("rpi,rpo->rio", *both)

    shared = size[1] if stride == 1 else 1
    summed = jnp.zeros((_PRODUCTS, size[0] * size[1] // shared * channels, shared * outputs))
    summed = lax.fori_loop(0, -(-batch * rows // count), add_rows, summed).sum(0).astype(dy.dtype)
    summed = summed.reshape(-1, channels, shared, outputs).swapaxes(1, 2)
    return summed.reshape(*size, channels, outputs)
