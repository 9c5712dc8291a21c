"""What a model may do to the pixels that were measured."""

import jax.numpy as jnp
from jax import Array

from dcjax.ops.canvas import Size, masked
from dcjax.ops.interpolation import window_max

_NOISE = 0.01  # The share of its depth by which a model may push a measurement away.
# Where model and sensor contradict each other, neither is sure. A point cloud keeps such pixels.
_CONTRADICTED = 0.5


def dense_pixels(sparse: Array, size: Size) -> Array:
    """Marks the measurements of (N, H, W) that come from a depth camera rather than a LiDAR.

    Those lie beside a fully measured 3x3 block, or in a frame where most measurements do.
    """
    measured = sparse > 0
    blocks = masked(1 - window_max(jnp.float32(masked(~measured, size)), 1, 1), size)
    dense = measured & (window_max(blocks, 2, 2) > 0)
    mostly = (2 * jnp.float32(dense) - measured).sum((1, 2), keepdims=True) > 0
    return dense | (measured & mostly)


def respect_measurements(
    sparse: Array, depth: Array, confidence: Array, size: Size
) -> tuple[Array, Array]:
    """Returns depth and confidence, (N, H, W), with no measured obstacle erased.

    A model may bring a LiDAR's point nearer, because the LiDAR sees past edges that hide the
    background from the camera. It may not push one away: that point could be a wire. A depth
    camera shares the image's viewpoint, so its pixels stay exactly as they are.
    """
    erased = (sparse > 0) & ~((depth > 0) & (depth <= (1 + _NOISE) * sparse))
    contradicted = erased & ~(jnp.abs(depth - sparse) <= 5 * _NOISE * sparse)
    dense = dense_pixels(sparse, size)
    confidence = jnp.where(dense, 1, jnp.where(contradicted, _CONTRADICTED, confidence))
    return jnp.where(erased | dense, sparse, depth), confidence


def is_depth(x: Array) -> Array:
    return (x > 0) & (x < jnp.inf)


def least_depth(sparse: Array) -> Array:
    """Half of the nearest measurement, in metres.

    An unbounded network can dip to zero, which reads as missing and ruins inverse errors.
    """
    return jnp.where(sparse > 0, sparse, jnp.inf).min() / 2


def finish(
    sparse: Array, depth: Array, confidence: Array, respectful: bool, size: Size
) -> list[Array]:
    """Turns raw depth and confidence (1, H, W) into a frame's results, both (H, W)."""
    if respectful:
        depth, confidence = respect_measurements(sparse, depth, confidence, size)
    # A barely trained network can overflow; that is no depth, and deserves no confidence.
    sound = is_depth(depth) & (sparse.max() > 0)
    return [jnp.where(sound & (x > 0), x, 0)[0] for x in (depth, confidence)]
