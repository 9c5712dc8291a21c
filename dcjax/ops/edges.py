"""Measures of edges, from the differences between neighbouring pixels."""

import jax.numpy as jnp
from jax import Array

from dcjax.ops.interpolation import blur
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import pad, total


def image_edges(rgb: Array) -> list[Array]:
    """The vertical and the horizontal contrast of rgb (N, H, W, 3), each (N, H, W) in 0..1.

    Both are relative to the contrast nearby, which makes them much the same in any light.
    """
    planes = materialize(jnp.log(materialize(jnp.moveaxis(rgb, -1, 0)) + 0.1))
    padded = pad(planes, [(0, 0), (0, 0), (0, 1), (0, 1)], "edge")
    here, neighbours = padded[..., :-1, :-1], (padded[..., 1:, :-1], padded[..., :-1, 1:])
    steps = [materialize(total(jnp.abs(there - here))) for there in neighbours]
    nearby = blur(steps[0] + steps[1], 3.0) + 0.2
    return [materialize(step / (step + nearby)) for step in steps]


def steepness(depth: Array) -> Array:
    """The sum of the absolute vertical and horizontal central differences of depth (N, H, W)."""
    x = materialize(pad(materialize(depth), [(0, 0), (1, 1), (1, 1)], "edge"))
    return jnp.abs(x[:, 2:, 1:-1] - x[:, :-2, 1:-1]) + jnp.abs(x[:, 1:-1, 2:] - x[:, 1:-1, :-2])
