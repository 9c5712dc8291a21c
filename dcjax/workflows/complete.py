"""Completes files: depth, confidence, a preview and a point cloud for each frame."""

import contextlib
import dataclasses
import importlib.metadata
import inspect
import os
import re
import threading
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from dcjax.console import say
from dcjax.data.source import Frame, Source
from dcjax.datasets.folder import open_pair
from dcjax.datasets.registry import cameras_in, open_data
from dcjax.errors import InputError, naming
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.cloud import check_min_confidence, point_cloud
from dcjax.io.calibration import read_intrinsics
from dcjax.io.depth import (
    DEPTH_SUFFIXES,
    SUFFIXES,
    check_encoding,
    encode_array,
    encode_depth,
    storable,
)
from dcjax.io.files import StrPath, claiming, write_together
from dcjax.io.images import encode_jpeg
from dcjax.io.points import encode_ply
from dcjax.io.previews import preview
from dcjax.models.model import Completion, Model
from dcjax.workflows.batch import Outcome, check_outputs, each
from dcjax.workflows.output_folder import (
    RECORD,
    FrameJob,
    Record,
    checksum,
    entries_for,
    frame_name,
    write_frames,
)

OUTPUTS = "depth", "confidence", "preview", "ply"
_FILE_SUFFIX = re.compile(r"\.(?!v\d+$)[a-z][a-z0-9]{0,4}")  # Not that of "run.v2" or "gap_0.05".


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Completes frames, and gives the files of the results.

    Attributes:
        model: What `load` returned.
        outputs: Which of `OUTPUTS` to give.
        encoding: That of the depth files.
        suffix: That of the depth and confidence files.
        min_confidence: As for `complete_files`.
    """

    model: Model
    outputs: Collection[str]
    encoding: str
    suffix: str
    min_confidence: float | None
    # One frame at a time has the processor or the device, while the others are read and written.
    _computing: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def suffix_of(self, kind: str) -> str:
        return {"preview": ".jpg", "ply": ".ply"}.get(kind, self.suffix)

    def _encode(self, kind: str, frame: Frame, result: Completion) -> bytes:
        depth, confidence = result
        if kind == "depth":
            depth = depth * (confidence >= (self.min_confidence or 0))
            fits = storable(depth, self.encoding)
            if lost := np.count_nonzero(~fits):
                say(f"{frame.name}: {lost} depths that {self.encoding} cannot hold are left out")
            return encode_depth(depth * fits, self.encoding, self.suffix)
        if kind == "confidence":
            if self.encoding != "m":
                confidence = np.rint(65535 * confidence).astype(np.uint16)
            return encode_array(confidence, self.suffix)
        if kind == "preview":
            return encode_jpeg(preview(frame.rgb, frame.sparse, depth, confidence))
        assert frame.intrinsics is not None
        points, kept = point_cloud(depth, confidence, frame.intrinsics, self.min_confidence)
        return encode_ply(points, frame.rgb.reshape(-1, 3).compress(kept.ravel(), 0))

    def complete(self, frame: Frame) -> dict[str, bytes]:
        """The content of each output's file."""
        with self._computing:
            result = self.model.complete(frame.rgb, frame.sparse)
        return {kind: self._encode(kind, frame, result) for kind in self.outputs}

    def job(
        self, names: Sequence[str], read: Callable[[str], Frame], camera: Calibration | None
    ) -> FrameJob[Frame]:
        """The job of writing these frames' results into a folder."""
        releases = (each.version for each in importlib.metadata.distributions(name="dcjax"))
        origin = {
            "release": max(releases, default=""),
            "model": _model_checksum(self.model),
            "encoding": self.encoding,
            "choice of outputs": sorted({*self.outputs}),
            "minimum confidence": self.min_confidence,
            "calibration": camera.intrinsics.tolist() if camera and "ply" in self.outputs else None,
        }

        def encode(name: str, frame: Frame) -> dict[str, bytes]:
            files = self.complete(frame).items()
            return {f"{kind}/{name}{self.suffix_of(kind)}": content for kind, content in files}

        return FrameJob("complete", origin, OUTPUTS, names, read, encode, _adopt)


def check_choices(outputs: Collection[str], min_confidence: float | None) -> None:
    if not outputs or not set(outputs) <= set(OUTPUTS):
        raise InputError(f"outputs are any of {', '.join(OUTPUTS)}, not {outputs!r}")
    check_min_confidence(min_confidence)


def camera_outputs(out: Path, cameras: Collection[str]) -> list[Path]:
    """The folder for each camera's results: `out` itself, unless there are several cameras."""
    folders = [out / camera for camera in cameras] if len(cameras) > 1 else [out]
    for folder in (out, *folders):
        if any(path.name.lower() == "sparse" for path in folder.glob("*/")):
            raise InputError(f"{folder}: is a folder of frames, whose depth/ is for labels")
    if len(cameras) > 1 and (out / RECORD).exists():
        raise InputError(f"{out}: holds the results of a single camera; choose another --out")
    return folders


def joined(outcomes: Sequence[Outcome]) -> Outcome:
    failures = [failure for outcome in outcomes for failure in outcome.failures]
    return Outcome(sum(outcome.done for outcome in outcomes), failures)


def check_measured(frame: Frame) -> None:
    if not frame.sparse.any():
        raise InputError("has no measured point, so no scale")


def names_file(out: StrPath) -> bool:
    path = Path(out).expanduser()
    is_folder = path.is_dir() or os.fspath(out).endswith(("/", os.sep))
    return not is_folder and bool(_FILE_SUFFIX.fullmatch(path.suffix.lower()))


def _file_suffix(out: StrPath) -> str:
    """The suffix of `out` if it names a depth file, or "" if it names a folder."""
    suffix = Path(out).suffix.lower() if names_file(out) else ""
    if suffix and suffix not in DEPTH_SUFFIXES:
        raise InputError(
            f"{out}: depth cannot be written as {suffix}. Name a "
            f"{', '.join(sorted(DEPTH_SUFFIXES))} file, or end a folder's name with a slash"
        )
    return suffix


def _model_checksum(model: Model) -> str:
    """Changes with a model's weights and settings, and with the code of its network."""
    fields = dataclasses.fields(model) if "__dataclass_fields__" in vars(type(model)) else ()
    state = {field.name: getattr(model, field.name) for field in fields} or vars(model)
    values: list[Any] = [type(model).__name__]
    for leaf in jax.tree.leaves(state):
        is_array = isinstance(leaf, np.ndarray | jax.Array)
        values.append(np.asarray(leaf) if is_array else re.sub(r" at 0x\w+", "", repr(leaf)))
        if not type(leaf).__module__.startswith("dcjax.") and dataclasses.is_dataclass(leaf):
            with contextlib.suppress(OSError, TypeError):  # A notebook's class has no source file.
                values.append(inspect.getsource(type(leaf)))
    return checksum(values)


def _adopt(files: set[str]) -> Record:
    """Version 0.3 kept no record. Only a confidence or a preview tells its depth from a label."""
    frames = {
        name: entry
        for name, entry in entries_for(files).items()
        if len({file.partition("/")[0] for file in entry.files}) > 1
    }
    return Record("complete", {"release": "0.3"}, frames)


def _camera(source: Source, calibration: Any) -> Calibration | None:
    """The camera that was given, unless a `rig.json` describes the frames as they are now."""
    if calibration is None or source.rig_file:
        return None
    camera = calibration if isinstance(calibration, Calibration) else read_intrinsics(calibration)
    if camera.is_distorted:
        raise InputError("the calibration has distortion; undistort the frames with dcjax project")
    return camera


def complete_files(
    model: Model,
    data: StrPath,
    sparse: StrPath | None = None,
    *,
    out: StrPath,
    outputs: Collection[str] = ("depth", "confidence", "preview"),
    encoding: str = "",
    out_encoding: str = "",
    resize_depth: bool = False,
    split: str = "val_selection",
    calibration: StrPath | Sequence[StrPath] | Calibration | None = None,
    min_confidence: float | None = None,
    overwrite: bool = False,
) -> Outcome:
    """Completes one pair of files, or every frame of a folder that is not in `out` already.

    Args:
        model: What `load` returned.
        data: An image; or a plain folder, a folder of several cameras, a pack or KITTI.
        sparse: If `data` is an image, the file of its sparse depth.
        out: A folder, which gets a subfolder for each output. For one frame it can also be the
            depth file itself, and the other outputs then go beside it. Several cameras get such a
            folder each, `out/CAMERA`.
        outputs: Any of "depth", "confidence", "preview" and "ply".
        encoding: The encoding of the sparse depth. Integer files need it, unless a `rig.json` or
            the data set's layout tells it.
        out_encoding: The encoding of the written depth; by default that of the input.
        resize_depth: Whether the sparse depth may show the image's view at another resolution.
        split: Which split of KITTI to complete.
        calibration: The camera's intrinsics for "ply", if the folder has no `rig.json`.
        min_confidence: Pixels of lower confidence are left out of "depth" and "ply". By default
            the depth stays dense, and the point cloud has the pixels from 0.5 up.
        overwrite: Whether to replace the results that dcjax wrote for these frames before.

    Returns:
        The count of frames that are `done`, and the messages of `failures`, which have no files.
    """
    check_choices(outputs, min_confidence)
    suffix, data, out = _file_suffix(out), Path(data).expanduser(), Path(out).expanduser()
    reading: dict[str, Any] = {"encoding": encoding, "resize_depth": resize_depth}
    if sparse:
        source: Source = open_pair(data, Path(sparse).expanduser(), **reading)
    elif data.is_file():
        raise InputError(f"{data}: give its sparse depth too, or a folder")
    elif cameras := cameras_in(data):
        if suffix:
            raise InputError(f"{out}: cannot hold the frames of several cameras; name a folder")
        reading |= {"outputs": outputs, "out_encoding": out_encoding, "overwrite": overwrite}
        reading["min_confidence"] = min_confidence
        jobs = zip(cameras.values(), camera_outputs(out, cameras), strict=True)
        return joined([complete_files(model, x, out=f"{folder}/", **reading) for x, folder in jobs])
    else:
        source = open_data(data, labels=False, split=split, **reading)
    camera_outputs(out, ())
    camera = _camera(source, calibration)
    known = source.rig_file.calibration if source.rig_file else camera
    if "ply" in outputs and not known and source[0].intrinsics is None:
        raise InputError(f"{data}: has no rig.json, so a point cloud needs a calibration")

    usual = [source.encoding or "m", "m", "kitti"]
    encoding = out_encoding or next(e for e in usual if not suffix or suffix in SUFFIXES[e])
    check_encoding(encoding)
    if suffix and (len(source) > 1 or suffix not in SUFFIXES[encoding]):
        raise InputError(f"{out}: cannot hold {len(source)} frame(s) as {encoding}; name a folder")
    if encoding != "m" and encoding not in (out_encoding, source.encoding):
        say(f"{out}: depth is stored in the encoding {encoding}; --out-encoding chooses another.")
    encoder = Encoder(model, outputs, encoding, suffix or SUFFIXES[encoding][0], min_confidence)
    indices = {name: index for index, name in enumerate(source.catalogue())}

    def read(name: str) -> Frame:
        frame, files = source[indices[name]], source.files(indices[name])
        with naming(files.sparse if files else name):
            check_measured(frame)
            if camera:
                camera.check_size(frame.sparse.shape)
        return frame._replace(intrinsics=camera.intrinsics) if camera else frame

    if suffix:
        paths = {
            kind: out.with_name(f"{out.stem}_{kind}{encoder.suffix_of(kind)}") for kind in OUTPUTS
        }
        paths |= {"depth": out, "ply": out.with_suffix(".ply")}
        inputs = filter(None, (source.files(0) or ())[1:])
        check_outputs((paths[kind] for kind in outputs), overwrite, inputs)
        failures: list[str] = []
        for files in each("Completing", lambda x: encoder.complete(read(x)), [*indices], failures):
            with claiming(out):
                write_together({paths[kind]: content for kind, content in files.items()})
        return Outcome(1 - len(failures), failures)

    unpaired = {frame_name(Path(os.path.relpath(p, data)).as_posix()) for p in source.unpaired}
    job = dataclasses.replace(encoder.job([*indices], read, known), unpaired=unpaired)
    return write_frames(out, job, title="Completing", overwrite=overwrite)
