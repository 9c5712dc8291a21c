"""BatchNorm as one product and one sum for each value.

Linen's subtracts the mean first, and its gradient then sums over all pixels twice as often, which
is a tenth of FusionNet's step on a CPU. The variables and results are the same.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from dcjax.ops.channels import add_to_channels, moments, scale_channels
from dcjax.ops.platforms import materialize

_MOMENTUM = 0.9  # PyTorch's.


class _BatchNorm(nn.Module):
    epsilon: float = 1e-5
    scale_init: Callable[..., Array] = nn.initializers.ones

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        x = materialize(x) if train else x  # Four sums and two products read it.
        shape, precise = x.shape[-1:], x.astype(jnp.float32)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shape)
        running_variance = self.variable("batch_stats", "var", jnp.ones, shape)
        mean, variance = running_mean.value, running_variance.value
        if train:
            mean, square = moments(precise)
            variance = jnp.maximum(square - mean**2, 0)
        if train and not self.is_initializing():
            running_mean.value += (1 - _MOMENTUM) * (mean - running_mean.value)
            running_variance.value += (1 - _MOMENTUM) * (variance - running_variance.value)
        factor = self.param("scale", self.scale_init, shape, jnp.float32)
        factor *= lax.rsqrt(variance + self.epsilon)
        offset = self.param("bias", nn.initializers.zeros, shape) - mean * factor
        return add_to_channels(scale_channels(precise, factor), offset).astype(x.dtype)


def batch_norm(x: Array, name: str, train: bool, **options: Any) -> Array:
    """Normalises x (N, H, W, C). Under `jit` its statistics span all devices."""
    return _BatchNorm(name=name, **options)(x, train)
