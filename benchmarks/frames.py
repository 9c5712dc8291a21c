"""Simulated frames as the files of KITTI and of CARLA, for benchmarks that bring no data."""

from pathlib import Path

import dcjax
from dcjax.io.files import write_atomically
from dcjax.io.images import encode_png
from dcjax.workflows.sources import simulated


def _write(folder: Path, files: dict[str, tuple], number: int) -> None:
    for part, (array, encoding) in files.items():
        path = folder / part / f"{number:06}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        if encoding:
            dcjax.write_depth(path, array * (array < 250), encoding)
        else:
            write_atomically(path, encode_png(array))


def kitti_like(folder: Path, count: int) -> Path:
    """A plain folder of 352x1216 frames with labels."""
    settings = dcjax.config.base_config().data.source.simulator
    settings.update(frames=count, size=(352, 1216), horizon=152.0)
    for number, (_, rgb, sparse, depth, *_) in enumerate(simulated(settings, "source", True)):
        maps = {"sparse": (sparse, "kitti"), "depth": (depth, "kitti")}
        _write(folder, {"rgb": (rgb, "")} | maps, number)
    return folder


def carla_like(folder: Path, count: int) -> Path:
    """An episode of 1392x1392 views, in SynthProj's layout."""
    settings = dcjax.config.base_config().data.source.simulator
    settings.update(frames=count, size=(1392, 1392), focal=696.0, horizon=696.0, label_sweeps=0)
    for number, frame in enumerate(simulated(settings, "source", True)):
        views = dict.fromkeys(["CentralDepth", "LidDepth"], (frame.depth, "carla"))
        _write(folder / "episode", {"CentralRGB": (frame.rgb, "")} | views, number)
    return folder
