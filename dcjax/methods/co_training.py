"""Stage II (section 3.3): adapt the network to its own teacher's pseudo-labels, where trusted."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

from dcjax.methods import stage
from dcjax.methods.confidence import refine_confidence
from dcjax.methods.stage import Batch, Metrics, State, Tree, interleave
from dcjax.methods.style import transfer_style
from dcjax.networks import DCPlugin, Network
from dcjax.networks.losses import absolute, masked_mean


@dataclasses.dataclass(frozen=True, kw_only=True)
class CoTraining:
    """Stage II. A batch has a labelled "source" and an unlabelled "target" of the same shape.

    The defaults are the paper's. `withhold` and `tolerance` are ours: as published, Eq. 23 rewards
    copying the input, see-through points included, and Eq. 24 starts at zero.

    Attributes:
        network: The depth network, as student and as teacher.
        plugin: The plugin, frozen.
        optimizer: The student's.
        steps_per_epoch: For a network whose loss changes with the epoch.
        style: Whether source images take the target's style (Eq. 17).
        beta: Of Eq. 16, in 1/m.
        plugin_weight: w of Eq. 20; 1 switches refinement off.
        momentum: t of Eq. 21.
        supervised_weight: w1 of Eq. 22.
        points_weight: w2 of Eq. 22.
        pseudo_weight: w3 of Eq. 22.
        withhold: The share of the target's points hidden from the student but not from the
            teacher. If above 0, Eq. 23 is scored on these points alone.
        tolerance: If above 0, Eq. 23 leaves out points further than this share of their depth
            from the teacher's prediction.
    """

    network: Network
    plugin: DCPlugin
    optimizer: optax.GradientTransformation
    steps_per_epoch: float = 1.0
    style: bool = True
    beta: float = 1.0
    plugin_weight: float = 0.5
    momentum: float = 0.999
    supervised_weight: float = 2.0
    points_weight: float = 2.0
    pseudo_weight: float = 1.0
    withhold: float = 0.0
    tolerance: float = 0.0

    def init(self, state: State, key: Array) -> State:
        # A copy, because a step may donate the student's buffers.
        state = state.replace(teacher=jax.tree.map(jnp.copy, state.student), discriminator=None)
        return stage.start_optimizers(state, {"student": self.optimizer})

    def pseudo_labels(
        self, state: State, rgb: Array, sparse: Array, source_rgb: Array
    ) -> tuple[Array, Array]:
        """The teacher's depth for target frames and its refined confidence (Fig. 5), (N, H, W)."""
        teacher = self.network.bind(state.teacher)
        if self.plugin_weight == 1:
            depth = second_opinion = teacher(rgb, sparse, train=False).depth
        else:
            mirrored = transfer_style(rgb, source_rgb)[:, :, ::-1], sparse[:, :, ::-1]
            both = teacher(*map(interleave, (rgb, sparse), mirrored), train=False).depth
            depth, second_opinion = both[0::2], both[1::2, :, ::-1]
        logits, _ = self.plugin.bind(state.plugin)(rgb, sparse, depth)
        coarse = jax.nn.sigmoid(logits)
        confidence = refine_confidence(coarse, depth, second_opinion, self.plugin_weight, self.beta)
        # Without a single point the teacher has no scale to teach.
        return depth, confidence * (sparse > 0).any((1, 2), keepdims=True)

    def _split_points(self, sparse: Array, pseudo: Array, key: Array) -> tuple[Array, Array]:
        """The student's input, and the mask of points that Eq. 23 scores."""
        shown, scored = sparse, sparse > 0
        if self.withhold:
            hidden = jax.random.bernoulli(key, self.withhold, sparse.shape)
            shown, scored = jnp.where(hidden, 0, sparse), scored & hidden
        if self.tolerance:
            scored &= jnp.abs(sparse - pseudo) < self.tolerance * sparse
        return shown, scored

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        source, points = batch["source"], batch["target"]["sparse"]
        source_rgb, rgb = stage.unit_rgb(source["rgb"]), stage.unit_rgb(batch["target"]["rgb"])
        withhold_key, dropout_key = jax.random.split(key)
        pseudo, confidence = self.pseudo_labels(state, rgb, points, source_rgb)
        shown, scored = self._split_points(points, pseudo, withhold_key)
        if self.style:
            source_rgb = transfer_style(source_rgb, rgb)
        # One pass, so that BatchNorm sees both domains.
        inputs = interleave(source_rgb, rgb), interleave(source["sparse"], shown)

        def objective(params: dict[str, Tree]) -> tuple[Array, tuple[Metrics, Any]]:
            student = state.student | {"params": params["student"]}
            both, statistics = stage.predict_training(self.network, student, *inputs, dropout_key)
            on_source, depth = jax.tree.map(lambda x: x[0::2], both), both.depth[1::2]
            epoch = state.step / self.steps_per_epoch
            losses = {
                "supervised": self.network.loss(on_source, source["depth"], epoch),
                "points": masked_mean(absolute(depth - points), scored),  # Eq. 23
                "pseudo": jnp.mean(confidence * absolute(depth - pseudo)),  # Eq. 24
            }
            losses["total"] = (  # Eq. 22
                self.supervised_weight * losses["supervised"]
                + self.points_weight * losses["points"]
                + self.pseudo_weight * losses["pseudo"]
            )
            return losses["total"], (losses, statistics)

        gradients, (losses, statistics) = jax.grad(objective, has_aux=True)(stage.parameters(state))
        state = stage.apply_gradients(state, {"student": self.optimizer}, gradients, statistics)
        state = state.replace(teacher=stage.ema(state.teacher, state.student, self.momentum))
        return state, losses | {"mean_confidence": confidence.mean()}
