"""Padding and resizing, shared by the networks."""

import functools
from collections.abc import Callable, Iterable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.ops.platforms import materialize


def pad(x: Array, widths: Sequence[tuple[int, int]], mode: str = "constant") -> Array:
    """Like `jnp.pad` with zeros or "edge", but without the empty arrays that ONNX misreads."""
    if mode == "constant":
        return jnp.pad(x, widths)
    for axis, (before, after) in enumerate(widths):
        first, last = (lax.index_in_dim(x, index, axis) for index in (0, -1))
        x = jnp.concatenate([*[first] * before, x, *[last] * after], axis)
    return x


def pad_to_multiple(x: Array, multiple: int, mode: str = "constant") -> Array:
    """Pads the bottom and right of x (N, H, W, ...), so that `[:, :H, :W]` undoes it."""
    widths = [(0, 0)] * x.ndim
    widths[1:3] = (0, -x.shape[1] % multiple), (0, -x.shape[2] % multiple)
    return pad(materialize(x), widths, mode) if np.any(widths) else x


def pad_inputs(rgb: Array, sparse: Array, multiple: int) -> tuple[Array, Array]:
    """Pads a network's inputs without inventing an image edge or a measurement."""
    return pad_to_multiple(rgb, multiple, "edge"), pad_to_multiple(sparse, multiple)


def interleave(first: Array, second: Array) -> Array:
    """Joins two batches example by example; `[0::2]` and `[1::2]` separate them again.

    Every example stays on its device, where concatenation would send half of them elsewhere.
    """
    return jnp.stack([first, second], 1).reshape(-1, *first.shape[1:])


def shift(x: Array, offset: int, axis: int) -> Array:
    """The value `offset` places further along `axis`, or 0 beyond the border."""
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = -offset, offset, 0
    return lax.pad(x, jnp.zeros((), x.dtype), padding)


def space_to_depth(x: Array, cell: int) -> Array:
    """(N, H, W, C) to (N, H / cell, W / cell, cell * cell * C)."""
    batch, height, width, channels = x.shape
    x = x.reshape(batch, height // cell, cell, width // cell, cell * channels).swapaxes(2, 3)
    return x.reshape(batch, height // cell, width // cell, -1)


def depth_to_space(x: Array, cell: int) -> Array:
    """The inverse of `space_to_depth`."""
    batch, height, width, _ = x.shape
    x = x.reshape(batch, height, width, cell, -1).swapaxes(2, 3)
    return x.reshape(batch, height * cell, width * cell, -1)


def join_planes(parts: Iterable[Array]) -> Array:
    """Joins maps (N, H, W) and stacks of maps (K, N, H, W) into one stack.

    A CPU vectorises along the last axis, so pixelwise code is fastest with the channels first.
    """
    return jnp.concatenate([materialize(x).reshape(-1, *x.shape[-3:]) for x in parts])


def to_phases(planes: Array) -> Array:
    """Splits (K, N, H, W) by each pixel's place in its 2x2 cell, into (K, 4, N, H / 2, W / 2)."""
    _, batch, height, width = planes.shape
    cells = materialize(planes).reshape(-1, batch, height // 2, 2, width // 2, 2)
    return materialize(
        cells.transpose(0, 3, 5, 1, 2, 4).reshape(-1, 4, batch, height // 2, width // 2)
    )


def from_phases(phases: Array) -> Array:
    """The inverse of `to_phases`."""
    _, _, batch, height, width = phases.shape
    cells = materialize(phases).reshape(-1, 2, 2, batch, height, width).transpose(0, 3, 4, 1, 5, 2)
    return materialize(cells.reshape(-1, batch, 2 * height, 2 * width))


def total(planes: Iterable[Array]) -> Array:
    """The sum over a short first axis, which a CPU adds many times faster than it reduces."""
    return functools.reduce(jnp.add, planes)


def _pool(x: Array, cell: int, combine: Callable[[Array, Array], Array]) -> Array:
    batch, height, width, *rest = x.shape
    x = x.reshape(batch, height // cell, cell, width // cell, cell, *rest)
    rows = functools.reduce(combine, jnp.unstack(x, axis=2))
    return functools.reduce(combine, jnp.unstack(rows, axis=3))


def average_pool(x: Array, cell: int) -> Array:
    """The means of non-overlapping cells of x (N, H, W, ...)."""
    return _pool(x, cell, jnp.add) / cell**2


def max_pool(x: Array, cell: int) -> Array:
    """The maxima of non-overlapping cells. Unlike `nn.max_pool`, its gradient needs no scatter."""
    return _pool(x, cell, lambda first, second: jnp.where(second > first, second, first))


def upsample(x: Array, factor: int = 2, *, align_corners: bool = False) -> Array:
    """Enlarges x (N, H, W, ...) bilinearly, as PyTorch's `interpolate` does.

    Each output phase is a weighted sum of three shifted copies. Unlike a gather this has a cheap
    gradient, and unlike `jax.image.resize` it is linear in the size and never rounds depth to a
    matrix unit's precision.
    """
    for axis in (2, 1):
        size = x.shape[axis]
        target = np.arange(size * factor)
        if align_corners:
            position = target * (size - 1) / (size * factor - 1)
        else:
            position = np.clip((target + 0.5) / factor - 0.5, 0, size - 1)
        offsets = position.reshape(size, factor).T - np.arange(size)
        offsets = offsets.reshape(factor, size, *[1] * (x.ndim - axis - 1)).astype(np.float32)

        padded = jnp.pad(x, [(1, 1) if a == axis else (0, 0) for a in range(x.ndim)])
        before, after = (lax.slice_in_dim(padded, i, i + size, axis=axis) for i in (0, 2))
        phases = [
            x * (1 - np.abs(t)) + before * np.maximum(-t, 0) + after * np.maximum(t, 0)
            for t in offsets
        ]
        shape = *x.shape[:axis], -1, *x.shape[axis + 1 :]
        x = jnp.stack(phases, axis + 1).reshape(shape).astype(padded.dtype)
    return x
