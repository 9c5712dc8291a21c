"""PyTorch state dicts as the variables of networks whose modules have the same names."""

from collections.abc import Mapping
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util

from dcjax.io.weights import Tensors, check_tensors
from dcjax.networks.base import Network, Tree

# By a tensor's key in the state dict: the path of its variable, and that variable's shape.
Layout = Mapping[str, tuple[tuple[str, ...], tuple[int, ...]]]

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}


def torch_name(path: tuple[str, ...]) -> str:
    """The state dict's key for the variable at (collection, module, ..., leaf)."""
    return ".".join([*path[1:-1], _LEAVES.get(path[-1], path[-1])])


def torch_layout(network: Network) -> Layout:
    """Where each tensor of a state dict belongs in the network's variables."""
    shapes = traverse_util.flatten_dict(jax.eval_shape(network.random_variables, jax.random.key(0)))
    return {torch_name(path): (path, leaf.shape) for path, leaf in shapes.items()}


def from_torch(file: Path, tensors: Tensors, layout: Layout) -> Tree:
    """Checks the tensors read from `file` against `layout`, and returns them as Flax variables."""

    def torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape

    tensors = {key: x for key, x in tensors.items() if not key.endswith("num_batches_tracked")}
    check_tensors(file, tensors, {key: torch_shape(shape) for key, (_, shape) in layout.items()})
    arrays = {path: np.asarray(tensors[key], np.float32) for key, (path, _) in layout.items()}
    return traverse_util.unflatten_dict(
        {path: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for path, x in arrays.items()}
    )
