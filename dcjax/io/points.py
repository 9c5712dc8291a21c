"""Point clouds as files."""

import io
import re
from pathlib import Path

import numpy as np

from dcjax.errors import InputError
from dcjax.io.files import StrPath

POINT_SUFFIXES = frozenset({".bin", ".npy", ".pcd", ".ply"})
MAX_POINTS = 20_000_000  # A hundred sweeps of a 128-beam LiDAR.
MAX_BYTES = 1_000_000_000
_DECLARED = re.compile(rb"^(?:POINTS|element vertex)[ \t]+(\d{1,30})", re.MULTILINE)


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise ValueError(f"{points:,} points; the limit is {MAX_POINTS:,}")


def _xyz(array: np.ndarray) -> np.ndarray:
    """From fields called x, y and z, or else from the first three columns."""
    if names := {name.lower(): name for name in array.dtype.names or ()}:
        if not {*"xyz"} <= names.keys():
            raise ValueError(f"no fields x, y and z among {', '.join(names)}")
        _check_count(array.size)
        return np.stack([array[names[axis]].ravel() for axis in "xyz"], 1)
    if array.dtype.kind not in "fiu" or array.ndim < 2 or not 3 <= array.shape[-1] <= 64:
        raise ValueError(f"holds {array.dtype} {array.shape}, not one row of x, y, z per point")
    _check_count(array.size // array.shape[-1])
    return array.reshape(-1, array.shape[-1])[:, :3]


def _read_bin(path: Path, columns: int) -> np.ndarray:
    if columns < 3 or path.stat().st_size % (4 * columns):
        raise ValueError(f"its size does not fit float32 points of {columns} columns")
    _check_count(path.stat().st_size // (4 * columns))
    values = np.fromfile(path, "<f4")
    # Many sizes fit several counts. But a scan's points follow each other closely, so the right
    # count repeats nearly the same numbers, where a wrong one mixes the columns.
    if len(values) >= 3000:
        with np.errstate(all="ignore"):
            head = np.nan_to_num(values[:100_000]).clip(-300, 300)
        steps = {n: np.abs(head[n:] - head[:-n]).mean() for n in {*range(3, 9), columns}}
        if steps[likely := min(steps, key=steps.__getitem__)] < 0.33 * steps[columns]:
            raise ValueError(f"it seems to have {likely} columns, not {columns}")
    return values.reshape(-1, columns)[:, :3]


def _read_pcd(content: bytes) -> np.ndarray:
    from pypcd4 import PointCloud

    # pypcd4 ends this line at a name such as Intensity_(raw), and then misreads every point.
    content = re.sub(
        rb"(?m)^FIELDS.*", lambda line: re.sub(rb"[^\w\s]", b"_", line[0]), content, count=1
    )
    if re.search(rb"^DATA[ \t]+ascii", content[:65536], re.MULTILINE):
        # PCL takes any blanks between numbers, and Open3D ends rows with one; pypcd4 does not.
        content = b"\n".join(b" ".join(line.split()) for line in content.splitlines())
    return _xyz(PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(content))).pc_data)


def _read_ply(content: bytes) -> np.ndarray:
    from trimesh.exchange.ply import load_ply

    # PCL declares no faces, without properties, which trimesh does not take.
    header, end, body = content.partition(b"end_header")
    content = re.sub(rb"element \w+ 0\s+(?!\s|property)", b"", header) + end + body
    # Without `skip_materials`, it would open whichever image the file names.
    return load_ply(io.BytesIO(content), skip_materials=True, fix_texture=False)["vertices"]


def _read(path: Path, columns: int) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix not in POINT_SUFFIXES:
        raise ValueError(f"point clouds are {', '.join(sorted(POINT_SUFFIXES))}")
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"larger than the limit of {MAX_BYTES:,} bytes")
    if suffix == ".bin":
        return _read_bin(path, columns)
    if suffix == ".npy":
        return _xyz(np.lib.format.open_memmap(path, mode="r"))

    if not (header := _DECLARED.search(np.fromfile(path, np.uint8, 65536).tobytes())):
        raise ValueError("its header states no number of points")
    _check_count(declared := int(header[1]))
    if not declared:
        return np.empty((0, 3))
    points = (_read_pcd if suffix == ".pcd" else _read_ply)(path.read_bytes())
    if len(points) != declared:
        raise ValueError(f"{len(points)} points, but its header states {declared}")
    return points


def read_points(path: StrPath, columns: int = 4) -> np.ndarray:
    """Reads a point cloud as float32 (N, 3), without points that are not finite or at the origin.

    Args:
        path: A `.bin`, `.npy`, `.pcd` or `.ply` file.
        columns: float32 numbers per point of a `.bin`, x, y and z first: KITTI 4, nuScenes 5.
    """
    try:
        points = _read(Path(path), columns)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except Exception as error:  # The formats' libraries raise whatever their parsing meets.
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{path}: not a readable point cloud: {cause}") from error
    with np.errstate(all="ignore"):
        x, y, z = (points := np.asarray(points, np.float32)).T
        size = np.abs(x) + np.abs(y) + np.abs(z)
    return points.compress(np.isfinite(size) & (size > 0), 0)  # Drivers write lost pulses as these.


def encode_ply(points: np.ndarray, colours: np.ndarray) -> bytes:
    """A binary PLY of (N, 3) points and their uint8 (N, 3) colours."""
    fields = [*((axis, "<f4") for axis in "xyz"), *((c, "u1") for c in ("red", "green", "blue"))]
    types = {"<f4": "float", "u1": "uchar"}
    header = [
        "ply\nformat binary_little_endian 1.0",
        f"element vertex {len(points)}",
        *(f"property {types[kind]} {name}" for name, kind in fields),
        "end_header\n",
    ]
    return "\n".join(header).encode() + np.rec.fromarrays([*points.T, *colours.T], fields).tobytes()
