"""What the image says about whether a cell and a point lie on one surface.

All of it is differences of log colour, relative to the frame's contrast. Unlike colour itself,
those mean much the same in simulated and in real images.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.networks.surfaces.points import Points
from dcjax.networks.surfaces.windows import inner, positions_near, take, window_positions
from dcjax.ops.interpolation import blur
from dcjax.ops.platforms import materialize
from dcjax.ops.resampling import total

_STOPS = 0.25, 0.5, 0.75  # The shares of the way to a point at which colour is read.
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T[..., None]


class ImageMaps(NamedTuple):
    """Lists of planes. Colour is brightness and two hues.

    Attributes:
        pixels: Colour, (N, H, W).
        blocks: Colour, (N, H / 2, W / 2).
        cells: Colour, (N, H / 4, W / 4).
        regions: Blurred colour and the strength of texture, (N, H / 4, W / 4).
        crossed: Edges crossed from the top and from the left, (N, H / 4, W / 4).
        contrast: The mean change of colour from cell to cell, (N, 1, 1).
    """

    pixels: list[Array]
    blocks: list[Array]
    cells: list[Array]
    regions: list[Array]
    crossed: list[Array]
    contrast: Array


def _halve(x: Array) -> Array:
    return materialize(total(x[:, i::2, j::2] for i in (0, 1) for j in (0, 1)) / 4)


def unlikeness(first: Sequence[Array], second: Sequence[Array]) -> Array:
    return total(jnp.abs(a - b) for a, b in zip(first, second, strict=True))


def soften(x: Array) -> Array:
    """Compresses a difference of any size and sign into -2..2."""
    return 2 * x / (1.5 + jnp.abs(x))


def _steps(planes: Sequence[Array]) -> list[Array]:
    """The change of colour from each pixel's neighbour above, and from that on its left."""
    above = [jnp.concatenate([x[:, :1], x[:, :-1]], 1) for x in planes]
    left = [jnp.concatenate([x[:, :, :1], x[:, :, :-1]], 2) for x in planes]
    return [materialize(unlikeness(planes, before)) for before in (above, left)]


def map_image(rgb: Array) -> ImageMaps:
    """Prepares rgb (N, H, W, 3) in 0..1, once for all cells."""
    red, green, blue = (materialize(jnp.log(materialize(rgb[..., i]) + 0.1)) for i in range(3))
    pixels = [(red + green + blue) / 3, red - green, blue - green]
    blocks = [_halve(x) for x in pixels]
    cells = [_halve(x) for x in blocks]
    steps = _steps(cells)
    contrast = materialize(steps[0] + steps[1]).mean((1, 2), keepdims=True)
    gain = 1 / (contrast + 0.1)
    weight = blur(jnp.ones_like(cells[0][:1]), 1.3)
    texture = blur(_halve(total(_steps(blocks[:1]))), 1.3) / weight
    regions = [*(gain * blur(x, 1.3) / weight for x in cells), jnp.log(gain * texture + 0.1)]
    # An edge counts if it stands out from the texture around it.
    edges = [step**2 / (step**2 + (2 * texture + 0.3 / gain) ** 2) for step in steps]
    crossed = [jnp.cumsum(x, axis) for axis, x in enumerate(edges, 1)]
    scaled = ([gain * x for x in planes] for planes in (pixels, blocks, cells))
    pixels, blocks, cells, regions, crossed = (
        [*map(materialize, planes)] for planes in (*scaled, regions, crossed)
    )
    return ImageMaps(pixels, blocks, cells, regions, crossed, contrast)


class Appearance(NamedTuple):
    """The look of some cells and of their points.

    Attributes:
        pairs: Cues for each cell and point, each (POINTS, cells).
        own: Cues for each cell alone, each (any, cells).
        pixels: The colour in the cell's window, three times (PIXELS, cells).
        colours: That at each point and then a little way towards it, six times (POINTS, cells).
    """

    pairs: list[Array]
    own: list[Array]
    pixels: list[Array]
    colours: list[Array]


def compare(maps: ImageMaps, cells: Array, points: Points) -> Appearance:
    """Compares each of these cells with its points, and with the image on the way to them."""
    width = maps.cells[0].shape[2]
    row, column = jnp.divmod(cells, width)
    rows, columns = points.row >> 1, points.column >> 1

    def read(planes: list[Array], index: Array) -> list[Array]:
        index = materialize(index)
        return [take(plane, index) for plane in planes]

    here, there = read(maps.cells, cells), read(maps.blocks, points.row * 2 * width + points.column)
    region, theirs = read(maps.regions, cells), read(maps.regions, rows * width + columns)
    way = [
        read(
            maps.cells,
            jnp.int32(row + 0.5 + share * (rows - row)) * width
            + jnp.int32(column + 0.5 + share * (columns - column)),
        )
        for share in _STOPS
    ]
    from_here, from_there = ([unlikeness(stop, end) for stop in way] for end in (here, there))
    # Edges are summed along the two paths that go first down or first across.
    start, end = read(maps.crossed, cells), read(maps.crossed, rows * width + columns)
    paths = []
    for corner, (vertical, level) in (
        (rows * width + column, (start[0], end[1])),
        (row * width + columns, (end[0], start[1])),
    ):
        paths.append(unlikeness(read(maps.crossed, corner), (vertical, level)))

    pairs = [
        there[0] - here[0],
        jnp.abs(there[0] - here[0]),
        unlikeness(there[1:], here[1:]),
        jnp.abs(theirs[0] - region[0]),
        unlikeness(theirs[1:3], region[1:3]),
        jnp.abs(theirs[3] - region[3]),
        total(from_here) / 3,
        total(from_there) / 3,
        total(map(jnp.minimum, from_here, from_there)) / 2,
        jnp.minimum(*paths),
        jnp.maximum(*paths) / 2,
    ]
    around = read(maps.cells, positions_near(cells, maps.cells[0].shape, 1, _AROUND))
    pixels = read(maps.pixels, window_positions(cells, maps.pixels[0].shape))
    own = [around[0] - here[0], unlikeness(around[1:], here[1:]), inner(pixels[0]) - here[0]]
    own += [region[3][None], unlikeness(region[:3], here)[None]]
    return Appearance([*map(soften, pairs)], [*map(soften, own)], pixels, [*there, *way[0]])
