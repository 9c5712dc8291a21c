"""Changes to the look of images."""

import jax
import jax.numpy as jnp
from jax import Array

from dcjax.io.images import adjust_colours

_EPSILON = 1e-6  # In the variance: keeps a flat channel from becoming amplified rounding noise.


def unit_rgb(rgb: Array) -> Array:
    """Converts uint8 colours to float32 in 0..1."""
    return jnp.asarray(rgb, jnp.float32) / 255


def transfer_style(images: Array, styles: Array) -> Array:
    """Gives each image the mean and standard deviation, per channel, of its style image.

    This is DCPlugin, Eq. 17. Both are (N, H, W, 3) in 0..1, as is the result.
    """

    def moments(x: Array) -> tuple[Array, Array]:
        return x.mean((1, 2), keepdims=True), jnp.sqrt(x.var((1, 2), keepdims=True) + _EPSILON)

    (mean, deviation), (style_mean, style_deviation) = moments(images), moments(styles)
    return jnp.clip((images - mean) * (style_deviation / deviation) + style_mean, 0, 1)


def jitter_colours(images: Array, key: Array) -> Array:
    """Scales each image's brightness, contrast and saturation by 0.6 to 1.4 (DCPlugin, Table 7)."""
    factors = jax.random.uniform(key, (3, len(images), 1, 1, 1), minval=0.6, maxval=1.4)
    return adjust_colours(images, *factors)
