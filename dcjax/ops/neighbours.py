"""Finds the measured points around each pixel, at any density, and reads values there."""

import functools
from collections.abc import Iterable

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops import onnx_forms
from dcjax.ops.onnx_forms import exported_as
from dcjax.ops.platforms import by_platform, materialize


@exported_as(onnx_forms.running_max)
def _running_max(x: Array, axis: int) -> Array:
    """The largest value so far along `axis`."""

    def line_by_line(x: Array) -> Array:  # Forty times as fast on a CPU as `cummax`.
        lines = jnp.moveaxis(x, axis, 0)
        _, running = lax.scan(lambda a, b: (jnp.maximum(a, b),) * 2, lines[0], lines)
        return jnp.moveaxis(running, 0, axis)

    at_once = functools.partial(lax.cummax, axis=axis)
    return by_platform(x, plain=line_by_line, cuda=at_once, rocm=at_once, tpu=at_once)


def _mirrored(four: Array) -> Array:
    """(4, N, H, W), mirrored so that each of the corners in turn comes to the top left."""
    return jnp.stack([four[0], four[1, :, :, ::-1], four[2, :, ::-1], four[3, :, ::-1, ::-1]])


def _quadrant_maxima(four: Array) -> Array:
    """For (4, N, H, W), the largest value between each pixel and each of the corners in turn."""
    return _mirrored(_running_max(_running_max(_mirrored(four), 3), 2))


def divide(number: Array, divisor: Array | int) -> tuple[Array, Array]:
    """`divmod` for integers that are not negative, without the steps that negative ones need."""
    quotient = lax.div(number, jnp.int32(divisor))
    return quotient, number - quotient * divisor


def closest_points(measured: Array) -> tuple[Array, Array, Array]:
    """For each pixel of (N, H, W), finds the closest point (L1 distance) in each quadrant.

    Returns:
        The offsets to them down and across, and whether there is one; each (4, N, H, W).
    """
    _, height, width = measured.shape
    down, across = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]], np.int32)[..., None, None, None]
    # Counted from a quadrant's corner, its closest point has the largest sum of coordinates.
    row = np.where(down < 0, np.arange(height)[:, None], np.arange(height)[::-1, None])
    column = np.where(across < 0, np.arange(width), np.arange(width)[::-1])
    base = 2 ** height.bit_length()  # A code has two digits: that sum, and the row.
    own = jnp.add(np.int32((row + 1) * base + row), np.int32(column * base))
    code = _quadrant_maxima(jnp.where(measured, own, 0))
    exists = code > 0
    steps, rows = divide(jnp.where(exists, own - code, 0), base)
    return down * rows, across * (steps - rows), exists


def read_at(planes: Iterable[Array], dy: Array, dx: Array) -> list[Array]:
    """Reads each plane (N, H, W) at offsets (K, N, H, W), which must stay inside the image."""
    _, *grid = dy.shape
    index = materialize(dy * grid[2] + dx + np.arange(np.prod(grid), dtype=np.int32).reshape(grid))
    # One gather for all would interleave them, which keeps a CPU from vectorising what follows.
    places = (materialize(plane).ravel().at[index] for plane in planes)
    return [
        materialize(x.get(mode="promise_in_bounds", wrap_negative_indices=False)) for x in places
    ]
