"""A recording that is stored as a folder of images and a folder of point clouds."""

import functools
import itertools
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from dcjax.errors import InputError
from dcjax.io.files import list_files
from dcjax.io.images import IMAGE_SUFFIXES, read_stored_image
from dcjax.io.points import POINT_SUFFIXES, read_scan
from dcjax.recordings.name_times import TIME_UNITS, times_in_names
from dcjax.recordings.recording import Capture, Recording


def _files(path: Path, suffixes: Collection[str]) -> dict[str, str]:
    if not path.is_dir():
        cause = "is a file; give two files or two folders" if path.exists() else "does not exist"
        raise InputError(f"{path}: {cause}")
    if not (files := list_files(path, suffixes)):
        raise InputError(f"{path}: holds no {', '.join(sorted(suffixes))} files")
    return files


def _subfolder(name: str) -> str:
    return name.rpartition("/")[0]


def _times(files: Mapping[str, str], unit: str) -> dict[str, tuple[int, bool]]:
    """By path, the time in each file's name and whether that is a date."""
    times: dict[str, tuple[int, bool]] = {}
    for _, names in itertools.groupby(sorted(files, key=_subfolder), _subfolder):
        found, are_dates = times_in_names(paths := sorted(files[name] for name in names), unit)
        times |= {path: (time, are_dates) for path, time in zip(paths, found, strict=True)}
    return times


def read_folders(
    images: Path,
    points: Path,
    *,
    columns: int | str | None = None,
    timed: bool = False,
    time_unit: str = "",
) -> Recording:
    """Lists two folders with their subfolders, or takes two files. It opens no file.

    Args:
        images: A folder of images, or one image.
        points: A folder of point clouds, or one point cloud, which then takes the image's name.
        columns: The layout of `.bin` files; see `read_points`.
        timed: Whether to read times from the files' names.
        time_unit: One of `TIME_UNITS`, for times whose unit the names do not tell.
    """
    if time_unit not in ("", *TIME_UNITS):
        raise InputError(f"the time unit is one of {', '.join(TIME_UNITS)}, not {time_unit!r}")
    if images.is_file() and points.is_file():
        pictures, clouds = {images.stem: str(images)}, {images.stem: str(points)}
    else:
        pictures, clouds = _files(images, IMAGE_SUFFIXES), _files(points, POINT_SUFFIXES)
    if columns is None and any(path.lower().endswith(".bin") for path in clouds.values()):
        raise InputError(f"{points}: state the columns of .bin files (KITTI 4, nuScenes 5)")
    times = _times(pictures, time_unit) | _times(clouds, time_unit) if timed else {}
    if len(kinds := {is_date: path for path, (_, is_date) in times.items()}) > 1:
        raise InputError(
            f"{kinds[True]} is named by a date of unknown time zone, so it cannot be compared "
            f"with {kinds[False]}; name both in the same way"
        )
    # Where both sides have the same subfolders, each is a recording and may have its own clock.
    apart = bool({*map(_subfolder, pictures)} & {*map(_subfolder, clouds)})

    def captures(files: Mapping[str, str], read: Callable[[str], Any]) -> list[Capture[Any]]:
        return [
            Capture(
                name,
                path,
                functools.partial(read, path),
                times[path][0] if timed else None,
                _subfolder(name) if apart else "",
            )
            for name, path in files.items()
        ]

    return Recording(
        captures(pictures, read_stored_image),
        captures(clouds, lambda path: read_scan(path, columns or 0)),
    )
