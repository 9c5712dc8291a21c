"""Calibration as files: our own, and KITTI's. YAML's syntax covers both, and JSON."""

import difflib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dcjax.errors import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.io.files import StrPath

MAX_BYTES = 100_000  # KITTI's largest has 3,000.
_KITTI_FILES = "calib_cam_to_cam.txt", "calib_velo_to_cam.txt"
_KEYS = "intrinsics", "lidar_to_camera", "camera_to_lidar", "distortion", "model", "width", "height"
# Whether each is the fisheye model. ROS's names are here too.
_MODELS = dict.fromkeys(("pinhole", "plumb_bob", "rational_polynomial"), False)
_MODELS |= dict.fromkeys(("fisheye", "equidistant"), True)
_FURTHEST_MOUNT = 20.0  # Metres. Beyond it, a translation is in millimetres or centimetres.


def _entries(path: Path) -> dict[str, yaml.Node]:
    """The file's top-level entries, unconverted: YAML 1.1 would take 1e-3 for a word."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES:,} bytes")
        text = path.read_text("utf-8-sig")
        # OpenCV's first line, tabs and typographic blanks and minus signs are not YAML.
        text = text.replace("%YAML:1.0", "").translate({9: " ", 0xA0: " ", 0x2212: "-"})
        text = re.sub(r"\](?=\s*\[)", "],", text)  # Nor are rows as NumPy prints them.
        root = yaml.compose(text, yaml.BaseLoader)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: not UTF-8 text; save it as that") from error
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}" if mark else path
        raise InputError(f"{where}: {getattr(error, 'problem', 'not YAML or JSON')}") from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{path}: expected lines such as 'intrinsics: [...]'")
    entries: dict[str, yaml.Node] = {}
    for key, value in root.value:
        name = key.value.strip().lower() if isinstance(key, yaml.ScalarNode) else "?"
        if entries.setdefault(name, value) is not value:
            raise InputError(f"{path}, line {key.start_mark.line + 1}: {name} is given twice")
    return entries


def _words(node: yaml.Node, depth: int = 0) -> list[str]:
    """The words of a number, a list, a list of rows, or OpenCV's and ROS's {data: [...]}."""
    if isinstance(node, yaml.ScalarNode):
        return re.sub(r"[,;\[\]()]", " ", node.value[:2000]).split()
    parts = node.value
    if isinstance(node, yaml.MappingNode):
        parts = [value for key, value in parts if key.value == "data"]
    # Aliases can make a small file's lists endless.
    if depth > 2 or len(parts) > 16:
        return ["..."]
    return [word for part in parts for word in _words(part, depth + 1)]


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self.entries = path, _entries(path)

    def fail(self, key: str, problem: str) -> InputError:
        line = self.entries[key].start_mark.line + 1
        return InputError(f"{self.path}, line {line}: {key} {problem}")

    def numbers(self, key: str, counts: Collection[int]) -> np.ndarray:
        if key not in self.entries:
            raise InputError(f"{self.path}: has no {key}")
        node = self.entries[key]
        words = _words(node)
        try:
            values = np.array(words, float)
        except ValueError as error:
            raise self.fail(key, f"must be numbers ({error})") from None
        if len(values) not in counts or not np.isfinite(values).all():
            wanted = " or ".join(map(str, counts))
            raise self.fail(
                key, f"needs {wanted} finite numbers, not {len(values)} (write 0.5, not 0,5)"
            )
        return values

    def camera(self, key: str, matrix: np.ndarray) -> np.ndarray:
        (fx, skew, _), (below, fy, _), last = matrix
        if min(fx, fy) <= 0 or below or abs(skew) > 0.01 * fx or last.tolist() != [0, 0, 1]:
            raise self.fail(key, "must be [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]; is it transposed?")
        return matrix

    def rigid(self, key: str, values: np.ndarray | None = None) -> np.ndarray:
        values = self.numbers(key, (12, 16)) if values is None else values
        matrix = np.r_[values, 0, 0, 0, 1][:16].reshape(4, 4)
        rotation = matrix[:3, :3]
        if matrix[3].tolist() != [0, 0, 0, 1]:
            raise self.fail(key, "must end in the row 0 0 0 1; is it transposed?")
        if np.abs(rotation @ rotation.T - np.eye(3)).max() > 0.02 or np.linalg.det(rotation) < 0:
            raise self.fail(key, "must begin each row with a rotation, and end it with a shift")
        if (shift := np.linalg.norm(matrix[:3, 3])) > _FURTHEST_MOUNT:
            raise self.fail(key, f"puts the sensors {shift:.0f} m apart; give metres")
        return matrix

    def size(self, key: str, count: int = 1) -> list[int]:
        values = self.numbers(key, (count,))
        if (values < 1).any() or (values % 1).any():
            raise self.fail(key, "must be in whole pixels")
        return [int(value) for value in values]


def _own(file: _File, extra_keys: Collection[str]) -> Calibration:
    entries = file.entries
    for key in entries.keys() - {*_KEYS, *extra_keys}:
        close = difflib.get_close_matches(key, _KEYS, n=1)
        raise file.fail(key, f"is unknown; use {close[0] if close else ', '.join(_KEYS)}")
    model = " ".join(_words(entries["model"])).lower() if "model" in entries else "pinhole"
    if model not in _MODELS:
        raise file.fail("model", "must be pinhole or fisheye")

    values = file.numbers("intrinsics", (4, 9))
    if len(values) == 4:
        fx, fy, cx, cy = values
        values = np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1])
    if "camera_to_lidar" not in entries:
        transform = file.rigid("lidar_to_camera")
    elif "lidar_to_camera" in entries:
        raise file.fail("camera_to_lidar", "and lidar_to_camera are both given; keep one")
    else:
        transform = np.linalg.inv(file.rigid("camera_to_lidar"))
    distortion: Any = ()
    if "distortion" in entries:
        distortion = file.numbers("distortion", (4,) if _MODELS[model] else (0, 4, 5, 8, 12, 14))
        # "-0,28, 0,07, 0, 0, ..." can split into a count that OpenCV takes.
        if np.abs(distortion).max(initial=0) > 1 and not (distortion % 1).any():
            raise file.fail("distortion", "is all whole numbers (write 0.5, not 0,5)")
    size: Any = None
    if entries.keys() & {"width", "height"}:
        size = *file.size("height"), *file.size("width")
    intrinsics = file.camera("intrinsics", values.reshape(3, 3))
    return Calibration(intrinsics, transform, tuple(map(float, distortion)), _MODELS[model], size)


def _kitti(
    file: _File, key: str, rectifying: str, to_camera: np.ndarray, size: Any = None
) -> Calibration:
    """KITTI's projection matrices also hold each camera's offset from the first."""
    matrix = file.numbers(key, (12,)).reshape(3, 4)
    intrinsics, transform = file.camera(key, matrix[:, :3]), np.eye(4)
    if rectifying:
        transform[:3, :3] = file.numbers(rectifying, (9,)).reshape(3, 3)
    transform[:3, 3] = np.linalg.solve(intrinsics, matrix[:, 3])
    return Calibration(intrinsics, transform @ to_camera, size=size)


def _kitti_raw(folder: Path, camera: int) -> Calibration:
    cameras, lidar = (_File(folder / name) for name in _KITTI_FILES)
    values = np.c_[lidar.numbers("r", (9,)).reshape(3, 3), lidar.numbers("t", (3,))]
    width, height = cameras.size(f"s_rect_0{camera}", 2)
    to_camera = lidar.rigid("r", values.ravel())
    return _kitti(cameras, f"p_rect_0{camera}", "r_rect_00", to_camera, (height, width))


def read_calibration(path: StrPath, camera: int = 2) -> Calibration:
    """Reads a calibration file, in YAML or JSON; docs/own-rig.md has its keys.

    Args:
        path: That file; or for KITTI's rectified images, a date's folder of KITTI raw, one of its
            two `calib_*.txt`, or a calibration file of the object or odometry benchmark.
        camera: KITTI's: 2 is the left colour camera and 3 the right.
    """
    path = Path(path).expanduser()
    if path.is_dir() or path.name in _KITTI_FILES:
        return _kitti_raw(path if path.is_dir() else path.parent, camera)
    file = _File(path)
    if not {"p2", "p3"} <= file.entries.keys():
        return _own(file, extra_keys=("format_version", "encoding", "lidar"))
    if "tr" in file.entries:
        return _kitti(file, f"p{camera}", "", file.rigid("tr"))
    return _kitti(file, f"p{camera}", "r0_rect", file.rigid("tr_velo_to_cam"))
