"""Writes any source as a pack."""

import contextlib
import itertools
import zlib
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

from dcjax.data.source import Source
from dcjax.datasets.packed import FORMAT_VERSION, INDEX, encode_frame, shard_name
from dcjax.datasets.registry import READERS, cameras_in, find_layout, open_whole
from dcjax.errors import InputError
from dcjax.io.files import StrPath, check_new_folder, replacing, write_json
from dcjax.io.rig_file import RIG_FILE
from dcjax.workflows.batch import each

_FRAMES_PER_SHARD = 2048  # About 3 GB of KITTI.


def _write_shard(path: Path, records: Iterable[bytes], checksum: int) -> int:
    """Writes the records, and returns the CRC-32 `checksum` continued over them."""
    from array_record.python.array_record_module import ArrayRecordWriter

    # A chunk for each record, so that reading one unpacks no other.
    with contextlib.closing(ArrayRecordWriter(str(path), "group_size:1,zstd:1")) as writer:
        for record in records:
            writer.write(record)
            checksum = zlib.crc32(record, checksum)
    return checksum


def write_pack(
    source: Source,
    out: StrPath,
    *,
    layout: str = "simulator",
    split: str = "",
    has_input: bool = True,
) -> int:
    """Writes the new folder `out` whole or not at all, and returns the number of frames."""
    out, catalogue = Path(out).expanduser().resolve(), source.catalogue()
    check_new_folder(out)

    def encoded() -> Generator[list[bytes], None, None]:
        failures: list[str] = []
        indices = range(len(source))
        for records in each(
            "Packing", lambda i: encode_frame(source[i]), indices, failures, quiet=True
        ):
            if failures:  # Without that frame, every batch would differ from the source's.
                break
            yield records
        if failures:
            raise InputError(f"{failures[0]}. Nothing is packed.")

    with replacing(out) as partial, contextlib.closing(encoded()) as frames:
        partial.mkdir(parents=True)
        checksum = 0
        for number, first in enumerate(frames):
            rest = itertools.islice(frames, _FRAMES_PER_SHARD - 1)
            try:
                records = itertools.chain(first, itertools.chain.from_iterable(rest))
                checksum = _write_shard(partial / shard_name(number), records, checksum)
            except RuntimeError as error:
                raise InputError(f"{out}: cannot be written; is the disk full?") from error
        if rig := source.rig_file:
            (partial / RIG_FILE).write_bytes(rig.encode())
        index = {
            "format_version": FORMAT_VERSION,
            "encoding": source.encoding or "kitti",
            "layout": layout,
            "split": split,
            "has_input": has_input,
            "frames_per_shard": _FRAMES_PER_SHARD,
            "checksum": f"{checksum:08x}",
            "frames": catalogue,  # In order, each with whether it has a label.
        }
        write_json(partial / INDEX, index)
    return len(catalogue)


def pack(
    data: StrPath, out: StrPath, *, split: str = "train", layout: str = "auto", **settings: Any
) -> int:
    """Packs a folder or one split of a data set, and returns the number of frames.

    The keyword arguments are settings of a role in `config.data`, such as `encoding` or `images`.
    `out` can then take the place of `data`, and gives the same batches. Several cameras become a
    pack each, in `out/CAMERA`.
    """
    root = Path(data).expanduser()
    if (layout := find_layout(root, layout)) == "pack":
        raise InputError(f"{root}: is packed already")
    if cameras := cameras_in(root, layout):
        check_new_folder(out := Path(out).expanduser().resolve())
        with replacing(out) as partial:
            return sum(pack(path, partial / name, **settings) for name, path in cameras.items())
    source, split = open_whole(root, layout, split, **settings), split * READERS[layout].has_splits
    return write_pack(source, out, layout=layout, split=split, has_input=source.stores_points)
