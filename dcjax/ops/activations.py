"""Rectifiers whose gradient on a CPU needs only their result."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from dcjax.ops.platforms import by_platform, materialize


def _plain(x: Array, slope: float) -> Array:
    return nn.leaky_relu(x, slope) if slope else nn.relu(x)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _in_place(x: Array, slope: float) -> Array:
    return materialize(_plain(x, slope))


def _backward(slope: float, y: Array, dy: Array) -> tuple[Array]:
    return (materialize(jnp.where(y >= 0, dy, slope * dy) if slope else jnp.where(y > 0, dy, 0)),)


_in_place.defvjp(lambda x, slope: (_in_place(x, slope),) * 2, _backward)


@functools.partial(jax.jit, static_argnums=1)
def relu(x: Array, slope: float = 0.0) -> Array:
    """ReLU, or with a `slope` below zero a leaky ReLU.

    The next layer keeps the result for its gradient anyway, so a CPU need not keep x as well. It
    also computes the result once, where XLA would repeat a chain of residual sums for each reader.
    """
    cpu, plain = (functools.partial(form, slope=slope) for form in (_in_place, _plain))
    return by_platform(x, cpu=cpu, plain=plain)
