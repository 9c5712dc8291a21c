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
from jax import Array, lax

from dcjax.networks.layers import pad_to_multiple, space_to_depth

Shape = tuple[int, ...]
_RUN = 2048  # Pixels per matrix product; the fastest of 512 to 8192 with 32 channels.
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
    )


def _forward(x: Array, kernel: Array, window: Window) -> Array:
    return _slide(x, kernel, window.padding, window.stride, window.dilation)


def _xla_input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    x = jax.ShapeDtypeStruct(shape, dy.dtype)
    return jax.linear_transpose(lambda x: _forward(x, kernel, window), x)(dy)[0]


def _xla_kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    kernel = jax.ShapeDtypeStruct((*window.size, x.shape[-1], dy.shape[-1]), dy.dtype)
    return jax.linear_transpose(lambda kernel: _forward(x, kernel, window), kernel)(dy)[0]


def _cpu_input_gradient(dy: Array, kernel: Array, window: Window, shape: Shape) -> Array:
    """A sub-pixel convolution: each of the stride x stride output phases is a group of channels."""
    stride, (batch, height, width, channels) = window.stride, shape
    if stride > 1 and window.dilation > 1:
        return _xla_input_gradient(dy, kernel, window, shape)
    # Zero taps in front make the padding a whole number of strides, and zero taps behind the size.
    front = [-before % stride for before, _ in window.padding]
    zeros = [(n, -(n + size) % stride) for n, size in zip(front, window.size, strict=True)]
    kernel = jnp.pad(kernel, [*zeros, (0, 0), (0, 0)])
    rows, columns = kernel.shape[0] // stride, kernel.shape[1] // stride
    kernel = kernel.reshape(rows, stride, columns, stride, channels, -1)[::-1, :, ::-1]
    kernel = kernel.transpose(0, 2, 5, 1, 3, 4).reshape(rows, columns, -1, stride**2 * channels)

    cells = -(-height // stride), -(-width // stride)
    padding = []
    for axis, taps in enumerate((rows, columns)):
        shift = (window.padding[axis][0] + front[axis]) // stride
        reach = window.dilation * (taps - 1)
        padding.append((reach - shift, cells[axis] - dy.shape[1 + axis] + shift))
    dx = _slide(dy, kernel, padding, dilation=window.dilation)
    dx = dx.reshape(batch, *cells, stride, stride * channels).swapaxes(2, 3)
    return dx.reshape(batch, cells[0] * stride, cells[1] * stride, channels)[:, :height, :width]


def _cpu_kernel_gradient(x: Array, dy: Array, window: Window) -> Array:
    """Matrix products over runs of pixels that are short enough to stay in the cache.

    With both operands padded to one grid and flattened, a tap is a constant offset. Putting the
    row offsets of x and the column offsets of dy side by side gives all taps in one product, for
    3 + 3 copies with a 3x3 kernel where unfolding patches makes 9.
    """
    size, stride, dilation = window
    if stride > 1 and dilation > 1:
        return _xla_kernel_gradient(x, dy, window)
    channels, outputs = x.shape[-1], dy.shape[-1]
    # A strided convolution is an unstrided one on the input's stride x stride cells.
    x = space_to_depth(
        pad_to_multiple(jnp.pad(x, [(0, 0), *window.padding, (0, 0)]), stride), stride
    )
    rows, columns = (-(-taps // stride) for taps in size)
    batch, height, width, _ = x.shape
    dy = jnp.pad(dy, [(0, 0), (0, height - dy.shape[1]), (0, width - dy.shape[2]), (0, 0)])

    pixels = batch * height * width
    runs = -(-pixels // _RUN)
    run = -(-pixels // runs)
    down, across = (rows - 1) * dilation * width, (columns - 1) * dilation
    x = jnp.pad(x.reshape(pixels, -1), [(0, runs * run - pixels + down), (0, 0)])
    dy = jnp.pad(dy.reshape(pixels, -1), [(across, runs * run - pixels), (0, 0)])

    def add_run(index: Array, total: Array) -> Array:
        def side_by_side(array: Array, offsets: list[int]) -> Array:
            starts = (index * run + offset for offset in offsets)
            return jnp.concatenate([lax.dynamic_slice_in_dim(array, s, run) for s in starts], 1)

        left = side_by_side(x, [i * dilation * width for i in range(rows)])
        right = side_by_side(dy, [across - j * dilation for j in range(columns)])
        return total + lax.dot_general(left, right, (((0,), (0,)), ((), ())))

    total = jnp.zeros((rows * x.shape[1], columns * outputs), dy.dtype)
    total = lax.fori_loop(0, runs, add_run, total)
    total = total.reshape(rows, stride, stride, channels, columns, outputs)
    total = total.transpose(0, 1, 4, 2, 3, 5).reshape(rows * stride, -1, channels, outputs)
    return total[: size[0], : size[1]]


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
        y = apply(x, kernel, Window(self.size, self.stride, self.dilation))
        if self.use_bias:
            y += self.param("bias", self.bias_init, (self.features,))
        return y
