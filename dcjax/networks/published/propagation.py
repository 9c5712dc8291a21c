"""NLSPN's non-local spatial propagation, as gathers in place of deformable convolutions."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.networks.losses import absolute
from dcjax.ops.convolution import Conv
from dcjax.ops.platforms import plain_operations

# (dy, dx) to the eight neighbours, row by row.
_GRID = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x], np.float32)


def sampler(offsets: Array) -> Callable[[Array], Array]:
    """Prepares bilinear reads at each pixel plus its offsets (N, H, W, K, 2), given as (dy, dx).

    The result maps an (N, H, W) image to (N, H, W, K), reading 0 outside. Positions are found
    once, however many images follow. Each read fetches its four corners with one index, because
    a TPU's gathers and scatters take their time per index.
    """
    batch, height, width, *_ = offsets.shape
    # Splitting the offset before adding the position keeps its fraction exact in wide images.
    whole = jnp.floor(offsets)
    (dy, dx), (down, across) = (
        jnp.unstack(jnp.int32(whole), axis=-1),
        jnp.unstack(offsets - whole, axis=-1),
    )
    # The image gets a border of two zeros, into which every read from further outside is moved.
    row = jnp.clip(dy + jnp.arange(2, height + 2)[:, None, None], 0, height + 2)
    column = jnp.clip(dx + jnp.arange(2, width + 2)[:, None], 0, width + 2)
    index = row * (width + 3) + column

    def sample(image: Array) -> Array:
        x = jnp.pad(image, [(0, 0), (2, 2), (2, 2)])
        cells = jnp.stack([x[:, :-1, :-1], x[:, :-1, 1:], x[:, 1:, :-1], x[:, 1:, 1:]], -1)
        read = jax.vmap(
            lambda cells, index: cells.at[index].get(
                mode="promise_in_bounds", wrap_negative_indices=False
            )
        )
        a, b, c, d = jnp.unstack(read(cells.reshape(batch, -1, 4), index), axis=-1)
        return (1 - down) * (a + across * (b - a)) + down * (c + across * (d - c))

    return sample


class Propagation(nn.Module):
    """Mixes each depth with eight learned neighbours, `steps` times. `Nlspn` has the options."""

    legacy: bool
    preserve_input: bool
    steps: int = 18

    @nn.compact
    def __call__(self, depth: Array, guidance: Array, confidence: Array, sparse: Array) -> Array:
        """Refines the depth. `guidance` is (N, H, W, 8), and the other arrays are (N, H, W)."""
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

        if plain_operations.value:  # Exported files have no loops.
            for _ in range(self.steps):
                depth = step(depth, None)[0]
            return depth
        return lax.scan(step, depth, length=self.steps)[0]
