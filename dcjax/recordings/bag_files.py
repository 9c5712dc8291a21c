"""Finds the messages in the files of a ROS 1 bag, a ROS 2 bag or an MCAP, and deserialises them.

A file is walked from its start and its index is never used, so that one whose recorder crashed is
read like any other. It consists of blocks, each of which can be read again from its position.
"""

import bz2
import contextlib
import functools
import io
import re
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import numpy as np
import zstandard
from mcap import records, stream_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from dcjax.errors import InputError
from dcjax.io.points import MAX_BYTES
from dcjax.recordings.messages import LIVOX_FIELDS, Message

_ZSTD = b"\x28\xb5\x2f\xfd"
_ROS1_MAGIC, _MCAP_MAGIC = b"#ROSBAG V2.0\n", b"\x89MCAP0\r\n"
_NAMES = re.compile(r"\.(bag|bag\.active|mcap|db3)(\.zstd)?$", re.IGNORECASE)
Block = list[tuple[int, int, bytes]]  # Each message's channel, time of arrival and bytes.
_Walk = Generator[tuple[int, Callable[[], Block]], None, None]


class Channel(NamedTuple):
    """A topic, its message type as "package/Name", and its serialisation: "ros1" or "cdr"."""

    topic: str
    type: str
    serialisation: str


def bag_files(path: Path) -> list[Path]:
    """The file itself or those in the folder, as far as they are named like a bag's."""
    paths = sorted(path.iterdir()) if path.is_dir() else [path]
    # A file that was unpacked beside its compressed original is read only once.
    return [
        each
        for each in paths
        if _NAMES.search(each.name) and each.is_file() and not each.name.startswith("._")
        if not (each.suffix == ".zstd" and each.with_suffix("") in paths)
    ]


class BagFile:
    """One file. After `blocks` has run, `fault` says what is wrong with it, if anything."""

    def __init__(self, path: Path) -> None:
        self.path, self.size, self.fault = path, path.stat().st_size, ""
        self.channels: dict[int, Channel] = {}
        self.scratch: Any = None  # A temporary folder that must last as long as this object.
        # Neighbouring images and scans often share a compressed block.
        self._cached = functools.lru_cache(4)(self._block)

    def _walk(self, start: int | None) -> _Walk:
        """From `start` or the beginning, each block's position and a function that unpacks it."""
        raise EOFError  # This class itself stands for an empty file.

    def _add_channel(self, number: int, topic: str, kind: str, serialisation: str) -> None:
        topic = "/" + topic.lstrip("/")
        self.channels[number] = Channel(topic, kind.replace("/msg/", "/"), serialisation)

    def blocks(self) -> Iterator[tuple[int, Block]]:
        """The position and the messages of each block that is whole."""
        try:
            for position, unpack in self._walk(None):
                try:
                    yield position, unpack()
                except Exception:  # The decompressors raise many kinds.
                    self.fault = "has damaged parts"
        except Exception:
            self.fault = "is cut off or damaged"

    def _block(self, position: int) -> Block:
        with contextlib.closing(self._walk(position)) as walk:
            return next(walk)[1]()

    def read(self, position: int, index: int) -> bytes:
        """The bytes of one message, from any thread."""
        try:
            return self._cached(position)[index][2]
        except Exception as error:
            raise InputError(f"{self.path} has changed, or can no longer be read") from error


def _sized(file: BinaryIO, size: int | None = None) -> bytes:
    """The next `size` bytes. By default, their count precedes them."""
    size = int.from_bytes(_sized(file, 4), "little") if size is None else size
    if size > MAX_BYTES or len(data := file.read(size)) < size:
        raise EOFError
    return data


def _ros1_fields(header: bytes) -> dict[bytes, bytes]:
    file, fields = io.BytesIO(header), {}
    while file.tell() < len(header):
        name, _, fields[name] = _sized(file).partition(b"=")
    return fields


class _Ros1File(BagFile):
    """wiki.ros.org/Bags/Format/2.0. The `rosbags` library refuses files without an index."""

    def _unpack(self, fields: dict[bytes, bytes], data: bytes) -> Block:
        channel = int.from_bytes(fields.get(b"conn", b""), "little")
        if fields[b"op"] == b"\2":
            seconds, nanoseconds = struct.unpack("<II", fields[b"time"])
            return [(channel, seconds * 10**9 + nanoseconds, data)]
        block: Block = []
        if fields[b"op"] == b"\7":
            kind = _ros1_fields(data)[b"type"].decode()
            self._add_channel(channel, fields[b"topic"].decode(), kind, "ros1")
        elif fields[b"op"] == b"\5" and data:
            data = {b"bz2": bz2, b"lz4": lz4.frame}[fields[b"compression"]].decompress(data)
            chunk = io.BytesIO(data)
            while chunk.tell() < len(data):
                block += self._unpack(_ros1_fields(_sized(chunk)), _sized(chunk))
        return block

    def _walk(self, start: int | None) -> _Walk:
        with self.path.open("rb") as file:
            file.seek(start or len(_ROS1_MAGIC))
            fields: dict[bytes, bytes] = {}
            while (position := file.tell()) < self.size:
                fields = _ros1_fields(_sized(file))
                if fields.get(b"compression") == b"none":
                    _sized(file, 4)  # Its records follow, and each is a block of its own.
                else:
                    yield position, functools.partial(self._unpack, fields, _sized(file))
            if fields.get(b"op") != b"\6" and self.channels:  # The index ends with such records.
                raise EOFError


class _McapFile(BagFile):
    """The `rosbags` library reads neither ROS 1 messages in an MCAP, nor one without its end."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._types = {0: ""}

    def _unpack(self, record: Any) -> Block:
        block: Block = []
        is_chunk = isinstance(record, records.Chunk)
        if is_chunk and record.uncompressed_size > MAX_BYTES:
            raise ValueError("the chunk is too large")
        for each in stream_reader.breakup_chunk(record, True) if is_chunk else [record]:
            if isinstance(each, records.Message):
                block.append((each.channel_id, each.log_time, each.data))
            elif isinstance(each, records.Schema):
                self._types[each.id] = each.name
            elif isinstance(each, records.Channel):
                kind = self._types[each.schema_id]
                self._add_channel(each.id, each.topic, kind, each.message_encoding)
        return block

    def _walk(self, start: int | None) -> _Walk:
        with self.path.open("rb") as file:
            position = file.seek(start or len(_MCAP_MAGIC))
            reader = stream_reader.StreamReader(
                file, skip_magic=True, emit_chunks=True, record_size_limit=MAX_BYTES
            )
            for record in reader.records:
                yield position, functools.partial(self._unpack, record)
                position = file.tell()


class _SqliteFile(BagFile):
    """ROS 2's .db3, in which each message is a block and its position is its row."""

    def _walk(self, start: int | None) -> _Walk:
        # After a crash, the newest messages are in the write-ahead log, which `immutable` ignores.
        has_log = self.path.with_name(f"{self.path.name}-wal").exists()
        address = f"{self.path.resolve().as_uri()}?{'mode=ro' if has_log else 'immutable=1'}"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            database.execute("PRAGMA writable_schema=ON")  # Or a file that is cut off is refused.
            if start is None:
                query = "SELECT id, name, type, serialization_format FROM topics"
                for row in database.execute(query):
                    self._add_channel(*row)
            # One row at a time: a cursor reads ahead, and would lose the last row that is whole.
            query = "SELECT id, topic_id, timestamp, data FROM messages WHERE id >= ? LIMIT 1"
            position = start or 0
            while row := database.execute(query, (position,)).fetchone():
                yield row[0], functools.partial(list, [row[1:]])
                position = row[0] + 1


def open_file(path: Path) -> BagFile:
    """Tells the format by the first bytes. A .zstd file is unpacked into a temporary folder."""
    try:
        with path.open("rb") as file:
            if (head := file.read(16)).startswith(_ZSTD):
                scratch = tempfile.TemporaryDirectory(prefix="dcjax-")
                file.seek(0)
                with (unpacked := Path(scratch.name, path.stem)).open("wb") as copy:
                    zstandard.ZstdDecompressor().copy_stream(file, copy)
                (result := open_file(unpacked)).scratch = scratch
                return result
    except (OSError, zstandard.ZstdError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error
    kinds = {_ROS1_MAGIC: _Ros1File, _MCAP_MAGIC: _McapFile, b"SQLite format 3": _SqliteFile}
    for magic, kind in kinds.items():
        if head.startswith(magic):
            return kind(path)
    if not head:  # A recorder that crashes on starting a new file leaves an empty one.
        return BagFile(path)
    raise InputError(f"{path}: is not a ROS 1 bag, a ROS 2 bag or an MCAP")


@functools.cache
def _deserialiser(serialisation: str) -> Callable[[bytes, str], Message]:
    """The types that dcjax reads are the same in every release, so a bag need not define them."""
    if serialisation == "cdr":
        return get_typestore(Stores.ROS2_HUMBLE).deserialize_cdr
    store = get_typestore(Stores.ROS1_NOETIC)
    for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
        store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return store.deserialize_ros1


def _livox(data: bytes, is_cdr: bool) -> Message:
    """Livox's CustomMsg with its points as one array; an object for each would be too slow."""
    seconds, nanoseconds, length = struct.unpack_from("<4xIII", data)
    end = 16 + length + (-(12 + length) % 8) * is_cdr
    timebase, count = struct.unpack_from("<Q8xI", data, end)
    point = np.dtype(
        [*zip(LIVOX_FIELDS, ["<u4", "<f4", "<f4", "<f4", "u1", "u1", "u1"], strict=True)]
    )
    points = np.ndarray(count, point, data, end + 20, (point.itemsize + is_cdr,))
    time = SimpleNamespace(sec=seconds, nanosec=nanoseconds)
    header = SimpleNamespace(stamp=time, frame_id=data[16 : 16 + length].rstrip(b"\0").decode())
    return SimpleNamespace(header=header, timebase=timebase, points=points)


def deserialise(channel: Channel, data: bytes) -> Message:
    """A message of one of ROS's common types, or Livox's."""
    try:
        if data.startswith(_ZSTD) and channel.serialisation == "cdr":
            data = zstandard.ZstdDecompressor().stream_reader(data).read(MAX_BYTES)
        if channel.type.endswith("/CustomMsg"):
            return _livox(data, channel.serialisation == "cdr")
        return _deserialiser(channel.serialisation)(data, channel.type.replace("/", "/msg/"))
    except Exception as error:  # The generated code raises many kinds.
        raise InputError(f"is damaged, or no {channel.type}") from error
