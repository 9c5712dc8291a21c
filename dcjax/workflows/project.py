"""From a recording and its calibration to a plain folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.console import say
from dcjax.data.source import Frame, spread_over
from dcjax.errors import InputError, naming
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.geometry.scan_lines import find_beams
from dcjax.io.calibration import read_calibration
from dcjax.io.depth import SUFFIXES, check_encoding, encode_depth, storable
from dcjax.io.files import StrPath
from dcjax.io.images import bits_used, encode_jpeg, encode_png
from dcjax.io.previews import overlay
from dcjax.io.rig_file import RIG_FILE, RigFile, read_rig
from dcjax.recordings.folders import read_folders
from dcjax.recordings.frames import make_frame
from dcjax.recordings.pairing import pair_by_name, pair_by_time
from dcjax.recordings.recording import Pair, Recording
from dcjax.workflows import output_folder
from dcjax.workflows.batch import Outcome, each
from dcjax.workflows.output_folder import FrameJob, Record

_PARTS = "rgb", "sparse", "overlays"
_SAMPLES = 5  # Frames that are read first, to check the rig and find the image size and the beams.
Arrays = tuple[np.ndarray, np.ndarray]  # An image and a scan's points.


def _choose_encoding(out: Path, encoding: str) -> str:
    """The encoding for `sparse/`. One `rig.json` states it for any labels in the folder too."""
    parts = [path.name for path in out.glob("*") if path.name.lower() == "depth"]
    labels = output_folder.data_files(out, parts)
    rig = read_rig(out, encoding if labels else "")
    if labels and not (rig or encoding):
        raise InputError(
            f"{out / min(labels)}: is a label whose unit is not known. Give the labels' encoding "
            "with --encoding, and the sparse depth will have the same"
        )
    check_encoding(encoding := encoding or (rig.encoding if rig else "kitti"))
    return encoding


def _survey(
    pairs: Sequence[Pair], project: Callable[[Pair, Arrays], Any]
) -> tuple[list[np.ndarray], list[Any]]:
    """The images and scans of a few pairs that work. If none does, neither will the others."""
    images, scans, errors = [], [], []
    for pair in (pairs[index] for index in spread_over(len(pairs), _SAMPLES)):
        try:
            image, scan = pair.image.read(), pair.scan.read()
            project(pair, (image, scan.points))
        except InputError as error:
            errors.append(error)
        else:
            images.append(image)
            scans.append(scan)
    if not images or (errors and not any(len(scan.points) for scan in scans)):
        raise errors[0]
    return images, scans


def _bit_depth(pairs: Sequence[Pair], samples: Sequence[np.ndarray], out: Path) -> int:
    """The bits that the brightest image uses, in this recording or among the folder's others."""
    bits = bits_used(samples)
    if bits < 16 and any(image.dtype != np.uint8 for image in samples):
        found = each(
            "Measuring", lambda pair: bits_used([pair.image.read()]), pairs, [], quiet=True
        )
        bits = max(found)
    record = output_folder.read_record(out)
    if record and record.frames.keys() - {pair.image.name for pair in pairs}:
        return max(bits, record.origin.get("bit depth", bits))
    return bits


def _origin(rig: RigFile) -> dict[str, Any]:
    camera = rig.calibration
    return {
        "calibration": [camera.intrinsics.tolist(), camera.lidar_to_camera.tolist()],
        "image size": [*(camera.size or ())],
        "encoding": rig.encoding,
    }


def _adopt(out: Path, files: set[str]) -> Record:
    """Version 0.3 kept no record, but its `rig.json` tells the origin of its frames."""
    if not (rig := read_rig(out)):
        return Record("project", {}, {})
    ours = (
        file for file in files if file.endswith(".jpg" if file.startswith("overlays") else ".png")
    )
    return Record("project", _origin(rig), output_folder.entries_for(ours))


def project_recording(
    recording: Recording,
    pairs: Sequence[Pair],
    calibration: Calibration,
    out: Path,
    *,
    width: int,
    min_range: float,
    encoding: str,
    overlays: int,
    overwrite: bool,
) -> Outcome:
    """Writes these pairs of a recording as a plain folder; see `project_folder`."""
    if min(width, overlays) < 0:
        raise InputError("the width and the number of overlays cannot be negative")
    encoding = _choose_encoding(out, encoding)
    by_name = {pair.image.name: pair for pair in pairs}
    used = {capture.place for pair in pairs for capture in pair}
    if left := {capture.place for sensor in recording for capture in sensor} - used:
        say(f"{len(left)} images and scans have no partner, such as {min(left)}")

    def project(pair: Pair, arrays: Arrays, bits: int = 16) -> tuple[Frame, int]:
        with naming(f"{pair.image.place} and {pair.scan.place}"):
            settings: dict[str, Any] = {"width": width, "bits": bits, "min_range": min_range}
            return make_frame(pair.image.name, *arrays, calibration, **settings)

    images, scans = _survey(pairs, project)
    size, bits = images[0].shape[:2], _bit_depth(pairs, images, out)
    lidar = find_beams([scan.points for scan in scans], [scan.ring for scan in scans])
    rig = RigFile(calibration.undistorted(size, width), encoding, lidar)
    shown = {pairs[index].image.name for index in spread_over(len(pairs), overlays)}
    left_out: list[tuple[int, int]] = []

    def encode(name: str, arrays: Arrays) -> dict[str, bytes]:
        pair, (image, points) = by_name[name], arrays
        if image.shape[:2] != size:
            found = f"{image.shape[1]}x{image.shape[0]}"
            raise InputError(f"{pair.image.place}: is {found}, unlike the other images")
        if not len(points):
            say(f"{pair.scan.place}: the scan is empty")
        frame, too_near = project(pair, arrays, bits)
        sparse = frame.sparse * (fits := storable(frame.sparse, encoding))
        if (unfit := int((~fits).sum())) > np.count_nonzero(sparse):
            raise InputError(f"{pair.scan.place}: most points are too far for encoding {encoding}")
        left_out.append((too_near, unfit))
        files = {
            f"rgb/{name}.png": encode_png(frame.rgb),
            f"sparse/{name}{SUFFIXES[encoding][0]}": encode_depth(sparse, encoding),
        }
        if name in shown:
            files[f"overlays/{name}.jpg"] = encode_jpeg(overlay(frame.rgb, sparse))
        return files

    lens = [calibration.fisheye, np.trim_zeros([*map(float, calibration.distortion)], "b")]
    job = FrameJob(
        command="project",
        origin=_origin(rig)
        | {"lens distortion": lens, "minimum range": float(min_range), "bit depth": bits},
        parts=_PARTS,
        names=[*by_name],
        read=lambda name: (by_name[name].image.read(), by_name[name].scan.read().points),
        encode=encode,
        adopt=lambda files: _adopt(out, files),
        common={RIG_FILE: rig.encode()},
        unpaired={image.name for image in recording.images} - by_name.keys(),
    )
    outcome = output_folder.write_frames(out, job, title="Projecting", overwrite=overwrite)
    too_near, unfit = np.sum([(0, 0), *left_out], 0)
    if too_near:
        say(f"{too_near} points nearer than {min_range:g} m to the LiDAR were left out.")
    if unfit:
        say(f"{unfit} points too far for encoding {encoding} were left out.")
    return outcome


def project_folder(
    images: StrPath,
    points: StrPath,
    calibration: StrPath | Sequence[StrPath] | Calibration,
    out: StrPath,
    *,
    columns: int | str | None = None,
    pair: str = "name",
    time_unit: str = "",
    max_gap: float = 0.05,
    width: int = 0,
    min_range: float = MIN_RANGE,
    encoding: str = "",
    overlays: int = 8,
    overwrite: bool = False,
) -> Outcome:
    """Writes `rgb/`, `sparse/`, `overlays/` and `rig.json` into `out`, or adds frames to them.

    Frames that `out` holds already, from the same input and settings, are not made again.

    Args:
        images: A folder of images, or one image. Subfolders are recordings, and are kept.
        points: A folder of point clouds, or one point cloud.
        calibration: The file or files for `read_calibration`, or its result.
        out: The plain folder to write.
        columns: The layout of `.bin` files, which must be given for them; see `read_points`.
        pair: "name" pairs files of the same name, and "time" by the timestamps in their names.
        time_unit: "s", "ms", "us" or "ns", for timestamps whose unit the names do not tell.
        max_gap: The most seconds by which an image and its scan may differ.
        width: The width of the written frames in pixels; 0 keeps that of the images.
        min_range: Points nearer to the LiDAR than this many metres are left out.
        encoding: The encoding of `sparse/`, which must be that of any labels in `out`. By default
            it is the one in the folder's `rig.json`, or else "kitti".
        overlays: The number of frames to draw their points on, for checking the calibration.
        overwrite: Whether to replace the frames of these names that dcjax wrote into `out` before.

    Returns:
        The count of frames that are `done`, and the messages of `failures`, which are left out.
    """
    images, points, out = (Path(path).expanduser() for path in (images, points, out))
    if pair not in ("name", "time"):
        raise InputError(f"frames are paired by name or by time, not by {pair!r}")
    for given in (images.resolve(), points.resolve()):
        for part in ((out / part).resolve() for part in _PARTS):
            if part.is_relative_to(given) or given.is_relative_to(part):
                raise InputError(f"{out}: would put new files among those in {given}")
    if not isinstance(calibration, Calibration):
        calibration = read_calibration(calibration)
    timed = pair == "time"
    recording = read_folders(images, points, columns=columns, timed=timed, time_unit=time_unit)
    return project_recording(
        recording,
        pair_by_time(recording, max_gap) if timed else pair_by_name(recording),
        calibration,
        out,
        width=width,
        min_range=min_range,
        encoding=encoding,
        overlays=overlays,
        overwrite=overwrite,
    )
