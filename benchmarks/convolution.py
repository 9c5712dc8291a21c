"""Times MSG-CHN's training step with dcjax's convolution and with Linen's own, in one run.

python benchmarks/convolution.py [--size HEIGHT WIDTH] [--batch N] [--repeats N]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from dcjax.networks.convolution import Conv
from dcjax.networks.msg_chn import MsgChn


def linen_conv(features: int, stride: int = 1, transposed: bool = False, **rest: Any) -> nn.Module:
    """The plain port: the same weights and results as `Conv`, with XLA's gradients."""
    if transposed:
        padding = (1, 2), (1, 2)
        return nn.ConvTranspose(features, (3, 3), (2, 2), padding, transpose_kernel=True, **rest)
    return nn.Conv(features, (3, 3), stride, padding=1, **rest)


def make_step(network: MsgChn, shape: tuple[int, int, int]) -> Callable[[], float]:
    """Returns a function that takes one Adam step, waits for it and returns the loss."""
    rng = np.random.default_rng(0)
    rgb = jnp.asarray(rng.random((*shape, 3), np.float32))
    truth = jnp.asarray(rng.uniform(2, 80, shape), jnp.float32)
    sparse = truth * (rng.random(shape) < 0.05)
    optimizer = optax.adam(1e-4)

    def loss(variables: Any, rgb: jax.Array, sparse: jax.Array, truth: jax.Array) -> jax.Array:
        return network.loss(network.apply(variables, rgb, sparse, train=True), truth, jnp.zeros(()))

    @jax.jit
    def update(variables: Any, moments: Any, *batch: jax.Array) -> tuple[Any, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(variables, *batch)
        updates, moments = optimizer.update(gradients, moments)
        return optax.apply_updates(variables, updates), moments, value

    variables = jax.jit(lambda: network.init(jax.random.key(0), rgb, sparse, train=False))()
    state = [variables, optimizer.init(variables)]

    def step() -> float:
        *state[:], value = jax.block_until_ready(update(*state, rgb, sparse, truth))
        return float(value)

    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, nargs=2, default=(256, 1216))
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    shape = arguments.batch, *arguments.size

    layers = {"Linen": linen_conv, "dcjax": Conv}
    steps = {name: make_step(MsgChn(conv), shape) for name, conv in layers.items()}
    losses = {name: step() for name, step in steps.items()}  # Compiles.
    seconds: dict[str, list[float]] = {name: [] for name in steps}
    # Taking turns spreads a busy machine's noise over both.
    for _ in range(arguments.repeats):
        for name, step in steps.items():
            start = time.perf_counter()
            losses[name] = step()
            seconds[name].append(time.perf_counter() - start)

    print(f"MSG-CHN training step, batch {shape}, {jax.devices()[0].device_kind}")
    median = {name: statistics.median(times) for name, times in seconds.items()}
    for name, times in seconds.items():
        spread = f"{min(times):.3f} to {max(times):.3f}"
        print(f"{name}: {median[name]:.3f} s ({spread}), last loss {losses[name]:.3f}")
    print(f"speed-up: {median['Linen'] / median['dcjax']:.2f}x")


if __name__ == "__main__":
    main()
