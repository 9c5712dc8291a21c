"""Depth completion in JAX for people with few or no depth labels.

Depth is float32 metres along the optical axis, 0 is missing, and arrays are NHWC. Names load on
first use, so importing this package does not start JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dcjax import config as config
    from dcjax import methods as methods
    from dcjax import networks as networks
    from dcjax.data.source import Frame as Frame
    from dcjax.data.source import Source as Source
    from dcjax.errors import InputError as InputError
    from dcjax.evaluation.metrics import depth_metrics as depth_metrics
    from dcjax.evaluation.proxy import proxy_scores as proxy_scores
    from dcjax.geometry.calibration import project as project
    from dcjax.io.calibration import read_calibration as read_calibration
    from dcjax.io.depth import read_depth as read_depth
    from dcjax.io.depth import write_depth as write_depth
    from dcjax.io.images import read_image as read_image
    from dcjax.io.points import read_points as read_points
    from dcjax.models.folder import load as load
    from dcjax.workflows.compare import compare as compare
    from dcjax.workflows.complete import complete_files as complete_files
    from dcjax.workflows.complete_bag import complete_bag as complete_bag
    from dcjax.workflows.export import export as export
    from dcjax.workflows.frames import open_bag as open_bag
    from dcjax.workflows.frames import read_frames as read_frames
    from dcjax.workflows.inspect import inspect as inspect
    from dcjax.workflows.pack import pack as pack
    from dcjax.workflows.project import project_bag as project_bag
    from dcjax.workflows.project import project_folder as project_folder
    from dcjax.workflows.seeds import train_seeds as train_seeds
    from dcjax.workflows.train import train as train

_HOMES = {
    "open_bag": "workflows.frames",
    "project_bag": "workflows.project",
    "read_frames": "workflows.frames",
    "Frame": "data.source",
    "Source": "data.source",
    "InputError": "errors",
    "compare": "workflows.compare",
    "complete_bag": "workflows.complete_bag",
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
    "train_seeds": "workflows.seeds",
    "write_depth": "io.depth",
}
__all__ = [*_HOMES, "config", "methods", "networks"]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"dcjax.{_HOMES[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"dcjax.{name}")
    raise AttributeError(f"module 'dcjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
