"""A confidence that falls with the distance from measured points.

Real labels never cover the sky, so a network that learned from them does not distrust it.
"""

import functools

import jax.numpy as jnp
from jax import Array

from dcjax.networks.losses import masked_mean
from dcjax.ops.neighbours import closest_points
from dcjax.ops.resampling import average_pool, pad_to_multiple, upsample

_CELL = 4  # Pixels.
# Support is a half at this multiple of the frame's usual distance to the closest point. Between
# even scan lines the multiple stays below 3, and among random points nearly always below 4.
_HALF_AT = 6.0


def support(sparse: Array) -> Array:
    """Returns (N, H, W): near 1 among the points of `sparse`, at any density, and 0 far away."""
    _, height, width = sparse.shape
    measured = average_pool(pad_to_multiple(jnp.sign(sparse), _CELL), _CELL) > 0
    dy, dx, exists = closest_points(measured)
    squared = functools.reduce(jnp.minimum, jnp.where(exists, dy * dy + dx * dx, 2**30)) + 0.25
    # The geometric mean, over cells with points all round: open sky must not set the standard.
    usual = jnp.exp(masked_mean(jnp.log(squared) - jnp.log(0.25), exists.all(0), (1, 2))) / 4
    excess = squared / (_HALF_AT**2 * usual[:, None, None])
    return upsample(1 / (1 + excess**3), _CELL)[:, :height, :width]
