"""What all training methods share: the state, the stage interface, and steps on weights."""

from collections.abc import Mapping
from typing import Any, Protocol

import flax.struct
import jax
import jax.numpy as jnp
import optax
from jax import Array

from dcjax.networks import DCPlugin, Network, Prediction

Tree = Any
# Per domain: "rgb" uint8 (N, H, W, 3), "sparse" and, if it is labelled, "depth" (N, H, W) metres.
Batch = Mapping[str, Mapping[str, Any]]
Metrics = dict[str, Array]


class State(flax.struct.PyTreeNode):
    """Everything that training changes.

    Attributes:
        step: Batches seen, over all stages.
        student: The network's variables: "params", and "batch_stats" if it has any.
        teacher: Like `student`, or None.
        plugin: The plugin's variables, or None.
        discriminator: Its variables, or None.
        optimizers: An optax state for each of the fields above that the current stage trains.
    """

    step: Array
    student: Tree
    teacher: Tree = None
    plugin: Tree = None
    discriminator: Tree = None
    optimizers: dict[str, optax.OptState] = flax.struct.field(default_factory=dict)


class Stage(Protocol):
    """One phase of training. Both methods are pure, and meant for `jax.jit`."""

    def init(self, state: State, key: Array) -> State:
        """Adds what this stage needs to the state that the last one left."""
        ...

    def step(self, state: State, batch: Batch, key: Array) -> tuple[State, Metrics]:
        """Trains on one batch, and returns every loss term as a scalar."""
        ...


def unit_rgb(rgb: Array) -> Array:
    """uint8 to float32 in 0..1."""
    return jnp.asarray(rgb, jnp.float32) / 255


def initial_state(network: Network, key: Array) -> State:
    """A state with a fresh network. Weights do not depend on the image size."""
    variables = network.init(key, jnp.zeros((1, 32, 32, 3)), jnp.ones((1, 32, 32)), train=False)
    return State(step=jnp.zeros((), jnp.int32), student=variables)


def initial_plugin(plugin: DCPlugin, key: Array) -> Tree:
    depth = jnp.ones((1, 32, 32))
    return plugin.init(key, jnp.zeros((1, 32, 32, 3)), depth, depth)


def predict_training(
    network: Network, variables: Tree, rgb: Array, sparse: Array, key: Array
) -> tuple[Prediction, Tree]:
    """A pass in training mode; also returns the collections that it changed."""
    outputs: Any = network.apply(
        variables, rgb, sparse, train=True, mutable=["batch_stats"], rngs={"dropout": key}
    )
    return outputs


def parameters(state: State) -> dict[str, Tree]:
    """The parameters of each part that has an optimiser: what a step differentiates."""
    return {name: getattr(state, name)["params"] for name in state.optimizers}


def start_optimizers(state: State, optimizers: Mapping[str, optax.GradientTransformation]) -> State:
    """Replaces the state's optimisers with fresh ones for the named parts."""
    fresh = {name: rule.init(getattr(state, name)["params"]) for name, rule in optimizers.items()}
    return state.replace(optimizers=fresh)


def apply_gradients(
    state: State,
    optimizers: Mapping[str, optax.GradientTransformation],
    gradients: Mapping[str, Tree],
    statistics: Tree,
) -> State:
    """Updates each named part with its own optimiser, stores the student's statistics, counts."""
    parts, moments = {"student": state.student | statistics}, {}
    for name, params in parameters(state).items():
        updates, moments[name] = optimizers[name].update(
            gradients[name], state.optimizers[name], params
        )
        parts[name] = parts.get(name, getattr(state, name)) | {
            "params": optax.apply_updates(params, updates)
        }
    return state.replace(step=state.step + 1, optimizers=moments, **parts)


def ema(teacher: Tree, student: Tree, momentum: float) -> Tree:
    """Eq. 21 on two trees of float32 arrays, BatchNorm statistics included."""
    # Written as a step, so that a teacher equal to its student does not drift by rounding.
    return jax.tree.map(lambda old, new: old + (1 - momentum) * (new - old), teacher, student)


def interleave(first: Array, second: Array) -> Array:
    """Joins two batches example by example; `[0::2]` and `[1::2]` part them again.

    Every example stays on its device, where concatenation would send half of them elsewhere.
    """
    return jnp.stack([first, second], 1).reshape(-1, *first.shape[1:])
