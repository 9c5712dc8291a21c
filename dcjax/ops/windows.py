"""How a kernel slides over an image."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from dcjax.ops.platforms import materialize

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


def slide(
    x: Array,
    kernel: Array,
    padding: list[tuple[int, int]],
    stride: int = 1,
    dilation: int = 1,
    precision: str | None = None,
    input_dilation: int = 1,
) -> Array:
    """XLA's cross-correlation of x (N, H, W, in) with a kernel (rows, columns, in, out)."""
    axes = "NHWC", "HWIO", "NHWC"
    steps, dilations = (stride,) * 2, ((input_dilation,) * 2, (dilation,) * 2)
    return lax.conv_general_dilated(
        x, kernel, steps, padding, *dilations, axes, precision=precision
    )


def read_pixels(x: Array, image: Array, row: Array, column: Array) -> Array:
    """x[image, row, column] for x (N, H, W, C), and 0 outside, as one loop on a CPU."""
    _, height, width, channels = x.shape
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    index = jnp.where(inside, (image * height + row) * width + column, -1)
    pixels = materialize(x).reshape(-1, channels).at[index]
    return materialize(pixels.get(mode="fill", fill_value=0, wrap_negative_indices=False))
