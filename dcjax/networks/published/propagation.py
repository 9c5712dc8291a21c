"""NLSPN's non-local spatial propagation, as gathers in place of deformable convolutions."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.networks.losses import absolute
from dcjax.ops.convolution import Conv

# (dy, dx) to the eight neighbours, row by row.
_GRID = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x], np.float32)


def sampler(offsets: Array) -> Callable[[Array], Array]:
    """Prepares bilinear reads at each pixel plus its offsets (N, H, W, K, 2), given as (dy, dx).

    The result maps an (N, H, W) image to (N, H, W, K), reading 0 outside. Corners and weights are
    found once, however many images follow.
    """
    batch, height, width, *_ = offsets.shape

    def corners(offset: Array, position: Array, size: int) -> list[tuple[Array, Array]]:
        # Splitting the offset before adding the position keeps its fraction exact in wide images.
        whole = jnp.floor(offset)
        first, fraction = position + whole.astype(jnp.int32), offset - whole
        return [
            (jnp.clip(index, 0, size - 1), weight * ((index >= 0) & (index < size)))
            for index, weight in ((first, 1 - fraction), (first + 1, fraction))
        ]

    rows = corners(offsets[..., 0], jnp.arange(height)[:, None, None], height)
    columns = corners(offsets[..., 1], jnp.arange(width)[:, None], width)
    taps = [(row * width + column, a * b) for row, a in rows for column, b in columns]

    def sample(image: Array) -> Array:
        read = jax.vmap(lambda pixels, index: pixels.at[index].get(mode="promise_in_bounds"))
        first, *rest = (weight * read(image.reshape(batch, -1), index) for index, weight in taps)
        return sum(rest, first)

    return sample


class Propagation(nn.Module):
    """Mixes each depth with eight learned neighbours, `steps` times. `Nlspn` has the options."""

    legacy: bool
    preserve_input: bool
    steps: int = 18

    @nn.compact
    def __call__(self, depth: Array, guidance: Array, confidence: Array, sparse: Array) -> Array:
        """guidance is (N, H, W, 8) and the others (N, H, W)."""
        learned = Conv(24, kernel_init=nn.initializers.zeros, name="conv_offset_aff")(guidance)
        offsets = learned[..., :16].reshape(*depth.shape, 8, 2)
        if self.legacy:
            offsets += _GRID
        gamma = self.param("aff_scale_const", nn.initializers.constant(4.0), (1,))
        affinity = jnp.tanh(learned[..., 16:]) / (gamma + 1e-8)
        affinity *= sampler(lax.stop_gradient(offsets))(confidence)
        # A sum of magnitudes of at most 1 keeps the repeated mixing stable.
        affinity /= jnp.maximum(absolute(affinity).sum(-1, keepdims=True) + 1e-4, 1)
        centre, neighbours = 1 - affinity.sum(-1), sampler(offsets + _GRID)

        @jax.checkpoint  # Otherwise the gradient keeps 32 gathered maps for every step.
        def step(x: Array, _: None) -> tuple[Array, None]:
            if self.preserve_input:
                x = jnp.where(sparse > 0, sparse, x)
            return centre * x + (affinity * neighbours(x)).sum(-1), None

        return lax.scan(step, depth, length=self.steps)[0]
