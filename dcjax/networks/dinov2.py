"""DINOv2 (Oquab et al., TMLR 2024): a vision transformer pretrained on images without labels."""

import functools
import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util
from jax import Array

from dcjax.io.weights import check_tensors, find_weights, read_checkpoint
from dcjax.networks.base import Tree
from dcjax.ops.attention import attend
from dcjax.ops.canvas import Size, masked
from dcjax.ops.precision import dense
from dcjax.ops.resampling import space_to_depth

REPOSITORY = "facebook/dinov2-small"
_PATCH, _TRAINED_GRID = 14, 37  # The position embeddings are for 37x37 patches.
_OVERLAP = 4  # The fewest patches that neighbouring tiles share.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def _bicubic(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix of PyTorch's bicubic resizing, whose kernel differs from JAX's."""
    position = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(position) + np.arange(-1, 3)
    t, a = np.abs(position - taps), -0.75
    weights = np.where(t <= 1, ((a + 2) * t - a - 3) * t * t + 1, a * (((t - 5) * t + 8) * t - 4))
    return (weights[..., None] * np.eye(old)[taps.clip(0, old - 1).astype(int)]).sum(1, dtype="f4")


def _tiling(size: int, tile: int) -> tuple[np.ndarray, np.ndarray]:
    """Covers `size` patches with overlapping tiles.

    Returns:
        The patches of each tile (tiles, length), and the matrix (size, tiles * length) that blends
        them, trusting each tile least at its ends.
    """
    count = 1 if size <= tile else math.ceil((size - _OVERLAP) / (tile - _OVERLAP))
    steps = np.arange(min(size, tile))
    patches = np.linspace(0, size - len(steps), count).round().astype(np.int32)[:, None] + steps
    blend = (np.eye(size)[:, patches] * np.minimum(steps + 1, steps[::-1] + 1) ** 2).reshape(
        size, -1
    )
    return patches, (blend / blend.sum(1, keepdims=True)).astype(np.float32)


class _Block(nn.Module):
    heads: int

    @nn.compact
    def __call__(self, x: Array, real: Array | None) -> Array:
        width, normed = x.shape[-1], nn.LayerNorm(name="norm1")(x)
        queries, keys, values = (
            dense(normed, width, name=f"attention.attention.{name}").reshape(
                *x.shape[:2], self.heads, -1
            )
            for name in ("query", "key", "value")
        )
        if real is None:
            y = attend(queries, keys, values)
        else:
            y = jax.nn.dot_product_attention(queries, keys, values, mask=real[None, None, None])
        y = dense(y.reshape(x.shape), width, name="attention.output.dense")
        x += self.param("layer_scale1.lambda1", nn.initializers.ones, (width,)) * y
        y = dense(nn.LayerNorm(name="norm2")(x), 4 * width, name="mlp.fc1")
        y = dense(nn.gelu(y, approximate=False), width, name="mlp.fc2")
        return x + self.param("layer_scale2.lambda1", nn.initializers.ones, (width,)) * y


class Dinov2(nn.Module):
    """Features of an image, on a grid that covers it exactly. The defaults are the small model's.

    Variables are named as in the checkpoint on the Hugging Face hub.

    Attributes:
        width: Channels of a token.
        heads: Attention heads.
        taps: The layers, counted from 1, whose outputs are normalised and joined.
        stride: Pixels of the input for each patch. Below 14, the image is enlarged.
        max_patches: A larger image is shrunk to about this many patches.
        tile: The most rows and columns of patches that are encoded together. Features depend on how
            much of a scene is in view, so this should be near the size of the training images.
    """

    width: int = 384
    heads: int = 6
    taps: tuple[int, ...] = (6, 9, 12)
    stride: int = 12
    max_patches: int = 2200
    tile: tuple[int, int] = (20, 32)

    def __call__(self, rgb: Array) -> Array:
        """Maps rgb (N, H, W, 3) in 0..1 to features (N, rows, columns, len(taps) * width)."""
        return self.in_tiles(rgb, functools.partial(jax.image.resize, method="linear"), self.encode)

    @nn.nowrap
    def in_tiles(self, rgb: Any, resize: Callable[..., Any], encode: Callable[..., Any]) -> Any:
        """Cuts the image into tiles for `encode`, and blends their features.

        Only this step depends on the image's size. Given NumPy's arrays, it compiles nothing.
        """
        batch, height, width, _ = rgb.shape
        stride = max(self.stride, math.sqrt(height * width / self.max_patches))
        rows, columns = (max(round(size / stride), 1) for size in (height, width))
        rgb = resize(rgb, (batch, _PATCH * rows, _PATCH * columns, 3))
        x = space_to_depth((rgb - _MEAN) / _DEVIATION, _PATCH)
        (ys, blend_down), (xs, blend_across) = map(_tiling, (rows, columns), self.tile)
        x = x[:, ys][:, :, :, xs].swapaxes(2, 3)
        down, across = (_bicubic(_TRAINED_GRID, size) for size in x.shape[3:5])
        x = encode(x.reshape(-1, *x.shape[3:]), down, across).reshape(*x.shape[:-1], -1)
        x = blend_down @ x.swapaxes(2, 3).reshape(batch, ys.size, -1)
        return blend_across @ x.reshape(batch, rows, xs.size, -1)

    @nn.compact
    def encode(self, tiles: Array, down: Any, across: Any, size: Size = None) -> Array:
        """The features of tiles of patches (N, rows, columns, C), of which `size` are real.

        `down` (rows, 37) and `across` (columns, 37) resize the position embeddings to a tile.
        """
        x = dense(tiles, self.width, name="embeddings.patch_embeddings.projection")
        start = nn.initializers.normal(0.02)
        shape = 1, 1 + _TRAINED_GRID**2, self.width
        positions = self.param("embeddings.position_embeddings", start, shape)
        first = self.param("embeddings.cls_token", start, (1, 1, self.width)) + positions[:, :1]
        grid = positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, -1)
        x += across @ jnp.tensordot(down, grid, 1)
        x = jnp.concatenate([first.repeat(len(x), 0), x.reshape(len(x), -1, self.width)], 1)
        real = None
        if size is not None:
            real = jnp.append(True, masked(jnp.ones(tiles.shape[1:3], bool), size))

        normalise, outputs = nn.LayerNorm(name="layernorm"), []
        for layer in range(max(self.taps)):
            x = _Block(self.heads, name=f"encoder.layer.{layer}")(x, real)
            if layer + 1 in self.taps:
                outputs.append(normalise(x[:, 1:]))
        return jnp.concatenate(outputs, -1).reshape(*tiles.shape[:3], -1)

    @nn.nowrap
    def pretrained_parameters(self, source: str) -> Tree:
        """Reads the published weights from "hub", or from a folder or file that holds them."""
        file = find_weights(source, REPOSITORY)
        shapes = jax.eval_shape(
            self.clone(parent=None).init, jax.random.key(0), jnp.zeros((1, _PATCH, _PATCH, 3))
        )
        shapes = traverse_util.flatten_dict(shapes["params"])
        renamed = {"kernel": "weight", "scale": "weight"}
        keys = {path: ".".join([*path[:-1], renamed.get(path[-1], path[-1])]) for path in shapes}
        # PyTorch puts a layer's outputs first, and a patch's colours before its pixels.
        tensors = {
            key: np.moveaxis(x, 1, -1).reshape(len(x), -1).T if x.ndim in (2, 4) else x
            for key, x in read_checkpoint(file).items()
            if key in keys.values()
        }
        check_tensors(file, tensors, {keys[path]: x.shape for path, x in shapes.items()})
        return traverse_util.unflatten_dict(
            {path: np.ascontiguousarray(tensors[key], np.float32) for path, key in keys.items()}
        )
