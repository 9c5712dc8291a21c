"""Turns a stage's pure functions into compiled ones that run on all devices."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from dcjax.methods.stage import Batch, Metrics, Stage, State


def make_mesh(batch_size: int) -> Mesh:
    """As many devices as can share a batch equally."""
    devices = jax.devices()[: math.gcd(batch_size, jax.device_count())]
    return Mesh(np.array(devices), ("batch",), axis_types=(AxisType.Auto,))


def replicated(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec())


def compile_step(
    stage: Stage, mesh: Mesh, earlier_steps: int = 0
) -> Callable[[State, Batch, int], tuple[State, Metrics]]:
    """The stage's step for (state, batch, seed), with the state donated and the batch split.

    Noise follows from the seed and the step alone. A step whose losses or results are not finite
    changes nothing but the count of steps, and reports "skipped" as 1.
    """

    def step(state: State, batch: Batch, seed: int) -> tuple[State, Metrics]:
        new, metrics = stage.step(
            state, batch, jax.random.fold_in(jax.random.key(seed), earlier_steps + state.step)
        )
        finite = jnp.stack([jnp.isfinite(x).all() for x in jax.tree.leaves((new, metrics))]).all()
        kept = jax.lax.cond(finite, lambda: new, lambda: state.replace(step=new.step))
        return kept, metrics | {"skipped": 1.0 - finite}

    whole, split = replicated(mesh), NamedSharding(mesh, PartitionSpec("batch"))
    return jax.jit(step, in_shardings=(whole, split, whole), out_shardings=whole, donate_argnums=0)
