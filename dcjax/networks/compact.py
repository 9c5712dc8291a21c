"""A compact network that learns in minutes on a CPU.

It never regresses depth. A small U-Net weighs ten classical interpolations at each pixel and
adds a bounded correction, so it is useful from the first step and cannot stray far from the
measurements in a domain that it has not seen. It reads depth only as ratios, so scaling the input
scales the output.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from dcjax.networks.base import Network, Prediction
from dcjax.networks.cues import contrast, image_edges
from dcjax.networks.interpolation import blur, interpolate
from dcjax.networks.layers import from_phases, pad_inputs, to_phases
from dcjax.networks.losses import absolute, masked_mean
from dcjax.networks.unet import UNet

_PRIOR = 1, 8, 8, 1, 4, 2, 0.5, 0.5, 1, 0.5  # Each of the `Guesses`' weight before training.
_CORRECTION = 0.3  # At most this share. Unbounded, it learns that "no return" means "far".


class Compact(Network):
    """The network; see the module's text.

    Attributes:
        widths: Channels at 1/2, 1/4, and so on.
        image_dropout: The share of training examples whose image is hidden.
    """

    widths: tuple[int, ...] = (24, 32, 48, 48)
    image_dropout: float = 0.3

    @nn.compact
    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        batch, height, width = sparse.shape
        rgb, sparse = pad_inputs(rgb, sparse, 2 ** len(self.widths))
        planes = to_phases(jnp.stack([*interpolate(sparse), sparse, *image_edges(rgb)]))
        guesses, points, edges = jnp.split(planes, [len(_PRIOR), len(_PRIOR) + 1])
        if train and self.image_dropout:
            edges *= (
                jax.random.uniform(self.make_rng("dropout"), (batch, 1, 1)) > self.image_dropout
            )

        base, measured = guesses[0].mean(0), jnp.float32(points > 0)
        density = jnp.log(blur(measured[0].mean(0), 2.0) + 4e-5) / 2 + 1.6
        inputs = contrast(guesses, base), contrast(points, base) * measured, measured, edges
        x = jnp.concatenate([*(x.reshape(-1, *base.shape) for x in inputs), density[None]])
        features = UNet(self.widths, name="_UNet_0")(
            nn.relu(nn.DenseGeneral(self.widths[0], axis=0)(x))
        )

        shape = self.widths[0], 4 * (len(_PRIOR) + 1)
        head = self.param("head", nn.initializers.zeros, shape)
        bias = self.param("bias", nn.initializers.zeros, shape[1:])
        outputs = jnp.einsum("ck,nhwc->knhw", head, features) + bias[:, None, None, None]
        *logits, correction = jnp.split(outputs, len(_PRIOR) + 1)
        # Soft bounds on the logits keep every guess within reach of the gradient.
        weights = [
            p * jnp.exp(10 * x / (5 + jnp.abs(x))) for p, x in zip(_PRIOR, logits, strict=True)
        ]
        depth = sum(map(jnp.multiply, weights, guesses)) / sum(weights)
        depth *= 1 + _CORRECTION * jnp.tanh(0.05 * correction)
        return Prediction(from_phases(depth[None])[0], (), features).cropped(height, width)

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        """Absolute error for smooth surfaces, plus half of the squared error for edges."""
        error = prediction.depth - truth
        return masked_mean(absolute(error) + 0.5 * error**2, truth > 0)
