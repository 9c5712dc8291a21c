"""Models as ONNX and StableHLO files, which run without dcjax."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import jaxpr_as_fun

from dcjax.datasets.simulated import SimulatedSource
from dcjax.errors import InputError, needs_extra
from dcjax.io.files import StrPath, write_atomically
from dcjax.io.images import check_pixels
from dcjax.models.model import Model, TrainedModel
from dcjax.ops.platforms import plain_operations
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig
from dcjax.workflows.batch import check_outputs

TOLERANCE = 1e-4  # The largest relative difference in depth that an exported file may have.
_CONFIDENCE_TOLERANCE = 1e-3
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


def _mend_max_pools(graph: Any) -> None:
    """Rewrites what jax2onnx makes of `nn.max_pool` in a user's network, so that runtimes take it.

    It adds two axes and pools over N, H, W and C, but onnxruntime pools over three axes at most.
    """
    producers = {node.output[0]: node for node in graph.node}
    for squeeze in (node for node in graph.node if node.op_type == "Squeeze"):
        pool = producers.get(squeeze.input[0])
        window = {a.name: a.ints for a in pool.attribute} if pool else {}
        if pool and pool.op_type == "MaxPool" and len(window["kernel_shape"]) == 4:
            outer = producers[producers[pool.input[0]].input[0]]
            pool.input[0], squeeze.input[1] = outer.output[0], outer.input[1]
            for values in window.values():
                del values[::4]  # Those of N; the padding lists it twice.
            del graph.value_info[:]


def _onnx(model: TrainedModel, shapes: Sequence[jax.ShapeDtypeStruct]) -> Exported:
    with needs_extra("onnx", "Exporting to ONNX"):
        import onnxruntime
        from jax2onnx import to_onnx

    names = {"input_names": ["rgb", "sparse"], "output_names": ["depth", "confidence"]}
    # While it traces, jax2onnx swaps jax.numpy for stand-ins that lack options which we use.
    with plain_operations(True):
        traced = jaxpr_as_fun(jax.make_jaxpr(model.trace)(*shapes))
    converted = to_onnx(lambda x, y: traced(x, y), list(shapes), model_name="dcjax", **names)
    _mend_max_pools(converted.graph)
    content = converted.SerializeToString()
    onnxruntime.set_default_logger_severity(3)  # It warns of every constant that it tidies away.
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    return content, lambda rgb, sparse: session.run(None, {"rgb": rgb, "sparse": sparse})


def _simulated_frame(size: tuple[int, int]) -> Arrays:
    if min(size) < 8:
        raise InputError(f"cannot export for {size[0]}x{size[1]} pixels")
    check_pixels("the size", size[0] * size[1])
    camera = Camera(size, 0.6 * size[1], 0.4 * size[0])
    rig = Rig(camera, LOOKS["day"], LIDARS["hdl64"], ((0.1, 0.2, -0.3),), 0.1, 0)
    return SimulatedSource(rig, 1)[0][1:3]


def export(model: Model, path: StrPath, example: Any, *, overwrite: bool = False) -> Check:
    """Writes a model for frames of one size, once the file has given the same result as JAX.

    The file takes rgb, uint8 (H, W, 3), and sparse, float32 (H, W) metres, and gives depth and
    confidence as `model.complete` does.

    Args:
        model: What `load` returned.
        path: Ends in `.onnx` or `.stablehlo`.
        example: The (rgb, sparse) to check with, or a (height, width) for a simulated frame.
        overwrite: Whether `path` may be replaced.
    """
    path = Path(path).expanduser()
    if not (convert := {".onnx": _onnx, ".stablehlo": _stablehlo}.get(path.suffix.lower())):
        raise InputError(f"{path}: must end in .onnx or .stablehlo")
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
    check = Check(
        depth.shape[0],
        depth.shape[1],
        float(np.max(np.abs(depth - expected.depth) / np.maximum(expected.depth, 1e-6))),
        float(np.max(np.abs(confidence - expected.confidence))),
    )
    if not (check.depth <= TOLERANCE and check.confidence <= _CONFIDENCE_TOLERANCE):
        raise InputError(f"{path}: not written, as its result differs from the model's: {check}")
    write_atomically(path, content, parents=True)
    return check
