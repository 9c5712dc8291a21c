"""What makes a student's input harder than its teacher's (FSLNKD, section 3.1)."""

import jax
import jax.numpy as jnp
from jax import Array

from dcjax.ops.interpolation import blur


def blur_images(rgb: Array, sigma: float) -> Array:
    """Eq. 5 on (N, H, W, 3), out to three `sigma` pixels. Borders keep their brightness."""
    batch, height, width, _ = rgb.shape
    planes = jnp.moveaxis(rgb, -1, 0).reshape(-1, height, width)
    blurred = blur(planes, sigma, reach=3) / blur(jnp.ones((1, height, width)), sigma, reach=3)
    return jnp.moveaxis(blurred.reshape(3, batch, height, width), 0, -1)


def perturb_points(sparse: Array, key: Array, metres: float, share: float) -> Array:
    """Moves between 1% and `share` of each frame's points, (N, H, W), by up to `metres`."""
    share_key, lots_key = jax.random.split(key)
    chance = jax.random.uniform(
        share_key, (len(sparse), 1, 1), minval=min(0.01, share), maxval=share
    )
    # A lot below the chance is itself uniform, so one draw both picks a point and moves it.
    lots = jax.random.uniform(lots_key, sparse.shape) / chance
    moved = jnp.maximum(sparse + metres * (2 * lots - 1), sparse / 2)  # Never through zero.
    return jnp.where((lots < 1) & (sparse > 0), moved, sparse)


def withhold_points(sparse: Array, key: Array, share: float) -> tuple[Array, Array]:
    """Parts the points of (N, H, W) into those shown, and about `share` of them that are not."""
    hidden = jax.random.bernoulli(key, share, sparse.shape)
    return jnp.where(hidden, 0, sparse), jnp.where(hidden, sparse, 0)
