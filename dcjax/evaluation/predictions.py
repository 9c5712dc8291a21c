"""Predictions as files: reading a folder of them, and writing a KITTI submission."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dcjax.console import progress
from dcjax.data.source import Frame, Source
from dcjax.datasets.file_source import check_same_size, list_files
from dcjax.datasets.kitti import frame_name
from dcjax.errors import InputError
from dcjax.evaluation.evaluate import Predictor
from dcjax.evaluation.metrics import fill_gaps
from dcjax.io.depth import DEPTH_SUFFIXES, encode_depth, read_array, read_depth
from dcjax.io.files import replacing

_SUBMISSION_SIZE = 352, 1216


def _read_confidence(path: str) -> np.ndarray:
    confidence = read_array(path)
    if confidence.ndim != 2 or not np.isfinite(confidence).all():
        raise InputError(f"{path}: a confidence must be one channel of finite numbers")
    return confidence


def saved_predictions(
    folder: Path, encoding: str = "", confidence: Path | None = None
) -> Predictor:
    """Predicts by reading the file of each frame's name.

    Args:
        folder: Depth files, in subfolders like those of the frames.
        encoding: Theirs, unless they are `.npy` files, which must hold float metres.
        confidence: A like folder of maps on any scale, larger where more confident.
    """

    def listed(folder: Path) -> dict[str, str]:
        files = list_files(folder, DEPTH_SUFFIXES)
        if not files:
            raise InputError(f"{folder}: neither a model nor a folder of depth files")
        return {frame_name(name): path for name, path in files.items()}

    files = {where: listed(where) for where in (folder, confidence) if where}
    if all(path.lower().endswith(".npy") for path in files[folder].values()):
        encoding = "m"
    elif not encoding:
        raise InputError(f"{folder}: its depth files state no unit; set --prediction-encoding")

    def read(where: Path, frame: Frame, reader: Callable[[str], np.ndarray]) -> np.ndarray:
        if (path := files[where].get(frame.name)) is None:
            example = f"files go by name, such as {min(files[where])}"
            raise InputError(f"{where}: nothing for frame {frame.name}; {example}")
        array = reader(path)
        check_same_size({path: array, f"frame {frame.name}": frame.sparse})
        return array

    def predict(frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        depth = read(folder, frame, lambda path: read_depth(path, encoding))
        return depth, None if confidence is None else read(confidence, frame, _read_confidence)

    return predict


def write_submission(predict: Predictor, source: Source, path: Path) -> None:
    """Writes the zip that KITTI's server takes, from the anonymous test frames."""
    with (
        replacing(path) as partial,
        zipfile.ZipFile(partial, "w") as archive,
        progress("Completing", len(source)) as advance,
    ):
        for frame in map(source.__getitem__, range(len(source))):
            if not re.fullmatch(r"\d{10}", frame.name) or frame.sparse.shape != _SUBMISSION_SIZE:
                raise InputError(f"frame {frame.name} is not one of KITTI's 352x1216 test frames")
            depth, _ = predict(frame)
            if not (depth > 0).any():
                raise InputError(f"frame {frame.name}: the prediction is empty")
            # Gaps are filled as the server would, and no depth is left that it reads as missing.
            depth = np.clip(fill_gaps(depth), 1 / 256, 65535 / 256)
            archive.writestr(f"{frame.name}.png", encode_depth(depth, "kitti"))
            advance()
