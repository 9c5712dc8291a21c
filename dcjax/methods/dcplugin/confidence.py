"""Which of a teacher's pseudo-labels a student may learn from, and how far it should trust them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from dcjax.methods.method import (
    POINTS_WEIGHT,
    PSEUDO_WEIGHT,
    SHARE,
    SUPERVISED_WEIGHT,
    Needs,
    Setting,
    one_of,
)
from dcjax.methods.stage import Batch
from dcjax.networks import DCPlugin
from dcjax.networks.refinement import error_confidence, refine_confidence
from dcjax.ops.style import unit_rgb

# The settings that all methods with a teacher share.
TEACHER_SETTINGS = {
    "confidence": Setting("plugin", one_of(("plugin", "uniform", "oracle"))),
    "plugin_weight": Setting(0.5, SHARE),
    "supervised_weight": SUPERVISED_WEIGHT,
    "points_weight": POINTS_WEIGHT,
    "pseudo_weight": PSEUDO_WEIGHT,
    "withhold": Setting(0.0, SHARE),
}
_ABSURD_DEPTH = 1e6  # Metres.


def teacher_needs(settings: Mapping[str, Any], plugin: DCPlugin | None) -> Needs:
    """What a method with these values of `TEACHER_SETTINGS` needs."""
    return Needs(
        target=True,
        teacher=True,
        target_labels=settings["confidence"] == "oracle",
        plugin=settings["confidence"] == "plugin" and settings["plugin_weight"] > 0,
    )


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
    """The confidence (N, H, W) in a teacher's depth for the batch's target.

    `kind` is the setting `confidence`, and `second_opinion` is the teacher's depth from a mirrored
    or restyled input. `plugin` is bound to its variables. `weight` and `beta` are w and beta of
    DCPlugin's Eq. 20.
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
    """Whether each crop has a point, as (N, 1, 1). One without has no scale to learn from."""
    return (sparse > 0).any((1, 2), keepdims=True)


def usable_pseudo_labels(depth: Array, shown: Array) -> Array:
    """Where a teacher's depth (N, H, W) can teach a student that is `shown` these points."""
    # Until its BatchNorm statistics settle, a GuideNet teacher can overflow.
    return has_points(shown) & (jnp.abs(depth) < _ABSURD_DEPTH)
