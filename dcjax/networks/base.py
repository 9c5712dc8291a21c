"""What every depth network is: a Linen module with a prediction and a loss of its own."""

from typing import NamedTuple

import flax.linen as nn
from jax import Array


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
        """Without the padding that was added below and to the right of a `height` x `width` input."""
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
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        """The supervised loss against truth (N, H, W) metres, after `epoch` passes over it."""
        raise NotImplementedError
