"""Confidence as a function of error, and its refinement by a second pass (DCPlugin, Fig. 5)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.base import Tree
from dcjax.ops.resampling import interleave


def error_confidence(depth: Array, reference: Array, beta: float = 1.0) -> Array:
    """exp(-beta |error|), for metres and beta in 1/m, without a gradient (DCPlugin, Eq. 16)."""
    return lax.stop_gradient(jnp.exp(-beta * jnp.abs(depth - reference)))


def predict_twice(
    predict: Callable[[Array, Array], Tree],
    rgb: Array,
    sparse: Array,
    restyled: Array,
    flip: bool = True,
) -> tuple[Tree, Tree]:
    """Predicts for the frames and for restyled, mirrored copies, whose result it mirrors back."""

    def mirror(x: Array) -> Array:
        return x[:, :, ::-1] if flip else x

    both = predict(interleave(rgb, mirror(restyled)), interleave(sparse, mirror(sparse)))
    return jax.tree.map(lambda x: x[0::2], both), jax.tree.map(lambda x: mirror(x[1::2]), both)


def refine_confidence(
    coarse: Array, depth: Array, second_opinion: Array, weight: float = 0.5, beta: float = 1.0
) -> Array:
    """Mixes the plugin's `coarse` confidence with two depths' agreement (DCPlugin, Eq. 20)."""
    return weight * coarse + (1 - weight) * error_confidence(depth, second_opinion, beta)
