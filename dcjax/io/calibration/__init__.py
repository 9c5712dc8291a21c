"""Reads a rig's calibration from one or more files, each of them whole or not at all.

Every reader in `READERS` sees every file. It takes the entries of its own format, if there are any,
and adds what they say to the rig's `Parts`. An entry that no reader takes is an error. To support
another format, write its reader and list it here.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcjax.errors import InputError, naming
from dcjax.geometry import rig_check
from dcjax.geometry.calibration import Calibration
from dcjax.io.calibration import datasets, entries, kitti, plain, ros, stated, tools
from dcjax.io.calibration.parts import Parts
from dcjax.io.files import StrPath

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


def _load(sources: Source | Sequence[Source]) -> list[entries.Entry]:
    listed = [sources] if isinstance(sources, str | os.PathLike | Mapping) else sources
    paths = (Path(source).expanduser() for source in listed if not isinstance(source, Mapping))
    files = dict.fromkeys(file for path in paths for file in kitti.files_of(path))
    if not listed:
        raise InputError("no calibration file is given")
    return [*map(entries.load, files), *(entries.load(m) for m in listed if isinstance(m, Mapping))]


def _read(roots: list[entries.Entry], keywords: dict[str, Any], needs_lidar: bool) -> Calibration:
    origin = " and ".join(dict.fromkeys(root.origin for root in roots))
    parts = Parts(stated.gather(keywords, roots), needs_lidar, origin)
    for root in roots:
        for reader in READERS:
            reader(root, parts)
        root.check_all_read()
    return parts.assemble()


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
    calibration = _read(roots, {"camera": camera, **statements}, needs_lidar=True)
    # A rig.json describes frames that exist, so it opens even if today's check would refuse it.
    if not any("format_version" in root.children for root in roots):
        with naming(calibration.origin):
            rig_check.check_transform(calibration.lidar_to_camera, calibration.declared)
    return calibration


def read_intrinsics(
    path: Source | Sequence[Source], camera: int | str | None = None, **statements: Any
) -> Calibration:
    """Like `read_calibration`, for a camera alone. The result's transform is the identity."""
    return _read(_load(path), {"camera": camera, **statements}, needs_lidar=False)
