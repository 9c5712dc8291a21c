"""The plugin's transformer layer."""

import flax.linen as nn
from jax import Array

from dcjax.ops.attention import attend
from dcjax.ops.precision import dense


class TransformerLayer(nn.Module):
    """Self-attention (DCPlugin, Eq. 5), or cross-attention (Eq. 7) when given the image's tokens.

    As Eq. 8 has it, the image supplies only the keys: it says where to look, and what is found
    there is depth.
    """

    heads: int

    @nn.compact
    def __call__(self, x: Array, image: Array | None = None, count: int | None = None) -> Array:
        """x and image are (N, L, C). Tokens after the first `count` are padding."""
        batch, length, width = x.shape
        normed = nn.LayerNorm()(x)
        context = normed if image is None else nn.LayerNorm()(image)
        queries, keys, values = (
            dense(tokens, width, name=name).reshape(batch, length, self.heads, -1)
            for name, tokens in (("query", normed), ("key", context), ("value", normed))
        )
        x += dense(attend(queries, keys, values, count).reshape(x.shape), width, name="out")
        hidden = nn.gelu(dense(nn.LayerNorm()(x), 4 * width, name="expand"))
        return x + dense(hidden, width, name="contract")
