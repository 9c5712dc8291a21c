"""Pairs a camera's images with a LiDAR's scans."""

import bisect
import collections
import itertools
import re
from collections.abc import Collection, Mapping
from decimal import Decimal
from pathlib import Path

from dcjax.datasets.file_source import FrameFiles, Paired, list_files, pair
from dcjax.errors import InputError
from dcjax.io.images import IMAGE_SUFFIXES
from dcjax.io.points import POINT_SUFFIXES

TIME_UNITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}  # Decimal places of a second.
# Unix time has ten digits. ROS's tools also write it as seconds, a separator and nanoseconds.
_UNIX_TIME = re.compile(r"(?<![\d.])([12]\d{9})(?:\.(\d+)|[_-](\d+)|((?:\d{3}){0,3}))(?!\d)")
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


def timestamp(path: str, unit: str = "") -> Decimal:
    """Seconds, from the Unix time in a file's name, or else from its longest number in `unit`."""
    stem = Path(path).stem
    seconds, decimals, parted, joined = (_UNIX_TIME.findall(stem) or [("",) * 4])[-1]
    if parted and len(parted) != 9:
        raise InputError(f"{path}: after the seconds, write a decimal point or nine digits")
    if seconds and (not unit or decimals or parted):
        return Decimal(f"{seconds}.{decimals or parted or joined}0")
    if unit and (numbers := _NUMBER.findall(stem)):
        return Decimal(max(reversed(numbers), key=len)).scaleb(-TIME_UNITS[unit])
    hint = "has no number in its name" if unit else "is not named by Unix time; give the time unit"
    raise InputError(f"{path}: {hint}")


def _by_time(
    images: Mapping[str, str], scans: Mapping[str, str], unit: str, max_gap: float
) -> dict[str, str]:
    """The scans under the names of their images. An image takes only its closest scan."""
    folders = collections.defaultdict(list)
    # Recordings that both sides keep in like folders may each have a clock of their own.
    apart = len(
        {name.rpartition("/")[0] for name in images} & {n.rpartition("/")[0] for n in scans}
    )
    for name, path in images.items():
        folders[name.rpartition("/")[0] * bool(apart)].append((timestamp(path, unit), name))
    for times in folders.values():
        times.sort()
        for (time, name), (later, other) in itertools.pairwise(times):
            if time == later:
                raise InputError(
                    f"{images[name]} and {images[other]} have one time; give one camera"
                )

    offers = []
    for name, path in scans.items():
        time, times = timestamp(path, unit), folders[name.rpartition("/")[0] * bool(apart)]
        after = bisect.bisect(times, (time, ""))
        if near := times[max(after - 1, 0) : after + 1]:
            offers.append((*min((abs(other - time), image) for other, image in near), path))
    if not offers or min(offers)[0] > max_gap:
        closest = f"; the closest are {min(offers)[0]:.3f} s apart" if offers else ""
        raise InputError(f"no image is within {max_gap} s of a scan{closest}")
    chosen = {image: path for gap, image, path in sorted(offers, reverse=True) if gap <= max_gap}
    unused = set(scans.values()) - set(chosen.values())
    return chosen | {f"\0{path}": path for path in unused}  # Under no image's name: left over.


def _files(path: Path, suffixes: Collection[str]) -> dict[str, str]:
    if not path.is_dir():
        raise InputError(
            f"{path}: no such folder" if not path.exists() else f"{path}: not a folder"
        )
    if not (files := list_files(path, suffixes)):
        raise InputError(f"{path}: holds no {', '.join(sorted(suffixes))} files")
    return files


def pair_recordings(
    images: Path, scans: Path, *, by: str = "name", time_unit: str = "", max_gap: float = 0.05
) -> Paired:
    """Frames whose `sparse` is a point cloud, from two files or two folders."""
    if by not in ("name", "time") or time_unit not in ("", *TIME_UNITS):
        raise InputError(f"pair by name or time, in one of {', '.join(TIME_UNITS)}")
    if images.is_file() and scans.is_file():
        return Paired([FrameFiles(images.stem, str(images), str(scans), None)])
    pictures, clouds = _files(images, IMAGE_SUFFIXES), _files(scans, POINT_SUFFIXES)
    if by == "time":
        clouds = _by_time(pictures, clouds, time_unit, max_gap)
    elif not pictures.keys() & clouds.keys():
        examples = f"{min(pictures.values())} and {min(clouds.values())}"
        raise InputError(f"no image and scan share a name (such as {examples}); pair them by time")
    return pair(scans, pictures, clouds, {})
