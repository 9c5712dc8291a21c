"""Depth completion in JAX for people with few or no depth labels.

Depth is float32 metres along the optical axis, 0 is missing, and arrays are NHWC. Names load on
first use, so importing this package does not start JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcjax import config, methods, networks
    from dcjax.data.source import Frame, Source
    from dcjax.errors import InputError
    from dcjax.evaluation.metrics import depth_metrics
    from dcjax.evaluation.proxy import proxy_scores
    from dcjax.geometry.calibration import project
    from dcjax.io.calibration import read_calibration
    from dcjax.io.depth import read_depth, write_depth
    from dcjax.io.images import read_image
    from dcjax.io.points import read_points
    from dcjax.models.folder import load
    from dcjax.workflows.complete import complete_files
    from dcjax.workflows.export import export
    from dcjax.workflows.frames import open_bag, read_frames
    from dcjax.workflows.inspect import inspect
    from dcjax.workflows.pack import pack
    from dcjax.workflows.project import project_bag, project_folder
    from dcjax.workflows.train import train

_HOMES = {
    "open_bag": "workflows.frames",
    "project_bag": "workflows.project",
    "read_frames": "workflows.frames",
    "Frame": "data.source",
    "Source": "data.source",
    "InputError": "errors",
    "complete_files": "workflows.complete",
    "depth_metrics": "evaluation.metrics",
    "export": "workflows.export",
    "inspect": "workflows.inspect",
    "load": "models.folder",
    "pack": "workflows.pack",
    "project": "geometry.calibration",
    "project_folder": "workflows.project",
    "proxy_scores": "evaluation.proxy",
    "read_calibration": "io.calibration",
    "read_depth": "io.depth",
    "read_image": "io.images",
    "read_points": "io.points",
    "train": "workflows.train",
    "write_depth": "io.depth",
}
__all__ = [
    "Frame",
    "InputError",
    "Source",
    "complete_files",
    "config",
    "depth_metrics",
    "export",
    "inspect",
    "load",
    "methods",
    "networks",
    "open_bag",
    "pack",
    "project",
    "project_bag",
    "project_folder",
    "proxy_scores",
    "read_calibration",
    "read_depth",
    "read_frames",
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
