"""From `config.data.source`, `.target` and `.eval` to sources of frames."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from dcjax.data import sparsifiers
from dcjax.data.cache import CachedSource
from dcjax.data.source import ListedSource, Source
from dcjax.data.splits import Joined, Subset
from dcjax.datasets.assorted import AssortedSource
from dcjax.datasets.file_source import FileSource
from dcjax.datasets.nyu import to_protocol_size
from dcjax.datasets.registry import LAYOUTS, comes_with_input, open_data
from dcjax.datasets.simulated import SimulatedSource
from dcjax.datasets.tfds import TfdsSource
from dcjax.errors import InputError, naming
from dcjax.io.rig_file import read_rig
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig
from dcjax.workflows.matching import match_sensors
from dcjax.workflows.splitting import choose_shots, hold_out, without_trained_labels

_FILE_SETTINGS = "layout", "encoding", "split", "raw_root", "images", "scene20"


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


def _is_sparsified(settings: ConfigDict) -> bool:
    keeps = settings.sparsifier.keep_input and settings.root
    if keeps and comes_with_input(Path(settings.root).expanduser(), settings.layout):
        return False
    return bool(settings.sparsifier.pattern)


def open_files(settings: ConfigDict, *, labels: bool) -> FileSource | TfdsSource:
    """Opens `settings.root`."""
    options = {name: settings[name] for name in _FILE_SETTINGS}
    source = open_data(settings.root, labels=labels, dense=_is_sparsified(settings), **options)
    if labels and not any(source.catalogue().values()):
        raise InputError(f"{settings.root}: none of its {len(source)} frames has a label")
    return source


def simulated(settings: ConfigDict, role: str, labels: bool) -> SimulatedSource:
    """The frames that a role's `simulator` settings describe."""
    rig = Rig(
        Camera(settings.size, settings.focal, settings.horizon),
        LOOKS[settings.look],
        LIDARS[settings.lidar],
        settings.mounts,
        settings.calibration_error,
        settings.label_sweeps,
    )
    kind = AssortedSource if settings.scene == "assorted" else SimulatedSource
    return kind(rig, settings.frames, settings.seed, role, labels, settings.scene)


def _open(data: ConfigDict, role: str, labels: bool) -> ListedSource:
    settings = data[role]
    if not settings.root:
        return simulated(settings.simulator, role, labels or bool(settings.sparsifier.pattern))
    with naming(f"config.data.{role}"):
        return open_files(settings, labels=labels)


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


def _open_target(data: ConfigDict, labels: bool) -> tuple[Source, Source, Source | None]:
    """The frames to train on, the same but quick to read for their masks, and the proxy's."""
    listed = _open(data, "target", labels)
    target, proxy = with_fixed_points(listed, data.target, labels), None
    kept: Sequence[int] = range(len(target))
    if data.holdout:
        kept, proxy = hold_out(data, listed, target)
    mask_source = trained = Subset(target, kept) if proxy else target
    if isinstance(target, FileSource):
        frames = [target.frames[position]._replace(rgb=None, depth=None) for position in kept]
        mask_source = dataclasses.replace(target, frames=frames)
    return trained, mask_source, proxy


def _split_source(
    data: ConfigDict, whole: ListedSource, labels: dict[str, bool]
) -> tuple[Source, Source | None, tuple[str, ...]]:
    """The source's frames that keep their labels, the others if any, and the names of the first."""
    kept = choose_shots(data, whole)
    hidden = [position for position in range(len(whole)) if position not in kept]
    rest = None
    if hidden and "target" in labels:
        # Opened anew without labels, so that nothing downstream could read a hidden one.
        blind = _open(data, "source", labels["target"])
        rest = Subset(with_fixed_points(blind, data.source, labels["target"]), hidden)
    return Subset(whole, list(kept)), rest, tuple(kept.values())


class Sources(NamedTuple):
    """Frames by role, and what goes with them; see `Job` for these."""

    by_role: dict[str, Source]
    sparsifier: sparsifiers.Sparsifier | None
    split: tuple[str, ...] | None
    proxy: Source | None


def open_sources(data: ConfigDict, labels: dict[str, bool]) -> Sources:
    """Opens the roles in `labels`, which says whether each needs them."""
    few_shot = data.few_shot.shots or data.few_shot.fraction
    target_is_optional = few_shot and not (data.holdout or data.match_target or is_set(data.target))
    require(data, [role for role in labels if role != "target" or not target_is_optional])
    whole = _open(data, "source", True)
    sources: dict[str, Source] = {"source": whole}
    mask_source = proxy = split = None
    if "target" in labels and is_set(data.target):
        sources["target"], mask_source, proxy = _open_target(data, labels["target"])
    if "eval" in labels:
        scored = _open(data, "eval", True)
        sources["eval"] = with_fixed_points(scored, data.eval, True)

    if data.match_target and mask_source and isinstance(whole, SimulatedSource):
        root = Path(data.target.root).expanduser()
        sources["source"] = match_sensors(
            whole, mask_source, read_rig(root) if data.target.root else None
        )
    elif few_shot:
        sources["source"], rest, split = _split_source(data, whole, labels)
        if "eval" in labels:
            sources["eval"] = without_trained_labels(sources["eval"], scored, whole, set(split))
        if rest:
            sources["target"] = Joined(rest, sources["target"]) if "target" in sources else rest
        elif target_is_optional and "target" in labels:
            raise InputError("every frame keeps its label; add others by config.data.target.root")

    cached: dict[str, Source] = {
        role: CachedSource(sources[role], int(data.cache_gb * 1e9)) for role in labels
    }
    if not isinstance(mask_source, FileSource):  # Anything else is better made only once.
        mask_source = cached.get("target")
    return Sources(cached, _sparsifier(data.source, mask_source), split, proxy)
