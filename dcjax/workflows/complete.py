"""Completes files: depth, confidence, a preview and a point cloud for each frame."""

import dataclasses
import os
import threading
from collections.abc import Collection
from pathlib import Path

import numpy as np

from dcjax.console import say
from dcjax.data.source import Frame
from dcjax.datasets.file_source import FileSource, FrameFiles
from dcjax.datasets.registry import open_data
from dcjax.errors import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.projection import lift
from dcjax.io.calibration import read_calibration
from dcjax.io.depth import check_encoding, encode_depth, encode_npy, storable
from dcjax.io.files import StrPath, write_atomically
from dcjax.io.images import encode_jpeg, encode_png
from dcjax.io.points import encode_ply
from dcjax.io.previews import preview
from dcjax.io.rig_file import read_rig
from dcjax.models.model import Completion, Model
from dcjax.workflows.batch import Outcome, check_outputs, each

OUTPUTS = "depth", "confidence", "preview", "ply"


def _paths(out: Path, name: str, outputs: Collection[str], suffix: str) -> dict[str, Path]:
    """In a folder for each kind; or, if `out` is the depth file itself, beside that."""
    suffixes = {"depth": suffix, "confidence": suffix, "preview": ".jpg", "ply": ".ply"}
    if out.suffix.lower() != suffix:
        return {kind: out / kind / f"{name}{suffixes[kind]}" for kind in outputs}
    beside = {kind: out.with_name(f"{out.stem}_{kind}{suffixes[kind]}") for kind in outputs}
    return {
        kind: {"depth": out, "ply": out.with_suffix(".ply")}.get(kind, beside[kind])
        for kind in outputs
    }


def _encode(
    kind: str, frame: Frame, result: Completion, encoding: str, min_confidence: float
) -> bytes:
    depth, confidence = result
    if kind == "depth":
        fits = storable(depth, encoding)
        if lost := np.count_nonzero(~fits):
            say(f"{frame.name}: {lost} depths that {encoding} cannot hold are stored as missing")
        return encode_depth(depth * fits, encoding)
    if kind == "confidence":
        if encoding == "m":
            return encode_npy(confidence)
        return encode_png(np.rint(65535 * confidence).astype(np.uint16))
    if kind == "preview":
        return encode_jpeg(preview(frame.rgb, frame.sparse, depth, confidence))
    assert frame.intrinsics is not None
    kept = (confidence >= min_confidence) & (depth > 0)
    return encode_ply(lift(depth * kept, frame.intrinsics), frame.rgb[kept])


def _open(data: Path, sparse: Path | None, encoding: str, split: str) -> FileSource:
    if sparse is None:
        if data.is_file():
            raise InputError(f"{data}: give its sparse depth too, or a folder")
        source = open_data(data, labels=False, encoding=encoding, split=split)
        assert isinstance(source, FileSource)  # The others are dense, and were refused.
        return source
    frames = [FrameFiles(data.stem, str(data), str(sparse), None)]
    folder = next((p.parent for p in sparse.resolve().parents if p.name == "sparse"), None)
    if rig := folder and read_rig(folder, encoding):
        return FileSource(frames, rig.encoding, rig.calibration.intrinsics, rig)
    return FileSource(frames, encoding or ("m" if sparse.suffix.lower() == ".npy" else "kitti"))


def complete_files(
    model: Model,
    data: StrPath,
    sparse: StrPath | None = None,
    *,
    out: StrPath,
    outputs: Collection[str] = ("depth", "confidence", "preview"),
    encoding: str = "",
    out_encoding: str = "",
    split: str = "val_selection",
    calibration: StrPath | Calibration | None = None,
    min_confidence: float = 0.5,
    overwrite: bool = False,
) -> Outcome:
    """Completes one pair of files, or every frame of a folder.

    Args:
        model: What `load` returned.
        data: An image; or a plain folder, or KITTI.
        sparse: With an image, its sparse depth.
        out: A folder, which gets a subfolder for each output. For one pair also a `.png` or `.npy`
            for the depth, with the other outputs beside it.
        outputs: Any of "depth", "confidence", "preview" and "ply".
        encoding: Of the sparse depth. For one pair it is "kitti" unless given, or "m" for `.npy`.
        out_encoding: Of the depth, with "m" for `.npy`. By default that of the input.
        split: Of KITTI.
        calibration: Gives "ply" its intrinsics, if the folder has no `rig.json`.
        min_confidence: Pixels below it are left out of "ply".
        overwrite: Whether files in `out` may be replaced.

    Returns:
        The count of frames `done`, and the messages of `failures`, for which nothing is written.
    """
    if not outputs or not set(outputs) <= set(OUTPUTS):
        raise InputError(f"outputs are any of {', '.join(OUTPUTS)}, not {outputs!r}")
    if not 0 <= min_confidence <= 1:
        raise InputError(f"the least confidence must be between 0 and 1, not {min_confidence}")
    data, out = Path(data).expanduser(), Path(out).expanduser()
    source = _open(data, Path(sparse).expanduser() if sparse else None, encoding, split)
    camera = (
        read_calibration(calibration) if isinstance(calibration, str | os.PathLike) else calibration
    )
    if source.rig:  # It describes the frames as they are now, after `dcjax project`.
        camera = None
    if (out / "sparse").is_dir():
        raise InputError(
            f"{out}: is a folder of frames, whose depth/ is for labels; choose another"
        )
    if camera and camera.is_distorted:
        raise InputError("the calibration has distortion; undistort the frames with dcjax project")
    if camera:
        source = dataclasses.replace(source, intrinsics=camera.intrinsics)
    if "ply" in outputs and source.intrinsics is None:
        raise InputError(f"{data}: has no rig.json, so a point cloud needs a calibration")

    named = {".npy": "m", ".png": "kitti" if source.encoding == "m" else source.encoding}
    check_encoding(encoding := out_encoding or named.get(out.suffix.lower(), source.encoding))
    if out.suffix.lower() in named and (
        len(source) > 1 or (encoding == "m") != (out.suffix.lower() == ".npy")
    ):
        raise InputError(f"{out}: cannot hold {len(source)} frame(s) as {encoding}; name a folder")

    suffix = ".npy" if encoding == "m" else ".png"
    paths = [_paths(out, files.name, outputs, suffix) for files in source.frames]
    inputs = (path for _, *files in source.frames for path in files if path)
    check_outputs((path for frame in paths for path in frame.values()), overwrite, inputs)
    # One frame at a time has the processor or the device, while the others are read and written.
    computing = threading.Lock()

    def work(index: int) -> None:
        frame = source[index]
        if not frame.sparse.any():
            raise InputError(f"{source.frames[index].sparse}: has no measured point, so no scale")
        if camera and camera.size not in (None, frame.sparse.shape):
            raise InputError(f"{source.frames[index].sparse}: not of the calibration's size")
        with computing:
            result = model.complete(frame.rgb, frame.sparse)
        contents = {k: _encode(k, frame, result, encoding, min_confidence) for k in outputs}
        for kind, content in contents.items():
            write_atomically(paths[index][kind], content, parents=True)

    failures: list[str] = []
    return Outcome(len(list(each("Completing", work, range(len(source)), failures))), failures)
