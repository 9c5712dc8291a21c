"""Times `complete` on frames from KITTI's size to 8K, and the bundled model's ONNX file.

python benchmarks/models.py [--peers FILE] [--models NAME ...] [--sizes HxW ...]

FILE is as for networks.py, whose `fusionnet` is timed at the first size. "Wider" is the next frame,
4 pixels wider. The ONNX file needs the extra `onnx`; OpenVINO runs it too if it is installed.
"""

import argparse
import importlib.util
import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from networks import call
from timing import Timing, alone, measure, print_row

Size = tuple[int, ...]
_BASELINES = "ip_basic", "linear"


def frame(size: Size) -> dict[str, np.ndarray]:
    """Noise, and the 64 lines of a LiDAR in the lower two thirds."""
    rng, (height, width) = np.random.default_rng(0), size
    sparse = np.zeros(size, np.float32)
    rows, columns = np.int32(np.mgrid[height / 3 : height - 1 : 64j, : width - 1 : 320j])
    sparse[rows, columns] = rng.uniform(2, 80, rows.shape)
    return {"rgb": rng.integers(256, size=(*size, 3), dtype=np.uint8), "sparse": sparse}


def in_jax(name: str, size: Size) -> tuple[Timing, float]:
    """The library's call with the default allocator, and the seconds for a wider frame."""
    import dcjax

    model, inputs = dcjax.load(name), frame((size[0], size[1] + 4))
    first = {key: x[:, :-4].copy() for key, x in inputs.items()}
    timing = measure(lambda: model.complete(**first), 1)
    start = time.perf_counter()
    model.complete(**inputs)
    return timing, time.perf_counter() - start


def export(path: Path, size: Size) -> int:
    """Writes the bundled model's file, and returns its number of nodes."""
    import onnx

    import dcjax

    dcjax.export(dcjax.load(), path, size)
    return len(onnx.load(path).graph.node)


def onnxruntime(path: Path, size: Size) -> Timing:
    from onnxruntime import InferenceSession, SessionOptions

    options, inputs = SessionOptions(), frame(size)
    options.intra_op_num_threads = os.cpu_count()
    session = InferenceSession(path, options, ["CPUExecutionProvider"])
    return measure(lambda: session.run(None, inputs), 5)


def openvino(path: Path, size: Size) -> Timing:
    # Its converter would send telemetry on import.
    sys.modules.update(dict.fromkeys(["openvino.tools.ovc", "openvino_telemetry"]))
    from openvino import Core

    model = Core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    inputs = frame(size)
    return measure(lambda: model(inputs), 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="FILE")
    parser.add_argument("--models", nargs="+", default=["bundled", "large", *_BASELINES])
    parser.add_argument("--sizes", nargs="+", default=["352x1216", "2160x3840", "4320x7680"])
    options = parser.parse_args()
    first, *others = (tuple(map(int, size.split("x"))) for size in options.sizes)
    peer = None

    def show(name: str, size: Size, timing: Timing, wider: float = 0) -> None:
        times = f"{timing.first:.1f}", f"{timing.seconds:.3f}", f"{wider:.3f}" * bool(wider)
        ratio = f"{peer.seconds / timing.seconds:.1f}x" if peer and size == first else ""
        print_row(f"{name}, {size[0]}x{size[1]}", *times, f"{timing.peak / 1e9:.1f}", ratio)

    print_row("", "First, s", "Then, s", "Wider, s", "Peak, GB", "Speed-up")
    if options.peers:
        batch = {key: x[None] for key, x in frame(first).items()}
        settings = options.peers, "fusionnet", "channels last", False
        peer = alone(call, "peers", "time_module", *settings, batch | {"depth": batch["sparse"]}, 5)
        show("PyTorch fusionnet, channels last", first, peer)
    for name in options.models:
        show(name, first, *alone(in_jax, name, first))
        if name == "bundled" and importlib.util.find_spec("jax2onnx"):
            with tempfile.TemporaryDirectory() as folder:
                nodes = alone(export, path := Path(folder, "model.onnx"), first)
                for runtime in onnxruntime, openvino:
                    if importlib.util.find_spec(runtime.__name__):
                        title = f"  in {runtime.__name__}, {nodes} nodes"
                        show(title, first, alone(runtime, path, first))
        for size in others * (name not in _BASELINES):
            show(name, size, *alone(in_jax, name, size))


if __name__ == "__main__":
    main()
