"""Operations on stacks of a few planes, which are the first axis of an array.

A CPU is fastest when it takes the planes one by one, and an ONNX file takes them all at once.
"""

import functools
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.ops import onnx_forms
from dcjax.ops.onnx_forms import exported_as
from dcjax.ops.platforms import materialize


@exported_as(lambda combine, planes: combine.reduce(planes, 0))
def reduce_planes(combine: jnp.ufunc, planes: Array) -> Array:
    """Reduces the first axis with a function such as `jnp.add` or `jnp.minimum`."""
    return functools.reduce(combine, jnp.unstack(planes))


def first_match(planes: Array, value: Array) -> Array:
    """The number of the first plane that equals `value`, at each position."""
    numbers = np.arange(len(planes), dtype=np.int32).reshape(-1, *[1] * value.ndim)
    return reduce_planes(jnp.minimum, jnp.where(planes == value, numbers, len(planes)))


@exported_as(lambda first, second: jnp.abs(first - second).sum(0))
def distance(first: Array, second: Array) -> Array:
    """The sum of the absolute differences between the planes of two stacks."""
    pairs = zip(jnp.unstack(first), jnp.unstack(second), strict=True)
    return functools.reduce(jnp.add, (jnp.abs(a - b) for a, b in pairs))


@exported_as(lambda function, stacks: [function(jnp.concatenate(stacks))])
def map_stacks(function: Callable[[Array], Array], stacks: Sequence[Array]) -> list[Array]:
    """Applies an elementwise function to stacks that the caller will then concatenate."""
    return [*map(function, stacks)]


@exported_as(onnx_forms.corners)
def corners(x: Array) -> Array:
    """The four pixels of each 2x2 block of x (N, H, W), row by row: (4, N, H / 2, W / 2)."""
    return materialize(jnp.stack([x[:, i::2, j::2] for i, j in np.ndindex(2, 2)]))


@exported_as(lambda table, index: onnx_forms.gather(table.ravel(), index))
def read(table: Array, index: Array) -> Array:
    """Reads a table of any shape at flat positions that are known to lie inside it."""
    return table.ravel().at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def take(table: Array, index: Array) -> Array:
    """`read` into memory, for values that are used more than once."""
    return materialize(read(table, index))


@exported_as(lambda planes, index: onnx_forms.gather(planes.reshape(len(planes), -1), index, 1))
def take_each(planes: Array, index: Array) -> Array:
    """Reads every plane at the same flat positions, into (planes, *index.shape)."""
    starts = np.arange(0, planes.size, planes.size // len(planes), dtype=np.int32)
    return take(planes, materialize(index) + starts.reshape(-1, *[1] * index.ndim))
