"""Packed data: frames as their readers give them, in ArrayRecord shards beside a `pack.json`.

Each frame is three records of safetensors, so that no label is read unless it is asked for: the
image, the input (with the intrinsics and any view from the LiDAR), and the label.
"""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dcjax.data.source import Frame, LidarView
from dcjax.data.sparse_maps import Arrays, expand, shrink
from dcjax.datasets.file_source import FileSource, FrameFiles, check_same_size, grey_image
from dcjax.errors import InputError
from dcjax.io.files import read_versioned_json
from dcjax.io.images import check_pixels
from dcjax.io.rig_file import read_rig

INDEX, FORMAT_VERSION = "pack.json", 1
_PARTS = 3
_MAX_INDEX_BYTES = 500_000_000  # Five million frames.
_OPEN_SHARDS = 200  # Far below the usual limit of 1,024 open files.


def shard_name(number: int) -> str:
    return f"{number:05}.array_record"


def encode_frame(frame: Frame) -> list[bytes]:
    """Its three records."""
    inputs = shrink(frame.sparse)
    if frame.intrinsics is not None:
        inputs["intrinsics"] = frame.intrinsics
    if frame.lidar_view:
        inputs |= {"view": frame.lidar_view.depth, "mount": np.array(frame.lidar_view.mount)}
    parts = {"rgb": frame.rgb}, inputs, {} if frame.depth is None else shrink(frame.depth)
    contiguous = ({name: np.ascontiguousarray(x) for name, x in part.items()} for part in parts)
    return list(map(safetensors.numpy.save, contiguous))


def _open_shard(path: str) -> Any:
    from array_record.python.array_record_module import ArrayRecordReader

    if not (reader := ArrayRecordReader(path, "readahead_buffer_size:0")).ok():
        reader.close()  # Only this raises what went wrong.
    return reader


def _depth(arrays: Arrays, address: str) -> np.ndarray:
    check_pixels(address, math.prod(arrays.get("size", np.ones(1)).tolist()))
    return expand(arrays)


@dataclasses.dataclass(frozen=True, eq=False)
class PackedSource(FileSource):
    """Its frames' files are addresses of records, as "SHARD:NUMBER"."""

    checksum: str = ""
    shards: Callable[[str], Any] = dataclasses.field(
        default_factory=lambda: functools.lru_cache(_OPEN_SHARDS)(_open_shard)
    )

    def _read(self, address: str) -> Arrays:
        path, _, number = address.rpartition(":")
        return safetensors.numpy.load(self.shards(path).read([int(number)])[0])

    def _frame(self, name: str, rgb: str | None, sparse: str, depth: str | None) -> Frame:
        inputs = self._read(sparse)
        arrays = {sparse: _depth(inputs, sparse)}
        if depth:
            arrays[depth] = _depth(self._read(depth), depth)
        if rgb:
            arrays[rgb] = self._read(rgb)["rgb"]
        check_same_size(arrays)
        return Frame(
            name,
            arrays[rgb] if rgb else grey_image(arrays[sparse].shape),
            arrays[sparse],
            arrays[depth] if depth else None,
            inputs.get("intrinsics", self.intrinsics),
            LidarView(inputs["view"], tuple(inputs["mount"].tolist()))
            if "view" in inputs
            else None,
        )

    def __getitem__(self, index: int) -> Frame:
        name, rgb, sparse, depth = self.frames[index]
        try:
            return self._frame(name, rgb, str(sparse), depth)
        except Exception as error:  # ArrayRecord and safetensors each raise several kinds.
            shard = str(sparse).rpartition(":")[0]
            raise InputError(f"{shard}: cannot read frame {name} ({str(error)[:200]})") from error

    def fingerprint(self) -> str:
        return hashlib.sha256(repr((self.checksum, self.catalogue())).encode()).hexdigest()


def is_pack(root: Path) -> bool:
    return (root / INDEX).is_file()


def read_index(root: Path) -> dict[str, Any]:
    """The pack's `pack.json`, checked."""
    index = read_versioned_json(root / INDEX, FORMAT_VERSION, _MAX_INDEX_BYTES)
    kinds = dict.fromkeys(["layout", "encoding", "split", "checksum"], str)
    for name, kind in (
        kinds | {"has_input": bool, "frames": dict, "frames_per_shard": int}
    ).items():
        if type(index.get(name)) is not kind or (kind in (int, dict) and not index[name]):
            raise InputError(f"{root / INDEX}: {name} is missing or wrong")
    # Outputs are named after frames, and must stay in their folder.
    if any(name.startswith("/") or "../" in f"{name}/" for name in index["frames"]):
        raise InputError(f"{root / INDEX}: a frame's name leads out of its folder")
    return index


def open_pack(root: Path, split: str, *, labels: bool, images: bool, dense: bool) -> PackedSource:
    """Opens a pack; the arguments are those of `open_data`."""
    index = read_index(root)
    if index["split"] not in ("", split):
        raise InputError(f"{root}: holds the split {index['split']}, not {split}; set the split")
    if not dense and not index["has_input"]:
        raise InputError(f"{root}: has only dense depth, so it needs a sparsifier")
    frames, folder = [], str(root)
    for position, (name, has_label) in enumerate(index["frames"].items()):
        shard, place = divmod(position, index["frames_per_shard"])
        path = f"{folder}/{shard_name(shard)}"
        rgb, sparse, depth = (f"{path}:{_PARTS * place + part}" for part in range(_PARTS))
        if has_label or not dense:
            depth_if_wanted = depth if labels and has_label else None
            frames.append(FrameFiles(name, rgb if images else None, sparse, depth_if_wanted))
    if not frames:
        raise InputError(f"{root}: has no labels for a sparsifier to draw from")
    rig = read_rig(root)
    intrinsics = rig.calibration.intrinsics if rig else None
    return PackedSource(frames, index["encoding"], intrinsics, rig, index["checksum"])
