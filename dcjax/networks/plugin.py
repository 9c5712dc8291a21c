"""DCPlugin (section 3.1, Fig. 4): the confidence of any dense prediction, and its discriminator."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.attention import TransformerLayer
from dcjax.networks.base import Tree
from dcjax.ops.attention import pad_tokens
from dcjax.ops.convolution import Conv
from dcjax.ops.edges import steepness
from dcjax.ops.precision import dense
from dcjax.ops.resampling import (
    depth_to_space,
    join_planes,
    pad_to_multiple,
    space_to_depth,
    upsample,
)

PATCH = 16
# The paper's two, then Fig. 6's plain U-Net and ViT, which read image and depth as one input.
PLUGIN_KINDS = "U", "E", "unet", "vit"


def _encode_depth(depth: Array, sparse: Array) -> list[Array]:
    """The prediction and the sparse input, (N, H, W) metres, as planes of moderate size.

    Errors gather where the prediction is steep or contradicts a measurement. Both are tiny beside
    depth itself, so a layer would take long to find them by subtraction.
    """
    measured = sparse > 0
    sizes = depth / 10, steepness(depth), jnp.abs(sparse - depth) * measured
    planes = *(jnp.log(1 + jnp.abs(size)) for size in sizes), jnp.float32(measured)
    return [pad_to_multiple(plane, PATCH) for plane in planes]


def _encode_image(rgb: Array) -> Array:
    return pad_to_multiple(2 * rgb - 1, PATCH, "edge")


class _Mapping(nn.Module):
    """Eq. 4. Returns the input, a halved feature map for each of `widths`, and a token grid."""

    widths: Sequence[int]
    width: int

    @nn.compact
    def __call__(self, x: Array) -> list[Array]:
        levels = [x]
        for width in self.widths:
            levels.append(x := nn.relu(Conv(width, stride=2)(x)))
        x = dense(space_to_depth(x, PATCH >> len(self.widths)), self.width)
        # A convolution codes position, relative to neighbours, so any image size fits.
        return [*levels, x + Conv(self.width, kernel_init=nn.initializers.normal(0.01))(x)]


class _Decoder(nn.Module):
    """Logits (N, H, W) from a grid of tokens: linear, or up through the mapping's levels."""

    @nn.compact
    def __call__(self, x: Array, levels: list[Array]) -> Array:
        x, (pixels, *halvings) = nn.LayerNorm()(x), levels
        cell = 2 if halvings else PATCH
        for level in reversed(halvings):
            width = level.shape[-1]
            x = nn.relu(Conv(width)(nn.relu(upsample(dense(x, width)) + level)))
        if halvings:
            # The full-size skip joins at half size, where a layer is four times cheaper.
            x = jnp.concatenate([x, space_to_depth(pixels, cell)], -1)
        logits = nn.Dense(cell**2, kernel_init=nn.initializers.normal(0.02))(x)
        return depth_to_space(logits, cell)[..., 0]


def _with_token(grid: Array, token: Array | None) -> tuple[Array, int]:
    """The grid's tokens and any domain token as a padded sequence, and their true number."""
    tokens = grid.reshape(len(grid), -1, grid.shape[-1])
    if token is not None:
        tokens = jnp.concatenate([tokens, jnp.broadcast_to(token, tokens[:, :1].shape)], 1)
    return pad_tokens(tokens), tokens.shape[1]


class DCPlugin(nn.Module):
    """Scores a prediction from the prediction, the sparse input and the image.

    Attributes:
        kind: One of `PLUGIN_KINDS`.
        width: Number of channels of a token.
        heads: Number of attention heads.
        layers: N of Eq. 9: the image branch has N layers and the depth branch 2N.
        widths: The U type's channels at 1/2, 1/4 and 1/8; at 1/16 it has `width`.
        token: Whether the U and E types have domain-invariant tokens.
    """

    kind: str = "U"
    width: int = 192
    heads: int = 3
    layers: int = 6
    widths: tuple[int, ...] = (32, 64, 96)
    token: bool = True

    @property
    def _is_plain(self) -> bool:
        return self.kind in ("unet", "vit")

    @property
    def has_token(self) -> bool:
        return self.token and not self._is_plain

    def setup(self) -> None:
        widths = self.widths if self.kind in ("U", "unet") else ()
        self.depth_mapping = _Mapping(widths, self.width)
        self.image_mapping = _Mapping(widths, self.width)
        self.image_layers = [TransformerLayer(self.heads) for _ in range(self.layers)]
        self.depth_layers = [TransformerLayer(self.heads) for _ in range(2 * self.layers)]
        self.decoder = _Decoder()
        start, shape = nn.initializers.normal(0.02), (2, self.width)
        self.tokens = self.param("tokens", start, shape) if self.has_token else (None, None)

    def _image_branch(self, rgb: Array) -> tuple[list[Array], Array]:
        """The image's tokens x_0 to x_N of Eq. 9, and the last token after each layer."""
        x, count = _with_token(self.image_mapping(_encode_image(rgb))[-1], self.tokens[0])
        outputs = [x]
        for layer in self.image_layers:
            outputs.append(layer(outputs[-1], count=count))
        return outputs, jnp.stack([tokens[:, count - 1] for tokens in outputs[1:]], 1)

    def _depth_branch(self, x: Array, image: list[Array], count: int) -> Array:
        """Eq. 9: N layers that attend by the image, then N with long skips."""
        outputs, n = [x], self.layers
        for i, layer in enumerate(self.depth_layers, 1):
            x = outputs[-1] + outputs[2 * n - i] if i > n + 1 else outputs[-1]
            outputs.append(layer(x, image[i - 1] if i <= n else None, count))
        return outputs[-1]

    @nn.nowrap
    def random_variables(self, key: Array) -> Tree:
        """Returns freshly drawn variables, which suit any image size."""
        depth = jnp.ones((1, 32, 32))
        return self.init(key, jnp.zeros((1, 32, 32, 3)), depth, depth)

    def domain_tokens(self, rgb: Array) -> Array:
        """The domain-invariant token after each image layer (Eq. 19), (N, layers, width)."""
        return self._image_branch(rgb)[1]

    def __call__(self, rgb: Array, sparse: Array, depth: Array) -> tuple[Array, Array | None]:
        """Takes rgb (N, H, W, 3) in 0..1, and the input and prediction as (N, H, W) metres.

        Returns:
            The confidence's logits (N, H, W), and `domain_tokens(rgb)` if there are any. No
            gradient reaches `depth`: network and plugin are supervised separately.
        """
        _, height, width = depth.shape
        planes = _encode_depth(lax.stop_gradient(depth), sparse)
        if self._is_plain:
            planes += jnp.unstack(_encode_image(rgb), axis=-1)
        *levels, grid = self.depth_mapping(jnp.moveaxis(join_planes(planes), 0, -1))

        (x, count), tokens = _with_token(grid, self.tokens[1]), None
        if self.kind == "vit":
            for layer in self.depth_layers:
                x = layer(x, count=count)
        elif not self._is_plain:
            image, tokens = self._image_branch(rgb)
            x = self._depth_branch(x, image, count)
        grid = x[:, : grid.shape[1] * grid.shape[2]].reshape(grid.shape)
        return self.decoder(grid, levels)[:, :height, :width], tokens if self.has_token else None


class Discriminator(nn.Module):
    """The logit that a token (..., width) came from the source domain (section 4.2)."""

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        return nn.Dense(1)(nn.relu(nn.Dense(256)(nn.relu(nn.Dense(128)(tokens)))))[..., 0]
