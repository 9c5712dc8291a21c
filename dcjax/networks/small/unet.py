"""The U-Net of the small networks. Its inputs and outputs have their channels first."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dcjax.ops.convolution import Conv
from dcjax.ops.precision import dense
from dcjax.ops.resampling import depth_to_space


def _seed_as(module: nn.Module, name: str) -> None:
    """Draws the module's initial weights as if it had this name.

    Flax derives random keys from names. Fixed ones keep a seed's weights the same in every release.
    """
    scope: Any = module.scope
    if key := scope.rngs.get("params"):
        scope.rngs["params"] = key.replace(suffix=(*key.suffix[:-1], name))


class _UNet(nn.Module):
    """Keeps the size and the `widths[0]` channels of its input; each further width halves it."""

    widths: tuple[int, ...]
    seed_name: str

    @nn.compact
    def __call__(self, x: Array) -> Array:
        def refine(x: Array) -> Array:
            return nn.relu(x + 0.5 * Conv(x.shape[-1])(x))

        _seed_as(self, self.seed_name)
        skips = []
        for width in self.widths[1:]:
            skips.append(x)
            x = refine(nn.relu(Conv(width, stride=2)(x)))
        for skip in reversed(skips):
            x = refine(nn.relu(skip + depth_to_space(dense(x, 4 * skip.shape[-1]), 2)))
        return x


class _Adapter(nn.Module):
    """A dense layer along the first axis of (C, pixels), from the inputs to the U-Net's width."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        _seed_as(self, "DenseGeneral_0")
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (len(x), self.features))
        return kernel.T @ x + self.param("bias", nn.initializers.zeros, (self.features,))[:, None]


def run_unet(
    owner: nn.Module, seed_name: str, widths: tuple[int, ...], planes: Array, outputs: int
) -> tuple[Array, Array]:
    """Adds a U-Net to `owner`, and applies it to planes (C, N, H, W); see `_seed_as`.

    Returns:
        Planes (outputs, N, H, W), which are 0 before training, and the features (N, H, W, width).
    """
    # On flat pixels, a CPU transposes only the first layer's result, and none of the planes.
    grid, width = planes.shape[1:], widths[0]
    x = nn.relu(_Adapter(width, name="adapter")(planes.reshape(len(planes), -1)))
    features = _UNet(widths, seed_name, name="backbone")(x.T.reshape(*grid, width))
    head = owner.param("head", nn.initializers.zeros, (width, outputs))
    bias = owner.param("bias", nn.initializers.zeros, (outputs,))
    y = jnp.einsum("ck,pc->kp", head, features.reshape(-1, width)) + bias[:, None]
    return y.reshape(outputs, *grid), features
