"""PyTorch weights as Flax variables: the authors' checkpoints, and ImageNet ResNets for NLSPN."""

import re
from pathlib import Path

import numpy as np
from flax import traverse_util

from dcjax.errors import InputError, needs_extra
from dcjax.io.weights import Tensors, check_tensors, read_checkpoint
from dcjax.models.folder import variable_shapes
from dcjax.models.model import TrainedModel
from dcjax.networks import NETWORKS, Network, Nlspn
from dcjax.networks.base import Tree

_LEAVES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# Counters, FusionNet's head that is never called, and NLSPN's constants.
_UNUSED = re.compile(
    r".*num_batches_tracked|depthnet\.encoder\.output_conv\..*|prop_layer\.(w|b|w_conf)"
)
_IMAGENET = {34: "timm/resnet34.tv_in1k", 18: "timm/resnet18.a1_in1k"}


def torch_name(path: tuple[str, ...]) -> str:
    """The state dict's key for the variable at (collection, module, ..., leaf)."""
    return ".".join([*path[1:-1], _LEAVES.get(path[-1], path[-1])])


def _convert(file: Path, tensors: Tensors, wanted: dict[str, tuple[tuple[str, ...], Tree]]) -> Tree:
    """Checks and arranges tensors; `wanted` gives each key's variable path and Flax shape."""

    def torch_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
        return (shape[3], shape[2], *shape[:2]) if len(shape) == 4 else shape

    check_tensors(
        file, tensors, {key: torch_shape(leaf.shape) for key, (_, leaf) in wanted.items()}
    )
    arrays = {path: np.asarray(tensors[key], np.float32) for key, (path, _) in wanted.items()}
    return traverse_util.unflatten_dict(
        {path: x.transpose(2, 3, 1, 0) if x.ndim == 4 else x for path, x in arrays.items()}
    )


def _wanted(network: Network) -> dict[str, tuple[tuple[str, ...], Tree]]:
    shapes = traverse_util.flatten_dict(variable_shapes(network, None)["network"])
    return {torch_name(path): (path, leaf) for path, leaf in shapes.items()}


def import_torch(name: str, checkpoint: Path) -> TrainedModel:
    """The model in an authors' checkpoint of the network called `name`. It has no plugin."""
    published = [name for name in NETWORKS if not name.startswith(("compact", "spread", "cascade"))]
    if name not in published:
        raise InputError(
            f"no published network is called {name!r}; choose from {', '.join(published)}"
        )
    tensors = {k: v for k, v in read_checkpoint(checkpoint).items() if not _UNUSED.fullmatch(k)}
    variables = _convert(checkpoint, tensors, _wanted(NETWORKS[name]))
    return TrainedModel(NETWORKS[name], None, {"network": variables}, {"imported": checkpoint.name})


def _download(repository: str) -> Path:
    with needs_extra("hub", "Fetching ImageNet weights"):
        import huggingface_hub
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "model.safetensors"))
    except OSError as error:
        raise InputError(
            f"{repository}: cannot be downloaded; give a local file ({error})"
        ) from error


def imagenet_variables(network: Nlspn, source: str) -> Tree:
    """The variables of NLSPN's four ResNet stages, from "hub" or a torchvision or timm file."""
    file = _download(_IMAGENET[network.resnet]) if source == "hub" else Path(source).expanduser()
    wanted = {
        f"layer{int(key[4]) - 1}{key[5:]}": variable
        for key, variable in _wanted(network).items()
        if re.match(r"conv[2-5]\.", key)
    }
    tensors = read_checkpoint(file)
    stages = {
        k: v for k, v in tensors.items() if k.startswith("layer") and not _UNUSED.fullmatch(k)
    }
    return _convert(file, stages, wanted)
