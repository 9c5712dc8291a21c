"""ImageNet weights for the ResNet stages of NLSPN."""

import re

from dcjax.io.weights import find_weights, read_checkpoint
from dcjax.networks.base import Network, Tree
from dcjax.networks.torch_weights import from_torch, torch_layout

_REPOSITORIES = {34: "timm/resnet34.tv_in1k", 18: "timm/resnet18.a1_in1k"}


def imagenet_variables(network: Network, depth: int, source: str) -> Tree:
    """Reads `conv2` to `conv5` from a torchvision or timm ResNet with `depth` layers."""
    file = find_weights(source, _REPOSITORIES[depth])
    layout = {
        f"layer{int(key[4]) - 1}{key[5:]}": variable
        for key, variable in torch_layout(network).items()
        if re.match(r"conv[2-5]\.", key)
    }
    stages = {key: x for key, x in read_checkpoint(file).items() if key.startswith("layer")}
    return from_torch(file, stages, layout)
