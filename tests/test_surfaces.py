"""The parts of the bundled and the large model's network, against slow references."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict
from helpers import same

import dcjax
from dcjax.methods.sampled import sample_cells
from dcjax.models.folder import save_model
from dcjax.models.model import TrainedModel
from dcjax.networks import Dinov2, Surfaces
from dcjax.networks.dinov2 import REPOSITORY
from dcjax.networks.surfaces.network import CELLS_AT_ONCE, NO_SURFACE, relative_loss
from dcjax.networks.surfaces.planes import fit_planes
from dcjax.networks.surfaces.points import choose_points, map_points
from dcjax.networks.surfaces.windows import TENT, blend_windows, window_positions
from dcjax.ops.contraction import contract
from dcjax.ops.neighbours import closest_points
from dcjax.ops.platforms import plain_operations
from dcjax.workflows.start import find_start

TINY = Surfaces(8, 4, 1, 2, Dinov2(width=8, heads=2, taps=(1,)), 4)


@pytest.mark.parametrize("plain", [False, True])
def test_contraction_and_its_gradient_equal_einsum(plain, rng):
    first, second, weights = (rng.random(s, "f4") for s in ((3, 5, 64), (4, 5, 64), (3, 4, 64)))

    def both(product):
        score = jax.value_and_grad(lambda *x: (weights * product(*x)).sum(), (0, 1))
        return jax.tree.leaves(jax.jit(score)(first, second))

    with plain_operations(plain):
        found = both(contract)
    for ours, theirs in zip(found, both(lambda *x: jnp.einsum("ikp,jkp->ijp", *x)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def test_planes_equal_ridge_regression(rng):
    y, x, z = rng.normal(size=(3, 7, 2))
    weights, prior = rng.dirichlet(np.ones(7), (1, 2)).swapaxes(1, 2), rng.normal(size=(2, 1, 2))
    planes = jax.jit(fit_planes)(weights, y, x, z, 0.3, prior)
    for cell in range(2):
        root = np.sqrt(np.r_[weights[0, :, cell], 0.3, 0.3])
        rows = np.r_[np.c_[np.ones(7), y[:, cell], x[:, cell]], np.eye(3)[1:]]
        wanted = np.linalg.lstsq(root[:, None] * rows, root * np.r_[z[:, cell], prior[:, 0, cell]])
        np.testing.assert_allclose(planes[0, :, cell], wanted[0], atol=1e-5)


def test_blending_is_the_weighted_mean_of_the_windows_at_each_pixel(rng):
    shape, windows = (2, 8, 12), rng.random((64, 12), "f4")
    summed, weight = np.zeros((2, 2, 12, 16))
    pixels = np.pad(np.arange(192).reshape(shape), [(0, 0), (2, 2), (2, 2)], "edge")
    positions = np.asarray(jax.jit(window_positions, static_argnums=1)(np.arange(12), shape))
    for cell, (frame, row, column) in enumerate(np.ndindex(2, 2, 3)):
        place = np.s_[frame, 4 * row : 4 * row + 8, 4 * column : 4 * column + 8]
        summed[place] += (TENT[:, 0] * windows[:, cell]).reshape(8, 8)
        weight[place] += TENT.reshape(8, 8)
        assert positions[:, cell].tolist() == pixels[place].ravel().tolist()
    found = jax.jit(blend_windows, static_argnums=1)(windows, shape)
    np.testing.assert_allclose(found, (summed / weight)[:, 2:-2, 2:-2], atol=1e-6)


@pytest.mark.parametrize("density", [0, 0.01, 0.3])
def test_the_closest_points_are_those_of_a_search(density, rng):
    measured = rng.random((16, 21)) < density
    dy, dx, exists = np.asarray(jax.jit(closest_points)(measured[None]))[:, :, 0]
    for quadrant, signs in enumerate([(-1, -1), (-1, 1), (1, -1), (1, 1)]):
        for pixel in np.ndindex(measured.shape):
            offsets = (np.argwhere(measured) - pixel) * signs
            offsets = offsets[(offsets >= 0).all(1)]
            found = np.array([dy[quadrant][pixel], dx[quadrant][pixel]]) * signs
            assert exists[quadrant][pixel] == bool(len(offsets))
            assert found.tolist() in (offsets.tolist() or [[0, 0]])
            assert found.sum() == min(offsets.sum(1), default=0)


def test_a_cell_sees_true_points_of_its_own_frame_on_all_sides(rng):
    inverse = (1 + rng.random((2, 32, 48), "f4")) * (rng.random((2, 32, 48)) < 0.05)
    cells = np.arange(2 * 8 * 12)
    points = jax.device_get(jax.jit(lambda x: choose_points(map_points(x), cells))(inverse))
    frame, row, column = np.unravel_index(cells, (2, 8, 12))
    rows, columns = np.int32([4 * row + 1.5 + points.down, 4 * column + 1.5 + points.across])
    assert (points.inverse > 0.5).all() and same(points.inverse, inverse[frame, rows, columns])
    for quadrant, signs in enumerate([(-1, -1), (-1, 1), (1, -1), (1, 1)]):
        found = points.found[quadrant] > 0
        offsets = np.sign([points.down[quadrant][found], points.across[quadrant][found]])
        assert found.mean() > 0.7 and (signs == offsets.T).all()


def test_sampled_cells_favour_edges_and_their_weights_undo_that():
    truth = np.full((1, 32, 64), 2, np.float32)
    truth[..., 48:], truth[:, :8] = 20, 0
    cells, weights = jax.jit(sample_cells, static_argnums=2)(truth, jax.random.key(0), 2000)
    drawn = truth[0, ::4, ::4].ravel()[cells]
    assert (drawn > 0).all()
    assert np.isin(cells % 16, (11, 12)).mean() > 0.5
    assert np.average(drawn, weights=weights) == pytest.approx(truth[truth > 0].mean(), rel=0.02)


def test_the_loss_ignores_scale_and_teaches_distrust_of_the_sky(rng):
    truth, logit = rng.uniform(2, 9, (1, 50)), np.zeros((1, 50))
    depth, weights = truth * np.linspace(1, 1.3, 50), np.ones(())
    losses = jax.jit(lambda *x: sum(relative_loss(*x, weights).values()))
    scaled, plain = (losses(factor * depth, logit, factor * truth) for factor in (50, 1))
    np.testing.assert_allclose(scaled, plain, rtol=1e-4)
    truth[0, 1] = 10 * NO_SURFACE
    by_depth, by_logit = jax.grad(losses, (0, 1))(depth, logit, truth)
    assert by_depth[0, 1] == 0 and by_depth[0, 2] > 0
    assert by_logit[0, 0] < 0 < by_logit[0, 1] and by_logit[0, -1] > 0


def test_the_encoder_sees_a_wide_image_in_tiles(rng):
    encoder = Dinov2(width=8, heads=2, taps=(1,), stride=14, tile=(5, 8))
    rgb = rng.random((1, 14 * 2, 14 * 12, 3), "f4")
    shapes = jax.eval_shape(encoder.init, jax.random.key(0), rgb)
    variables = jax.tree.map(lambda x: rng.standard_normal(x.shape, np.float32), shapes)
    encode = jax.jit(encoder.apply)
    whole, left, right = (encode(variables, x) for x in (rgb, rgb[:, :, :112], rgb[:, :, -112:]))
    np.testing.assert_allclose(whole[:, :, :4], left[:, :, :4], atol=1e-3)
    np.testing.assert_allclose(whole[:, :, -4:], right[:, :, -4:], atol=1e-3)
    np.testing.assert_allclose(
        whole[:, :, 5], (9 * left[:, :, 5] + 4 * right[:, :, 1]) / 13, atol=1e-3
    )


def write_encoder(folder, seed):
    """Writes the tiny encoder as on the hub, and returns the whole network's random variables."""
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(TINY.random_variables, jax.random.key(0))
    variables = jax.tree.map(lambda x: 0.3 * rng.standard_normal(x.shape, np.float32), shapes)
    tensors = {}
    for name, x in flatten_dict(variables["params"]["encoder"], sep=".").items():
        if name.endswith("projection.kernel"):
            x = x.reshape(14, 14, 3, -1).transpose(3, 2, 0, 1)
        name = name.replace(".kernel", ".weight").replace(".scale", ".weight")
        tensors[name] = np.ascontiguousarray(x.T if x.ndim == 2 else x)
    folder.mkdir()
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    return variables


@pytest.mark.slow
def test_stages_on_a_canvas_equal_the_network_at_the_true_size(tmp_path, rng, monkeypatch):
    monkeypatch.setattr("dcjax.models.staged.cores", lambda: 3)
    monkeypatch.setitem(CELLS_AT_ONCE, "cpu", 32)
    network = TINY.clone(encoder=TINY.encoder.clone(tile=(5, 6)))
    variables = jax.tree.map(lambda x: x / 3, write_encoder(tmp_path / "encoder", 0))
    model = TrainedModel(network, None, {"network": variables})
    rgb = rng.integers(256, size=(41, 90, 3), dtype=np.uint8)
    sparse = np.float32(rng.uniform(2, 4, (41, 90)) * (rng.random((41, 90)) < 0.05))
    sparse[-2:, -3:] = 3  # Dense only because the frame ends there.
    found, expected = model.complete(rgb, sparse), jax.jit(model.trace)(rgb, sparse)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_model_stored_without_its_encoder_takes_only_the_right_one(tmp_path, monkeypatch):
    variables = {"network": write_encoder(tmp_path / "right", 0)}
    write_encoder(tmp_path / "other", 1)
    save_model(TrainedModel(TINY, None, variables), tmp_path / "model", with_frozen=False)
    assert b"encoder" not in (tmp_path / "model/weights.safetensors").read_bytes()
    assert same(dcjax.load(tmp_path / "model", pretrained=tmp_path / "right").variables, variables)
    monkeypatch.setenv("DCJAX_PRETRAINED", str(tmp_path / "other"))
    with pytest.raises(dcjax.InputError, match=r"other.*not those that"):
        dcjax.load(tmp_path / "model")


def test_a_network_with_an_encoder_can_start_from_the_same_without(tmp_path):
    whole = write_encoder(tmp_path / "encoder", 0)["params"]
    bare = TINY.clone(encoder=None)
    shapes = jax.eval_shape(bare.random_variables, jax.random.key(0))
    head = jax.tree.map(lambda x: np.ones(x.shape, x.dtype), shapes)
    save_model(TrainedModel(bare, None, {"network": head}), tmp_path / "model")
    config = dcjax.config.load_config("large")
    config.update(initial_model=str(tmp_path / "model"), pretrained=str(tmp_path / "encoder"))
    start = find_start(config, TINY, None, None, None)
    assert same(
        start.variables["network"]["params"], head["params"] | {"encoder": whole["encoder"]}
    )
    assert not start.is_model


@pytest.mark.slow
@pytest.mark.parametrize("method", ["co_training", "self_training"])
def test_every_method_trains_the_head_and_leaves_the_encoder(method, tmp_path):
    before = write_encoder(tmp_path / "encoder", 0)["params"]
    config = dcjax.config.load_config("smoke")
    config.update(network=TINY, pretrained=str(tmp_path / "encoder"))
    config.stage2.method = method
    if method == "self_training":
        config.style, config.plugin.kind, config.stage1.method = False, "none", "sampled"
        config.stage2.update(confidence="uniform", rounds=1)
    after = dcjax.train(config, tmp_path / "run").model.variables["network"]["params"]
    first = dcjax.load(tmp_path / "run/stages/stage1").variables["network"]["params"]
    assert same(after["encoder"], before["encoder"])
    assert not same(after["head"], first["head"]) and not same(after["adapter"], first["adapter"])


@pytest.mark.slow
def test_the_encoder_equals_its_reference(rng):
    """It needs the package transformers, and the weights from the hub."""
    reference = pytest.importorskip("transformers").Dinov2Model.from_pretrained(REPOSITORY)
    import torch

    rgb, encoder = rng.random((1, 98, 154, 3), "f4"), Dinov2(taps=(12,), stride=14)
    ours = encoder.apply({"params": encoder.pretrained_parameters("hub")}, rgb)
    pixels = torch.tensor((rgb - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)).float()
    theirs = reference(pixels.permute(0, 3, 1, 2)).last_hidden_state[0, 1:].detach()
    np.testing.assert_allclose(ours.reshape(theirs.shape), theirs, atol=1e-3)
