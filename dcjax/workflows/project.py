"""From images, point clouds and a calibration to a plain folder."""

from pathlib import Path

import numpy as np

from dcjax.console import say
from dcjax.datasets.file_source import FrameFiles, spread_over
from dcjax.errors import InputError, naming
from dcjax.geometry.calibration import Calibration, project
from dcjax.geometry.scan_lines import find_beams
from dcjax.io.calibration import read_calibration
from dcjax.io.depth import encode_depth, storable
from dcjax.io.files import StrPath, write_atomically
from dcjax.io.images import encode_jpeg, encode_png, read_image
from dcjax.io.points import read_points
from dcjax.io.previews import overlay
from dcjax.io.rig_file import RIG_FILE, RigFile, read_rig
from dcjax.recordings.pairing import pair_recordings
from dcjax.workflows.batch import Outcome, check_outputs, each

_ENCODING = "kitti"
_SAMPLES = 5  # Frames that are read first, to find the image size and the beams.


def _sparse(path: str, points: np.ndarray, camera: Calibration) -> tuple[np.ndarray, int]:
    """The depth map of the scan in `path`, and how many points its encoding cannot hold."""
    assert camera.size is not None
    with naming(path):
        depth = project(points, camera.intrinsics, camera.lidar_to_camera, camera.size)
        fits = storable(depth, _ENCODING)
        if (lost := np.count_nonzero(~fits)) > 0.5 * np.count_nonzero(depth):
            raise InputError(
                f"its median depth is {np.median(depth[depth > 0]):.3g} m. Points must be in "
                "metres, and the columns of a .bin must be float32 and counted right"
            )
    return depth * fits, int(lost)


def _survey(
    frames: list[FrameFiles], calibration: Calibration, width: int, columns: int
) -> RigFile:
    """Describes the rig from a few frames. If none of them works, neither will the others."""
    camera, scans, errors = None, [], []
    for files in (frames[index] for index in spread_over(len(frames), _SAMPLES)):
        assert files.rgb and files.sparse
        try:
            size = read_image(files.rgb).shape[:2]
            with naming(files.rgb):
                found = calibration.undistorted(size, width)
            _sparse(files.sparse, scan := read_points(files.sparse, columns), found)
        except InputError as error:
            errors.append(error)
            continue
        camera = camera or found
        scans.append(scan)
    if camera is None:
        raise errors[0]
    return RigFile(camera, _ENCODING, find_beams(scans))


def _same_camera(first: Calibration, second: Calibration) -> bool:
    pairs = (first.intrinsics, second.intrinsics), (first.lidar_to_camera, second.lidar_to_camera)
    return first.size == second.size and all(np.allclose(*pair) for pair in pairs)


def project_folder(
    images: StrPath,
    points: StrPath,
    calibration: StrPath | Calibration,
    out: StrPath,
    *,
    columns: int | None = None,
    pair: str = "name",
    time_unit: str = "",
    max_gap: float = 0.05,
    width: int = 0,
    overlays: int = 8,
    overwrite: bool = False,
) -> Outcome:
    """Writes `rgb/`, `sparse/`, `overlays/` and `rig.json` into `out`, or adds frames to them.

    Args:
        images: A folder of images, or one image. Subfolders are recordings, and are kept.
        points: A folder of point clouds, or one.
        calibration: A file for `read_calibration`, or its result.
        out: The plain folder.
        columns: Numbers per point, which `.bin` files need to be told.
        pair: "name", or "time" for the timestamps in the files' names.
        time_unit: "s", "ms", "us" or "ns", for timestamps that are not Unix time.
        max_gap: Seconds by which an image and its scan may differ.
        width: Of the written frames in pixels; 0 for the images' own.
        overlays: How many frames to draw their points on, for checking the calibration.
        overwrite: Whether frames that are in `out` already may be replaced.

    Returns:
        The count of frames `done`, and the messages of `failures`, which are left out.
    """
    images, points, out = (Path(path).expanduser() for path in (images, points, out))
    if not isinstance(calibration, Calibration):
        calibration = read_calibration(calibration)
    frames = pair_recordings(images, points, by=pair, time_unit=time_unit, max_gap=max_gap)
    if min(width, overlays) < 0:
        raise InputError("the width and the number of overlays cannot be negative")
    if columns is None and any(str(files.sparse).lower().endswith(".bin") for files in frames):
        raise InputError(f"{points}: state the columns of .bin files (KITTI 4, nuScenes 5)")
    shown = {frames[index].name for index in spread_over(len(frames), overlays)}

    def outputs(name: str) -> list[Path]:
        paths = [out / part / f"{name}.png" for part in ("rgb", "sparse")]
        return paths + [out / "overlays" / f"{name}.jpg"] * (name in shown)

    planned = [path for files in frames for path in outputs(files.name)]
    for folder in (images, points):
        if any(
            (out / part).resolve().is_relative_to(folder.resolve()) for part in ("rgb", "sparse")
        ):
            raise InputError(f"{out}: would put new files among those in {folder}; choose another")
    check_outputs(planned, overwrite, (str(files.rgb) for files in frames))
    rig, earlier = _survey(frames, calibration, width, columns or 0), read_rig(out)
    if not earlier or earlier.encoding != _ENCODING or not _same_camera(earlier[0], rig[0]):
        # One file describes all of the folder's frames, so none of another kind may remain.
        if others := {*out.glob("sparse/**/*.*")} - {*planned}:
            raise InputError(f"{out}: has frames of another calibration, such as {min(others)}")
        # Removed first, or the old map of a frame that now fails would pass for a new one.
        for files in frames:
            (out / "sparse" / f"{files.name}.png").unlink(missing_ok=True)
        write_atomically(out / RIG_FILE, rig.encode(), parents=True)

    def work(files: FrameFiles) -> None:
        assert files.rgb and files.sparse
        rgb = read_image(files.rgb)
        with naming(files.rgb):
            if not _same_camera(calibration.undistorted(rgb.shape[:2], width), rig.calibration):
                raise InputError(f"is {rgb.shape[1]}x{rgb.shape[0]}, unlike the other images")
        rgb = calibration.rectify(rgb, width)
        scan = read_points(files.sparse, columns or 0)
        sparse, lost = _sparse(files.sparse, scan, rig.calibration)
        if lost:
            say(f"{files.sparse}: {lost} points beyond 256 m are left out")
        if not len(scan):
            say(f"{files.sparse}: the scan is empty")
        contents = [encode_png(rgb), encode_depth(sparse, _ENCODING)]
        if files.name in shown:
            contents.append(encode_jpeg(overlay(rgb, sparse)))
        for path, content in zip(outputs(files.name), contents, strict=True):
            write_atomically(path, content, parents=True)

    failures: list[str] = []
    return Outcome(len(list(each("Projecting", work, frames, failures))), failures)
