"""From `config.data.source`, `.target` and `.eval` to sources of frames."""

from pathlib import Path

from ml_collections import ConfigDict

from dcjax.data.folder import is_folder, open_folder
from dcjax.data.kitti import is_kitti, open_kitti
from dcjax.data.simulated import SimulatedSource
from dcjax.data.source import Source
from dcjax.errors import InputError
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

_LAYOUTS = (
    "a folder with rgb/ and sparse/, or KITTI depth completion "
    "(https://www.cvlibs.net/datasets/kitti/eval_depth.php?benchmark=depth_completion)"
)


def _simulated(settings: ConfigDict, role: str, labels: bool) -> Source:
    rig = Rig(
        Camera(settings.size, settings.focal, settings.horizon),
        LOOKS[settings.look],
        LIDARS[settings.lidar],
        settings.mounts,
        settings.calibration_error,
        settings.label_sweeps,
    )
    return SimulatedSource(rig, settings.frames, settings.seed, role, labels=labels)


def is_set(settings: ConfigDict) -> bool:
    return bool(settings.root or settings.simulator.frames)


def open_source(settings: ConfigDict, role: str, *, labels: bool) -> Source:
    """Opens `config.data.<role>`. Without `labels`, no label file is even listed."""
    if not is_set(settings):
        raise InputError(f"set --config.data.{role}.root to {_LAYOUTS}")
    if not settings.root:
        return _simulated(settings.simulator, role, labels)

    root = Path(settings.root).expanduser()
    if not root.is_dir():
        raise InputError(f"{root}: no such folder (config.data.{role}.root)")
    try:
        if is_folder(root):
            source = open_folder(root, settings.encoding, labels=labels, images=settings.images)
        elif is_kitti(root):
            raw = Path(settings.raw_root).expanduser() if settings.raw_root else None
            source = open_kitti(
                root, settings.split, labels=labels, images=settings.images, raw=raw
            )
        else:
            raise InputError(f"{root}: expected {_LAYOUTS}")
        if labels and not any(files.depth for files in source.frames):
            raise InputError(f"{root}: none of its {len(source)} frames has a label")
    except InputError as error:
        raise InputError(f"config.data.{role}: {error}") from error
    return source
