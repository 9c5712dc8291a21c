"""Exported files, and the notebook."""

import json
import math
import sys

import flax.linen as nn
import jax
import numpy as np
import pytest
from helpers import ROOT, street

import dcjax
from dcjax import InputError
from dcjax.models.folder import save_model, variable_shapes
from dcjax.models.model import TrainedModel
from dcjax.networks import NETWORKS, DCPlugin, Network, Prediction

# What the operator table of TensorRT 10 (onnx/onnx-tensorrt, docs/operators.md) says of the
# operators that our files may hold: the types that each takes. Loop, If and Scan are left out.
FLOATS, INTEGERS = {"FLOAT", "FLOAT16"}, {"INT32", "INT64"}
TENSORRT = {
    name: types
    for names, types in {
        "AveragePool Clip Conv ConvTranspose CumSum Einsum Elu Erf Exp Floor Gemm LeakyRelu Log "
        "MatMul MaxPool Pow Reciprocal Resize Round Sigmoid Softmax Softplus Sqrt Tanh": FLOATS,
        "Abs Add Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mul Neg Pad Range "
        "ReduceL1 ReduceL2 ReduceLogSum ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum "
        "ReduceSumSquare Relu Sign SpaceToDepth Sub Sum": FLOATS | INTEGERS,
        "Concat Expand Gather GatherElements GatherND Identity Reshape Slice Split Transpose "
        "Where": FLOATS | INTEGERS | {"BOOL"},
        "Cast": FLOATS | INTEGERS | {"BOOL", "UINT8"},
        "And Not Or": {"BOOL"},
    }.items()
    for name in names.split()
}


def deployable(path):
    """Returns a file's graph, after checking it against TensorRT's table."""
    import onnx
    import onnx_ir

    onnx.checker.check_model(path, full_check=True)
    model = onnx_ir.load(path)
    assert set(model.opset_imports) == {""} and model.opset_imports[""] <= 20
    assert not model.functions and all(x.uses() for x in model.graph.initializers.values())
    used = {(x.op_type, x.inputs[x.op_type == "Where"].dtype.name) for x in model.graph}
    assert {(name, dtype) for name, dtype in used if dtype not in TENSORRT.get(name, ())} == set()
    for pool in (x.attributes for x in model.graph if x.op_type.endswith("Pool")):
        assert len(pool.get_ints("kernel_shape")) in (2, 3)
        assert set(pool.get_ints("dilations", [1])) == {1}
    return model.graph


def weight_bytes(model):
    return sum(x.nbytes for x in jax.tree.leaves(model.variables))


@pytest.fixture
def openvino(monkeypatch):
    """Compiles a file with OpenVINO's runtime. Its converter would send telemetry on import."""
    monkeypatch.setitem(sys.modules, "openvino.tools.ovc", None)
    monkeypatch.setitem(sys.modules, "openvino_telemetry", None)
    core = pytest.importorskip("openvino").Core()
    return lambda path: core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})


def random_model(network, plugin=None):
    rng = np.random.default_rng(0)

    def draw(path, leaf):
        if path[-1].key in ("var", "scale"):
            return np.ones(leaf.shape, np.float32)
        return np.float32(rng.normal(0, 0.5 / np.sqrt(np.prod(leaf.shape[:-1]) + 9), leaf.shape))

    shapes = variable_shapes(NETWORKS[network], plugin)
    return TrainedModel(NETWORKS[network], plugin, jax.tree.map_with_path(draw, shapes))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(random_model("compact_tiny", DCPlugin("U", 8, 1, 1, (4, 4, 4))), folder)
    return folder


@pytest.mark.parametrize("suffix", ["onnx", "stablehlo"])
def test_an_exported_file_gives_the_same_result(suffix, trees, model, cli, tmp_path):
    frames = [trees["folder"], "--encoding=kitti"]
    path = tmp_path / f"model.{suffix}"
    runtime = pytest.importorskip("onnxruntime") if suffix == "onnx" else None
    assert "40 high and 80 wide" in cli("export", model, "--data", *frames, "--out", path)
    if runtime:
        session = runtime.InferenceSession(path)
        deployable(path)
        assert jax.numpy.cumsum.__module__.startswith("jax.")  # The converter put it back.

    def run(rgb, sparse):
        if runtime:
            return session.run(["depth", "confidence"], {"rgb": rgb, "sparse": sparse})
        return jax.export.deserialize(bytearray(path.read_bytes())).call(rgb, sparse)

    _, rgb, sparse, *_ = street(3)
    sparse = sparse.copy()
    sparse[30, :3] = np.nan, -1, np.inf
    (depth, confidence), expected = run(rgb, sparse), dcjax.load(model).complete(rgb, sparse)
    np.testing.assert_allclose(depth, expected.depth, rtol=1e-4)
    np.testing.assert_allclose(confidence, expected.confidence, atol=1e-4)
    assert not np.any(run(rgb, np.zeros_like(sparse)))
    with pytest.raises(SystemExit, match="exists"):
        cli("export", model, "--size=8x8", "--out", path)


@pytest.mark.slow
@pytest.mark.parametrize("network", {type(n): name for name, n in NETWORKS.items()}.values())
def test_every_network_converts_to_onnx(network, tmp_path):
    assert dcjax.export(random_model(network), tmp_path / "a.onnx", (38, 70)).depth < 1e-4
    deployable(tmp_path / "a.onnx")


@pytest.mark.slow
@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("name", ["bundled", "large"])
def test_the_bundled_models_are_fit_to_deploy(name, half, openvino, tmp_path, capfd):
    import onnxruntime

    model, path, size = dcjax.load(name), tmp_path / "a.onnx", (228, 304)
    dcjax.export(model, path, size, half=half)
    graph = deployable(path)
    assert path.stat().st_size < (0.55 if half else 1) * weight_bytes(model) + 400_000
    if name == "bundled":
        assert len(graph) < (1160 if half else 1100)
        weights = {x.size for x in jax.tree.leaves(model.variables)}
        constants = {math.prod(x.shape) for x in graph.initializers.values()}
        assert max(constants - weights) <= 4 * max(size)  # Indices along one line.
    halved = {x.op_type for x in graph if x.inputs[0].dtype.name == "FLOAT16"}
    assert bool(halved) == half
    assert halved <= {"Cast", "Einsum", "Gemm", "MatMul", "Relu", "Reshape", "Transpose"}

    # Another frame than the export's own, with 500 points on a wavy surface.
    rng, (row, column) = np.random.default_rng(0), np.indices(size)
    truth = 3 + np.sin(row / 30) + (column > 150)
    rgb = np.uint8(40 * truth[..., None] + rng.integers(30, size=(*size, 3)))
    sparse = np.float32(truth * (rng.random(size) < 500 / truth.size))
    inputs, expected = {"rgb": rgb, "sparse": sparse}, model.complete(rgb, sparse)
    session = onnxruntime.InferenceSession(path)
    assert capfd.readouterr().err == ""
    for depth, confidence in session.run(None, inputs), openvino(path)(inputs).values():
        assert depth.dtype == confidence.dtype == np.float32
        errors = np.abs([depth / expected.depth - 1, confidence - expected.confidence])
        assert np.quantile(errors, 0.999, (1, 2)).max() < (3e-2 if half else 1e-4)


@pytest.mark.slow
def test_a_network_of_ones_own_with_flax_layers_converts_to_onnx(tmp_path):
    class Pooling(Network):
        @nn.compact
        def __call__(self, rgb, sparse, *, train):
            x = nn.max_pool(nn.Conv(4, (3, 3))(rgb), (3, 3), (2, 2), "SAME")
            x = nn.ConvTranspose(1, (3, 3), (2, 2))(nn.relu(x))
            return Prediction(50 + x[..., 0] + (sparse > 0).sum() / 100, (), x)

    model = TrainedModel(
        Pooling(), None, {"network": Pooling().random_variables(jax.random.key(0))}
    )
    assert dcjax.export(model, tmp_path / "a.onnx", (40, 80)).depth < 1e-4
    deployable(tmp_path / "a.onnx")


def test_an_export_that_differs_is_not_written(model, tmp_path, monkeypatch):
    def wrong(model, shapes):
        return b"", lambda *inputs: [1.001 * x for x in model.complete(*inputs)]

    monkeypatch.setattr("dcjax.workflows.export._stablehlo", wrong)
    with pytest.raises(InputError, match="not written"):
        dcjax.export(dcjax.load(model), tmp_path / "a.stablehlo", (40, 80))
    with pytest.raises(InputError, match="half precision is for"):
        dcjax.export(dcjax.load(model), tmp_path / "a.stablehlo", (40, 80), half=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DCJAX_QUICK", "1")
    cells = json.loads((ROOT / "notebooks/own_rig.ipynb").read_text())["cells"]
    names = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["after"].depth.shape == names["sparse"].shape
    assert names["run"].verdict
    assert (tmp_path / "completed/preview").is_dir()
