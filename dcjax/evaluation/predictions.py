"""Predictions as files: reading a folder of them, and writing a KITTI submission."""

import re
import zipfile
from pathlib import Path

import numpy as np

from dcjax.console import progress
from dcjax.data.checks import check_same_unit
from dcjax.data.source import Frame, Source
from dcjax.data.splits import with_camera
from dcjax.datasets.file_source import fit_depth
from dcjax.datasets.kitti import frame_name
from dcjax.errors import InputError
from dcjax.evaluation.evaluate import Predictor
from dcjax.evaluation.metrics import fill_gaps
from dcjax.io.depth import DEPTH_SUFFIXES, encode_depth, find_encoding, read_array, read_depth
from dcjax.io.files import list_files, replacing
from dcjax.io.settings import MissingSettingError

_SUBMISSION_SIZE = 352, 1216


def _read_confidence(path: str) -> np.ndarray:
    confidence = read_array(path)
    if confidence.ndim != 2 or not np.isfinite(confidence).all():
        raise InputError(f"{path}: a confidence must be one channel of finite numbers")
    return confidence.astype(np.float64)


def saved_predictions(
    folder: Path,
    encoding: str = "",
    confidence: Path | None = None,
    resize: bool = False,
    data_encoding: str = "",
) -> Predictor:
    """Predicts by reading the file of each frame's name.

    Args:
        folder: Depth files, in subfolders like those of the frames. Those of several cameras are
            in `CAMERA/`, or in `CAMERA/depth/` as `complete` writes them.
        encoding: Their encoding. Floating-point files are metres without it.
        confidence: A folder of confidence maps on any scale, larger where more confident.
        resize: Whether to bring maps of another resolution to their frame's size.
        data_encoding: That of the frames. Integer predictions without an `encoding` are read in
            it, and must then agree with the frame's input.
    """

    def listed(folder: Path, part: str) -> dict[str, str]:
        files = list_files(folder, DEPTH_SUFFIXES)
        if not files:
            raise InputError(f"{folder}: neither a model nor a folder of depth files")
        found = (re.fullmatch(f"([^/]+)/{part}/(.+)", name) for name in files)
        by_camera = {with_camera(m[1], m[2]): files[m[0]] for m in found if m}
        return by_camera | {frame_name(name): path for name, path in files.items()}

    folders = {"depth": folder, "confidence": confidence}
    files = {part: listed(where, part) for part, where in folders.items() if where}
    is_assumed = False
    try:
        encoding = find_encoding(next(iter(files["depth"].values())), encoding)
    except MissingSettingError as need:
        if need.shown != "UNIT" or data_encoding in ("", "m", "carla"):
            raise InputError(f"{need.cause}; pass --prediction-encoding={need.shown}") from None
        encoding, is_assumed = data_encoding, True

    def find(part: str, frame: Frame) -> str:
        paths = files[part]
        if not (path := paths.get(frame.name) or paths.get(frame.name.replace("//", "/"))):
            example = f"files are matched by name, such as {min(paths)}"
            raise InputError(f"{folders[part]}: nothing for frame {frame.name}; {example}")
        return path

    def fit(array: np.ndarray, path: str, frame: Frame) -> np.ndarray:
        return fit_depth(array, path, frame.rgb, f"frame {frame.name}", resize, dense=True)

    def predict(frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        depth = fit(read_depth(path := find("depth", frame), encoding), path, frame)
        if is_assumed:
            name = f"{path}: read as {encoding} like the data, it"
            check_same_unit(depth, frame.sparse, name, "pass --prediction-encoding")
        if confidence is None:
            return depth, None
        return depth, fit(_read_confidence(path := find("confidence", frame)), path, frame)

    return predict


def write_submission(predict: Predictor, source: Source, path: Path) -> None:
    """Writes the zip that KITTI's server takes, from the anonymous test frames."""
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w") as archive,
        progress("Completing", len(source)) as advance,
    ):
        for frame in source:
            if not re.fullmatch(r"\d{10}", frame.name) or frame.sparse.shape != _SUBMISSION_SIZE:
                raise InputError(f"frame {frame.name} is not one of KITTI's 352x1216 test frames")
            depth, _ = predict(frame)
            if not (depth > 0).any():
                raise InputError(f"frame {frame.name}: the prediction is empty")
            # Gaps are filled as the server would, and no depth is left that it reads as missing.
            depth = np.clip(fill_gaps(depth), 1 / 256, 65534 / 256)
            archive.writestr(f"{frame.name}.png", encode_depth(depth, "kitti"))
            advance()
