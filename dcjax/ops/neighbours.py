"""Finds the measured points around each pixel, at any density, in running maxima."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax


def _running_max(x: Array, axis: int) -> Array:
    """The largest value so far along `axis`."""

    def line_by_line(x: Array) -> Array:  # Forty times as fast on a CPU as XLA's own.
        lines = jnp.moveaxis(x, axis, 0)
        _, running = lax.scan(lambda a, b: (jnp.maximum(a, b),) * 2, lines[0], lines)
        return jnp.moveaxis(running, 0, axis)

    return lax.platform_dependent(x, cpu=line_by_line, default=lambda x: lax.cummax(x, axis))


def _mirrored(four: Array) -> Array:
    """(4, N, H, W), mirrored so that each of the corners in turn comes to the top left."""
    return jnp.stack([four[0], four[1, :, :, ::-1], four[2, :, ::-1], four[3, :, ::-1, ::-1]])


def closest_points(measured: Array) -> tuple[Array, Array, Array]:
    """For each pixel of (N, H, W), the closest point by city blocks in each of its quadrants.

    Returns:
        The offsets to them down and across, and whether there is one; each (4, N, H, W).
    """
    row, column = np.indices(measured.shape[1:], np.int32)
    bits = len(row).bit_length()
    # Above and to the left of a pixel, the closest point has the largest sum of coordinates.
    own = (row + column + 1) << bits | row
    code = _mirrored(jnp.stack([measured] * 4)) * own
    code = _running_max(_running_max(code, 3), 2)
    gap = _mirrored(jnp.where(code > 0, own - code, -1))
    exists, gap = gap >= 0, jnp.maximum(gap, 0)
    rows = gap & (2**bits - 1)
    down, across = np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]], np.int32)[..., None, None, None]
    return down * rows, across * ((gap >> bits) - rows), exists
