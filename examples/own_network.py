"""Adapting a network of your own: a config file that also defines the network.

python -m dcjax.main --config=examples/own_network.py
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

from dcjax.config import load_config
from dcjax.networks import Conv, Network, Prediction


class DilatedNet(Network):
    """Dilated convolutions that correct a local mean of the points. Its loss is the default."""

    width: int = 16

    @nn.compact
    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        points = jnp.stack([sparse, sparse > 0], -1)
        total, count = jnp.unstack(nn.avg_pool(points, (9, 9), padding="SAME"), axis=-1)
        mean = total / jnp.maximum(count, 1e-6)

        x = jnp.concatenate([rgb, jnp.log1p(points), jnp.log1p(mean)[..., None]], -1)
        for dilation in (1, 2, 4):
            x = Conv(self.width, dilation=dilation, use_bias=False)(x)
            x = nn.relu(nn.BatchNorm(use_running_average=not train, momentum=0.9)(x))
        depth = mean + Conv(1, kernel_init=nn.initializers.zeros)(x)[..., 0]
        return Prediction(depth, side=(), features=x)


def get_config() -> ConfigDict:
    config = load_config("smoke")
    config.network = DilatedNet()
    return config
