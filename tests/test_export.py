"""Exported files, and the notebook."""

import json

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


@pytest.mark.slow
def test_a_network_of_ones_own_with_flax_layers_converts_to_onnx(tmp_path):
    class Pooling(Network):
        @nn.compact
        def __call__(self, rgb, sparse, *, train):
            x = nn.max_pool(nn.Conv(4, (3, 3))(rgb), (3, 3), (2, 2), "SAME")
            x = nn.ConvTranspose(1, (3, 3), (2, 2))(nn.relu(x))
            return Prediction(50 + x[..., 0], (), x)

    model = TrainedModel(
        Pooling(), None, {"network": Pooling().random_variables(jax.random.key(0))}
    )
    assert dcjax.export(model, tmp_path / "a.onnx", (40, 80)).depth < 1e-4


def test_an_export_that_differs_is_not_written(model, tmp_path, monkeypatch):
    def wrong(model, shapes):
        return b"", lambda *inputs: [1.001 * x for x in model.complete(*inputs)]

    monkeypatch.setattr("dcjax.workflows.export._stablehlo", wrong)
    with pytest.raises(InputError, match="not written"):
        dcjax.export(dcjax.load(model), tmp_path / "a.stablehlo", (40, 80))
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
