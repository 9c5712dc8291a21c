"""A small network of the papers' kind, for trying their methods on a CPU.

Like FusionNet or NLSPN, it reads raw colour and absolute depth, has BatchNorm, and regresses a
depth that nothing ties to the points. So it overfits a few labels and suffers in a new domain,
which is what both papers set out to mend.
"""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dcjax.networks.base import Network, Prediction
from dcjax.networks.losses import absolute_and_squared
from dcjax.networks.small.cues import contrast
from dcjax.ops.convolution import Conv
from dcjax.ops.interpolation import interpolate
from dcjax.ops.normalisation import batch_norm
from dcjax.ops.precision import dense
from dcjax.ops.resampling import depth_to_space, pad_inputs, space_to_depth

_USUAL_DEPTH = 15.0  # Metres.
_LARGEST_LOG_RATIO = 3.0  # Keeps the depth of an untrained network finite.


class Regression(Network):
    """A U-Net with BatchNorm.

    Attributes:
        widths: Its channels at 1/2 of the resolution, 1/4, and so on.
        anchored: Whether it regresses the ratio to a blurred copy of the points, and not depth
            itself. The statistics of a few small crops vary too much for BatchNorm to pass on
            metres, so on a CPU only an anchored network gets ahead of IP-Basic.
    """

    widths: tuple[int, ...] = (32, 32, 48, 64)
    anchored: bool = True

    @nn.compact
    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        def layer(x: Array, width: int, name: str, stride: int = 1) -> Array:
            x = Conv(width, stride=stride, use_bias=False, name=name)(x)
            return nn.relu(batch_norm(x, f"{name}_norm", train))

        _, height, width = sparse.shape
        rgb, sparse = pad_inputs(rgb, sparse, 2 ** len(self.widths))
        measured = jnp.sign(sparse)
        if self.anchored:
            base, gain = interpolate(sparse).smooth, 0.02
            planes = [4 * contrast(sparse, base) * measured, measured, jnp.log(base / 10)]
        else:
            base, gain = jnp.asarray(_USUAL_DEPTH), 0.05
            planes = [3 * jnp.log(jnp.where(sparse > 0, sparse / base, 1)), measured]
        x = space_to_depth(jnp.concatenate([2 * rgb - 1, jnp.stack(planes, -1)], -1), 2)

        x, skips = layer(x, self.widths[0], "stem"), []
        for level, channels in enumerate(self.widths[1:]):
            skips.append(x)
            x = layer(layer(x, channels, f"down{level}", 2), channels, f"encode{level}")
        for level, skip in reversed(list(enumerate(skips))):
            x = skip + depth_to_space(dense(x, 4 * skip.shape[-1]), 2)
            x = layer(x, skip.shape[-1], f"decode{level}")
        ratio = nn.Dense(4, kernel_init=nn.initializers.zeros, name="head")(jnp.float32(x))
        ratio = _LARGEST_LOG_RATIO * jnp.tanh(gain * depth_to_space(ratio, 2)[..., 0])
        return Prediction(base * jnp.exp(ratio), (), x).cropped(height, width)

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        return absolute_and_squared(prediction.depth, truth, 0.5)
