"""Completes a frame with a `Surfaces` network, in stages that each serve a whole canvas.

XLA leaves a CPU's other cores idle during small operations, and those are most of this network. So
points and image are prepared side by side, and each core then takes a band of the frame's cells.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from PIL import Image

from dcjax.models.measurements import finish, least_depth
from dcjax.models.programs import (
    SIZE,
    Program,
    Shape,
    cores,
    for_each_canvas,
    layout,
    on_canvas,
    once,
    placeholders,
    threads,
)
from dcjax.models.support import support
from dcjax.networks.base import Tree
from dcjax.networks.surfaces.network import (
    CELLS_AT_ONCE,
    Maps,
    Surfaces,
    assemble,
    doubt_of,
    prepare_image,
    prepare_points,
)
from dcjax.networks.surfaces.windows import CELL, PIXELS
from dcjax.ops.canvas import Size, in_cells
from dcjax.ops.neighbours import divide
from dcjax.ops.platforms import materialize
from dcjax.ops.style import unit_rgb

_INTEGER = jax.ShapeDtypeStruct((), np.int32)
Windows = list[Array]  # Depth and doubt, each (PIXELS, cells).


def _points(sparse: Array) -> Any:
    return prepare_points(sparse[None])


def _image(rgb: Array, features: Array | None, sparse: Array, size: Size) -> Any:
    """The image's maps. The support goes with them because the points take longer."""
    maps = prepare_image(unit_rgb(rgb)[None], features, in_cells(size, CELL))
    return maps, support(sparse[None], size)


def _band(
    network: Surfaces, bands: int, variables: Tree, maps: Maps, size: Size, band: Array
) -> Windows:
    """The windows in one of equally high bands of the frame's cells.

    The cells follow each other without the canvas's padding, which so takes no time.
    """
    _, height, width = maps[0].spacing.shape
    extent = in_cells(size, CELL)
    count = -(-extent[0] // bands) * extent[1]
    room = -(-height // bands) * width
    step = min(room, CELLS_AT_ONCE.get(jax.default_backend(), CELLS_AT_ONCE["plain"]))

    def turn(number: Array, windows: Windows) -> Windows:
        row, column = divide(band * count + number * step + jnp.arange(step), extent[1])
        cells = materialize(jnp.minimum(row, extent[0] - 1) * width + column)
        found: Any = network.apply(variables, method=lambda x: x.head(*maps, cells, extent))
        new = map(materialize, (found[0], doubt_of(materialize(found[1]))))
        return [
            lax.dynamic_update_slice(*x, (0, number * step)) for x in zip(windows, new, strict=True)
        ]

    return lax.fori_loop(0, -(-count // step), turn, [jnp.zeros((PIXELS, room + -room % step))] * 2)


def _join(
    respectful: bool, bands: list[Windows], scale: Array, near: Array, sparse: Array, size: Size
) -> list[Array]:
    sparse, extent = sparse[None], in_cells(size, CELL)
    depth, doubt = (materialize(jnp.concatenate(x, 1)) for x in zip(*bands, strict=True))
    band, row = divide(jnp.arange(sparse.shape[1] // CELL), -(-extent[0] // len(bands)))
    starts = band * bands[0][0].shape[1] + row * extent[1]
    depth, logit = assemble(scale, depth, doubt, sparse.shape, extent, starts[None])
    depth = jnp.maximum(depth, least_depth(sparse))
    return finish(sparse, depth, materialize(jax.nn.sigmoid(logit) * near), respectful, size)


class _Stages(NamedTuple):
    points: Program
    image: Program
    band: Program
    join: Program


@for_each_canvas
def _compile(network: Surfaces, respectful: bool, key: Any, bands: int, canvas: Shape) -> _Stages:
    sparse = jax.ShapeDtypeStruct(canvas, np.float32)
    rgb = jax.ShapeDtypeStruct((*canvas, 3), np.uint8)
    shape = 1, canvas[0] // CELL, canvas[1] // CELL, network.feature_width
    features = network.encoder and jax.ShapeDtypeStruct(shape, np.float32)
    points, image = Program(_points, sparse), Program(_image, rgb, features, sparse, SIZE)
    (scale, point_maps), (image_maps, near) = points.results, image.results
    variables, maps = placeholders(key), (point_maps, *image_maps)
    band = Program(functools.partial(_band, network, bands), variables, maps, SIZE, _INTEGER)
    windows = [
        [x.update(sharding=jax.tree.leaves(variables)[0].sharding) for x in band.results]
    ] * bands
    join = Program(functools.partial(_join, respectful), windows, scale, near, sparse, SIZE)
    return _Stages(points, image, band, join)


@once
def _compile_part(network: Surfaces, name: str, key: Any) -> Program:
    """The encoder's or the adapter's program, neither of which depends on the canvas."""

    def part(module: Any, *arguments: Any) -> Array:
        return (module.encoder.encode if name == "encoder" else module.adapter)(*arguments)

    return Program(functools.partial(network.apply, method=part), *placeholders(key))


def _resize(x: np.ndarray, shape: Shape) -> np.ndarray:
    """Resizes (1, H, W, C) as `jax.image.resize` does with the method "linear"."""

    def resize(plane: np.ndarray) -> Any:
        return Image.fromarray(plane).resize((shape[2], shape[1]), Image.Resampling.BILINEAR)

    return np.stack([*threads().map(resize, np.moveaxis(x[0], -1, 0))], -1)[None]


def _features(network: Surfaces, variables: Tree, rgb: np.ndarray, canvas: Shape) -> np.ndarray:
    """The reduced features at each cell of the canvas, for rgb (H, W, 3) of whole cells."""
    encoder = network.encoder
    assert encoder is not None
    room = tuple(np.minimum(encoder.tile, np.ceil(np.divide(canvas, encoder.stride))).astype(int))

    def encode(tiles: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        _, rows, columns, _ = tiles.shape
        tiles = on_canvas(tiles, (len(tiles), *room))[:, None]
        rest = (
            on_canvas(down, room[:1]),
            on_canvas(across, room[1:]),
            np.array([rows, columns], np.int32),
        )
        program = _compile_part(network, "encoder", layout((variables, tiles[0], *rest)))
        found = threads().map(lambda tile: program(variables, tile, *rest), tiles)
        return np.concatenate([*found])[:, :rows, :columns]

    x = encoder.in_tiles(rgb[None] / np.float32(255), _resize, encode)
    count = math.prod(grid := x.shape[:3])
    padded = count + -count % (2 * encoder.max_patches)
    arguments = variables, on_canvas(x.reshape(1, 1, count, -1), (1, 1, padded)), np.float32(count)
    x = np.asarray(_compile_part(network, "adapter", layout(arguments))(*arguments))
    x = _resize(x[0, 0, :count].reshape(*grid, -1), (1, len(rgb) // CELL, rgb.shape[1] // CELL))
    return on_canvas(x, (1, canvas[0] // CELL, canvas[1] // CELL))


def complete_in_stages(
    network: Surfaces, variables: Tree, respectful: bool, rgb: np.ndarray, sparse: np.ndarray
) -> list[Array]:
    """Depth and confidence on a canvas, for uint8 rgb (H, W, 3) and clean sparse (H, W) metres."""
    bands, size, pool = cores(), np.array(sparse.shape, np.int32), threads()
    canvas, stages = _compile(network, respectful, layout(variables), bands, size=sparse.shape)
    padded = jax.device_put(on_canvas(sparse, canvas))
    points = pool.submit(stages.points, padded)
    rgb = on_canvas(rgb, tuple(size + -size % CELL), "edge")
    features = network.encoder and _features(network, variables, rgb, canvas)
    image, near = stages.image(on_canvas(rgb, canvas), features, padded, size)
    scale, point_maps = points.result()
    predict = functools.partial(stages.band, variables, (point_maps, *image), size)
    windows = [*pool.map(predict, np.arange(bands, dtype=np.int32))]
    del points, point_maps, image, features, predict  # Most of a large frame's memory.
    return stages.join(windows, scale, near, padded, size)
