"""How a kernel slides over an image."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from dcjax.ops.platforms import materialize
from dcjax.ops.precision import layer_precision

Shape = tuple[int, ...]


class Window(NamedTuple):
    """How a kernel slides. Padding is PyTorch's: equal on both sides, also when strided."""

    size: tuple[int, int]
    stride: int = 1
    dilation: int = 1

    @property
    def reach(self) -> list[int]:
        """Pixels from the first tap to the last, per axis."""
        return [self.dilation * (size - 1) for size in self.size]

    @property
    def padding(self) -> list[tuple[int, int]]:
        return [(reach // 2, reach // 2) for reach in self.reach]


def _correlate(
    x: Array, kernel: Array, padding: list[tuple[int, int]], stride: int, gap: int, spread: int
) -> Array:
    """XLA's cross-correlation, with the taps `gap` apart and the pixels of x `spread` apart."""
    axes, precision = ("NHWC", "HWIO", "NHWC"), layer_precision(*kernel.shape[2:])
    return lax.conv_general_dilated(
        x, kernel, (stride,) * 2, padding, (spread,) * 2, (gap,) * 2, axes, precision=precision
    )


def slide(x: Array, kernel: Array, window: Window) -> Array:
    """Cross-correlates x (N, H, W, in) with a kernel (rows, columns, in, out)."""
    return _correlate(x, kernel, window.padding, window.stride, window.dilation, 1)


def slide_back(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    """The gradient of a convolution for its input, which has that `shape`."""
    # Written out, because the kernel layout that autodiff would choose has no ONNX equivalent.
    padding = [
        (reach - before, size + before - 1 - window.stride * (count - 1))
        for reach, (before, _), size, count in zip(
            window.reach, window.padding, shape[1:3], dy.shape[1:3], strict=True
        )
    ]
    flipped = lax.rev(kernel.mT, (0, 1))
    return _correlate(materialize(dy), flipped, padding, 1, window.dilation, window.stride)


def read_pixels(x: Array, image: Array, row: Array, column: Array) -> Array:
    """x[image, row, column] for x (N, H, W, C), and 0 outside, as one loop on a CPU."""
    _, height, width, channels = x.shape
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    index = jnp.where(inside, (image * height + row) * width + column, -1)
    pixels = materialize(x).reshape(-1, channels).at[index]
    return materialize(pixels.get(mode="fill", fill_value=0, wrap_negative_indices=False))
