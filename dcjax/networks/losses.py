"""Pieces of losses. Depth is in metres, and a label of 0 is missing."""

import jax.numpy as jnp
from jax import Array


def masked_mean(values: Array, mask: Array, axis: tuple[int, ...] | None = None) -> Array:
    """The mean of `values` where `mask` holds; 0, with a finite gradient, if it holds nowhere."""
    count = jnp.float32(mask).sum(axis)  # TensorRT lacks what a sum of integers is exported as.
    return jnp.sum(jnp.where(mask, values, 0), axis) / jnp.maximum(count, 1)


def absolute(x: Array) -> Array:
    """|x| with gradient 0 at 0. JAX's is 1, which would push a student off an equal teacher."""
    return x * jnp.sign(x)


def absolute_and_squared(depth: Array, truth: Array, weight: float) -> Array:
    """Absolute error for smooth surfaces, plus `weight` times the squared error for edges."""
    error = depth - truth
    return masked_mean(absolute(error) + weight * error**2, truth > 0)
