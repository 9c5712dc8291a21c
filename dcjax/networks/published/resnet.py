"""ResNet's basic block and stage, as GuideNet and NLSPN use them."""

import functools
from collections.abc import Callable

import flax.linen as nn
from jax import Array

from dcjax.ops.activations import relu
from dcjax.ops.convolution import Conv
from dcjax.ops.normalisation import batch_norm


class BasicBlock(nn.Module):
    """Two convolutions beside a shortcut. It returns their sum before the last ReLU."""

    features: int
    stride: int
    kernel_init: Callable[..., Array]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        conv = functools.partial(Conv, self.features, use_bias=False, kernel_init=self.kernel_init)
        y = relu(batch_norm(conv(stride=self.stride, name="conv1")(x), "bn1", train))
        y = batch_norm(conv(name="conv2")(y), "bn2", train)
        if self.stride > 1:
            x = conv((1, 1), self.stride, name="downsample.0")(x)
            x = batch_norm(x, "downsample.1", train)
        return x + y


class ResNetStage(nn.Module):
    """`blocks` basic blocks, of which the first has the stride."""

    features: int
    blocks: int
    stride: int
    kernel_init: Callable[..., Array]

    @nn.compact
    def __call__(self, x: Array, train: bool) -> Array:
        for index in range(self.blocks):
            stride = 1 if index else self.stride
            block = BasicBlock(self.features, stride, self.kernel_init, name=str(index))
            x = relu(block(x, train))
        return x
