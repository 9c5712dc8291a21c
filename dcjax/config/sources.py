"""From `config.data.source`, `.target` and `.eval` to sources of frames."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from dcjax.console import say
from dcjax.data import sparsifiers
from dcjax.data.cache import CachedSource
from dcjax.data.carla import is_carla, open_carla
from dcjax.data.file_source import FileSource
from dcjax.data.folder import has_input, is_folder, open_folder
from dcjax.data.kitti import is_kitti, open_kitti
from dcjax.data.nyu import is_nyu, open_nyu, to_protocol_size
from dcjax.data.simulated import SimulatedSource
from dcjax.data.source import ListedSource, Source
from dcjax.data.splits import Joined, Subset, few_shot_split, sequence
from dcjax.data.tfds import TfdsSource, is_tfds
from dcjax.data.vkitti import is_vkitti, open_vkitti
from dcjax.errors import InputError
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

# What to get for each layout, and where.
LAYOUTS = {
    "auto": "a folder with rgb/ and sparse/, or KITTI, Virtual KITTI, CARLA or NYUv2 as downloaded",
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
    "nyu": (
        "NYUv2 as .h5 files: nyudepthv2.tar.gz, linked from "
        "https://github.com/fangchangma/sparse-to-dense.pytorch; or as tensorflow-datasets "
        "prepared it; or as a folder with rgb/ and depth/"
    ),
    "tfds": "a set with image and depth that tensorflow-datasets prepared as ArrayRecord",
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
    # These two search below the root, so they come second.
    found = found or [name for name, test in (("tfds", is_tfds), ("nyu", is_nyu)) if test(root)]
    if layout in found or (layout != "auto" and not found):
        return layout  # Its reader names what is missing.
    # Only a container may stand in for a named data set: were KITTI taken for the synthetic source
    # that it shares a folder with, the job would train on real labels.
    if found[:1] == ["folder"] or (layout == "auto" and len(found) == 1) or found == ["tfds"]:
        return found[0]
    hint = f"; it holds {' and '.join(found)}, so set the layout if that is meant" if found else ""
    raise InputError(f"{root}: expected {LAYOUTS[layout]}{hint}")


def _is_sparsified(settings: ConfigDict) -> bool:
    if settings.sparsifier.keep_input and settings.root:
        root = Path(settings.root).expanduser()
        layout = _layout(root, settings.layout)
        if layout == "kitti" or (layout == "folder" and has_input(root)):
            return False
    return bool(settings.sparsifier.pattern)


def open_files(settings: ConfigDict, *, labels: bool) -> FileSource | TfdsSource:
    """Opens `settings.root`. Without `labels` or a sparsifier, no label file is even listed."""
    root, dense = Path(settings.root).expanduser(), _is_sparsified(settings)
    layout, labels = _layout(root, settings.layout), labels or dense
    if layout == "folder":
        source = open_folder(
            root, settings.encoding, labels=labels, images=settings.images, dense=dense
        )
    elif layout == "kitti":
        raw = Path(settings.raw_root).expanduser() if settings.raw_root else None
        source = open_kitti(root, settings.split, labels=labels, images=settings.images, raw=raw)
    elif not dense:
        raise InputError(
            f"{root}: has only dense depth, so it needs a sparsifier (to score: --nyu)"
        )
    elif layout == "tfds":
        return TfdsSource(root, settings.split, settings.encoding)
    elif layout == "nyu":
        source = open_nyu(root, settings.split)
    elif layout == "vkitti":
        source = open_vkitti(root, scene20=settings.scene20)
    else:
        source = open_carla(root, settings.split)
    if labels and not any(files.depth for files in source.frames):
        raise InputError(f"{root}: none of its {len(source)} frames has a label")
    return source


def _simulated(settings: ConfigDict, role: str, labels: bool) -> ListedSource:
    rig = Rig(
        Camera(settings.size, settings.focal, settings.horizon),
        LOOKS[settings.look],
        LIDARS[settings.lidar],
        settings.mounts,
        settings.calibration_error,
        settings.label_sweeps,
    )
    return SimulatedSource(rig, settings.frames, settings.seed, role, labels, settings.scene)


def _open(data: ConfigDict, role: str, labels: bool) -> ListedSource:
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


def _sparsifier(data: ConfigDict, target: Source | None) -> sparsifiers.Sparsifier | None:
    if not _is_sparsified(data):
        return None
    settings = data.sparsifier
    if settings.pattern == "beams":
        pattern = sparsifiers.beams(LIDARS[settings.lidar])
    elif settings.pattern in ("random", "nyu"):
        pattern = sparsifiers.random_points(settings.points)
    elif target is None:
        raise InputError("only config.data.source can borrow masks, and only from a target")
    else:
        pattern = sparsifiers.borrowed_masks(target)
    names = "artefacts", "mounts", "focal", "max_range", "label_window"
    resize = to_protocol_size if settings.pattern == "nyu" else None
    return sparsifiers.Sparsifier(
        pattern, **{name: settings[name] for name in names}, resize=resize
    )


def with_fixed_points(source: Source, settings: ConfigDict, labels: bool) -> Source:
    """`source`, with one draw of its sparsifier for each frame if it has a sparsifier."""
    sparsifier = _sparsifier(settings, None)
    return sparsifiers.SparsifiedSource(source, sparsifier, labels) if sparsifier else source


def _choose_shots(data: ConfigDict, source: ListedSource) -> dict[int, str]:
    """The positions and names of the source's frames that keep their labels."""
    catalogue, settings = source.catalogue(), data.few_shot
    if settings.shots and isinstance(source, TfdsSource):
        raise InputError(
            f"{data.source.root}: tensorflow-datasets keeps no sequences to take shots from; "
            "use --config.data.few_shot.fraction=0.1"
        )
    names = list(catalogue)
    kept = {position: names[position] for position in few_shot_split(catalogue, **settings)}
    say(
        f"Training sees {len(kept)} of {sum(catalogue.values())} labels, from "
        f"{len(set(map(sequence, kept.values())))} folder(s); see config.data.few_shot."
    )
    return kept


class Sources(NamedTuple):
    """Frames by role, the sparsifier that training applies to "source", and any few-shot split."""

    by_role: dict[str, Source]
    sparsifier: sparsifiers.Sparsifier | None
    split: tuple[str, ...] | None


def open_sources(data: ConfigDict, labels: dict[str, bool]) -> Sources:
    """Opens the roles in `labels`, which says whether each needs them."""
    few_shot = data.few_shot.shots or data.few_shot.fraction
    roles = [role for role in labels if role != "target" or not few_shot or is_set(data.target)]
    require(data, roles)
    whole = _open(data, "source", True)
    sources: dict[str, Source] = {"source": whole}
    for role in roles[1:]:
        sources[role] = with_fixed_points(_open(data, role, labels[role]), data[role], labels[role])

    kept = _choose_shots(data, whole) if few_shot else {}
    if kept:
        sources["source"] = Subset(whole, list(kept))
    if kept and "target" in labels and len(kept) < len(whole):
        # Opened anew without labels, so that nothing downstream could read a hidden one.
        blind = with_fixed_points(
            _open(data, "source", labels["target"]), data.source, labels["target"]
        )
        rest = Subset(blind, [position for position in range(len(whole)) if position not in kept])
        sources["target"] = Joined(rest, sources["target"]) if "target" in sources else rest
    if "target" in labels and "target" not in sources:
        raise InputError(
            "every frame keeps its label; give unlabelled ones by config.data.target.root"
        )

    cached: dict[str, Source] = {
        role: CachedSource(sources[role], int(data.cache_gb * 1e9)) for role in labels
    }
    # Files are quick to read for their mask alone; anything else is better rendered only once.
    target, lender = sources.get("target"), cached.get("target")
    if data.source.sparsifier.pattern == "masks" and isinstance(target, FileSource):
        lender = _without_images(target)
    return Sources(cached, _sparsifier(data.source, lender), tuple(kept.values()) or None)
