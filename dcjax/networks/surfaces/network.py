"""The network as a whole: from frames to cells, and from their windows back to frames."""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from dcjax.networks.base import Network, Prediction, Tree
from dcjax.networks.dinov2 import Dinov2
from dcjax.networks.losses import absolute, masked_mean
from dcjax.networks.surfaces.appearance import ImageMaps, map_image
from dcjax.networks.surfaces.head import Head
from dcjax.networks.surfaces.points import PointMaps, map_points
from dcjax.networks.surfaces.windows import CELL, blend_windows, take
from dcjax.ops.canvas import Size
from dcjax.ops.interpolation import blur
from dcjax.ops.platforms import by_platform, materialize, plain_operations
from dcjax.ops.resampling import pad_inputs

_HALF_TRUSTED = 0.06  # The relative error at which the confidence's target is a half.
NO_SURFACE = 1e4  # Metres. A label beyond this marks the sky, where no depth is right.
CELLS_AT_ONCE = {"cpu": 496, "plain": 2**17}  # A CPU's stay in its cache.


def relative_loss(depth: Array, logit: Array, truth: Array, weights: Array) -> dict[str, Array]:
    """The terms of the loss, for arrays (N, pixels) and a weight for each pixel.

    A frame's errors are relative to its mean depth, and enter as logarithms, so that neither its
    scale nor its difficulty decides how much it counts. The constants keep nearly exact frames
    from counting without limit. Confidence follows DCPlugin's Eq. 16. Its error is relative to the
    geometric mean of the pixel's depth and the frame's, as the same share matters more far away.
    """

    def mean(values: Array, counted: Array) -> Array:
        sums = (materialize(jnp.where(counted, weights * x, 0)).sum(1) for x in (values, 1))
        return next(sums) / (next(sums) + 1e-6)

    labelled = truth > 0
    solid = labelled & (truth < NO_SURFACE)
    error = jnp.where(solid, depth - truth, 0) / (mean(truth, solid)[:, None] + 1e-6)
    typical = jnp.exp(mean(jnp.log(truth + 1e-9), solid))[:, None]
    tolerance = lax.stop_gradient(_HALF_TRUSTED * jnp.sqrt(truth * typical) + 1e-9)
    miss = lax.stop_gradient(jnp.abs(depth - truth))
    # A rare gross error does more harm than many small ones, so it counts for more.
    cost = 1 + 0.04 * jnp.where(solid, jnp.minimum(miss / (_HALF_TRUSTED * typical), 25), 0) ** 2
    entropy = cost * (nn.softplus(logit) - 0.5 ** (miss / tolerance) * logit)
    return {
        "absolute": jnp.log1p(mean(absolute(error), solid) / 0.015).mean(),
        "squared": jnp.log1p(mean(error**2, solid) / 0.06**2).mean(),
        "confidence": 0.5 * mean(entropy, labelled).mean(),
    }


Maps = tuple[PointMaps, ImageMaps, Array | None]  # All that the head reads.


class _Adapter(nn.Module):
    """Reduces an encoder's features, and centres them: real and simulated ones differ in mean."""

    features: int

    @nn.compact
    def __call__(self, x: Array, count: Any = None) -> Array:
        """x is (N, rows, columns, C). If only `count` of its patches are real, the rest are 0."""
        x = nn.Dense(2 * self.features, use_bias=False, name="reduce")(0.3 * jnp.float32(x))
        count = x.shape[1] * x.shape[2] if count is None else count
        x -= materialize(x).sum((1, 2), keepdims=True) / count
        x += nn.Dense(2 * self.features, name="hidden")(nn.relu(x))
        return nn.Dense(self.features, name="out")(x)


def prepare_points(sparse: Array) -> tuple[Array, PointMaps]:
    """Returns each frame's typical depth (N,) in metres, and maps that are in that unit."""
    measured = sparse > 0
    safe = jnp.where(measured, sparse, 1)
    scale = jnp.exp(masked_mean(jnp.log(safe), measured, (1, 2)))
    return scale, map_points(materialize(jnp.where(measured, scale[:, None, None] / safe, 0)))


def prepare_image(
    rgb: Array, features: Array | None, extent: Size = None
) -> tuple[ImageMaps, Array | None]:
    """The maps of rgb (N, H, W, 3), and what counts of any features (N, H / 4, W / 4, C)."""
    image = map_image(rgb, extent)
    if features is None:
        return image, None
    # A flat image stands for none, and an encoder sees things in it that are not there.
    return image, materialize(features * (image.contrast / (image.contrast + 0.002))[..., None])


def doubt_of(logit: Array) -> Array:
    """Minus the logarithm of the confidence. A CPU takes ten times as long over `softplus`."""
    return jnp.log(1 + jnp.exp(jnp.minimum(-logit, 80)))


def assemble(
    scale: Array, depth: Array, doubt: Array, shape: tuple[int, ...], extent: Size, starts: Any
) -> tuple[Array, Array]:
    """Depth in metres and its confidence's logit, from windows as `blend_windows` takes them."""
    depth, doubt = (blend_windows(x, shape, extent, starts) for x in (depth, doubt))
    # No rig is aligned to the pixel, so the doubt at an edge reaches a little beyond it.
    doubt = materialize(doubt)
    doubt = 0.7 * doubt + 0.3 * blur(doubt, 2.5, reach=2) + 1e-6
    return materialize(scale[:, None, None] * depth), -doubt - jnp.log(1 - jnp.exp(-doubt))


class Surfaces(Network):
    """Explains each cell of 4x4 pixels by a few planes through the measured points around it.

    A cell looks at 20 points, and at how the image changes on the way to each. A small network
    weighs them into planes, and then weighs those at each pixel. It reads depth only as ratios, so
    scaling the input scales the output, and points that lie on one plane give that plane. It has a
    confidence of its own. Cells are independent, so `predict_cells` can train on a sample of them.

    Attributes:
        width: Channels of a cell.
        point_width: Channels of each of its points.
        rounds: How often the planes are fitted; each round sees how the last one missed.
        planes: The number of planes in a cell.
        encoder: A pretrained image encoder, which stays frozen, or None.
        feature_width: Channels that the encoder's features are reduced to.
    """

    width: int = 128
    point_width: int = 16
    rounds: int = 2
    planes: int = 3
    encoder: Dinov2 | None = None
    feature_width: int = 32

    def setup(self) -> None:
        self.head = Head(self.width, self.point_width, self.rounds, self.planes)
        self.adapter = _Adapter(self.feature_width)

    def encode(self, rgb: Array) -> Array:
        """The frozen encoder's features of rgb (N, H, W, 3), which training may keep and reuse."""
        assert self.encoder is not None
        return lax.stop_gradient(self.encoder(rgb))

    def _prepare(self, rgb: Array, sparse: Array, encoded: Array | None) -> tuple[Array, Maps]:
        features = None
        if self.encoder is not None:
            features = self.adapter(self.encode(rgb) if encoded is None else encoded)
            shape = len(rgb), rgb.shape[1] // CELL, rgb.shape[2] // CELL, self.feature_width
            features = jax.image.resize(features, shape, "linear")
        scale, points = prepare_points(sparse)
        return scale, (points, *prepare_image(rgb, features))

    def predict_cells(
        self, rgb: Array, sparse: Array, cells: Array, encoded: Array | None = None
    ) -> tuple[Array, Array]:
        """Depth in metres and its confidence's logit, (PIXELS, cells), in these cells' windows.

        The frames' height and width must be multiples of 4. `encoded` is `encode(rgb)`, if known.
        """
        scale, maps = self._prepare(rgb, sparse, encoded)
        depth, logit, _ = self.head(*maps, cells)
        return depth * take(scale, cells // maps[0].spacing[0].size), logit

    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        _, height, width = sparse.shape
        rgb, sparse = pad_inputs(rgb, sparse, CELL)
        scale, maps = self._prepare(rgb, sparse, None)
        count = sparse.size // CELL**2
        if self.is_initializing() or plain_operations.value:
            depth, logit, features = self.head(*maps, jnp.arange(count))
        else:
            head, variables = self.head.unbind()

            def in_turns(most: int, variables: Tree, maps: Any) -> list[Array]:
                turns = -(-count // most)
                cells = jnp.arange(turns * 16 * -(-count // (16 * turns))).reshape(turns, -1)
                predict = jax.checkpoint(functools.partial(head.apply, variables, *maps))
                outputs = lax.map(predict, jnp.minimum(cells, count - 1))
                return [x.swapaxes(0, 1).reshape(x.shape[1], -1)[:, :count] for x in outputs]

            forms = {name: functools.partial(in_turns, n) for name, n in CELLS_AT_ONCE.items()}
            depth, logit, features = by_platform(variables, maps, **forms)
        depth, logit = assemble(scale, depth, doubt_of(logit), sparse.shape, None, None)
        features = features.T.reshape(len(sparse), -1, sparse.shape[2] // CELL, self.width)
        return Prediction(depth, (), features, logit).cropped(height, width)

    @nn.nowrap
    def frozen_parts(self) -> tuple[str, ...]:
        return () if self.encoder is None else ("encoder",)

    @nn.nowrap
    def pretrained_variables(self, source: str) -> Tree:
        if self.encoder is None:
            return {}
        return {"params": {"encoder": self.encoder.pretrained_parameters(source)}}

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        depth, logit, truth = (
            jnp.asarray(x).reshape(len(truth), -1)
            for x in (prediction.depth, prediction.confidence, truth)
        )
        return jnp.stack([*relative_loss(depth, logit, truth, jnp.ones(())).values()]).sum()
