"""What the image says about whether a cell and a point lie on one surface.

All of it is differences of log colour, relative to the frame's contrast. Unlike colour itself,
those mean much the same in simulated and in real images.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from dcjax.networks.surfaces.points import Points
from dcjax.networks.surfaces.windows import inner, positions_near, window_positions
from dcjax.ops.canvas import Size, masked
from dcjax.ops.interpolation import blur, cell_means
from dcjax.ops.neighbours import divide
from dcjax.ops.onnx_forms import exported_as, gather
from dcjax.ops.platforms import materialize
from dcjax.ops.stacks import distance, map_stacks, reduce_planes, take_each

_STOPS = np.arange(1, 4, dtype=np.int32)[:, None, None]  # Quarters of the way to a point.
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T[..., None]


class ImageMaps(NamedTuple):
    """Stacks of planes. Colour is brightness and two hues.

    Attributes:
        pixels: Colour, (3, N, H, W).
        blocks: Colour, (3, N, H / 2, W / 2).
        cells: Colour, (3, N, H / 4, W / 4).
        regions: Blurred colour and the strength of texture, (4, N, H / 4, W / 4).
        crossed: Edges crossed from the top and from the left, (2, N, H / 4, W / 4).
        contrast: The mean change of colour from cell to cell, (N, 1, 1).
    """

    pixels: Array
    blocks: Array
    cells: Array
    regions: Array
    crossed: Array
    contrast: Array


def soften(x: Array) -> Array:
    """Compresses a difference of any size and sign into -2..2."""
    return 2 * x / (1.5 + jnp.abs(x))


@exported_as(lambda x, axis: gather(x, np.arange(-1, x.shape[axis] - 1, dtype="i4").clip(0), axis))
def _previous(x: Array, axis: int) -> Array:
    """Each pixel's neighbour towards the start of an axis. The first pixel is its own."""
    parts = [lax.slice_in_dim(x, 0, end, axis=axis) for end in (1, -1)]
    return materialize(jnp.concatenate(parts, axis))


def _steps(planes: Array) -> Array:
    """The change of colour from each pixel's neighbour above and on its left, (2, N, H, W)."""
    return materialize(jnp.stack([distance(planes, _previous(planes, axis)) for axis in (2, 3)]))


def map_image(rgb: Array, extent: Size = None) -> ImageMaps:
    """Prepares rgb (N, H, W, 3) in 0..1, once for all cells."""
    red, green, blue = materialize(jnp.log(materialize(jnp.moveaxis(rgb, -1, 0)) + 0.1))
    pixels = materialize(jnp.stack([(red + green + blue) / 3, red - green, blue - green]))
    blocks = materialize(cell_means(pixels, 2))
    cells = materialize(cell_means(blocks, 2))
    steps = _steps(cells)
    count = steps[0, 0].size if extent is None else extent[0] * extent[1]
    contrast = materialize(masked(reduce_planes(jnp.add, steps), extent))
    contrast = contrast.sum((1, 2), keepdims=True) / count
    gain = 1 / (contrast + 0.1)
    texture = cell_means(reduce_planes(jnp.add, _steps(blocks[:1])), 2)[None]
    blurred = blur(masked(jnp.concatenate([cells, texture, jnp.ones_like(texture)]), extent), 1.3)
    colour, texture = jnp.split(gain * blurred[:4] / blurred[4:], [3])
    regions = jnp.concatenate([colour, jnp.log(texture + 0.1)])
    # An edge counts if it stands out from the texture around it.
    steps = (gain * steps) ** 2
    edges = steps / (steps + (2 * texture + 0.3) ** 2)
    crossed = jnp.concatenate([jnp.cumsum(edges[:1], 2), jnp.cumsum(edges[1:], 3)])
    maps = gain * pixels, gain * blocks, gain * cells, regions, crossed
    return ImageMaps._make((*map(materialize, maps), contrast))


class Appearance(NamedTuple):
    """The look of some cells and of their points.

    Attributes:
        pairs: Cues for each cell and point, each (any, POINTS, cells).
        own: Cues for each cell alone, each (any, cells).
        pixels: The colour in the cell's window, (3, PIXELS, cells).
        colours: That at each point and then a little way towards it, (6, POINTS, cells).
    """

    pairs: list[Array]
    own: list[Array]
    pixels: Array
    colours: Array


def compare(maps: ImageMaps, cells: Array, points: Points, extent: Size) -> Appearance:
    """Compares each of these cells with its points, and with the image on the way to them."""
    width = maps.cells.shape[3]
    row, column = divide(cells, width)
    rows, columns = divide(points.row, 2)[0], divide(points.column, 2)[0]
    ends = rows * width + columns
    here, region, start = (
        take_each(x, cells[None]) for x in (maps.cells, maps.regions, maps.crossed)
    )
    there = take_each(maps.blocks, points.row * (2 * width) + points.column)
    theirs, end = take_each(maps.regions, ends), take_each(maps.crossed, ends)

    def stops(first: Array, last: Array) -> Array:
        return divide(4 * first + 2 + _STOPS * (last - first), 4)[0]

    way = take_each(maps.cells, stops(row, rows) * width + stops(column, columns))
    from_here, from_there = (distance(way, x[:, None]) for x in (here, there))
    # Edges are summed along the two paths that go first down or first across.
    turns = take_each(maps.crossed, jnp.stack([rows * width + column, row * width + columns]))
    from_start = np.eye(2, dtype=bool)[..., None, None]  # By direction and path.
    paths = distance(turns, jnp.where(from_start, start[:, None], end[:, None]))
    change, regional = there - here, jnp.abs(theirs - region)
    pairs = [
        change[0],
        jnp.abs(change[0]),
        reduce_planes(jnp.add, jnp.abs(change[1:])),
        regional[0],
        regional[1] + regional[2],
        regional[3],
        reduce_planes(jnp.add, from_here) / 3,
        reduce_planes(jnp.add, from_there) / 3,
        reduce_planes(jnp.add, jnp.minimum(from_here, from_there)) / 2,
        reduce_planes(jnp.minimum, paths),
        reduce_planes(jnp.maximum, paths) / 2,
    ]
    beside = positions_near(cells, maps.cells.shape[1:], 1, _AROUND, extent)
    around = take_each(maps.cells, beside) - here
    pixels = take_each(maps.pixels, window_positions(cells, maps.pixels.shape[1:], extent))
    own = [around[0], reduce_planes(jnp.add, jnp.abs(around[1:])), inner(pixels[0]) - here[0]]
    own += [region[3], distance(region[:3], here)]
    cues = map_stacks(soften, [x[None] for x in pairs]), map_stacks(soften, own)
    return Appearance(*cues, pixels, jnp.concatenate([there, way[:, 0]]))
