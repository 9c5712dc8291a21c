"""Reads a rig's calibration from one or more files, each of them whole or not at all.

Every reader in `READERS` sees every file. It takes the entries of its own format, if there are any,
and adds what they say to the rig's `Parts`. An entry that no reader takes is an error. To support
another format, write its reader and list it here.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.errors import InputError, naming
from dcjax.geometry import rig_check
from dcjax.geometry.calibration import Calibration
from dcjax.io.calibration import datasets, entries, kitti, plain, ros, stated, tools
from dcjax.io.calibration.parts import Parts
from dcjax.io.files import StrPath, list_files

READERS = (
    kitti.read_benchmark,
    kitti.read_raw_cameras,
    kitti.read_raw_lidar,
    ros.read_camera_info,
    ros.read_tf,
    tools.read_kalibr,
    tools.read_koide,
    tools.read_opencalib,
    tools.read_fast_livo,
    tools.read_livox,
    tools.read_autoware,
    datasets.read_nuscenes,
    datasets.read_sustech,
    datasets.read_rellis,
    plain.read_numbers,
    plain.read_keys,  # Last, as its keys also occur inside other formats.
)

Source = StrPath | Mapping[str, Any]


def _listed(sources: Source | Sequence[Source]) -> Sequence[Source]:
    return [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources


def _load(sources: Source | Sequence[Source]) -> list[entries.Entry]:
    listed = _listed(sources)
    paths = (Path(source).expanduser() for source in listed if not isinstance(source, Mapping))
    files = dict.fromkeys(file for path in paths for file in kitti.files_of(path))
    if not listed:
        raise InputError("no calibration file is given")
    return [*map(entries.load, files), *(entries.load(m) for m in listed if isinstance(m, Mapping))]


def _add(root: entries.Entry, parts: Parts) -> None:
    for reader in READERS:
        reader(root, parts)
    root.check_all_read()


def _gather(roots: list[entries.Entry], keywords: dict[str, Any], needs_lidar: bool) -> Parts:
    origin = " and ".join(dict.fromkeys(root.origin for root in roots))
    defaults = keywords.pop("defaults", {})
    parts = Parts(stated.gather(keywords, roots), needs_lidar, origin, defaults)
    for root in roots:
        _add(root, parts)
    return parts


def read_calibration(
    path: Source | Sequence[Source], camera: int | str | None = None, **statements: Any
) -> Calibration:
    """Reads the calibration of a camera and a LiDAR. docs/calibration.md lists the formats.

    Args:
        path: A file, a date's folder of KITTI raw, or a mapping with a file's keys; or a list of
            those that together describe the rig.
        camera: Which camera, if there are several. KITTI's default is 2, the left colour camera.
        **statements: What the files leave open (`lidar`, `direction`, `quaternion_order`,
            `image_type`, `camera_frame`, `translation_unit`), and what is unusual about the rig
            (`lidar_tilt`, `lidar_distance`, `scene_distance`, `left_handed`, `off_centre`).
    """
    roots = _load(path)
    calibration = _gather(roots, {"camera": camera, **statements}, needs_lidar=True).assemble()
    # A rig.json describes frames that exist, so it opens even if today's check would refuse it.
    if not any("format_version" in root.children for root in roots):
        with naming(calibration.origin):
            rig_check.check_transform(calibration.lidar_to_camera, calibration.declared)
    return calibration


def read_intrinsics(
    path: Source | Sequence[Source], camera: int | str | None = None, **statements: Any
) -> Calibration:
    """Like `read_calibration`, for a camera alone. The result's transform is the identity."""
    return _gather(_load(path), {"camera": camera, **statements}, needs_lidar=False).assemble()


def ros_calibration(
    files: Sequence[Source],
    info: Callable[[], tuple[str, Mapping[str, Any]]],
    transform: Callable[[], np.ndarray],
    **statements: Any,
) -> Calibration:
    """The calibration from `files`, if any, with whatever they lack from CameraInfo and tf.

    Args:
        files: As for `read_calibration`.
        info: Gives the topic of the camera's CameraInfo, and the message under its printed keys.
        transform: Gives the (4, 4) transform from the frame of the points to that of the camera.
        **statements: As for `read_calibration`, and `defaults`, a mapping of statements that hold
            unless the user states otherwise.
    """
    parts = _gather(_load(files) if files else [], statements, needs_lidar=True)
    origins = [parts.origin] if files else []
    if not parts.has("intrinsics"):
        topic, message = info()
        _add(entries.load(message, topic), parts)
        parts.ask("camera_frame")  # It may be meant for another camera of the same bag.
        origins.append(topic)
    if not parts.has("transform"):
        parts.link("lidar", "camera", transform(), entries.load({"tf": ""}, "tf"))
        origins.append("tf")
    parts.origin = " and ".join(origins)
    calibration = parts.assemble()
    with naming(calibration.origin):
        rig_check.check_transform(calibration.lidar_to_camera, calibration.declared)
    return calibration


def _owner(source: Source, cameras: Collection[str]) -> dict[str, Source]:
    """The cameras that `source` is meant for, each with its file; nothing if it is for all."""
    if isinstance(source, Mapping):
        return {}
    name, _, file = str(source).partition("=")
    if (path := Path(source).expanduser()).is_dir():
        files = list_files(path, {".json", ".yaml", ".yml", ".txt"})
        return {camera: files[camera] for camera in cameras if camera in files}
    if file and name not in cameras and not path.exists():
        raise InputError(f"there is no camera {name}; there are {', '.join(cameras) or 'none'}")
    return {name: file} if file and name in cameras else {}


def cameras_with_files(sources: Source | Sequence[Source], cameras: Collection[str]) -> list[str]:
    """Those of `cameras` that have a file of their own among the sources of `files_by_camera`."""
    return sorted({name for source in _listed(sources) for name in _owner(source, cameras)})


def files_by_camera(
    sources: Source | Sequence[Source], cameras: Collection[str]
) -> dict[str, list[Source]]:
    """Each camera's calibration files.

    Args:
        sources: "CAMERA=FILE" is that camera's. So is a file in a given folder that is named after
            the camera, such as front.json. Any other file is for all cameras.
        cameras: The cameras' names.
    """
    files: dict[str, list[Source]] = {camera: [] for camera in cameras}
    lacking = {*cameras} - {*cameras_with_files(sources, cameras)}
    for source in _listed(sources):
        if not (owned := _owner(source, cameras)) and lacking and len(cameras) > 1:
            raise InputError(
                f"has the cameras {', '.join(cameras)}. Say which one {source} is for, as in "
                f"--calibration {min(lacking)}={source}"
            )
        for camera, file in (owned or dict.fromkeys(cameras, source)).items():
            files[camera].append(file)
    return files
