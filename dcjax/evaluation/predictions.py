"""Predictions as files: reading a folder of them, and writing a KITTI submission."""

import re
import zipfile
from pathlib import Path

import numpy as np

from dcjax.console import progress
from dcjax.data.depth_files import DEPTH_SUFFIXES, encode_depth, read_depth
from dcjax.data.file_source import check_same_size, list_files
from dcjax.data.kitti import frame_name
from dcjax.data.source import Frame, Source
from dcjax.errors import InputError
from dcjax.evaluation.evaluate import Predictor
from dcjax.evaluation.metrics import fill_gaps
from dcjax.files import replacing

_SUBMISSION_SIZE = 352, 1216


def saved_predictions(
    folder: Path, encoding: str = "", confidence: Path | None = None
) -> Predictor:
    """Predicts by reading the file of each frame's name.

    Args:
        folder: Depth files, in subfolders like those of the frames.
        encoding: Theirs. It may be "" only for `.npy` files of float metres.
        confidence: A like folder of float `.npy` or TIFF files, larger where more confident.
    """

    def listed(folder: Path) -> dict[str, str]:
        files = list_files(folder, DEPTH_SUFFIXES)
        if not files:
            raise InputError(f"{folder}: neither a model nor a folder of depth files")
        return {frame_name(name): path for name, path in files.items()}

    depths, confidences = listed(folder), confidence and listed(confidence)
    if not encoding and not all(path.lower().endswith(".npy") for path in depths.values()):
        raise InputError(f"{folder}: its depth files state no unit; set --prediction-encoding")

    def read(files: dict[str, str], where: Path, frame: Frame, encoding: str) -> np.ndarray:
        if frame.name not in files:
            raise InputError(
                f"{where}: nothing for frame {frame.name}; files go by name, such as {min(files)}"
            )
        array = read_depth(files[frame.name], encoding)
        check_same_size({files[frame.name]: array, f"frame {frame.name}": frame.sparse})
        return array

    def predict(frame: Frame) -> tuple[np.ndarray, np.ndarray | None]:
        depth = read(depths, folder, frame, encoding or "m")
        return depth, read(
            confidences, confidence, frame, "m"
        ) if confidence and confidences else None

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
