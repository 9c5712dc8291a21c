"""Scale-free encodings of depth, which carry over between domains better than depth itself."""

import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.losses import masked_mean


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
