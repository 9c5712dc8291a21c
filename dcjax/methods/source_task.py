"""The supervised task on the labelled source, which every stage trains."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from dcjax.methods.stage import Batch
from dcjax.networks import Network, Prediction
from dcjax.networks.losses import absolute, masked_mean
from dcjax.ops.style import transfer_style, unit_rgb

Loss = Callable[[Array, Array], Array]  # Of depth and labels, (N, H, W) metres; gives a scalar.


def mean_absolute_error(depth: Array, truth: Array) -> Array:
    return masked_mean(absolute(depth - truth), truth > 0)


def berhu(depth: Array, truth: Array) -> Array:
    """SynthProj's source loss: |e| up to a twentieth of the largest error, quadratic above."""
    error = absolute(jnp.where(truth > 0, depth - truth, 0))
    # The floor keeps a batch without error, or without labels, from dividing by zero.
    c = lax.stop_gradient(jnp.maximum(0.05 * error.max(), 1e-6))
    return masked_mean(jnp.where(error <= c, error, (error**2 + c**2) / (2 * c)), truth > 0)


LOSSES: dict[str, Loss] = {"berhu": berhu, "l1": mean_absolute_error}


@dataclasses.dataclass(frozen=True)
class SourceTask:
    """A network, and how the source supervises it.

    Attributes:
        network: The depth network.
        style: Whether source images take the style of the target's (DCPlugin, Eq. 17).
        criterion: "own" for the network's own loss, a name in `LOSSES`, or a function like those.
        steps_per_epoch: The length of an epoch, for a network whose loss changes with the epoch.
        first_epoch: Epochs that its weights had been trained for before step 0.
        rematerialise: Whether steps save memory by computing twice; see `gradient_step`.
        freeze: Top-level sub-modules to leave untrained, besides the network's `frozen_parts`.
    """

    network: Network
    style: bool = True
    criterion: str | Loss = "own"
    steps_per_epoch: float = 1.0
    first_epoch: float = 0.0
    rematerialise: bool = False
    freeze: tuple[str, ...] = ()

    def epoch(self, step: Any) -> Any:
        return self.first_epoch + step / self.steps_per_epoch

    def inputs(self, batch: Batch) -> tuple[Array, Array]:
        """The source's images in 0..1 and its sparse depth."""
        rgb = unit_rgb(batch["source"]["rgb"])
        if self.style:
            rgb = transfer_style(rgb, unit_rgb(batch["target"]["rgb"]))
        return rgb, batch["source"]["sparse"]

    def loss(self, prediction: Prediction, truth: Array, step: Array) -> Array:
        """The loss against labels (N, H, W) in metres, of which 0 is missing."""
        epoch = self.epoch(step)
        if self.criterion == "own":
            return self.network.loss(prediction, truth, epoch)
        loss = LOSSES[self.criterion] if isinstance(self.criterion, str) else self.criterion
        return self.network.over_outputs(lambda depth: loss(depth, truth), prediction, epoch)
