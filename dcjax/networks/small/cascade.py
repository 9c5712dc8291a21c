"""`Spread` and `Compact` in a row, for any density from a few hundred points to 64 scan lines."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from dcjax.networks.base import Network, Prediction
from dcjax.networks.losses import absolute_and_squared
from dcjax.networks.small.compact import Compact
from dcjax.networks.small.cues import scale_to
from dcjax.networks.small.spread import Spread


class Cascade(Network):
    """`Spread` bridges wide gaps, and `Compact` blends that depth with its interpolations.

    The side output is the depth from `Spread`.

    Attributes:
        coarse: The widths of `Spread`.
        fine: The widths of `Compact`.
        image_dropout: The share of training examples whose image is flat grey.
        usual_depth: See `Compact`.
        contrast: Scales the image's contrast at inference, because what a network learns from
            simulated images holds only in part for real ones.
    """

    coarse: tuple[int, ...] = (24, 32, 48)
    fine: tuple[int, ...] = (24, 32, 48, 48)
    image_dropout: float = 0.2
    usual_depth: float = 0.0
    contrast: float = 1.0

    @nn.compact
    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        if train and self.image_dropout:
            lots = jax.random.uniform(self.make_rng("dropout"), (len(rgb), 1, 1, 1))
            rgb = jnp.where(lots < self.image_dropout, 0.5, rgb)
        if not train and self.contrast != 1:
            rgb = 0.5 + self.contrast * (rgb - 0.5)
        guide = Spread(widths=self.coarse, name="coarse")(rgb, sparse, train=train).depth
        fine = Compact(self.fine, 0.0, self.usual_depth, name="fine")
        return fine(rgb, sparse, train=train, guide=guide)._replace(side=(guide,))

    @nn.nowrap
    def frame_scale(self, sparse: Array) -> Array | float:
        return scale_to(self.usual_depth, sparse)

    @nn.nowrap
    def side_weights(self, epoch: Array) -> tuple[float, ...]:
        return (0.2,)

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        return self.over_outputs(lambda x: absolute_and_squared(x, truth, 0.25), prediction, epoch)
