"""The learned part: it weighs a cell's points into a few planes, and its pixels between those."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.networks.surfaces.appearance import Appearance, ImageMaps, compare, soften
from dcjax.networks.surfaces.planes import fit_planes, read_planes
from dcjax.networks.surfaces.points import POINTS, PointMaps, Points, choose_points, look_around
from dcjax.networks.surfaces.windows import OFFSETS, PIXELS, inner, window_positions
from dcjax.ops.canvas import Size
from dcjax.ops.contraction import contract
from dcjax.ops.neighbours import divide
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total
from dcjax.ops.stacks import reduce_planes, take

_DENSE_SPACING = 2.8  # Pixels: about that of `PointMaps` on KITTI's 64 lines.
_FLAT = 0.003  # Points that are within this share of their depth of one plane count as on it.


def _contrast(difference: Array, size: Array | float) -> Array:
    """A signed ratio, compressed so that a road's 1% and an edge's 50% are both legible."""
    ratio = difference / size
    return 2 * ratio * lax.rsqrt(jnp.abs(ratio) + 0.01)


def _bounded(x: Array, limit: float) -> Array:
    return limit * x * lax.rsqrt(limit**2 + x * x)


def _over_points(x: Array) -> Array:
    """Sums (..., POINTS, cells) over the points. The barriers keep a CPU from fusing it badly."""
    return materialize(materialize(x).sum(-2))


def _describe(planes: Array) -> Array:
    return _contrast(planes, 2 + jnp.abs(planes)).reshape(-1, planes.shape[-1])


class Linear(nn.Module):
    """A dense layer down the first axis of its inputs, which it joins. `gain` scales its start."""

    features: int
    gain: float = 1.0

    @nn.compact
    def __call__(self, *inputs: Array) -> Array:
        x = materialize(jnp.concatenate(inputs))
        start = nn.initializers.variance_scaling(self.gain**2, "fan_in", "normal")
        kernel = self.param("kernel", start, (len(x), self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return (kernel.T @ x.reshape(len(x), -1) + bias[:, None]).reshape(-1, *x.shape[1:])


class _Pixels(nn.Module):
    """Blends the planes' depths, and any measurement, at each pixel of a cell's window."""

    @nn.compact
    def __call__(
        self, context: Array, values: Array, weights: Array, own: Array, looks: Appearance
    ) -> tuple[Array, Array, Array]:
        """Returns depth and its confidence's logit, (PIXELS, cells), and the updated `context`.

        `values` (planes, PIXELS, cells) are the planes' inverse depths, and `own` (PIXELS, cells)
        the measured ones, where 0 is missing. `weights` (planes, POINTS, cells) made the planes.
        """
        count, width, measured = len(values), len(context), jnp.float32(own > 0)
        own = jnp.where(own > 0, own, 1)
        # How unlike each pixel is to the colour at a plane's points, and to that on the way there.
        colours = contract(looks.colours, weights)[:, :, None]
        # Plane by plane also in ONNX files, where `distance` would store the largest array of all.
        unlike = [
            materialize(soften(total(jnp.abs(a - b) for a, b in zip(looks.pixels, x, strict=True))))
            for x in jnp.split(colours, 2)
        ]
        cues = (inner(x).reshape(-1, own.shape[-1]) for x in (*unlike, measured))
        context += Linear(width, name="cues")(*cues, inner(_contrast(own - 1, own + 1)))
        context = nn.relu(context + Linear(width, 0.5, name="hidden")(nn.relu(context)))

        gains = materialize(Linear(count + 6, 0.1, name="cell")(context))
        logits = Linear(count * PIXELS, 0.1, name="planes")(context).reshape(values.shape)
        logits += gains[6:, None] - (1 + gains[0]) * unlike[0] - (1 + gains[1]) * unlike[1]
        shares = jnp.exp(materialize(_bounded(logits, 20.0)))
        depths, own = materialize(1 / values), 1 / own
        whole = reduce_planes(jnp.add, shares)
        depth = materialize(reduce_planes(jnp.add, shares * depths) / whole)
        # A measurement counts less the further it is from that blend: it may be seen through.
        gap = materialize(jnp.log(jnp.abs(own - depth) / depth + 0.02) + 3)
        depth += measured * nn.sigmoid(gains[2] - (1 + gains[3]) * gap) * (own - depth)
        depth = materialize(depth)

        doubt = reduce_planes(jnp.add, shares * jnp.abs(depths - depth)) / (whole * depth)
        doubt = materialize(jnp.log(lax.stop_gradient(doubt) + 0.01) + 3)
        trust = Linear(3, 0.1, name="trust")(context)
        logit = (
            1 + trust[0] + Linear(PIXELS, 0.1, name="pixel_trust")(context) + trust[1] * measured
        )
        return depth, logit - (1 + gains[4] + 0.3 * gains[5] * doubt) * doubt, context


class Head(nn.Module):
    """Predicts the windows of any cells, each by itself. `Surfaces` describes the attributes."""

    width: int
    point_width: int
    rounds: int
    planes: int

    def _read_features(self, features: Array, cells: Array, points: Points) -> tuple[Array, Array]:
        """What an encoder's features (N, H / 4, W / 4, C) add for each point, and at the cell."""
        table = features.reshape(-1, features.shape[-1])
        rows, columns = divide(points.row, 2)[0], divide(points.column, 2)[0]
        here, there = (
            table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for index in (cells, rows * features.shape[2] + columns)
        )
        change = materialize(jnp.moveaxis(materialize(there - here), -1, 0))
        # These start small, so that a head that was trained without features can go on with them.
        signed, unsigned = (Linear(self.point_width, 0.1, name=n) for n in ("change", "distance"))
        own = Linear(self.width, 0.05, name="features")(here.T)
        return signed(change) + unsigned(jnp.abs(change)), own

    @nn.compact
    def __call__(
        self,
        maps: PointMaps,
        image: ImageMaps,
        features: Array | None,
        cells: Array,
        extent: Size = None,
    ) -> tuple[Array, Array, Array]:
        """Returns depth and its confidence's logit, (PIXELS, cells), and features (width, cells).

        Depth is in the unit of `maps`.
        """
        points, spacing = choose_points(maps, cells, extent), take(maps.spacing, cells)
        looks = compare(image, cells, points, extent)
        # Positions are in spacings, and inverse depth is relative to its mean near the cell.
        y, x = points.down / spacing, points.across / spacing
        squared = y * y + x * x
        near = 1 / ((squared + 0.3) * points.repeats)
        near = materialize(near / _over_points(near))
        level = _over_points(near * points.inverse)
        z = materialize(points.inverse / level - 1)

        # Where one plane fits all points, `freedom` is 0 and every later plane equals that one.
        base = fit_planes(near[None], y, x, z, jnp.float32(1e-4), jnp.zeros(()))
        residual = z - read_planes(base, y, x)[0]
        unevenness = _over_points(near * jnp.abs(residual))
        freedom = unevenness**2 / (unevenness**2 + _FLAT**2)

        side, reach = _contrast(z, z + 2), 2 * lax.rsqrt(squared + 1)
        cues = [y * reach, x * reach, jnp.log(squared + 0.1) / 2, side, _contrast(residual, z + 2)]
        cues += [points.found - 1, 1 / points.repeats, _contrast(1 - points.hidden, 2.0)]
        state = Linear(self.point_width, name="points")(*(x[None] for x in cues), *looks.pairs)
        sizes = jnp.log(spacing) - 2, jnp.log(level), jnp.log(unevenness + 0.002) / 2 + 2
        around = look_around(maps, cells, extent)
        around = jnp.where(around > 0, 0.3 + _contrast(around - level, around + level), -0.1)
        own = [jnp.stack(sizes), _describe(base), around, *looks.own]
        context = Linear(self.width, 0.7, name="cell")(*own)
        if features is not None:
            # Between the lines of a dense scan, an encoder's coarse patches only mislead.
            gate = jnp.clip((spacing - _DENSE_SPACING) / 1.5, 0, 1)
            for_points, for_cell = self._read_features(features, cells, points)
            state, context = state + gate * for_points, context + gate * for_cell

        # Before training, the planes lean towards the far points, neither, and the near ones.
        leanings = np.linspace(-3, 3, self.planes, dtype=np.float32)[:, None, None]
        logits = jnp.log(near * near * points.repeats) + 4 + leanings * side
        for turn in range(self.rounds):

            def layer(name: str, size: int, gain: float = 1.0, turn: int = turn) -> Linear:
                return Linear(size, gain, name=f"round{turn}.{name}")

            hidden = materialize(nn.relu(state))
            context += layer("gather", self.width)(hidden.reshape(-1, len(cells)))
            context += layer("hidden", self.width, 0.5)(nn.relu(context))
            active, keys = nn.relu(context), hidden[: self.point_width // 2].swapaxes(0, 1)
            queries, by_slot, (ridge, tilt, shift) = (
                layer(name, rows * columns, gain)(active).reshape(rows, columns, -1)
                for name, rows, columns, gain in (
                    ("queries", self.planes, keys.shape[1], 0.2),
                    ("slots", self.planes, POINTS, 0.1),
                    ("shape", 3, self.planes, 0.1),
                )
            )
            logits += by_slot + layer("own", self.planes, 0.3)(hidden) + contract(queries, keys)
            weights = jnp.exp(_bounded(logits := materialize(logits), 25.0))
            weights = materialize(weights / _over_points(weights)[:, None])
            prior = (1 - freedom * nn.sigmoid(tilt + 2)) * base[0, 1:, None]
            planes = fit_planes(weights, y, x, z, 0.1 * jnp.exp(_bounded(ridge, 5.0)), prior)

            misses = z - read_planes(planes, y, x)
            misses = materialize(_contrast(misses, z + 2 + jnp.abs(misses)))
            misfit = 3 * jnp.sqrt(_over_points(weights * misses**2) + 1e-3)
            context += layer("planes", self.width, 0.5)(_describe(planes), misfit)
            if turn + 1 < self.rounds:
                found = misses, jnp.abs(misses), 2 * jnp.sqrt(weights + 1e-4)
                state += layer("misses", self.point_width)(*found)

        # Carried far beyond its points, a plane could pass through zero.
        values = 1 + read_planes(planes, *(OFFSETS / spacing))
        values = jnp.clip(values, 0.6 * (1 + z.min(0)), 2 * (1 + z.max(0)))
        values *= jnp.exp(0.1 * freedom * _bounded(shift, 6.0))[:, None]
        measured = take(maps.pixels, window_positions(cells, maps.pixels.shape, extent)) / level
        depth, logit, context = _Pixels(name="pixels")(context, values, weights, measured, looks)
        return depth / level, logit, context
