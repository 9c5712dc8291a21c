"""What our own networks read in place of raw colour and depth: both carry over between domains."""

import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.losses import masked_mean
from dcjax.ops.interpolation import blur
from dcjax.ops.resampling import materialize, total


def image_edges(rgb: Array) -> list[Array]:
    """Vertical and horizontal contrast relative to that nearby: much the same in any light."""
    planes = materialize(jnp.log(materialize(jnp.moveaxis(rgb, -1, 0)) + 0.1))
    padded = jnp.pad(planes, [(0, 0), (0, 0), (0, 1), (0, 1)], "edge")
    here, neighbours = padded[..., :-1, :-1], (padded[..., 1:, :-1], padded[..., :-1, 1:])
    steps = [materialize(total(jnp.abs(there - here))) for there in neighbours]
    nearby = blur(steps[0] + steps[1], 3.0) + 0.2
    return [materialize(step / (step + nearby)) for step in steps]


def scale_to(usual_depth: float, sparse: Array) -> Array | float:
    """The factors (N, 1, 1) that give each frame's points this geometric mean; 1 if it is 0."""
    if not usual_depth:
        return 1.0
    mean = masked_mean(jnp.log(jnp.where(sparse > 0, sparse, 1)), sparse > 0, (1, 2))
    return usual_depth / jnp.exp(mean)[:, None, None]


def contrast(depth: Array, base: Array) -> Array:
    """A signed ratio, compressed so that a road's 1% and an edge's 50% are both legible."""
    ratio = (depth - base) / (depth + base)
    return 2 * ratio * lax.rsqrt(jnp.abs(ratio) + 0.01)
