"""The models that ship in the package. All frames have one size, so one compilation serves."""

import dataclasses
import json
import shutil

import jax
import numpy as np
import pytest
from helpers import ROOT, STORED, make_rig

import dcjax
from dcjax.config import load_config
from dcjax.data.sparsifiers import Sparsifier, random_points
from dcjax.datasets.nyu import to_protocol_size
from dcjax.datasets.registry import open_data
from dcjax.datasets.simulated import SimulatedSource
from dcjax.models.folder import describe
from dcjax.models.support import support
from dcjax.networks import NETWORKS

SIZE = 228, 304
ROW, COLUMN = np.indices(SIZE)
GREY = np.full((*SIZE, 3), 128, np.uint8)


@pytest.fixture(scope="module")
def model():
    return dcjax.load()


@pytest.fixture(scope="module")
def room():
    """(rgb, 500 points, true depth) of a kind of picture that the models never trained on."""
    source = SimulatedSource(make_rig(SIZE, 260.0), 1, name="test", scene="room")
    return Sparsifier(random_points(500))(source[0], np.random.default_rng(0))[1:4]


def rmse(model, rgb, sparse, truth):
    return dcjax.depth_metrics(model.complete(rgb, sparse).depth, truth)["rmse"]


@pytest.mark.parametrize("name", ["bundled", "large"])
def test_they_are_small_and_what_their_configs_build(name):
    folder, config = ROOT / "dcjax" / name, load_config(name)
    assert sum(path.stat().st_size for path in folder.iterdir()) < 3e6
    description = json.loads((folder / "model.json").read_text())
    assert description["network"] == describe(NETWORKS[config.network])
    earlier = load_config(config.initial_model).stage1.steps if config.initial_model else 0
    assert description["origin"]["step"] == earlier + config.stage1.steps


def test_the_bundled_tensors_fit_their_network(tmp_path, model):
    """Loading skips that check for the package's own folder, but not for a copy."""
    assert (
        dcjax.load(shutil.copytree(ROOT / "dcjax/bundled", tmp_path / "copy")).network
        == model.network
    )


def test_it_uses_the_image_and_knows_where_it_is_wrong(model, room):
    rgb, sparse, truth = room
    assert rmse(model, *room) < 0.75 * rmse(dcjax.load("linear"), *room)
    assert rmse(model, *room) < 0.9 * rmse(model, GREY, sparse, truth)
    depth, confidence = model.complete(rgb, sparse)
    wrong, trusted = np.abs(depth - truth) > 0.1 * truth, confidence >= 0.5
    assert trusted.mean() > 0.7 and wrong[trusted].mean() < 0.5 * wrong.mean()


@pytest.mark.parametrize("name", ["bundled", "ip_basic"])
def test_a_frame_a_few_pixels_larger_compiles_nothing(name, room, compilations):
    model = dcjax.load(name)
    model.complete(*room[:2])
    compilations.clear()
    model.complete(*(np.pad(x, [(0, 8), (3, 4), (0, 0)][: x.ndim]) for x in room[:2]))
    assert not compilations


def test_padding_to_a_canvas_does_not_change_the_result(model):
    """The stored values are every fifth from the bottom right, computed at the true size."""
    rng, (row, column) = np.random.default_rng(0), np.indices((225, 301))
    truth = 3 + np.sin(row / 30) + (column > 150)
    rgb = np.uint8(40 * truth[..., None] + rng.integers(30, size=(*row.shape, 3)))
    sparse = np.float32(truth * (rng.random(row.shape) < 0.01) * (column < 270))
    sparse[-2:, :3] = 3  # Dense only because the frame ends there.
    found = np.array(model.complete(rgb, sparse))[:, ::-5, ::-5]
    np.testing.assert_allclose(found, np.load(STORED / "bundled.npy"), atol=1e-3)


@pytest.mark.parametrize("factor", [0.1, 30])
def test_it_scales_with_its_input(factor, model, room):
    plain, scaled = (model.complete(room[0], room[1] * x) for x in (1, factor))
    np.testing.assert_allclose(scaled.depth / factor, plain.depth, rtol=2e-3)
    np.testing.assert_allclose(scaled.confidence, plain.confidence, atol=0.02)


@pytest.mark.parametrize("pattern", ["points", "lines", "zones", "hole"])
def test_it_is_exact_on_a_plane_whatever_the_image_shows(pattern, model, room):
    truth = np.float32(1 / (0.1 + 0.001 * ROW - 0.0002 * COLUMN))
    measured = {
        "points": room[1] > 0,
        "lines": (ROW % 24 == 8) & (COLUMN % 3 == 0),
        "zones": (ROW % 28 == 14) & (COLUMN % 38 == 19),
        "hole": np.hypot(ROW - 110, COLUMN - 150) > 50,
    }[pattern]
    depth = model.complete(room[0], truth * measured).depth
    np.testing.assert_allclose(depth[20:-20, 20:-20], truth[20:-20, 20:-20], rtol=2e-3)


@pytest.mark.parametrize("name", ["bundled", "ip_basic"])
def test_a_measured_wire_stays_and_so_does_dense_depth(name, room):
    model, wall = dcjax.load(name), np.float32(15 * ((ROW % 6 == 0) & (COLUMN % 3 == 0)))
    wire = (ROW == 100 + COLUMN // 20) & (COLUMN % 9 == 0)
    depth, confidence = model.complete(GREY, np.where(wire, np.float32(8), wall))
    assert depth[wire].max() <= 8.081 and confidence[wire].min() > 0

    rgb, speckles, truth = room
    dense = np.where(np.hypot(ROW - 110, COLUMN - 150) > 50, truth, speckles)
    depth, confidence = model.complete(rgb, dense)
    assert (depth == dense)[dense > 0].all() and (confidence[dense > 0] == 1).all()


def test_a_point_seen_through_a_surface_may_come_nearer(model):
    sparse = np.float32(5 * ((ROW % 4 == 0) & (COLUMN % 2 == 0)))
    sparse[101, 151] = 40
    assert model.complete(GREY, sparse).depth[101, 151] < 7


def test_as_published_leaves_the_method_alone():
    sparse = np.ones((8, 8), np.float32)
    doubling = dataclasses.replace(dcjax.load("linear"), method=lambda x: 2 * x)
    assert (doubling.complete(GREY[:8, :8], sparse).depth == 1).all()
    assert (doubling.as_published().complete(GREY[:8, :8], sparse).depth == 2).all()


def test_millimetres_in_an_array_are_refused(model, room):
    with pytest.raises(dcjax.InputError, match="millimetres"):
        model.complete(room[0], 1000 * room[1])


def test_support_is_high_among_points_of_any_density_and_low_in_the_sky(rng):
    row, column = np.indices((320, 400))
    patterns = [(row % every == 0) & (column % 3 == 0) for every in (4, 16, 32)]
    sparse = np.float32([*patterns, rng.random(row.shape) < 0.007]) * (row >= 160)
    found = np.asarray(jax.jit(support)(sparse))
    assert (found[:, :20] < 0.05).all()
    assert (np.percentile(found[:, 170:288], 1, (1, 2)) > 0.9).all()


@pytest.mark.parametrize("name", ["bundled", pytest.param("large", marks=pytest.mark.slow)])
def test_on_real_frames_they_beat_the_baselines(name, shared, rng):
    """Rooms, and crops of streets at their size."""
    model, rows, columns = dcjax.load(name), slice(-228, None), slice(400, 704)
    streets = open_data(shared / "data/kitti", labels=True, split="val_selection")
    rooms = open_data(shared / "data/nyu/test", labels=True, dense=True, encoding="mm")
    sparsify = Sparsifier(random_points(500), resize=to_protocol_size)
    for baseline, frames in (
        ("ip_basic", [[x[rows, columns] for x in streets[i][1:4]] for i in range(0, 10, 2)]),
        ("linear", [sparsify(rooms[i], rng)[1:4] for i in range(0, 10, 2)]),
    ):
        frames = [np.stack(part) for part in zip(*frames, strict=True)]
        assert rmse(model, *frames) < 0.88 * rmse(dcjax.load(baseline), *frames)
