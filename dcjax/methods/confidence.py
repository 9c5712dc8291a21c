"""Confidence as a function of error, and its refinement by a second prediction (Fig. 5)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.methods.stage import Batch, Tree, interleave, unit_rgb
from dcjax.networks import DCPlugin

CONFIDENCES = "plugin", "uniform", "oracle"
_ABSURD_DEPTH = 1e6  # Metres.


def error_confidence(depth: Array, reference: Array, beta: float = 1.0) -> Array:
    """Eq. 16 with alpha = 1, for depths in metres and beta in 1/m. It is a target: no gradient."""
    return lax.stop_gradient(jnp.exp(-beta * jnp.abs(depth - reference)))


def predict_twice(
    predict: Callable[[Array, Array], Tree],
    rgb: Array,
    sparse: Array,
    restyled: Array,
    flip: bool = True,
) -> tuple[Tree, Tree]:
    """Maps (N, H, ...) for the frames, and for restyled and mirrored copies, mirrored back."""

    def mirror(x: Array) -> Array:
        return x[:, :, ::-1] if flip else x

    both = predict(interleave(rgb, mirror(restyled)), interleave(sparse, mirror(sparse)))
    return jax.tree.map(lambda x: x[0::2], both), jax.tree.map(lambda x: mirror(x[1::2]), both)


def refine_confidence(
    coarse: Array, depth: Array, second_opinion: Array, weight: float = 0.5, beta: float = 1.0
) -> Array:
    """Eq. 20: `weight` of the plugin's confidence, and the rest from two predictions' agreement."""
    return weight * coarse + (1 - weight) * error_confidence(depth, second_opinion, beta)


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
