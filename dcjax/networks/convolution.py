"""The one convolution layer, with gradients that are fast on a CPU.

A convolution, its input gradient and its kernel gradient are the three faces of one trilinear
form, and a transposed convolution is the input gradient under another name. XLA's CPU backend
runs only the first face near the machine's limit, so there the other two are rewritten as an
ordinary convolution and as matrix products. GPUs and TPUs keep XLA's own rules.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from dcjax.networks import winograd
from dcjax.networks.layers import pad_to_multiple, space_to_depth
from dcjax.networks.precision import is_narrow, layer_dtype

Shape = tuple[int, ...]
_RUN = 1024  # Pixels per matrix product; the fastest of 256 to 8192.
CONVOLVED = "convolved"  # Marks the outputs that rematerialisation keeps.
_RUNS = 2  # Products at a time, which threads can share.
TORCH_KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")


class Window(NamedTuple):
    """How a kernel slides. Padding is PyTorch's: equal on both sides, also when strided."""

    size: tuple[int, int]
    stride: int = 1
    dilation: int = 1

    @property
    def reach(self) -> list[int]:
        """Pixels from the first tap to the last, per axis."""
        return [self.dilation * (size - 1) for size in self.size]

    @property
    def padding(self) -> list[tuple[int, int]]:
        return [(reach // 2, reach // 2) for reach in self.reach]


def _slide(
    x: Array, kernel: Array, padding: list[tuple[int, int]], stride: int = 1, dilation: int = 1
) -> Array:
    return lax.conv_general_dilated(
        x,
        kernel,
        (stride, stride),
        padding,
        rhs_dilation=(dilation, dilation),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
        # By default a TPU, or a GPU's TF32, would round the depth that such a layer handles.
        precision="highest" if is_narrow(*kernel.shape[2:]) else None,
    )


def _xla_forward(x: Array, kernel: Array, window: Window) -> Array:
    return _slide(x, kernel, window.padding, window.stride, window.dilation)


def _xla_input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    x = jax.ShapeDtypeStruct(shape, dy.dtype)
    return jax.linear_transpose(lambda x: _xla_forward(x, kernel, window), x)(dy)[0]


def _xla_kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    kernel = jax.ShapeDtypeStruct((*window.size, x.shape[-1], dy.shape[-1]), dy.dtype)
    return jax.linear_transpose(lambda kernel: _xla_forward(x, kernel, window), kernel)(dy)[0]


def _suits_winograd(window: Window, x: Array, outputs: int, least: int = 64 * 128) -> bool:
    """Its transforms pay for wide layers, and for enough pixels to outweigh the kernel's."""
    pixels, pairs = x.size // x.shape[-1], x.shape[-1] * outputs
    is_wide = min(x.shape[-1], outputs) >= 64 and pairs >= least
    return window == Window((3, 3)) and x.dtype == jnp.float32 and is_wide and pixels >= 256


def _cpu_forward(x: Array, kernel: Array, window: Window) -> Array:
    if _suits_winograd(window, x, kernel.shape[-1]):
        return winograd.convolve(x, kernel)
    return _xla_forward(x, kernel, window)


def _cpu_input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    """An ordinary convolution for each of the stride x stride phases of the input's pixels."""
    stride, (batch, height, width, channels) = window.stride, shape
    if stride > 1 and window.dilation > 1:
        return _xla_input_gradient(dy, kernel, window, shape)
    if _suits_winograd(window, dy, channels):
        return winograd.convolve(dy, kernel[::-1, ::-1].swapaxes(2, 3))
    cells = -(-height // stride), -(-width // stride)

    def phase(*offsets: int) -> Array:
        (down, top), (across, left) = [
            divmod(offset + before, stride)
            for offset, (before, _) in zip(offsets, window.padding, strict=True)
        ]
        taps = kernel[top::stride, left::stride][::-1, ::-1].swapaxes(2, 3)
        if not taps.size:
            return jnp.zeros((batch, *cells, channels), dy.dtype)
        padding = [
            (
                window.dilation * (taps.shape[axis] - 1) - shift,
                cells[axis] - dy.shape[1 + axis] + shift,
            )
            for axis, shift in enumerate((down, across))
        ]
        return _slide(dy, taps, padding, dilation=window.dilation)

    rows = [jnp.stack([phase(i, j) for j in range(stride)], 3) for i in range(stride)]
    dx = jnp.stack(rows, 2).reshape(batch, cells[0] * stride, cells[1] * stride, channels)
    return dx[:, :height, :width]


def _cpu_kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    """Matrix products over runs of pixels that are short enough to stay in the cache.

    With both operands padded to one grid and flattened, a tap is a constant offset. Putting the
    row offsets of x and the column offsets of dy side by side gives all taps in one product, for
    3 + 3 copies with a 3x3 kernel where unfolding patches makes 9.
    """
    size, stride, dilation = window
    channels, outputs = x.shape[-1], dy.shape[-1]
    if stride > 1 and dilation > 1:
        return _xla_kernel_gradient(x, dy, window)
    if _suits_winograd(window, x, outputs, least=0):
        return winograd.kernel_gradient(x, dy)
    # A strided convolution is an unstrided one on the input's stride x stride cells.
    x = jnp.pad(x, [(0, 0), *window.padding, (0, 0)])
    batch, height, width, _ = (x := space_to_depth(pad_to_multiple(x, stride), stride)).shape
    dy = jnp.pad(dy, [(0, 0), (0, height - dy.shape[1]), (0, width - dy.shape[2]), (0, 0)])
    # Each tap of x as its offset and first channel. With a stride, those of dy cannot be shared.
    shared = size[1] if stride == 1 else 1
    taps = [
        (
            dilation * (i // stride * width + j // stride),
            (i % stride * stride + j % stride) * channels,
        )
        for i, j in np.ndindex(size[0], size[1] // shared)
    ]
    across = (shared - 1) * dilation

    pixels = batch * height * width
    turns = -(-pixels // (_RUNS * _RUN))
    length = _RUNS * -(-pixels // (_RUNS * turns))
    x = jnp.pad(x.reshape(pixels, -1), [(0, turns * length - pixels + taps[-1][0]), (0, 0)])
    dy = jnp.pad(dy.reshape(pixels, -1), [(across, turns * length - pixels), (0, 0)])

    def add_runs(turn: Array, total: Array) -> Array:
        def side_by_side(array: Array, starts: list[tuple[int, int]], count: int) -> Array:
            corners = ((turn * length + offset, first) for offset, first in starts)
            parts = [lax.dynamic_slice(array, corner, (length, count)) for corner in corners]
            return jnp.concatenate(parts, 1).reshape(_RUNS, length // _RUNS, -1)

        right = side_by_side(dy, [(across - j * dilation, 0) for j in range(shared)], outputs)
        return total + jnp.einsum("rpi,rpo->rio", side_by_side(x, taps, channels), right)

    total = jnp.zeros((_RUNS, len(taps) * channels, shared * outputs), jnp.float32)
    total = lax.fori_loop(0, turns, add_runs, total).sum(0).astype(dy.dtype)
    total = total.reshape(len(taps), channels, shared, outputs).swapaxes(1, 2)
    return total.reshape(*size, channels, outputs)


@functools.partial(jax.jit, static_argnums=2)
def _forward(x: Array, kernel: Array, window: Window) -> Array:
    return lax.platform_dependent(
        x,
        kernel,
        cpu=functools.partial(_cpu_forward, window=window),
        default=functools.partial(_xla_forward, window=window),
    )


@functools.partial(jax.jit, static_argnums=(2, 3))
def _input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    return lax.platform_dependent(
        dy,
        kernel,
        cpu=functools.partial(_cpu_input_gradient, window=window, shape=shape),
        default=functools.partial(_xla_input_gradient, window=window, shape=shape),
    )


@functools.partial(jax.jit, static_argnums=2)
def _kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    return lax.platform_dependent(
        x,
        dy,
        cpu=functools.partial(_cpu_kernel_gradient, window=window),
        default=functools.partial(_xla_kernel_gradient, window=window),
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve(x: Array, kernel: Array, window: Window) -> Array:
    """Cross-correlates x (N, H, W, in) with a kernel (rows, columns, in, out)."""
    return _forward(x, kernel, window)


def _convolve_backward(window: Window, saved: tuple[Array, Array], dy: Array) -> tuple[Array, ...]:
    x, kernel = saved
    return _input_gradient(dy, kernel, window, x.shape), _kernel_gradient(x, dy, window)


convolve.defvjp(lambda x, k, window: (convolve(x, k, window), (x, k)), _convolve_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_transposed(x: Array, kernel: Array, window: Window) -> Array:
    """Enlarges x (N, H, W, in) by exactly the stride, with a kernel (rows, columns, out, in)."""
    batch, height, width, _ = x.shape
    shape = batch, height * window.stride, width * window.stride, kernel.shape[2]
    return _input_gradient(x, kernel, window, shape)


def _transposed_backward(
    window: Window, saved: tuple[Array, Array], dy: Array
) -> tuple[Array, ...]:
    x, kernel = saved
    return _forward(dy, kernel, window), _kernel_gradient(dy, x, window)


convolve_transposed.defvjp(
    lambda x, k, window: (convolve_transposed(x, k, window), (x, k)), _transposed_backward
)


class Conv(nn.Module):
    """A 2-D convolution or transposed convolution on NHWC arrays, padded as in PyTorch.

    Either kernel is PyTorch's weight with its axes permuted by (2, 3, 1, 0).
    """

    features: int
    size: tuple[int, int] = (3, 3)
    stride: int = 1
    dilation: int = 1
    transposed: bool = False
    use_bias: bool = True
    kernel_init: Callable[..., Array] = nn.initializers.he_uniform()
    bias_init: Callable[..., Array] = nn.initializers.zeros

    @nn.compact
    def __call__(self, x: Array) -> Array:
        channels = x.shape[-1], self.features
        shape = *self.size, *(channels[::-1] if self.transposed else channels)
        kernel = self.param("kernel", self.kernel_init, shape)
        apply = convolve_transposed if self.transposed else convolve
        dtype, window = layer_dtype(*channels), Window(self.size, self.stride, self.dilation)
        y = apply(x.astype(dtype), kernel.astype(dtype), window)
        if self.use_bias:
            y += self.param("bias", self.bias_init, (self.features,)).astype(dtype)
        return checkpoint_name(y, CONVOLVED)
