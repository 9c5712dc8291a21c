"""Stage I (section 3.2): train the network on the source, and the plugin on its errors."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from dcjax.methods import stage
from dcjax.methods.confidence import error_confidence
from dcjax.methods.stage import Batch, Metrics, State, Tree
from dcjax.methods.style import transfer_style
from dcjax.networks import DCPlugin, Discriminator, Network
from dcjax.networks.losses import masked_mean


def adversarial_losses(discriminator: Tree, source: Array, target: Array) -> tuple[Array, Array]:
    """The two sides of the game over domain-invariant tokens (N, layers, width).

    Returns:
        Eq. 19, which moves only the target's tokens, towards "source"; and the discriminator's
        cross-entropy, which moves only the discriminator.
    """

    def loss(variables: Tree, tokens: Array, is_source: bool) -> Array:
        logits: Any = Discriminator().apply(variables, tokens)
        return -jax.nn.log_sigmoid(logits if is_source else -logits).sum(1).mean()

    telling = loss(discriminator, lax.stop_gradient(source), True)
    telling += loss(discriminator, lax.stop_gradient(target), False)
    return loss(lax.stop_gradient(discriminator), target, True), telling / 2


@dataclasses.dataclass(frozen=True, kw_only=True)
class CommonDomain:
    """Stage I. A batch has a labelled "source" and a "target", of which only images are read.

    Attributes:
        network: The depth network.
        plugin: The plugin.
        optimizer: The network's.
        plugin_optimizer: The plugin's.
        discriminator_optimizer: The discriminator's.
        steps_per_epoch: For a network whose loss changes with the epoch.
        style: Whether source images take the target's style (Eq. 17).
        beta: Of Eq. 16, in 1/m.
        adversarial_weight: Of Eq. 18.
    """

    network: Network
    plugin: DCPlugin
    optimizer: optax.GradientTransformation
    plugin_optimizer: optax.GradientTransformation
    discriminator_optimizer: optax.GradientTransformation
    steps_per_epoch: float = 1.0
    style: bool = True
    beta: float = 1.0
    adversarial_weight: float = 1e-3

    @property
    def _optimizers(self) -> dict[str, optax.GradientTransformation]:
        optimizers = {"student": self.optimizer, "plugin": self.plugin_optimizer}
        if self.plugin.token:
            optimizers["discriminator"] = self.discriminator_optimizer
        return optimizers

    def init(self, state: State, key: Array) -> State:
        plugin_key, discriminator_key = jax.random.split(key)
        state = state.replace(plugin=stage.initial_plugin(self.plugin, plugin_key))
        if self.plugin.token:
            token = jnp.zeros(self.plugin.width)
            state = state.replace(discriminator=Discriminator().init(discriminator_key, token))
        return stage.start_optimizers(state, self._optimizers)

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        rgb, target_rgb = (stage.unit_rgb(batch[domain]["rgb"]) for domain in ("source", "target"))
        sparse, truth = batch["source"]["sparse"], batch["source"]["depth"]
        if self.style:
            rgb = transfer_style(rgb, target_rgb)

        # Stopped gradients keep the three objectives apart, so their sum needs one backward pass.
        def objective(params: dict[str, Tree]) -> tuple[Array, tuple[Metrics, Tree]]:
            student = state.student | {"params": params["student"]}
            prediction, statistics = stage.predict_training(self.network, student, rgb, sparse, key)
            losses = {
                "supervised": self.network.loss(
                    prediction, truth, state.step / self.steps_per_epoch
                )
            }

            plugin = self.plugin.bind({"params": params["plugin"]})
            logits, tokens = plugin(rgb, sparse, prediction.depth)
            wanted = error_confidence(prediction.depth, truth, self.beta)
            entropy = optax.sigmoid_binary_cross_entropy(logits, wanted)
            losses["confidence"] = masked_mean(entropy, truth > 0)
            total = losses["supervised"] + losses["confidence"]

            if self.plugin.token:
                losses["adversarial"], losses["discriminator"] = adversarial_losses(
                    {"params": params["discriminator"]}, tokens, plugin.domain_tokens(target_rgb)
                )
                total += self.adversarial_weight * losses["adversarial"] + losses["discriminator"]
            return total, (losses, statistics)

        gradients, (losses, statistics) = jax.grad(objective, has_aux=True)(stage.parameters(state))
        return stage.apply_gradients(state, self._optimizers, gradients, statistics), losses
