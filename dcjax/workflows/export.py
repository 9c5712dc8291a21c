"""Models as ONNX and StableHLO files, which run without dcjax."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from dcjax.datasets.simulated import SimulatedSource
from dcjax.errors import InputError, needs_extra
from dcjax.io.files import StrPath, write_atomically
from dcjax.io.images import check_pixels
from dcjax.models.model import Model, TrainedModel
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig
from dcjax.workflows.batch import check_outputs

# The differences from JAX that are allowed in depth (relative) and in confidence. The first row is
# for 99.9% of the pixels and the second for all: far from the points, planes amplify rounding.
_TOLERANCES = np.array([[1e-4, 1e-3], [1e-2, 1e-2]])
_HALF_TOLERANCES = np.array([[3e-2, 2e-2], [1e-1, 1e-1]])
Arrays = Sequence[np.ndarray]
# A file's content, and a function that runs that content on (rgb, sparse).
Exported = tuple[bytes, Callable[[np.ndarray, np.ndarray], Arrays]]


class Check(NamedTuple):
    """The frames' size, and the largest differences from JAX; that of depth is relative."""

    height: int
    width: int
    depth: float
    confidence: float


def _stablehlo(model: TrainedModel, shapes: Sequence[jax.ShapeDtypeStruct]) -> Exported:
    from jax import export as exporting

    exported = exporting.export(jax.jit(model.trace), platforms=("cpu", "cuda", "tpu"))(*shapes)
    content = exported.serialize()
    return bytes(content), exporting.deserialize(content).call


def _onnx(model: TrainedModel, shapes: Sequence[jax.ShapeDtypeStruct], half: bool) -> Exported:
    with needs_extra("onnx", "Exporting to ONNX"):
        import onnx_ir
        import onnxruntime

        from dcjax.workflows.onnx.convert import convert
        from dcjax.workflows.onnx.half import halve_features
        from dcjax.workflows.onnx.simplify import simplify

    converted = convert(model.trace, shapes)
    simplify(converted)
    if half:
        halve_features(converted)
    content = onnx_ir.to_proto(converted).SerializeToString()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda rgb, sparse: session.run(None, {"rgb": rgb, "sparse": sparse})


def _simulated_frame(size: tuple[int, int]) -> Arrays:
    if min(size) < 8:
        raise InputError(f"cannot export for {size[0]}x{size[1]} pixels")
    check_pixels("the size", size[0] * size[1])
    camera = Camera(size, 0.6 * size[1], 0.4 * size[0])
    rig = Rig(camera, LOOKS["day"], LIDARS["hdl64"], ((0.1, 0.2, -0.3),), 0.1, 0)
    return SimulatedSource(rig, 1)[0][1:3]


def export(
    model: Model, path: StrPath, example: Any, *, half: bool = False, overwrite: bool = False
) -> Check:
    """Writes a model for frames of one size, once the file has given the same result as JAX.

    The file takes rgb, uint8 (H, W, 3), and sparse, float32 (H, W) metres, and gives depth and
    confidence as `model.complete` does.

    Args:
        model: What `load` returned.
        path: Ends in `.onnx` or `.stablehlo`.
        example: The (rgb, sparse) to check with, or a (height, width) for a simulated frame.
        half: Whether an ONNX file computes its features in float16. Depth stays in float32.
        overwrite: Whether `path` may be replaced.
    """
    path = Path(path).expanduser()
    formats: dict[str, Callable[..., Exported]] = {
        ".onnx": functools.partial(_onnx, half=half),
        ".stablehlo": _stablehlo,
    }
    if not (convert := formats.get(path.suffix.lower())):
        raise InputError(f"{path}: must end in .onnx or .stablehlo")
    if half and convert is _stablehlo:
        raise InputError(f"{path}: half precision is for .onnx files only")
    if not isinstance(model, TrainedModel):
        raise InputError("only a trained model can be exported")
    check_outputs([path], overwrite)
    rgb, sparse = example if np.ndim(example[0]) else _simulated_frame(tuple(example))
    if np.ndim(sparse) != 2 or not (np.asarray(sparse) > 0).any():
        raise InputError("the example to check the export with must be one frame, with points")
    # An accelerator's rounded matrix products would be blamed on the file.
    with jax.default_matmul_precision("highest"):
        expected = model.complete(rgb, sparse)
        inputs = np.asarray(rgb), np.asarray(sparse, np.float32)
        try:
            content, run = convert(model, [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in inputs])
            depth, confidence = map(np.asarray, run(*inputs))
        except InputError:
            raise
        except Exception as error:  # A user's network may hold an operation that a format lacks.
            raise InputError(
                f"{path}: this network does not convert: {str(error)[:300]}"
            ) from error
    relative = (depth - expected.depth) / np.maximum(expected.depth, 1e-6)
    errors = np.quantile(np.abs([relative, confidence - expected.confidence]), (0.999, 1), (1, 2))
    check = Check(depth.shape[0], depth.shape[1], *errors[1].tolist())
    if not (errors <= (_HALF_TOLERANCES if half else _TOLERANCES)).all():
        raise InputError(f"{path}: not written, as its result differs from the model's: {check}")
    write_atomically(path, content, parents=True)
    return check
