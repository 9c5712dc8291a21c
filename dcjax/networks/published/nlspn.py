"""NLSPN (Park et al., ECCV 2020): a ResNet U-Net whose depth is refined by propagation."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dcjax.networks.base import Network, Prediction, Tree
from dcjax.networks.losses import absolute, masked_mean
from dcjax.networks.published.imagenet import imagenet_variables
from dcjax.networks.published.propagation import Propagation
from dcjax.networks.published.resnet import ResNetStage
from dcjax.ops.activations import relu
from dcjax.ops.convolution import TORCH_KERNEL_INIT, Conv
from dcjax.ops.normalisation import batch_norm
from dcjax.ops.precision import layer_dtype

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3)}
_RESNET_INIT = nn.initializers.variance_scaling(2, "fan_out", "normal")
_conv = functools.partial(Conv, kernel_init=TORCH_KERNEL_INIT)


def _leaky(x: Array) -> Array:
    return relu(x, 0.2)


def _join(x: Array, skip: Array) -> Array:
    """Concatenates, after trimming the row or column that halving an odd size added."""
    return jnp.concatenate([x[:, : skip.shape[1], : skip.shape[2]], skip], -1)


def _biased(x: Array, features: int, name: str, exact: bool = True) -> Array:
    """A convolution with PyTorch's initial weights and bias."""
    bound = (9 * x.shape[-1]) ** -0.5

    def bias_init(key: Array, shape: tuple[int]) -> Array:
        return jax.random.uniform(key, shape, minval=-bound, maxval=bound)

    return _conv(features, bias_init=bias_init, exact=exact, name=f"{name}.0")(x)


class Nlspn(Network):
    """26,231,779 parameters, or 16,123,619 with ResNet-18.

    The side outputs are the depth before propagation and the network's own confidence.

    Attributes:
        resnet: 34 or 18.
        legacy: Reads confidence one grid step, and depth two, beyond the learned offset, as the
            released weights need. Otherwise those are none and one, the authors' current default.
        preserve_input: Writes the measured points back before each step of propagation.
        max_depth: Where the loss clamps depth, in metres: 90 for KITTI and 10 for NYUv2.
    """

    resnet: int = 34
    legacy: bool = False
    preserve_input: bool = False
    max_depth: float = 90.0

    @nn.compact
    def __call__(self, rgb: Array, sparse: Array, *, train: bool) -> Prediction:
        def layer(x: Array, features: int, name: str, stride: int = 1, up: bool = False) -> Array:
            x = _conv(features, stride=stride, transposed=up, use_bias=False, name=f"{name}.0")(x)
            return _leaky(batch_norm(x, f"{name}.1", train))

        colour = _biased((rgb - _MEAN) / _DEVIATION, 48, "conv1_rgb")
        stem = _leaky(_join(colour, _biased(sparse[..., None], 16, "conv1_dep")))
        # In mixed precision, only the head that gives depth reads the stem in float32.
        x, skips = stem.astype(layer_dtype(stem.shape[-1])), []
        for level, blocks in enumerate(_BLOCKS[self.resnet]):
            name, stride = f"conv{level + 2}", 2 if level else 1
            skips.append(
                x := ResNetStage(64 << level, blocks, stride, _RESNET_INIT, name=name)(x, train)
            )
        x = layer(x, 512, "conv6", 2)
        for number, features in ((5, 256), (4, 128), (3, 64), (2, 64)):
            x = _join(layer(x, features, f"dec{number}", 2, up=True), skips.pop())

        def head(name: str, hidden: int, outputs: int, exact: bool = False) -> Array:
            both = _join(layer(x, hidden, f"{name}_dec1"), stem)
            return jnp.float32(_biased(both, outputs, f"{name}_dec0", exact))

        initial = _leaky(head("id", 64, 1, exact=True))[..., 0]
        confidence = nn.sigmoid(head("cf", 32, 1))[..., 0]
        propagate = Propagation(self.legacy, self.preserve_input, name="prop_layer")
        depth = propagate(initial, head("gd", 64, 8), confidence, sparse)
        return Prediction(relu(depth), (initial, confidence), x)

    @nn.nowrap
    def pretrained_variables(self, source: str) -> Tree:
        return imagenet_variables(self, self.resnet, source)

    @nn.nowrap
    def loss(self, prediction: Prediction, truth: Array, epoch: Array) -> Array:
        """Absolute plus squared error, averaged per image and then over the batch."""
        error = jnp.minimum(prediction.depth, self.max_depth) - jnp.minimum(truth, self.max_depth)
        return masked_mean(absolute(error) + error**2, truth > 1e-4, (1, 2)).mean()
