"""Which of a teacher's pseudo-labels a student may learn from, and how far it should trust them."""

import jax
import jax.numpy as jnp
from jax import Array

from dcjax.methods.stage import Batch
from dcjax.networks import DCPlugin
from dcjax.networks.refinement import error_confidence, refine_confidence
from dcjax.ops.style import unit_rgb

CONFIDENCES = "plugin", "uniform", "oracle"
_ABSURD_DEPTH = 1e6  # Metres.


def judge_pseudo_labels(
    kind: str,
    plugin: DCPlugin | None,
    batch: Batch,
    depth: Array,
    second_opinion: Array,
    *,
    weight: float,
    beta: float,
) -> Array:
    """How far a teacher's depth for the batch's target is to be trusted, by one of `CONFIDENCES`.

    `plugin` is bound to its variables. The other arguments are those of `refine_confidence`.
    """
    target = batch["target"]
    if kind == "uniform":
        return jnp.ones_like(depth)
    if kind == "oracle":
        return error_confidence(depth, target["depth"], beta) * (target["depth"] > 0)
    coarse = jnp.zeros_like(depth)
    if plugin and weight:
        coarse = jax.nn.sigmoid(plugin(unit_rgb(target["rgb"]), target["sparse"], depth)[0])
    return refine_confidence(coarse, depth, second_opinion, weight, beta)


def has_points(sparse: Array) -> Array:
    """(N, 1, 1). A crop without a single point has no scale to learn from."""
    return (sparse > 0).any((1, 2), keepdims=True)


def usable_pseudo_labels(depth: Array, shown: Array) -> Array:
    """Where a teacher's depth (N, H, W) can teach a student that is `shown` these points."""
    # Until its BatchNorm statistics settle, a GuideNet teacher can overflow.
    return has_points(shown) & (jnp.abs(depth) < _ABSURD_DEPTH)
