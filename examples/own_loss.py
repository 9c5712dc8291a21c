"""Training with a loss of your own, which takes the place of the network's in every stage.

python examples/own_loss.py
"""

import jax.numpy as jnp
from jax import Array
from ml_collections import ConfigDict

import dcjax


def relative_error(depth: Array, labels: Array) -> Array:
    """The mean of |error| / label. Both are (N, H, W) metres, and a label of 0 is missing."""
    is_labelled = labels > 0
    errors = jnp.abs(depth - labels) / jnp.where(is_labelled, labels, 1)
    return jnp.sum(errors * is_labelled) / jnp.maximum(is_labelled.sum(), 1)


def get_config() -> ConfigDict:
    config = dcjax.config.load_config("smoke")
    config.loss = relative_error
    config.plugin.kind, config.stage2.steps = "none", 0
    return config


if __name__ == "__main__":
    print(dcjax.train(get_config(), "runs/own_loss").results)
