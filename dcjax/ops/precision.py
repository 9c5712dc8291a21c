"""Mixed precision: features in bfloat16, and depth, coordinates and weights in float32.

Rounding depth to bfloat16 would cost 0.1 m beyond 32 m. So only wide layers use it. A narrow
layer, with few inputs or outputs, reads or writes depth, offsets or logits, and stays in float32.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

# Wide layers that are traced inside `with mixed_precision(True)` compute in bfloat16.
mixed_precision = jax.make_user_context(False)
_NARROW = 8  # Channels.


def layer_dtype(*channels: int) -> Any:
    """The type that a layer with these numbers of inputs and outputs computes in."""
    return jnp.bfloat16 if mixed_precision.value and min(channels) > _NARROW else jnp.float32


def layer_precision(*channels: int) -> str | None:
    """Keeps a narrow layer's float32 from being rounded to TF32 on a GPU or bfloat16 on a TPU."""
    return None if min(channels) > _NARROW else "highest"


def dense(x: jax.Array, features: int, **options: Any) -> jax.Array:
    """Applies a new `nn.Dense` whose type and precision follow those two rules."""
    channels = x.shape[-1], features
    dtype, precision = layer_dtype(*channels), layer_precision(*channels)
    return nn.Dense(features, dtype=dtype, precision=precision, **options)(x)


def has_bfloat16() -> bool:
    """Whether the devices have bfloat16 matrix units: TPUs, and NVIDIA's GPUs since Ampere."""
    return jax.default_backend() == "tpu" or has_fused_attention()


def has_fused_attention() -> bool:
    """Whether the devices can run cuDNN's attention: NVIDIA's GPUs since Ampere."""
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version and float(device.compute_capability) >= 8
