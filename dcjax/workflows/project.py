"""Projects a recording's scans into its images, and writes the frames as a plain folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.console import say
from dcjax.data.source import spread_over
from dcjax.errors import InputError
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.geometry.scan_lines import find_beams
from dcjax.io.calibration import cameras_with_files, files_by_camera, read_calibration
from dcjax.io.depth import SUFFIXES, check_encoding, encode_depth, storable
from dcjax.io.files import StrPath
from dcjax.io.images import encode_jpeg, encode_png
from dcjax.io.previews import overlay
from dcjax.io.rig_file import RIG_FILE, RigFile, read_rig
from dcjax.recordings.camera import Camera, attach_poses, with_motion
from dcjax.recordings.folders import read_folders
from dcjax.recordings.motion import Motion, read_poses
from dcjax.recordings.pairing import pair_by_name, pair_by_time
from dcjax.recordings.transforms import TransformTree
from dcjax.workflows import output_folder
from dcjax.workflows.batch import Outcome
from dcjax.workflows.frames import Arrays, FrameMaker, open_bag
from dcjax.workflows.output_folder import FrameJob, Record

_PARTS = "rgb", "sparse", "overlays"


def _choose_encoding(out: Path, encoding: str, default: str) -> str:
    """The encoding for `sparse/`. One `rig.json` states it for any labels in the folder too."""
    parts = [path.name for path in out.glob("*") if path.name.lower() == "depth"]
    labels = output_folder.data_files(out, parts)
    rig = read_rig(out, encoding if labels else "")
    if labels and not (rig or encoding):
        raise InputError(
            f"{out / min(labels)}: is a label whose unit is not known. Give the labels' encoding "
            "with --encoding, and the sparse depth will have the same"
        )
    check_encoding(encoding := encoding or (rig.encoding if rig else default))
    return encoding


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


def _write_camera(
    maker: FrameMaker, out: Path, encoding: str, overlays: int, overwrite: bool
) -> Outcome:
    camera, names = maker.camera, [*maker.camera.pairs]
    record = output_folder.read_record(out)
    if record and record.frames.keys() - {*names}:  # All frames of a folder are scaled alike.
        maker.bits = max(maker.bits, record.origin.get("bit depth", 0))
    lidar = None
    if camera.sweeps == 1 and not camera.from_depth_images:
        scans = [camera.pairs[name].scan.read() for name in maker.samples]
        lidar = find_beams([scan.points for scan in scans], [scan.ring for scan in scans])
    rig = RigFile(maker.calibration, encoding, lidar)
    shown = {names[index] for index in spread_over(len(names), overlays)}
    too_far: list[int] = []

    def encode(name: str, arrays: Arrays) -> dict[str, bytes]:
        frame = maker.make(name, arrays)
        sparse = frame.sparse * (fits := storable(frame.sparse, encoding))
        if (unfit := int((~fits).sum())) > np.count_nonzero(sparse):
            place = camera.pairs[name].scan.place
            raise InputError(f"{place}: most points are too far for encoding {encoding}")
        too_far.append(unfit)
        files = {
            f"rgb/{name}.png": encode_png(frame.rgb),
            f"sparse/{name}{SUFFIXES[encoding][0]}": encode_depth(sparse, encoding),
        }
        if name in shown:
            files[f"overlays/{name}.jpg"] = encode_jpeg(overlay(frame.rgb, sparse))
        return files

    lens = camera.calibration
    origin = _origin(rig) | {
        "lens distortion": [lens.fisheye, np.trim_zeros([*map(float, lens.distortion)], "b")],
        "minimum range": float(camera.min_range),
        "bit depth": maker.bits,
        "number of sweeps": camera.sweeps,
    }
    by_image = all(name == pair.image.name for name, pair in camera.pairs.items())
    namesakes = camera.recording.images if by_image else camera.recording.scans
    job = FrameJob(
        command="project",
        origin=origin,
        parts=_PARTS,
        names=names,
        read=camera.read,
        encode=encode,
        adopt=lambda files: _adopt(out, files),
        common={RIG_FILE: rig.encode()},
        unpaired={capture.name for capture in namesakes} - {*names},
    )
    title = f"Projecting {camera.name}".strip()
    outcome = output_folder.write_frames(out, job, title=title, overwrite=overwrite)
    maker.report()
    if any(too_far):
        say(f"{sum(too_far)} points too far for encoding {encoding} were left out.")
    return outcome


def _project(
    cameras: Sequence[Camera], out: Path, width: int, encoding: str, overlays: int, overwrite: bool
) -> Outcome:
    """Writes one camera into `out`, or several into a subfolder each, once all are checked."""
    if overlays < 0:
        raise InputError("the number of overlays cannot be negative")
    if len(cameras) > 1 and (out / RIG_FILE).exists():
        raise InputError(f"{out}: holds the frames of a single camera; choose another --out")
    present = sorted(path.parent.name for path in out.glob(f"*/{RIG_FILE}"))
    if len(cameras) == 1 and len(present) > 1 and not (out / RIG_FILE).exists():
        raise InputError(
            f"{out}: has a folder for each of the cameras {', '.join(present)}; give this "
            "camera's own folder as --out"
        )
    folders = [out / camera.name for camera in cameras] if len(cameras) > 1 else [out]
    default = "mm" if cameras[0].from_depth_images else "kitti"
    encodings = [_choose_encoding(folder, encoding, default) for folder in folders]
    makers = [FrameMaker(camera, width) for camera in cameras]
    jobs = zip(makers, folders, encodings, strict=True)
    outcomes = [_write_camera(*job, overlays, overwrite) for job in jobs]
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    return Outcome(sum(outcome.done for outcome in outcomes), failures)


def project_bag(
    bag: StrPath,
    out: StrPath,
    *,
    width: int = 0,
    encoding: str = "",
    overlays: int = 8,
    overwrite: bool = False,
    **settings: Any,
) -> Outcome:
    """Like `project_folder`, for a ROS 1 bag, a ROS 2 bag or an MCAP.

    Args:
        bag: A .bag, .mcap or .db3 file, or a folder of such files that are one recording.
        out: The plain folder to write. With several cameras, each has one in a subfolder.
        width: The width of the written frames in pixels; 0 keeps that of the images.
        encoding: As for `project_folder`, but a depth camera's default is "mm".
        overlays: The number of frames to draw their points on, for checking the calibration.
        overwrite: Whether to replace the frames of these names that dcjax wrote into `out` before.
        **settings: The flags in docs/bags.md, such as `image_topics`, `scan_topic`, `calibration`
            and `sweeps`. `recordings.bag_cameras.bag_cameras` lists them all.
    """
    cameras = open_bag(bag, **settings)
    return _project(cameras, Path(out).expanduser(), width, encoding, overlays, overwrite)


def _calibrations(images: Path, given: Any, statements: dict[str, Any]) -> dict[str, Calibration]:
    """Each camera's calibration by the name of its subfolder, which is "" for a single camera."""
    if isinstance(given, Calibration):
        if statements:
            raise TypeError(f"unexpected keyword {min(statements)} beside a Calibration")
        return {"": given}
    folders = sorted(path.name for path in images.glob("[!._@]*") if path.is_dir())
    if not (cameras := cameras_with_files(given, folders)):
        return {"": read_calibration(given, **statements)}
    if others := [name for name in folders if name not in cameras]:
        say(f"No calibration is given for {', '.join(others)} in {images}, so that is left out.")
    return {
        name: read_calibration(files, defaults={"camera": name}, **statements)
        for name, files in files_by_camera(given, cameras).items()
    }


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
    poses: StrPath = "",
    poses_of: str = "lidar",
    motion: str = "auto",
    sweeps: int = 1,
    **statements: Any,
) -> Outcome:
    """Writes `rgb/`, `sparse/`, `overlays/` and `rig.json` into `out`, or adds frames to them.

    Frames that `out` holds already, from the same input and settings, are not made again.

    Args:
        images: A folder of images, or one image. Subfolders are recordings, and are kept.
        points: A folder of point clouds, or one point cloud.
        calibration: The file or files for `read_calibration`, or its result. For several cameras,
            which are subfolders of `images`: "CAMERA=FILE" for each, or a folder with a file named
            after each. Every camera then gets a plain folder of its own in `out`.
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
        poses: A trajectory in TUM's format, by which points are moved to the instant of the image.
            The files' names must then be timestamps on its clock.
        poses_of: Whose poses those are: "lidar", "camera", or the name of one of several cameras.
        motion: "auto", "points", "scans" or "off"; see docs/bags.md.
        sweeps: The number of scans in each frame: its own, and those before it.
        **statements: What the calibration files leave open; see `read_calibration`.

    Returns:
        The count of frames that are `done`, and the messages of `failures`, which are left out.
    """
    images, points, out = (Path(path).expanduser() for path in (images, points, out))
    if pair not in ("name", "time"):
        raise InputError(f"frames are paired by name or by time, not by {pair!r}")
    rigs = _calibrations(images, calibration, statements)
    for given in (images.resolve(), points.resolve()):
        for part in (out / name / part for name in {"", *rigs} for part in _PARTS):
            if part.resolve().is_relative_to(given) or given.is_relative_to(part.resolve()):
                raise InputError(f"{out}: would put new files among those in {given}")
    cameras, timed = [], pair == "time" or bool(poses)
    for name, rig in rigs.items():
        files = read_folders(
            images / name, points, columns=columns, timed=timed, time_unit=time_unit
        )
        pairs = pair_by_time(files, max_gap) if pair == "time" else pair_by_name(files)
        # Several cameras share the scan, so its name is the one that their frames have in common.
        named = {(each.scan if len(rigs) > 1 else each.image).name: each for each in pairs}
        cameras.append(Camera(name, files, named, rig, min_range))
    moves = None
    if poses:
        tree, path = TransformTree(), Path(poses).expanduser()
        attach_poses(tree, read_poses(path), path, poses_of, "lidar", cameras)
        moves = Motion(tree, str(path), "lidar")
    cameras = [with_motion(camera, moves, motion, sweeps) for camera in cameras]
    return _project(cameras, out, width, encoding, overlays, overwrite)
