"""A compact network that learns in minutes on a CPU.

It never regresses depth. A small U-Net weighs ten classical interpolations at each pixel and
adds a bounded correction, so it is useful from the first step and cannot stray far from the
measurements in a domain that it has not seen. It reads depth only as ratios, so scaling the input
scales the output.
"""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.base import Network, Prediction
from dcjax.networks.convolution import Conv
from dcjax.networks.interpolation import blur, interpolate
from dcjax.networks.layers import depth_to_space, pad_inputs
from dcjax.networks.losses import absolute, masked_mean

_PRIOR = 1, 8, 8, 1, 4, 2, 0.5, 0.5, 1, 0.5  # Each of the `Guesses`' weight before training.
_CORRECTION = 0.3  # At most this share. Unbounded, it learns that "no return" means "far".


def _phases(planes: list[Array]) -> Array:
    """K maps (N, H, W) as (K, 4, N, H / 2, W / 2). Channels go first, so CPUs vectorise along W."""
    batch, height, width = planes[0].shape
    cells = jnp.stack(planes).reshape(-1, batch, height // 2, 2, width // 2, 2)
    return cells.transpose(0, 3, 5, 1, 2, 4).reshape(-1, 4, batch, height // 2, width // 2)


def _pixels(phases: Array) -> Array:
    """The inverse of `_phases`, for one map."""
    return depth_to_space(jnp.moveaxis(phases, 0, -1), 2)[..., 0]


def _edges(rgb: Array) -> list[Array]:
    """Vertical and horizontal contrast relative to that nearby: much the same in any light."""
    padded = jnp.pad(
        jnp.log(jnp.moveaxis(rgb, -1, 0) + 0.1), [(0, 0), (0, 0), (0, 1), (0, 1)], "edge"
    )
    here, neighbours = padded[..., :-1, :-1], (padded[..., 1:, :-1], padded[..., :-1, 1:])
    steps = [functools.reduce(jnp.add, jnp.abs(there - here)) for there in neighbours]
    nearby = blur(steps[0] + steps[1], 3.0) + 0.2
    return [step / (step + nearby) for step in steps]


def _contrast(depth: Array, base: Array) -> Array:
    """A signed ratio, compressed so that a road's 1% and an edge's 50% are both legible."""
    ratio = (depth - base) / (depth + base)
    return 2 * ratio * lax.rsqrt(jnp.abs(ratio) + 0.01)


class _UNet(nn.Module):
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
            x = refine(nn.relu(skip + depth_to_space(nn.Dense(4 * skip.shape[-1])(x), 2)))
        return x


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
        planes = _phases([*interpolate(sparse), sparse, *_edges(rgb)])
        guesses, points, edges = jnp.split(planes, [len(_PRIOR), len(_PRIOR) + 1])
        if train and self.image_dropout:
            edges *= (
                jax.random.uniform(self.make_rng("dropout"), (batch, 1, 1)) > self.image_dropout
            )

        base, measured = guesses[0].mean(0), jnp.float32(points > 0)
        density = jnp.log(blur(measured[0].mean(0), 2.0) + 4e-5) / 2 + 1.6
        inputs = _contrast(guesses, base), _contrast(points, base) * measured, measured, edges
        x = jnp.concatenate([*(x.reshape(-1, *base.shape) for x in inputs), density[None]])
        features = _UNet(self.widths)(nn.relu(nn.DenseGeneral(self.widths[0], axis=0)(x)))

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
        return Prediction(_pixels(depth), (), features).cropped(height, width)

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        """Absolute error for smooth surfaces, plus half of the squared error for edges."""
        error = prediction.depth - truth
        return masked_mean(absolute(error) + 0.5 * error**2, truth > 0)
