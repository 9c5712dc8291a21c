"""Weighted least-squares planes through each cell's points, in inverse depth.

A plane in space is linear in the pixel position there. Planes are (planes, 3, cells): the value in
the middle of the cell, and the slopes down and across.
"""

import jax.numpy as jnp
from jax import Array

from dcjax.ops.contraction import contract
from dcjax.ops.platforms import materialize


def fit_planes(weights: Array, y: Array, x: Array, z: Array, ridge: Array, prior: Array) -> Array:
    """Fits z = a + b * y + c * x to points (points, cells), once for each set of weights.

    Args:
        weights: (planes, points, cells), which sum to 1 over the points.
        y, x, z: The points.
        ridge: (planes, cells). How strongly slopes are drawn towards `prior`, which settles them
            where the points lie in one line.
        prior: (2, planes, cells) slopes.
    """
    moments = contract(jnp.stack([y, x, z, y * y, x * x, y * x, y * z, x * z]), weights)
    y, x, z, yy, xx, yx, yz, xz = moments
    yy, xx, yx = yy - y * y + ridge, xx - x * x + ridge, yx - y * x
    yz, xz = yz - y * z + ridge * prior[0], xz - x * z + ridge * prior[1]
    determinant = jnp.maximum(yy * xx - yx * yx, ridge * ridge)  # Rounding could make it 0.
    down, across = (yz * xx - xz * yx) / determinant, (xz * yy - yz * yx) / determinant
    return materialize(jnp.stack([z - down * y - across * x, down, across], 1))


def read_planes(planes: Array, y: Array, x: Array) -> Array:
    """The planes' values (planes, positions, cells) at positions (positions, cells)."""
    return contract(planes, jnp.stack([jnp.ones_like(y), y, x], 1))
