"""What every depth network is: a Linen module with a prediction and a loss of its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from dcjax.networks.losses import masked_mean

Tree = Any  # Nested dictionaries of arrays, such as a module's variables.


class Prediction(NamedTuple):
    """A network's outputs for a batch.

    Attributes:
        depth: (N, H, W) metres, of the input's size.
        side: Further (N, H, W) outputs that the network's own loss reads.
        features: (N, h, w, C) last decoder features, covering the input at any resolution.
    """

    depth: Array
    side: tuple[Array, ...]
    features: Array

    def cropped(self, height: int, width: int) -> "Prediction":
        """Without the padding below and to the right of a `height` x `width` input."""
        scale = self.depth.shape[1] // self.features.shape[1]
        depth, *side = (x[:, :height, :width] for x in (self.depth, *self.side))
        features = self.features[:, : -(-height // scale), : -(-width // scale)]
        return Prediction(depth, tuple(side), features)


class Network(nn.Module):
    """The interface between depth networks and training methods.

    The published networks name their modules as their authors' checkpoints do, so a variable's
    path joined with dots is its key there.
    """

    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        """Completes rgb (N, H, W, 3) in 0..1 and sparse (N, H, W) metres, of any H and W.

        In training a network may update a `batch_stats` collection and draw `dropout` keys.
        """
        raise NotImplementedError

    @nn.nowrap
    def random_variables(self, key: Array) -> Tree:
        """Returns freshly drawn variables, which suit any image size."""
        return self.init(key, jnp.zeros((1, 32, 32, 3)), jnp.ones((1, 32, 32)), train=False)

    @nn.nowrap
    def frame_scale(self, sparse: Array) -> Array | float:
        """What a model multiplies a whole frame's points (N, H, W) by, and divides its depth by."""
        return 1.0

    @nn.nowrap
    def side_weights(self, epoch: Array) -> tuple[Array | float, ...]:
        """What the leading side outputs, if they are depths, weigh in a loss beside depth's 1."""
        return ()

    @nn.nowrap
    def over_outputs(
        self, loss: Callable[[Array], Array], prediction: Prediction, epoch: Array
    ) -> Array:
        """The weighted sum of `loss` over a prediction's depths."""
        sides = zip(self.side_weights(epoch), prediction.side, strict=False)
        return sum((weight * loss(depth) for weight, depth in sides), loss(prediction.depth))

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        """The supervised loss against truth (N, H, W) metres, after `epoch` passes over it.

        Unless a network says otherwise, this is the mean squared error over the batch's labels.
        """
        return self.over_outputs(
            lambda depth: masked_mean((depth - truth) ** 2, truth > 0), prediction, epoch
        )
