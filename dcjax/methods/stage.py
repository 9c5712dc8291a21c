"""What all training methods share: the state, the stage interface, and steps on weights."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jax import Array

from dcjax.data.source import Batch
from dcjax.networks import Network, Prediction
from dcjax.networks.base import Tree
from dcjax.ops.convolution import CONVOLVED
from dcjax.ops.resampling import interleave

if TYPE_CHECKING:
    from dcjax.methods.source_task import SourceTask

Metrics = dict[str, Array]
Inputs = tuple[Array, Array]  # A network's inputs: rgb in 0..1, and sparse depth.
Optimizers = Mapping[str, optax.GradientTransformation]


class State(flax.struct.PyTreeNode):
    """Everything that training changes.

    Attributes:
        step: Batches seen, over all stages.
        student: The network's variables: "params", and "batch_stats" if it has any.
        teacher: The teacher's variables, or None.
        plugin: The plugin's variables, or None.
        discriminator: The discriminator's variables, or None.
        optimizers: An optax state for each of the fields above that the current stage trains.
        frozen: The student's top-level sub-modules that have no gradient and no optimiser state.
            Their BatchNorm statistics, if they have any, still follow the data.
    """

    step: Array
    student: Tree
    teacher: Tree = None
    plugin: Tree = None
    discriminator: Tree = None
    optimizers: dict[str, optax.OptState] = flax.struct.field(default_factory=dict)
    frozen: tuple[str, ...] = flax.struct.field(pytree_node=False, default=())

    def trainable(self, part: str) -> Tree:
        """The parameters that an optimiser may change in the field called `part`."""
        frozen = self.frozen if part == "student" else ()
        return {name: x for name, x in getattr(self, part)["params"].items() if name not in frozen}


class Stage(Protocol):
    """One stage of training. `init` and `step` are pure functions, and meant for `jax.jit`."""

    @property
    def task(self) -> "SourceTask":
        """The student's network, and its loss."""

    @property
    def domains(self) -> tuple[str, ...]:
        """Which of "source" and "target" a batch must hold for `step`."""

    def init(self, state: State, key: Array) -> State:
        """Adds what this stage needs to the state that the last one left."""

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Trains on one batch, and returns every loss term as a scalar."""


def initial_state(network: Network, key: Array, freeze: tuple[str, ...] = ()) -> State:
    """A state with random weights. `freeze` adds to the parts that the network itself freezes."""
    frozen = *network.frozen_parts(), *freeze
    return State(jnp.zeros((), jnp.int32), network.random_variables(key), frozen=frozen)


def predict(
    network: Network, variables: Tree, rgb: Array, sparse: Array, key: Array
) -> tuple[Prediction, Tree]:
    """Runs the network in training mode. Also returns its updated BatchNorm statistics."""
    outputs: Any = network.apply(
        variables, rgb, sparse, train=True, mutable=["batch_stats"], rngs={"dropout": key}
    )
    return outputs


def predict_both(
    network: Network, variables: Tree, first: Inputs, second: Inputs, key: Array
) -> tuple[Prediction, Prediction, Tree]:
    """`predict` for two batches in one pass, so that BatchNorm sees both."""
    rgb, sparse = map(interleave, first, second)
    both, statistics = predict(network, variables, rgb, sparse, key)
    return jax.tree.map(lambda x: x[0::2], both), jax.tree.map(lambda x: x[1::2], both), statistics


def start_optimizers(state: State, optimizers: Optimizers) -> State:
    """Replaces the state's optimisers with fresh ones for the named parts."""
    fresh = {name: rule.init(state.trainable(name)) for name, rule in optimizers.items()}
    return state.replace(optimizers=fresh)


def gradient_step(
    objective: Callable[..., tuple[Array, Metrics, Tree]],
    state: State,
    optimizers: Optimizers,
    rematerialise: bool = False,
) -> tuple[State, Metrics]:
    """One gradient step on each part of the state that `optimizers` names.

    `objective` takes those parts' variables by name, and returns the loss, metrics and the
    student's new statistics. To `rematerialise` is to keep only the results of convolutions and
    dense layers for the gradient, and compute the rest again.
    """

    def variables(params: dict[str, Tree]) -> dict[str, Tree]:
        old = {name: getattr(state, name) for name in params}
        return {name: x | {"params": x["params"] | params[name]} for name, x in old.items()}

    def loss(params: dict[str, Tree]) -> tuple[Array, tuple[Metrics, Tree]]:
        value, metrics, statistics = objective(**variables(params))
        return value, (metrics, statistics)

    if rematerialise:
        policies = jax.checkpoint_policies
        convolved = policies.save_only_these_names(CONVOLVED)
        kept = policies.save_from_both_policies(
            convolved, policies.dots_with_no_batch_dims_saveable
        )
        loss = jax.checkpoint(loss, policy=kept)

    params, moments = {name: state.trainable(name) for name in optimizers}, {}
    gradients, (metrics, statistics) = jax.grad(loss, has_aux=True)(params)
    for name, rule in optimizers.items():
        updates, moments[name] = rule.update(gradients[name], state.optimizers[name], params[name])
        params[name] = optax.apply_updates(params[name], updates)
    parts = variables(params)
    parts["student"] |= statistics
    return state.replace(step=state.step + 1, optimizers=moments, **parts), metrics


def ema(teacher: Tree, student: Tree, momentum: float) -> Tree:
    """Moves a teacher's variables, statistics too, towards its student's (DCPlugin, Eq. 21)."""
    # Written as a step, so that a teacher equal to its student does not drift by rounding.
    return jax.tree.map(lambda old, new: old + (1 - momentum) * (new - old), teacher, student)
