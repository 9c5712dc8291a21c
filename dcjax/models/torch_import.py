"""The checkpoints of the published networks' authors, as models."""

import re
from pathlib import Path

from dcjax.errors import InputError
from dcjax.io.weights import read_checkpoint
from dcjax.models.model import TrainedModel
from dcjax.networks import NETWORKS, published
from dcjax.networks.torch_weights import from_torch, torch_layout

# FusionNet's head that is never called, and NLSPN's constants.
_UNUSED = re.compile(r"depthnet\.encoder\.output_conv\..*|prop_layer\.(w|b|w_conf)")


def import_torch(name: str, checkpoint: Path) -> TrainedModel:
    """Reads an authors' checkpoint of the network called `name`. The model has no plugin."""
    names = [key for key, net in NETWORKS.items() if net.__module__.startswith(published.__name__)]
    if name not in names:
        raise InputError(f"no published network is called {name!r}; choose from {', '.join(names)}")
    tensors = {k: v for k, v in read_checkpoint(checkpoint).items() if not _UNUSED.fullmatch(k)}
    variables = from_torch(checkpoint, tensors, torch_layout(NETWORKS[name]))
    return TrainedModel(NETWORKS[name], None, {"network": variables}, {"imported": checkpoint.name})
