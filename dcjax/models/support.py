"""A confidence that falls with the distance from measured points.

Real labels never cover the sky, so a network that learned from them does not distrust it.
"""

import jax.numpy as jnp
from jax import Array

from dcjax.networks.losses import masked_mean
from dcjax.ops.canvas import Size, extended, in_cells
from dcjax.ops.interpolation import cell_means, enlarge
from dcjax.ops.neighbours import closest_points
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import pad_to_multiple
from dcjax.ops.stacks import reduce_planes

_CELL = 4  # Pixels.
# Support is a half at this multiple of the frame's usual distance to the closest point. Between
# even scan lines the multiple stays below 3, and among random points nearly always below 4.
_HALF_AT = 6.0


def support(sparse: Array, size: Size = None) -> Array:
    """Returns (N, H, W): near 1 among the points of `sparse`, at any density, and 0 far away."""
    _, height, width = sparse.shape
    measured = cell_means(pad_to_multiple(jnp.sign(sparse), _CELL), _CELL) > 0
    dy, dx, exists = closest_points(measured)
    squares = jnp.where(exists, dy * dy + dx * dx, 2**30)
    enclosed = reduce_planes(jnp.maximum, squares) < 2**30
    squared = 4.0 * reduce_planes(jnp.minimum, squares) + 1  # In half cells, and never 0.
    # The geometric mean, over cells with points all round: open sky must not set the standard.
    usual = jnp.exp(masked_mean(jnp.log(squared), enclosed, (1, 2)))
    excess = squared / (_HALF_AT**2 * usual[:, None, None])
    near = materialize(extended(materialize(1 / (1 + excess**3)), in_cells(size, _CELL)))
    return enlarge(near, _CELL)[:, :height, :width]
