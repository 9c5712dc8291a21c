"""Keeps a frozen encoder's features of training images, which would cost more than the step."""

import functools
import hashlib
from collections.abc import Callable

import jax
import numpy as np

from dcjax.data.source import Frame
from dcjax.networks import Network
from dcjax.networks.base import Tree
from dcjax.ops.style import unit_rgb
from dcjax.runtime import compiler_options


def cached_encoder(
    network: Network, variables: Tree, budget: float
) -> Callable[[Frame], np.ndarray]:
    """Returns a function from a frame to `network.encode` of its image, as float16.

    It remembers images by their content, up to `budget` bytes of features. That pays only if they
    recur unchanged, so without random crops, flips or colour changes.
    """
    kept: dict[bytes, np.ndarray] = {}
    variables = jax.device_put(variables, jax.local_devices()[0])

    @functools.partial(jax.jit, compiler_options=compiler_options())
    def encode(variables: Tree, rgb: jax.Array) -> jax.Array:
        features = network.apply(variables, unit_rgb(rgb[None]), method="encode")
        return jax.numpy.float16(features)[0]

    def features_of(frame: Frame) -> np.ndarray:
        if (key := hashlib.sha256(frame.rgb.tobytes()).digest()) in kept:
            return kept[key]
        features = np.asarray(encode(variables, frame.rgb))
        if len(kept) * features.nbytes < budget:
            kept[key] = features
        return features

    return features_of
