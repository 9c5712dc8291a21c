"""Weighted least-squares planes through each cell's points, in inverse depth.

A plane in space is linear in the pixel position there. Planes are (planes, 3, cells): the value in
the middle of the cell, and the slopes down and across.
"""

import jax.numpy as jnp
from jax import Array

from dcjax.ops.contraction import contract
from dcjax.ops.platforms import materialize
from dcjax.ops.stacks import reduce_planes


def fit_planes(weights: Array, y: Array, x: Array, z: Array, ridge: Array, prior: Array) -> Array:
    """Fits z = a + b * y + c * x to points (points, cells), once for each set of weights.

    Args:
        weights: (planes, points, cells), which sum to 1 over the points.
        y, x, z: The points.
        ridge: (planes, cells). How strongly slopes are drawn towards `prior`, which settles them
            where the points lie in one line.
        prior: (2, planes, cells) slopes.
    """
    moments = contract(jnp.stack([y, x, y * y, x * x, y * z, x * z, y * x, z]), weights)
    # The first three are pairs, for down and across.
    centre, variance, with_z, yx, z = jnp.split(moments, [2, 4, 6, 7])
    variance = variance - centre * centre + ridge
    with_z = with_z - centre * z + ridge * prior
    yx -= reduce_planes(jnp.multiply, centre)
    determinant = reduce_planes(jnp.multiply, variance) - yx * yx
    determinant = jnp.maximum(determinant, ridge * ridge)  # Rounding could make it 0.
    slopes = materialize((with_z * variance[::-1] - with_z[::-1] * yx) / determinant)
    value = z - reduce_planes(jnp.add, slopes * centre)
    return materialize(jnp.concatenate([value, slopes]).swapaxes(0, 1))


def read_planes(planes: Array, y: Array, x: Array) -> Array:
    """The planes' values (planes, positions, cells) at positions (positions, cells)."""
    value, down, across = jnp.split(planes, 3, 1)
    return materialize(value + down * y + across * x)
