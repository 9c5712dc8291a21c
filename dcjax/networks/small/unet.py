"""The small U-Net of our own networks, which reads and writes planes."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dcjax.ops.convolution import Conv
from dcjax.ops.precision import dense
from dcjax.ops.resampling import depth_to_space


class _UNet(nn.Module):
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


class _Mix(nn.Module):
    """A dense layer down the first axis of (C, pixels)."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (len(x), self.features))
        return kernel.T @ x + self.param("bias", nn.initializers.zeros, (self.features,))[:, None]


def run_unet(
    owner: nn.Module, name: str, widths: tuple[int, ...], planes: Array, outputs: int
) -> tuple[Array, Array]:
    """Adds a U-Net to `owner`, and applies it to planes (C, N, H, W).

    Returns:
        Planes (outputs, N, H, W), which are 0 before training, and the features (N, H, W, width).
    """
    # On flat pixels, a CPU transposes only the first layer's result, and none of the planes.
    grid, width = planes.shape[1:], widths[0]
    x = nn.relu(_Mix(width, name="DenseGeneral_0")(planes.reshape(len(planes), -1)))
    features = _UNet(widths, name=name)(x.T.reshape(*grid, width))
    head = owner.param("head", nn.initializers.zeros, (width, outputs))
    bias = owner.param("bias", nn.initializers.zeros, (outputs,))
    y = jnp.einsum("ck,pc->kp", head, features.reshape(-1, width)) + bias[:, None]
    return y.reshape(outputs, *grid), features
