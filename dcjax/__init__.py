"""Depth completion in JAX for people with few or no depth labels.

Depth is float32 metres along the optical axis, 0 is missing, and arrays are NHWC. Names load on
first use, so importing this package does not start JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcjax import config, methods, networks
    from dcjax.config.job import train
    from dcjax.data.depth_files import read_depth, write_depth
    from dcjax.data.images import read_image
    from dcjax.errors import InputError
    from dcjax.evaluation.metrics import depth_metrics
    from dcjax.inference.model_folder import load

_HOMES = {
    "InputError": "errors",
    "depth_metrics": "evaluation.metrics",
    "load": "inference.model_folder",
    "read_depth": "data.depth_files",
    "read_image": "data.images",
    "train": "config.job",
    "write_depth": "data.depth_files",
}
__all__ = [
    "InputError",
    "config",
    "depth_metrics",
    "load",
    "methods",
    "networks",
    "read_depth",
    "read_image",
    "train",
    "write_depth",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"dcjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"dcjax.{name}")
    raise AttributeError(f"module 'dcjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
