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
    from dcjax.data.inspection import inspect
    from dcjax.data.packing import pack
    from dcjax.data.projecting import project_folder
    from dcjax.errors import InputError
    from dcjax.evaluation.metrics import depth_metrics
    from dcjax.evaluation.proxy import proxy_scores
    from dcjax.geometry.calibration import project
    from dcjax.geometry.calibration_files import read_calibration
    from dcjax.geometry.point_files import read_points
    from dcjax.inference.completing import complete_files
    from dcjax.inference.export import export
    from dcjax.inference.model_folder import load

_HOMES = {
    "InputError": "errors",
    "complete_files": "inference.completing",
    "depth_metrics": "evaluation.metrics",
    "export": "inference.export",
    "inspect": "data.inspection",
    "load": "inference.model_folder",
    "pack": "data.packing",
    "project": "geometry.calibration",
    "project_folder": "data.projecting",
    "proxy_scores": "evaluation.proxy",
    "read_calibration": "geometry.calibration_files",
    "read_depth": "data.depth_files",
    "read_image": "data.images",
    "read_points": "geometry.point_files",
    "train": "config.job",
    "write_depth": "data.depth_files",
}
__all__ = [
    "InputError",
    "complete_files",
    "config",
    "depth_metrics",
    "export",
    "inspect",
    "load",
    "methods",
    "networks",
    "pack",
    "project",
    "project_folder",
    "proxy_scores",
    "read_calibration",
    "read_depth",
    "read_image",
    "read_points",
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
