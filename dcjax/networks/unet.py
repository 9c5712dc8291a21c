"""The small U-Net of our own networks."""

import flax.linen as nn
from jax import Array

from dcjax.networks.convolution import Conv
from dcjax.networks.layers import depth_to_space
from dcjax.networks.precision import dense


class UNet(nn.Module):
    """Keeps the size and the `widths[0]` channels of its input; each further width halves it."""

    widths: tuple[int, ...]

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def refine(x: Array) -> Array:
            return nn.relu(x + 0.5 * Conv(x.shape[-1])(x))

        skips = []
        for width in self.widths[1:]:
            skips.append(x)
            x = refine(nn.relu(Conv(width, stride=2)(x)))
        for skip in reversed(skips):
            x = refine(nn.relu(skip + depth_to_space(dense(x, 4 * skip.shape[-1]), 2)))
        return x
