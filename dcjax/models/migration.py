"""Brings the variables that earlier releases stored up to date."""

from typing import Any

# Format version 2 named the input layer and the U-Net of `Compact` and `Spread`.
_RENAMED = {"DenseGeneral_0": "adapter", "_UNet_0": "backbone", "UNet_0": "backbone"}


def from_version_1(tree: Any) -> Any:
    """Renames the variables in nested dictionaries and lists, optimiser states included."""
    if isinstance(tree, list | tuple):
        return [from_version_1(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    # A user's own network may use one of these names too, but not this combination of them.
    is_ours = len(tree.keys() & _RENAMED) == 2 and tree.keys() >= {"DenseGeneral_0", "head", "bias"}
    return {_RENAMED.get(k, k) if is_ours else k: from_version_1(v) for k, v in tree.items()}
