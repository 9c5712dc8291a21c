"""Chooses the measured points that each cell looks at, at any density.

Points are looked up by blocks of 2x2 pixels, which are numbered like cells.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.networks.losses import masked_mean
from dcjax.networks.surfaces.windows import positions_near, take
from dcjax.ops.interpolation import window_max
from dcjax.ops.neighbours import closest_points
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import shift

# Probes lie on three rings around a cell, as (down, across) in units of the points' spacing.
_RINGS = (1.3, 4, 0.0), (2.8, 6, 0.0), (5.0, 6, 0.5)  # Radius, count and phase.
_TURNS = np.concatenate([r * np.exp(2j * np.pi * (np.arange(n) + p) / n) for r, n, p in _RINGS])
_PROBES = np.float32([_TURNS.real, _TURNS.imag])[..., None]
POINTS = 4 + len(_TURNS)
# Half of the outer probes take the nearest surface's point around the one that they find. Where a
# LiDAR sees through an object, its points would otherwise be easy to miss among the background's.
_PREFERS_FRONT = np.int32(np.arange(len(_TURNS)) % 2 * (np.abs(_TURNS) > 2))[:, None]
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


def _front_blocks(inverse: Array, blocks: Array) -> Array:
    """For each block of (N, h, w), that of the nearest surface's point within two blocks."""
    for axis in 2, 1:
        others = [[shift(x, step, axis) for x in (inverse, blocks)] for step in (-2, -1, 1, 2)]
        for other, block in others:
            is_nearer = other > _IN_FRONT * inverse
            inverse, blocks = (
                jnp.where(is_nearer, other, inverse),
                jnp.where(is_nearer, block, blocks),
            )
        inverse, blocks = materialize(inverse), materialize(blocks)
    return blocks


def map_points(inverse: Array) -> PointMaps:
    """Searches the inverse depths (N, H, W), in which 0 is missing, once for all cells."""
    best, phase = inverse[:, ::2, ::2], jnp.zeros((), jnp.int32)
    for number in 1, 2, 3:
        other = inverse[:, number // 2 :: 2, number % 2 :: 2]
        best, phase = jnp.maximum(best, other), jnp.where(other > best, number, phase)
    best = materialize(best)

    down, across, exists = map(materialize, closest_points(best > 0))
    own = jnp.arange(best.size, dtype=jnp.int32).reshape(best.shape)
    blocks = own + down * best.shape[2] + across
    squares = jnp.where(exists, down * down + across * across, 2**30)
    closest, squared = blocks[0], squares[0]
    for block, square in zip(blocks[1:], squares[1:], strict=True):
        closest, squared = jnp.where(square < squared, block, closest), jnp.minimum(square, squared)

    # Each of a cell's four blocks looks outwards, so no point is found twice.
    blocks = jnp.where(exists, blocks, -1)
    quadrants = jnp.stack([blocks[q, :, q // 2 :: 2, q % 2 :: 2] for q in range(4)])
    # The usual distance is a geometric mean over cells with points all round, so not the sky's.
    squared = 4.0 * materialize(squared)[:, ::2, ::2]
    enclosed = (quadrants[0] | quadrants[1] | quadrants[2] | quadrants[3]) >= 0
    usual = jnp.exp(masked_mean(jnp.log(squared + 1), enclosed, (1, 2)))[:, None, None]
    spacing = jnp.sqrt(_LEAST_SPACING**2 + usual + 0.36 * jnp.minimum(squared, 1e8))
    hidden = best / (window_max(best, 1, 3) + 1e-9)
    closest = jnp.stack([closest, take(_front_blocks(best, own), materialize(closest))])
    corners = [best[:, i::2, j::2] for i, j in np.ndindex(2, 2)]
    greatest = functools.reduce(jnp.maximum, corners)
    least = functools.reduce(jnp.minimum, (jnp.where(x > 0, x, greatest) for x in corners))
    maps = best, phase, hidden, quadrants, closest, jnp.stack([greatest, least]), spacing
    return PointMaps(inverse, *map(materialize, maps))


def look_around(maps: PointMaps, cells: Array) -> Array:
    """The `extremes` of the 5x5 cells around each of these, (50, cells)."""
    positions = positions_near(cells, maps.spacing.shape, 1, _AROUND)
    return jnp.concatenate([take(plane, positions) for plane in maps.extremes])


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


def choose_points(maps: PointMaps, cells: Array) -> Points:
    """Takes the closest point in each quadrant of these cells, and the closest to each probe.

    The quadrants' points enclose the cell. The probes spread with the spacing, so they reach
    along scan lines and around holes, where the nearest neighbours would all lie side by side.
    """
    _, height, width = maps.inverse.shape
    row, column = (2 * x for x in jnp.divmod(cells, width // 2))
    top, reach = row - row % height, take(maps.spacing, cells) / 2
    probe_row = jnp.clip(row + 1 + reach * _PROBES[0], top, top + height - 1).astype(jnp.int32)
    probe_column = jnp.clip(column + 1 + reach * _PROBES[1], 0, width - 1).astype(jnp.int32)
    probes = probe_row * width + probe_column + maps.inverse.size * _PREFERS_FRONT
    quadrants = take(maps.quadrants, cells + maps.spacing.size * np.arange(4)[:, None])
    blocks = jnp.concatenate([quadrants, take(maps.closest, probes)])
    found = blocks >= 0
    blocks = materialize(jnp.where(found, blocks, take(maps.closest, row * width + column)))

    rows, columns = map(materialize, jnp.divmod(blocks, width))
    phase = take(maps.phase, blocks)
    return Points(
        rows,
        columns,
        materialize(2.0 * (rows - row) + (phase >> 1) - 1.5),
        materialize(2.0 * (columns - column) + (phase & 1) - 1.5),
        jnp.maximum(take(maps.inverse, blocks), 1e-6),  # A frame may have no points.
        take(maps.hidden, blocks),
        jnp.float32(found),
        materialize(sum(jnp.float32(blocks == other) for other in blocks)),
    )
