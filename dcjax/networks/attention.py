"""The plugin's transformer layer."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.ops.precision import dense, has_fused_attention

_QUERIES_AT_ONCE = 2048  # A KITTI frame's 1,673 tokens fit; larger images stay linear in memory.


def attend(queries: Array, keys: Array, values: Array) -> Array:
    """Eqs. 6 and 8 per head, on (N, L, heads, C) each."""
    batch, length, heads, channels = queries.shape
    if queries.dtype == jnp.bfloat16 and channels in range(8, 129, 8) and has_fused_attention():
        return jax.nn.dot_product_attention(queries, keys, values, implementation="cudnn")
    if length <= _QUERIES_AT_ONCE:
        return jax.nn.dot_product_attention(queries, keys, values)
    blocks = jnp.pad(queries, [(0, 0), (0, -length % _QUERIES_AT_ONCE), (0, 0), (0, 0)])
    blocks = blocks.reshape(batch, -1, _QUERIES_AT_ONCE, heads, channels).swapaxes(0, 1)
    found = lax.map(lambda block: jax.nn.dot_product_attention(block, keys, values), blocks)
    return found.swapaxes(0, 1).reshape(batch, -1, heads, channels)[:, :length]


class TransformerLayer(nn.Module):
    """Self-attention (Eq. 5), or cross-attention (Eq. 7) when given the image's tokens.

    As Eq. 8 has it, the image supplies only the keys: it says where to look, and what is found
    there is depth.
    """

    heads: int

    @nn.compact
    def __call__(self, x: Array, image: Array | None = None) -> Array:
        """x and image are (N, L, C)."""
        batch, length, width = x.shape
        normed = nn.LayerNorm()(x)
        context = normed if image is None else nn.LayerNorm()(image)
        queries, keys, values = (
            dense(tokens, width, name=name).reshape(batch, length, self.heads, -1)
            for name, tokens in (("query", normed), ("key", context), ("value", normed))
        )
        x += dense(attend(queries, keys, values).reshape(x.shape), width, name="out")
        hidden = nn.gelu(dense(nn.LayerNorm()(x), 4 * width, name="expand"))
        return x + dense(hidden, width, name="contract")
