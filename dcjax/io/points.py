"""Reads point clouds from files, and writes them as PLY."""

import io
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcjax.errors import InputError, naming
from dcjax.io import raw_scan
from dcjax.io.files import StrPath

MAX_POINTS = 20_000_000  # A hundred sweeps of a 128-beam LiDAR.
MAX_BYTES = 1_000_000_000
_RING_FIELDS = "ring", "laser_id", "laser_number", "channel", "line"
_TIME_FIELDS = "time", "t", "timestamp", "time_stamp", "offset_time", "gps_time"

Fields = Mapping[str, np.ndarray]


class Scan(NamedTuple):
    """The returns of one LiDAR scan.

    Attributes:
        points: (N, 3) float32 in the LiDAR's axes.
        ring: (N,) numbers of the beams that measured the points, if the file has them.
        time: (N,) float64 times of the points, if the file has them. They are left in the unit and
            from the epoch that the driver chose, since files state neither.
    """

    points: np.ndarray
    ring: np.ndarray | None = None
    time: np.ndarray | None = None


def scan_from_fields(fields: Fields) -> Scan:
    """The scan in named arrays, without lost pulses, which drivers write as NaN or as zeros."""
    fields = {name.lower(): values for name, values in fields.items()}
    _check_xyz(fields)
    if {"time_sec", "time_nsec"} <= fields.keys():  # As Luminar's driver writes them.
        fields["time"] = fields["time_sec"] + fields["time_nsec"] / 1e9
    with np.errstate(all="ignore"):
        x, y, z = (np.asarray(fields[axis], np.float32).ravel() for axis in "xyz")
        size = np.abs(x) + np.abs(y) + np.abs(z)
        returned = np.isfinite(size) & (size > 0)

        def optional(names: tuple[str, ...], limit: float) -> np.ndarray | None:
            # Some programs declare such a field and leave whatever was in memory in it.
            found = (np.ravel(fields[name]).astype(float) for name in names if name in fields)
            kept = (values[returned] for values in found if len(values) == len(x))
            return next((values for values in kept if (np.abs(values) < limit).all()), None)

        ring, time = optional(_RING_FIELDS, 1024), optional(_TIME_FIELDS, 1e19)
    points = np.stack([x, y, z], 1).compress(returned, 0)
    return Scan(points, None if ring is None else ring.astype(int), time)


def _check_xyz(names: Mapping[str, object] | tuple[str, ...]) -> None:
    if not {*"xyz"} <= {*names}:
        raise InputError(f"it has no fields x, y and z among {', '.join(names)[:200]}")


def check_count(points: int, stated: int | None = None) -> None:
    if points > MAX_POINTS:
        raise InputError(f"it has {points:,} points; the limit is {MAX_POINTS:,}")
    if stated not in (None, points):
        raise InputError(f"it has {points} points, but its header states {stated}; is it cut off?")


def _fields(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name] for name in records.dtype.names or ()}


def _read_bin(path: Path, columns: int | str) -> Fields:
    record = raw_scan.record_type(columns)
    _check_xyz(record.names or ())
    check_count(path.stat().st_size // record.itemsize)
    fields = _fields(records := raw_scan.read_records(path, record))
    if str(columns) == "5" and raw_scan.numbers_beams(records, "column4"):  # As in nuScenes.
        fields["ring"] = fields["column4"]
    return fields


def _read_npy(path: Path) -> Fields:
    array = np.lib.format.open_memmap(path, mode="r")
    if array.dtype.names:
        check_count(array.size)
        return _fields(array)
    if array.dtype.kind not in "fiu" or array.ndim < 2 or not 3 <= array.shape[-1] <= 64:
        raise InputError(f"it holds {array.dtype} {array.shape}, not one row of x, y, z per point")
    check_count(array.size // array.shape[-1])
    return {axis: array[..., index] for index, axis in enumerate("xyz")}


def _read_pcd(path: Path) -> Fields:
    from pypcd4 import PointCloud

    content = path.read_bytes()
    if not (data := re.search(rb"(?m)^DATA[ \t]+(\w+)[^\n]*\n?", content[:65536])):
        raise InputError("it has no PCD header that ends in a DATA line")
    lines = (line.split() for line in content[: data.start()].splitlines())
    header, body = {words[0]: words[1:] for words in lines if words}, content[data.end() :]
    grid = header[b"WIDTH"] + header.get(b"HEIGHT", []) if b"POINTS" not in header else []
    check_count(stated := int(header.get(b"POINTS", [np.prod([int(n) for n in grid])])[0]))
    names = header.get(b"FIELDS") or header[b"COLUMNS"]
    counts = header.get(b"COUNT", [b"1"] * len(names))
    # pypcd4 takes only version 0.7's header, with plain names and no field of count 0. PCL writes
    # such fields, and reads older headers, so the header is written anew.
    fields = [
        (name if re.fullmatch(rb"[A-Za-z]\w*", name) else b"unused%d" % index, size, kind, count)
        for index, (name, size, kind, count) in enumerate(
            zip(names, header[b"SIZE"], header[b"TYPE"], counts, strict=True)
        )
        if int(count)
    ]
    if (width := sum(int(field[3]) for field in fields)) > 10_000:
        raise InputError(f"it has {width:,} numbers per point; the limit is 10,000")
    text = b"FIELDS %s\nSIZE %s\nTYPE %s\nCOUNT %s\n" % (
        *map(b" ".join, zip(*fields, strict=True)),
    )
    text += b"WIDTH %d\nPOINTS %d\nDATA %s\n" % (stated, stated, data[1])
    if data[1] == b"ascii":
        # PCL takes any blanks between numbers, and Open3D ends rows with one; pypcd4 does not.
        body = b"\n".join(b" ".join(line.split()) for line in body.splitlines())
    if stated and not body.strip():
        check_count(0, stated)
    records = PointCloud.from_fileobj(io.BufferedReader(io.BytesIO(text + body))).pc_data
    check_count(records.size, stated)
    return _fields(records)


def _read_ply(path: Path) -> Fields:
    from trimesh.exchange.ply import load_ply

    header, end, body = path.read_bytes().partition(b"end_header")
    if not (line := re.search(rb"(?m)^element vertex[ \t]+(\d{1,30})", header)):
        raise InputError("it has no PLY header that states the number of vertices")
    check_count(stated := int(line[1]))
    if not stated:
        return dict.fromkeys("xyz", np.empty(0))
    # PCL declares an element of no faces and no properties, which trimesh does not take.
    content = re.sub(rb"element \w+ 0\s+(?!\s|property)", b"", header) + end + body
    # Without `skip_materials`, trimesh would open whichever image the file names.
    mesh = load_ply(io.BytesIO(content), skip_materials=True, fix_texture=False)
    check_count(len(mesh["vertices"]), stated)
    vertices = mesh["metadata"]["_ply_raw"]["vertex"]["data"]
    return vertices if isinstance(vertices, dict) else _fields(vertices)


def _read_las(path: Path) -> Fields:
    import laspy

    # laspy would spend minutes on a damaged count of variable-length records, of 54 bytes or more.
    start, records = np.fromfile(path, "<u4", 2, offset=96).tolist()
    if not 54 * records <= start <= path.stat().st_size:
        raise ValueError("the header describes more than the file holds")
    with laspy.open(path, laz_backend=laspy.LazBackend.Lazrs, read_evlrs=False) as file:
        check_count(stated := file.header.point_count)
        if stated * file.header.point_format.size > MAX_BYTES:
            raise InputError(f"its points take more than the limit of {MAX_BYTES:,} bytes")
        if stated and file.header.are_points_compressed:
            # A damaged count of chunks would make lazrs abort the whole process.
            (table,) = np.fromfile(path, "<i8", 1, offset=start).tolist()
            if table > 0 and np.fromfile(path, "<u4", 2, offset=table)[1] > stated + 1:
                raise ValueError("there are more chunks than points")
        cloud = file.read_points(-1)
    check_count(len(cloud), stated)
    names = {*_RING_FIELDS, *_TIME_FIELDS}.intersection(cloud.point_format.dimension_names)
    # Lower-case x, y and z are scaled and offset as the header says.
    return {name: np.asarray(cloud[name]) for name in (*"xyz", *names)}


_READERS = {
    ".las": _read_las,
    ".laz": _read_las,
    ".npy": _read_npy,
    ".pcd": _read_pcd,
    ".ply": _read_ply,
}
POINT_SUFFIXES = frozenset({".bin", *_READERS})


def read_scan(path: StrPath, columns: int | str = 4) -> Scan:
    """Reads a point cloud with its ring and time fields, if any. See `read_points`."""
    suffix = (file := Path(path).expanduser()).suffix.lower()
    with naming(path):
        if suffix not in POINT_SUFFIXES:
            raise InputError(f"point clouds are {', '.join(sorted(POINT_SUFFIXES))} files")
        try:
            if file.stat().st_size > MAX_BYTES:
                raise InputError(f"larger than the limit of {MAX_BYTES:,} bytes")
            fields = _read_bin(file, columns) if suffix == ".bin" else _READERS[suffix](file)
            return scan_from_fields(fields)
        except InputError:
            raise
        except Exception as error:  # The libraries raise anything, in terms of their own code.
            cause = f"not a readable {suffix} file: it is cut off, damaged or of another format"
            raise InputError(getattr(error, "strerror", None) or cause) from error


def read_points(path: StrPath, columns: int | str = 4) -> np.ndarray:
    """Reads a point cloud as float32 (N, 3), without points that are not finite or at the origin.

    Args:
        path: A `.bin`, `.las`, `.laz`, `.npy`, `.pcd` or `.ply` file.
        columns: The layout of a `.bin`. Either the count of float32 numbers per point, with x, y
            and z first (KITTI 4, nuScenes 5), or each field's name and type, such as
            "x:f4,y:f4,z:f4,intensity:u1,ring:u2".
    """
    return read_scan(path, columns).points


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
