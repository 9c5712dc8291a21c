"""Mixed precision: features in bfloat16, and depth, coordinates and weights in float32.

Rounding depth to bfloat16 would cost 0.1 m beyond 32 m. So only wide layers use it: one with few
inputs or outputs reads or writes depth, offsets or logits.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

# What is traced inside `with mixed_precision(True)` uses it.
mixed_precision = jax.make_user_context(False)
_NARROW = 8  # Channels.


def is_narrow(*channels: int) -> bool:
    return min(channels) <= _NARROW


def layer_dtype(*channels: int) -> Any:
    """What a layer with these inputs and outputs computes in."""
    return jnp.bfloat16 if mixed_precision.value and not is_narrow(*channels) else jnp.float32


def dense(x: jax.Array, features: int, **options: Any) -> jax.Array:
    """Applies a new `nn.Dense` in that type."""
    return nn.Dense(features, dtype=layer_dtype(x.shape[-1], features), **options)(x)


def has_bfloat16() -> bool:
    """Whether the devices multiply in it: TPUs, and NVIDIA's GPUs since Ampere."""
    return jax.default_backend() == "tpu" or has_fused_attention()


def has_fused_attention() -> bool:
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
