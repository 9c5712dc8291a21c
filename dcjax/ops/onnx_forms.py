"""Operations as single ONNX operators, for exported files.

XLA fuses many small operations into one loop, so the networks spell out pooling, blurs and sums as
shifted copies. ONNX runtimes have a kernel for each of those, and fuse little. A function that is
marked with `exported_as` is therefore traced in a second form, which gives the same result.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive

# Code that is traced inside `with writing_onnx(True)` can be converted, but JAX cannot run it.
writing_onnx = jax.make_user_context(False)
OPERATOR = Primitive("dcjax_onnx_operator")
OPERATOR.def_abstract_eval(lambda first, *_, shape, **__: ShapedArray(shape, first.dtype))


def operator(name: str, shape: Sequence[int], *inputs: Any, **attributes: Any) -> Array:
    """Applies an ONNX operator, whose result has this shape and the type of its first input."""
    return OPERATOR.bind(*inputs, name=name, shape=(*shape,), attributes=(*attributes.items(),))


def exported_as(form: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a decorator that replaces a function by `form` while an ONNX file is written."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def either(*arguments: Any, **options: Any) -> Any:
            return (form if writing_onnx.value else function)(*arguments, **options)

        return either

    return decorate


def _on_planes(name: str, x: Array, size: Sequence[int], *inputs: Any, **attributes: Any) -> Array:
    """Applies an operator for images to each plane of x (..., H, W), whose size becomes `size`."""
    planes = x.reshape(-1, 1, *x.shape[-2:])
    result = operator(name, (len(planes), 1, *size), planes, *inputs, **attributes)
    return result.reshape(*x.shape[:-2], *size)


def window_max(x: Array, rows: int, columns: int) -> Array:
    window = 2 * rows + 1, 2 * columns + 1
    return _on_planes("MaxPool", x, x.shape[-2:], kernel_shape=window, pads=(rows, columns) * 2)


def convolve(x: Array, taps: np.ndarray) -> Array:
    for shape in (1, len(taps)), (len(taps), 1):
        kernel, pads = taps.astype("f4").reshape(1, 1, *shape), (shape[0] // 2, shape[1] // 2) * 2
        x = _on_planes("Conv", x, x.shape[-2:], kernel, pads=pads)
    return x


def cell_means(x: Array, cell: int) -> Array:
    size, window = [n // cell for n in x.shape[-2:]], (cell, cell)
    return _on_planes("AveragePool", x, size, kernel_shape=window, strides=window)


def enlarge(x: Array, factor: int) -> Array:
    size, scales = [n * factor for n in x.shape[-2:]], np.array([1, 1, factor, factor], "f4")
    return _on_planes("Resize", x, size, np.zeros(8, np.float32), scales, mode="linear")


def corners(x: Array) -> Array:
    batch, height, width = x.shape
    shape = batch, 4, height // 2, width // 2
    return operator("SpaceToDepth", shape, x[:, None], blocksize=2).swapaxes(0, 1)


def gather(table: Array, index: Any, axis: int = 0) -> Array:
    shape = *table.shape[:axis], *index.shape, *table.shape[axis + 1 :]
    return operator("Gather", shape, table, index, axis=axis)


def running_max(x: Array, axis: int) -> Array:
    """Reaches four times as far back in each step, by gathering whole lines."""
    lines = jnp.moveaxis(x, axis, 0)
    for power in range(math.ceil(math.log(len(lines), 4))):
        earlier = np.arange(len(lines)) - 4**power * np.arange(4)[:, None]
        lines = gather(lines, np.int32(earlier.clip(0))).max(0)
    return jnp.moveaxis(lines, 0, axis)
