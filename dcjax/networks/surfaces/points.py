"""Chooses the measured points that each cell looks at, at any density.

Points are looked up by blocks of 2x2 pixels, which are numbered like cells.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.networks.losses import masked_mean
from dcjax.networks.surfaces.windows import positions_near
from dcjax.ops.canvas import Size
from dcjax.ops.interpolation import window_max
from dcjax.ops.neighbours import closest_points, divide
from dcjax.ops.onnx_forms import exported_as
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import shift, total
from dcjax.ops.stacks import corners, first_match, reduce_planes, take, take_each

# Probes lie on three rings around a cell, as (down, across) in units of the points' spacing.
_RINGS = (1.3, 4, 0.0), (2.8, 6, 0.0), (5.0, 6, 0.5)  # Radius, count and phase.
_TURNS = np.concatenate([r * np.exp(2j * np.pi * (np.arange(n) + p) / n) for r, n, p in _RINGS])
_PROBES = np.round([_TURNS.real, _TURNS.imag], 6).astype(np.float32)[..., None]
POINTS = 4 + len(_TURNS)
# Half of the outer probes take the nearest surface's point around the one that they find. Where a
# LiDAR sees through an object, its points would otherwise be easy to miss among the background's.
_PREFERS_FRONT = (np.arange(len(_TURNS), dtype=np.int32) % 2 * (np.abs(_TURNS) > 2))[:, None]
_AROUND = np.indices((5, 5), np.int32).reshape(2, -1, 1) - 2
# A nearer surface, and not just a slope. At a round ratio, depths in millimetres would often tie.
_IN_FRONT = 1.050013
_LEAST_SPACING = 2.0  # Pixels. Closer probes would find the same points.


class PointMaps(NamedTuple):
    """What is known of the points at each block, (N, H / 2, W / 2) unless it says otherwise.

    Attributes:
        pixels: The inverse depths that were searched, (N, H, W).
        inverse: The inverse depth of the block's nearest point, or 0.
        phase: Which of the block's four pixels that point is in.
        hidden: How far it lies behind the nearest point around it, as a ratio of inverse depths.
        quadrants: The block of the closest point in each quadrant, or -1; (4, N, H / 4, W / 4).
        closest: The block of the closest point in any direction, and then that of the nearest
            surface's point around it; (2, N, H / 2, W / 2).
        extremes: Each cell's greatest and least inverse depth, or 0; (2, N, H / 4, W / 4).
        spacing: Pixels that stand for the gap between the points there; (N, H / 4, W / 4).
    """

    pixels: Array
    inverse: Array
    phase: Array
    hidden: Array
    quadrants: Array
    closest: Array
    extremes: Array
    spacing: Array


def _step_to_front(inverse: Array, axis: int) -> tuple[Array, Array]:
    """The nearest surface within two blocks along an axis: its inverse depth and the step to it."""
    front, steps = inverse, jnp.zeros((), jnp.int32)
    for step in -2, -1, 1, 2:
        other = shift(inverse, step, axis)
        is_nearer = other > _IN_FRONT * front
        front, steps = jnp.where(is_nearer, other, front), jnp.where(is_nearer, step, steps)
    return materialize(front), materialize(steps)


def _front_blocks(inverse: Array, blocks: Array) -> Array:
    """For each of these blocks of (N, h, w), that of the nearest surface's point around it."""
    in_rows, across = _step_to_front(inverse, 2)
    blocks += inverse.shape[2] * take(_step_to_front(in_rows, 1)[1], blocks)
    return blocks + take(across, blocks)


def map_points(inverse: Array) -> PointMaps:
    """Searches the inverse depths (N, H, W), in which 0 is missing, once for all cells."""
    pixels = corners(inverse)
    best = materialize(reduce_planes(jnp.maximum, pixels))

    down, across, exists = map(materialize, closest_points(best > 0))
    own = jnp.arange(best.size, dtype=jnp.int32).reshape(best.shape)
    blocks = materialize(own + down * best.shape[2] + across)
    squares = materialize(jnp.where(exists, down * down + across * across, 2**30))
    squared = materialize(reduce_planes(jnp.minimum, squares))
    closest = take(blocks, own + best.size * first_match(squares, squared))
    closest = jnp.stack([closest, _front_blocks(best, closest)])

    # Each of a cell's four blocks looks outwards, so no point is found twice.
    blocks = jnp.where(exists, blocks, -1)
    quadrants = jnp.concatenate([blocks[q : q + 1, :, q // 2 :: 2, q % 2 :: 2] for q in range(4)])
    # The usual distance is a geometric mean over cells with points all round, so not the sky's.
    squared = 4.0 * squared[:, ::2, ::2]
    enclosed = reduce_planes(jnp.minimum, quadrants) >= 0
    usual = jnp.exp(masked_mean(jnp.log(squared + 1), enclosed, (1, 2)))[:, None, None]
    # Whole hundredths add up exactly, so that devices agree about the blocks that probes fall in.
    hundredths = jnp.round(100 * (_LEAST_SPACING**2 + usual)) + 36 * jnp.minimum(squared, 1e8)
    spacing = 0.1 * jnp.sqrt(hundredths)
    hidden = best / (window_max(best, 1, 3) + 1e-9)
    four = corners(best)
    greatest = reduce_planes(jnp.maximum, four)
    extremes = jnp.stack(
        [greatest, reduce_planes(jnp.minimum, jnp.where(four > 0, four, greatest))]
    )
    maps = best, first_match(pixels, best), hidden, quadrants, closest, extremes, spacing
    return PointMaps(inverse, *map(materialize, maps))


def look_around(maps: PointMaps, cells: Array, extent: Size) -> Array:
    """The `extremes` of the 5x5 cells around each of these, (50, cells)."""
    positions = positions_near(cells, maps.spacing.shape, 1, _AROUND, extent)
    return take_each(maps.extremes, positions).reshape(-1, len(cells))


class Points(NamedTuple):
    """The points that some cells look at, each array (POINTS, cells).

    Attributes:
        row, column: Of the block that holds the point, with rows counted through the batch.
        down, across: Pixels from the middle of the cell to the point.
        inverse: Its inverse depth.
        hidden: As in `PointMaps`.
        found: 0 where a quadrant is empty and the closest point stands in, and otherwise 1.
        repeats: How many of the cell's points are this one.
    """

    row: Array
    column: Array
    down: Array
    across: Array
    inverse: Array
    hidden: Array
    found: Array
    repeats: Array


def _count_by_arithmetic(blocks: Array) -> Array:
    """ONNX runtimes compare and convert integers slowly, but fuse operations on floats."""
    blocks = jnp.float32(blocks)
    return jnp.maximum(1 - jnp.abs(blocks[:, None] - blocks), 0).sum(0)


@exported_as(_count_by_arithmetic)
def _count_repeats(blocks: Array) -> Array:
    return materialize(total(jnp.float32(blocks == other) for other in blocks))


def choose_points(maps: PointMaps, cells: Array, extent: Size = None) -> Points:
    """Takes the closest point in each quadrant of these cells, and the closest to each probe.

    The quadrants' points enclose the cell. The probes spread with the spacing, so they reach
    along scan lines and around holes, where the nearest neighbours would all lie side by side.
    """
    width = maps.inverse.shape[2]
    row, column = (2 * x for x in divide(cells, width // 2))
    steps = jnp.int32(jnp.floor(take(maps.spacing, cells) * (_PROBES / 2))) + 1
    probes = positions_near(cells, maps.inverse.shape, 2, steps, extent)
    probes += maps.inverse.size * _PREFERS_FRONT
    quadrants = take_each(maps.quadrants, cells)
    blocks = jnp.concatenate([quadrants, take(maps.closest, probes)])
    found = blocks >= 0
    blocks = materialize(jnp.where(found, blocks, take(maps.closest, row * width + column)))

    rows, columns = map(materialize, divide(blocks, width))
    lower, right = divide(take(maps.phase, blocks), 2)
    return Points(
        rows,
        columns,
        materialize(2 * (rows - row) + lower - 1.5),
        materialize(2 * (columns - column) + right - 1.5),
        jnp.maximum(take(maps.inverse, blocks), 1e-6),  # A frame may have no points.
        take(maps.hidden, blocks),
        jnp.float32(found),
        _count_repeats(blocks),
    )
