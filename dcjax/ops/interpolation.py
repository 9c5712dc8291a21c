"""Classical interpolations of a sparse map, for a network to choose between.

All work on (N, H, W) maps in which 0 marks a pixel without a point, and all scale with their
input. They are sums of shifted copies: exact in float32 on any device, and fused by XLA.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops import onnx_forms
from dcjax.ops.onnx_forms import exported_as
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import average_pool, pad_to_multiple, total, upsample

_SAME_SURFACE = 1.1  # Points within this ratio of each other count as one surface.


def _shifts(x: Array, radius: int, axis: int) -> list[Array]:
    widths = [(radius, radius) if a == axis else (0, 0) for a in range(x.ndim)]
    padded, size = jnp.pad(materialize(x), widths), x.shape[axis]
    return [lax.slice_in_dim(padded, i, i + size, axis=axis) for i in range(2 * radius + 1)]


def _filter(x: Array, taps: np.ndarray, axis: int) -> Array:
    terms = zip(_shifts(x, len(taps) // 2, axis), taps.tolist(), strict=True)
    return total(shifted * tap for shifted, tap in terms)


@exported_as(onnx_forms.convolve)
def _convolve(x: Array, taps: np.ndarray) -> Array:
    return _filter(_filter(x, taps, x.ndim - 1), taps, x.ndim - 2)


@exported_as(onnx_forms.cell_means)
def cell_means(x: Array, cell: int) -> Array:
    """The means of non-overlapping cells of x (..., H, W)."""
    means = average_pool(x.reshape(-1, *x.shape[-2:]), cell)
    return means.reshape(*x.shape[:-2], *means.shape[1:])


@exported_as(onnx_forms.enlarge)
def enlarge(x: Array, factor: int) -> Array:
    """Enlarges x (N, H, W) bilinearly."""
    return upsample(x, factor)


@exported_as(onnx_forms.window_max)
def window_max(x: Array, rows: int, columns: int) -> Array:
    """The largest value within `rows` up or down and `columns` left or right; x is not negative."""
    for axis, radius in ((2, columns), (1, rows)):
        x = functools.reduce(jnp.maximum, _shifts(x, radius, axis))
    return materialize(x)


def _gaussian(sigma: float, reach: float = 2.5) -> np.ndarray:
    offsets = np.arange(-int(reach * sigma), int(reach * sigma) + 1)
    return np.exp(-0.5 * (offsets / sigma) ** 2)


def blur(x: Array, sigma: float, reach: float = 2.5) -> Array:
    """A Gaussian blur of x (..., H, W) out to `reach` sigmas, which reads 0 outside."""
    taps = _gaussian(sigma, reach) / _gaussian(sigma, reach).sum()
    return materialize(_convolve(x, taps))


def _weighted_mean(values: Array, taps: np.ndarray, prior: Array, floor: float = 1e-3) -> Array:
    """Normalised convolution. Where the points weigh less than `floor`, `prior` takes over."""
    summed, weight = (_convolve(x, taps) for x in (values, jnp.sign(values)))
    return (summed + floor * prior) / (weight + floor)


def _fill(values: Array) -> Array:
    """A smooth value everywhere, from a pyramid in which each finer level outweighs the last."""
    count, height, width = values.shape
    levels = [jnp.concatenate([values, jnp.sign(values)])]
    while len(levels) < 2 or max(levels[-1].shape[1:]) > 1:
        levels.append(cell_means(pad_to_multiple(levels[-1], 4), 4))
    filled = levels.pop() + 1e-9  # A frame without points comes out as 1.
    for level in reversed(levels[1:]):
        filled = level + 1e-3 * enlarge(filled, 4)[:, : level.shape[1], : level.shape[2]]
    filled = blur(filled, 1.0)
    return enlarge(filled[:count] / filled[count:], 4)[:, :height, :width]


def _plane(values: Array, sigma: float, prior: Array) -> Array:
    """A weighted least-squares plane through the points around each pixel, read at that pixel."""
    taps = _gaussian(sigma)
    offsets = np.arange(len(taps)) - len(taps) // 2

    def moments(x: Array, order: int) -> dict[tuple[int, int], Array]:
        across = [_filter(x, taps * offsets**j, 2) for j in range(order + 1)]
        return {
            (i, j): _filter(across[j], taps * offsets**i, 1)
            for j in range(order + 1)
            for i in range(order + 1 - j)
        }

    w, v = moments(jnp.sign(values), 2), moments(values, 1)
    floor, ridge = 1e-3, 0.05  # The ridge flattens a slope that points in one line leave open.
    weight = w[0, 0] + floor
    y, x, mean = w[1, 0] / weight, w[0, 1] / weight, (v[0, 0] + floor * prior) / weight
    yy, xx = w[2, 0] / weight - y * y + ridge, w[0, 2] / weight - x * x + ridge
    xy = w[1, 1] / weight - x * y
    vy, vx = v[1, 0] / weight - mean * y, v[0, 1] / weight - mean * x
    slopes = y * (vy * xx - vx * xy) + x * (vx * yy - vy * xy)
    # Carried far beyond its points, a plane could pass through zero.
    return jnp.clip(mean - slopes / (xx * yy - xy * xy), 0.7 * mean, 1.4 * mean)


def _inverse(x: Array) -> Array:
    return jnp.where(x > 0, 1 / jnp.where(x > 0, x, 1), 0)


class Interpolations(NamedTuple):
    """Dense, positive interpolations of depth, each (N, H, W) metres."""

    smooth: Array  # A wide Gaussian mean, and further from any point a wider one.
    plane: Array  # Exact on roads and walls.
    front_plane: Array  # The same without points that may be seen through something nearer.
    back: Array  # The mean of the furthest surface alone.
    closest_point: Array  # Nearly the nearest neighbour.
    nearest: Array  # The least depth in a small window,
    nearest_beside: Array  # in a wide one,
    nearest_above: Array  # and in a tall one.
    furthest: Array  # The greatest depth in a small window,
    furthest_around: Array  # and in a large one.


def interpolate(sparse: Array, far: Array | None = None) -> Interpolations:
    """Interpolates the depth between the points of sparse (N, H, W) metres, in ten ways.

    Where no point is close, all fall back on the dense depth `far`, by default a smooth one.
    """
    inverse = _inverse(sparse)  # Linear in the pixel position on any plane.
    smooth = _weighted_mean(sparse, _gaussian(3.0), _fill(sparse) if far is None else far)
    front = inverse * (inverse * _SAME_SURFACE > window_max(inverse, 2, 4))
    back = sparse * (sparse * _SAME_SURFACE > window_max(sparse, 2, 4))
    extremes = [
        *(_inverse(window_max(inverse, *radii)) for radii in ((2, 2), (2, 6), (6, 4))),
        *(window_max(sparse, *radii) for radii in ((3, 3), (7, 10))),
    ]
    return Interpolations(
        smooth,
        1 / _plane(inverse, 2.0, 1 / smooth),
        1 / _plane(front, 2.5, 1 / smooth),
        _weighted_mean(back, _gaussian(2.0), smooth),
        _weighted_mean(sparse, np.exp(-1.5 * np.abs(np.arange(-4, 5))), smooth, floor=1e-5),
        *(jnp.where(extreme > 0, extreme, smooth) for extreme in extremes),
    )
