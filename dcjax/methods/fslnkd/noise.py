"""What makes a student's input harder than its teacher's (FSLNKD, section 3.1)."""

import jax
import jax.numpy as jnp
from jax import Array

from dcjax.ops.interpolation import blur


def blur_images(rgb: Array, sigma: float) -> Array:
    """Blurs (N, H, W, 3) with a Gaussian cut at three `sigma` (Eq. 5), without dark borders."""
    batch, height, width, _ = rgb.shape
    planes = jnp.moveaxis(rgb, -1, 0).reshape(-1, height, width)
    blurred = blur(planes, sigma, reach=3) / blur(jnp.ones((1, height, width)), sigma, reach=3)
    return jnp.moveaxis(blurred.reshape(3, batch, height, width), 0, -1)


def perturb_points(sparse: Array, key: Array, metres: float, share: float) -> Array:
    """Moves between 1% and `share` of each frame's points, (N, H, W), by up to `metres`."""
    share_key, draws_key = jax.random.split(key)
    chance = jax.random.uniform(
        share_key, (len(sparse), 1, 1), minval=min(0.01, share), maxval=share
    )
    # A draw below the chance is itself uniform, so one draw both picks a point and moves it.
    draws = jax.random.uniform(draws_key, sparse.shape) / chance
    moved = jnp.maximum(sparse + metres * (2 * draws - 1), sparse / 2)  # Never through zero.
    return jnp.where((draws < 1) & (sparse > 0), moved, sparse)


def withhold_points(sparse: Array, key: Array, share: float) -> tuple[Array, Array]:
    """Splits sparse depth (N, H, W) into the points to show, and about `share` to withhold."""
    hidden = jax.random.bernoulli(key, share, sparse.shape)
    return jnp.where(hidden, 0, sparse), jnp.where(hidden, sparse, 0)
