"""Scaled dot-product attention for sequences of any length."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.ops.platforms import plain_operations
from dcjax.ops.precision import has_fused_attention, mixed_precision
from dcjax.ops.resampling import pad

_QUERIES_AT_ONCE = 2048  # A KITTI frame's 1,673 tokens fit; larger images stay linear in memory.


def _pad_length(x: Array, multiple: int) -> Array:
    return pad(x, [(0, 0), (0, -x.shape[1] % multiple), *[(0, 0)] * (x.ndim - 2)])


def pad_tokens(tokens: Array) -> Array:
    """Pads tokens (N, L, C) to a length that cuDNN and cuBLAS take, if they will be used.

    Otherwise every layer would make padded copies: for attention, and for each matrix product.
    """
    return _pad_length(tokens, 8) if mixed_precision.value and has_fused_attention() else tokens


def _fused(queries: Array, keys: Array, values: Array, count: int) -> Array:
    """cuDNN's kernel. Its gradient refuses odd lengths, so they are padded and the keys masked."""
    q, k, v = (_pad_length(x, 2) for x in (queries, keys, values))
    # Padding queries stay unmasked, so that no softmax is empty. Nothing reads their results.
    lengths = jnp.full(len(k), count, jnp.int32) if count < k.shape[1] else None
    y = jax.nn.dot_product_attention(q, k, v, key_value_seq_lengths=lengths, implementation="cudnn")
    return y[:, : queries.shape[1]]


def attend(queries: Array, keys: Array, values: Array, count: int | None = None) -> Array:
    """Attention for each head (DCPlugin, Eqs. 6 and 8). All arrays are (N, L, heads, C).

    If `count` is given, only that many keys are real, and the rest come from `pad_tokens`.
    """
    batch, length, heads, channels = queries.shape
    if queries.dtype == jnp.bfloat16 and channels in range(8, 129, 8) and has_fused_attention():
        return _fused(queries, keys, values, count or keys.shape[1])
    keys, values = keys[:, :count], values[:, :count]
    if length <= _QUERIES_AT_ONCE or plain_operations.value:  # Exported files have no loops.
        return jax.nn.dot_product_attention(queries, keys, values)
    blocks = _pad_length(queries, _QUERIES_AT_ONCE)
    blocks = blocks.reshape(batch, -1, _QUERIES_AT_ONCE, heads, channels).swapaxes(0, 1)
    found = lax.map(lambda block: jax.nn.dot_product_attention(block, keys, values), blocks)
    return found.swapaxes(0, 1).reshape(batch, -1, heads, channels)[:, :length]
