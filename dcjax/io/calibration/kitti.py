"""KITTI's calibrations: of the raw recordings, and of the object, odometry and tracking benchmarks.

The LiDAR's transform leads to camera 0. Each projection matrix holds its camera's offset from that.
"""

from pathlib import Path

import numpy as np

from dcjax.io.calibration import values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.parts import Parts

_RAW_FILES = "calib_cam_to_cam.txt", "calib_velo_to_cam.txt"
_FIRST, _DEFAULT = "KITTI's camera 0", "2"


def files_of(path: Path) -> list[Path]:
    """Both files of a raw recording's calibration if `path` is one or their folder, else itself."""
    if path.is_dir():
        return [path / name for name in _RAW_FILES]
    if path.name in _RAW_FILES:
        return [
            file for name in _RAW_FILES if (file := path.with_name(name)) == path or file.exists()
        ]
    return [path]


def _add_rectified(parts: Parts, projection: Entry, rotation: Entry | None) -> None:
    intrinsics, offset = values.split_projection(projection)
    parts.add_intrinsics(projection, intrinsics)
    matrix = values.rigid(rotation.numbers(9) if rotation else np.eye(3), offset)
    parts.link(_FIRST, "camera", matrix, rotation or projection, optional=True)


def read_benchmark(root: Entry, parts: Parts) -> None:
    # One number under p1 or p2 is a distortion coefficient.
    cameras = [key[1] for key in root.left("p[0-3]") if len(root.children[key].words()) > 4]
    if not cameras:
        return
    projection = root.need("p" + parts.choose("camera", cameras, root, _DEFAULT))
    lidar = root.take("tr", "tr_velo_to_cam", "tr_velo_cam")
    # Only the odometry benchmark's Tr includes the rectifying rotation.
    take = root.need if lidar and lidar.key.lower() != "tr" else root.take
    _add_rectified(parts, projection, take("r0_rect", "r_rect"))
    if lidar:
        parts.link("lidar", _FIRST, values.matrix(lidar.numbers(12, 16)), lidar)
    root.ignore(*(f"p{n}" for n in cameras), "tr_imu_to_velo", "tr_imu_velo", "tr_cam_to_road")


def read_raw_cameras(root: Entry, parts: Parts) -> None:
    if not (cameras := [key[-1] for key in root.left("p_rect_0[0-3]")]):
        return
    n = parts.choose("camera", cameras, root, _DEFAULT)
    # Raw and rectified images differ in size, so a wrong default is refused later.
    if parts.ask("image_type", "rectified") == "rectified":
        _add_rectified(parts, root.need(f"p_rect_0{n}"), root.need("r_rect_00"))
        parts.add_size(root.need(f"s_rect_0{n}"))
    else:
        parts.add_intrinsics(root.need(f"k_0{n}"))
        parts.add_distortion(root.need(f"d_0{n}"))
        parts.add_size(root.need(f"s_0{n}"))
        rotation, shift = root.need(f"r_0{n}"), root.need(f"t_0{n}")
        matrix = values.rigid(rotation.numbers(9), shift.numbers(3))
        parts.link(_FIRST, "camera", matrix, rotation, optional=True)
    root.ignore("calib_time", "corner_dist", *root.left("([skdrt]|[srp]_rect)_0[0-3]"))


def read_raw_lidar(root: Entry, parts: Parts) -> None:
    # Only its name tells this file from calib_imu_to_velo.txt.
    if Path(root.origin).name == _RAW_FILES[1]:
        rotation, shift = root.need("r"), root.need("t")
        parts.link("lidar", _FIRST, values.rigid(rotation.numbers(9), shift.numbers(3)), rotation)
        root.ignore("calib_time", "delta_f", "delta_c")  # The last two are always zero.
