"""From `config.data.source`, `.target` and `.eval` to sources of frames."""

import dataclasses
from pathlib import Path

from ml_collections import ConfigDict

from dcjax.data import sparsifiers
from dcjax.data.cache import CachedSource
from dcjax.data.carla import is_carla, open_carla
from dcjax.data.file_source import FileSource
from dcjax.data.folder import is_folder, open_folder
from dcjax.data.kitti import is_kitti, open_kitti
from dcjax.data.simulated import SimulatedSource
from dcjax.data.source import Source
from dcjax.data.vkitti import is_vkitti, open_vkitti
from dcjax.errors import InputError
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

# What to get for each layout, and where.
LAYOUTS = {
    "auto": "a folder with rgb/ and sparse/, or KITTI, Virtual KITTI or CARLA as downloaded",
    "folder": "a folder with rgb/, sparse/ and, for labels, depth/",
    "kitti": (
        "KITTI depth completion: data_depth_velodyne.zip, data_depth_annotated.zip and "
        "data_depth_selection.zip from "
        "https://www.cvlibs.net/datasets/kitti/eval_depth.php?benchmark=depth_completion, and "
        "for training the synced drives of https://www.cvlibs.net/datasets/kitti/raw_data.php"
    ),
    "vkitti": (
        "Virtual KITTI: vkitti_2.0.3_rgb.tar and vkitti_2.0.3_depth.tar (or those of 1.3.1) from "
        "https://europe.naverlabs.com/research/computer-vision/proxy-virtual-worlds-vkitti-2/"
    ),
    "carla": "SynthProj's CARLA zips, linked from https://github.com/alopezgit/project-adapt",
}


def is_set(settings: ConfigDict) -> bool:
    return bool(settings.root or settings.simulator.frames)


def require(data: ConfigDict, roles: list[str]) -> None:
    """Says in one message what to download for every role that has no data."""
    if lacking := [role for role in roles if not is_set(data[role])]:
        lines = (
            f"\n  --config.data.{role}.root=DIR for {LAYOUTS[data[role].layout]}"
            for role in lacking
        )
        raise InputError(f"this config needs data. Unpack it and pass{''.join(lines)}")


def _layout(root: Path, layout: str) -> str:
    if not root.is_dir():
        raise InputError(f"{root}: no such folder; expected {LAYOUTS[layout]}")
    tests = {"folder": is_folder, "kitti": is_kitti, "vkitti": is_vkitti, "carla": is_carla}
    found = [name for name, test in tests.items() if test(root)]
    if layout in found or (layout != "auto" and not found):
        return layout  # Its reader names what is missing.
    # Only a plain folder may stand in for a named data set: were KITTI taken for the synthetic
    # source that it shares a folder with, the job would train on real labels.
    if found[:1] == ["folder"] or (layout == "auto" and len(found) == 1):
        return found[0]
    hint = f"; it holds {' and '.join(found)}, so set the layout if that is meant" if found else ""
    raise InputError(f"{root}: expected {LAYOUTS[layout]}{hint}")


def open_files(settings: ConfigDict, *, labels: bool) -> FileSource:
    """Opens `settings.root`. Without `labels` or a sparsifier, no label file is even listed."""
    root, dense = Path(settings.root).expanduser(), bool(settings.sparsifier.pattern)
    layout, labels = _layout(root, settings.layout), labels or dense
    if layout == "folder":
        source = open_folder(
            root, settings.encoding, labels=labels, images=settings.images, dense=dense
        )
    elif layout == "kitti":
        raw = Path(settings.raw_root).expanduser() if settings.raw_root else None
        source = open_kitti(root, settings.split, labels=labels, images=settings.images, raw=raw)
    elif not dense:
        raise InputError(f"{root}: has only dense depth, so it needs a sparsifier")
    elif layout == "vkitti":
        source = open_vkitti(root, scene20=settings.scene20)
    else:
        source = open_carla(root, settings.split)
    if labels and not any(files.depth for files in source.frames):
        raise InputError(f"{root}: none of its {len(source)} frames has a label")
    return source


def _simulated(settings: ConfigDict, role: str, labels: bool) -> Source:
    rig = Rig(
        Camera(settings.size, settings.focal, settings.horizon),
        LOOKS[settings.look],
        LIDARS[settings.lidar],
        settings.mounts,
        settings.calibration_error,
        settings.label_sweeps,
    )
    return SimulatedSource(rig, settings.frames, settings.seed, role, labels)


def _open(data: ConfigDict, role: str, labels: bool) -> Source:
    settings = data[role]
    if not settings.root:
        return _simulated(settings.simulator, role, labels or bool(settings.sparsifier.pattern))
    try:
        return open_files(settings, labels=labels)
    except InputError as error:
        raise InputError(f"config.data.{role}: {error}") from error


def _without_images(source: FileSource) -> FileSource:
    """For borrowing masks, which needs only the sparse files decoded."""
    frames = [files._replace(rgb=None, depth=None) for files in source.frames]
    return dataclasses.replace(source, frames=frames)


def _sparsifier(settings: ConfigDict, target: Source | None) -> sparsifiers.Sparsifier | None:
    if not settings.pattern:
        return None
    if settings.pattern == "beams":
        pattern = sparsifiers.beams(LIDARS[settings.lidar])
    elif settings.pattern == "random":
        pattern = sparsifiers.random_points(settings.points)
    elif target is None:
        raise InputError("only config.data.source can borrow masks, and only from a target")
    else:
        pattern = sparsifiers.borrowed_masks(target)
    options = ("artefacts", "mounts", "focal", "max_range", "label_window")
    return sparsifiers.Sparsifier(pattern, **{name: settings[name] for name in options})


def open_sources(
    data: ConfigDict, labels: dict[str, bool]
) -> tuple[dict[str, Source], sparsifiers.Sparsifier | None]:
    """Opens the roles in `labels`, which says whether each needs them.

    Returns:
        The sources by role, and the sparsifier that training applies to "source".
    """
    require(data, list(labels))
    sources = {role: _open(data, role, labelled) for role, labelled in labels.items()}
    for role in sources.keys() - {"source"}:
        if fixed := _sparsifier(data[role].sparsifier, None):
            sources[role] = sparsifiers.SparsifiedSource(sources[role], fixed, labels[role])
    cached: dict[str, Source] = {
        role: CachedSource(source, int(data.cache_gb * 1e9)) for role, source in sources.items()
    }
    # Files are quick to read for their mask alone; anything else is better rendered only once.
    target, lender = sources.get("target"), cached.get("target")
    if data.source.sparsifier.pattern == "masks" and isinstance(target, FileSource):
        lender = _without_images(target)
    return cached, _sparsifier(data.source.sparsifier, lender)
