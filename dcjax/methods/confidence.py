"""Confidence as a function of error, and its refinement."""

import jax.numpy as jnp
from jax import Array, lax


def error_confidence(depth: Array, reference: Array, beta: float = 1.0) -> Array:
    """Eq. 16 with alpha = 1, for depths in metres and beta in 1/m. It is a target: no gradient."""
    return lax.stop_gradient(jnp.exp(-beta * jnp.abs(depth - reference)))


def refine_confidence(
    coarse: Array, depth: Array, second_opinion: Array, weight: float = 0.5, beta: float = 1.0
) -> Array:
    """Eq. 20: `weight` of the plugin's confidence, and the rest from two predictions' agreement."""
    return weight * coarse + (1 - weight) * error_confidence(depth, second_opinion, beta)
