"""The model that ships in the package."""

import shutil

import jax
import numpy as np
import pytest
from helpers import ROOT, save

import dcjax
from dcjax.config import load_config
from dcjax.data.sparsifiers import Sparsifier, random_points
from dcjax.datasets.nyu import to_protocol_size
from dcjax.datasets.registry import open_data
from dcjax.ops.neighbours import closest_points
from dcjax.workflows.train import build_job


def test_it_is_small_and_what_its_config_builds(tmp_path):
    assert sum(path.stat().st_size for path in (ROOT / "dcjax/bundled").iterdir()) < 3e6
    # The tensors of a copy are checked.
    model = dcjax.load(shutil.copytree(ROOT / "dcjax/bundled", tmp_path / "copy"))
    job = build_job(load_config("bundled"))
    assert (model.network, model.plugin) == (job.task.network, job.plugin)
    assert model.origin["step"] == sum(phase.steps for phase in job.phases)
    frames = [job.sources["source"][index] for index in range(3)]
    assert {frame.sparse.shape for frame in frames} == {(272, 1216), (240, 320)}


def test_on_real_frames_it_beats_the_yardsticks_and_scales(shared, cli, tmp_path, rng):
    """Rooms, and crops of streets at their size, so that one compilation serves."""
    model, rows, columns = dcjax.load(), slice(-228, None), slice(400, 704)
    streets = open_data(shared / "data/kitti", labels=True, split="val_selection")
    rooms = open_data(shared / "data/nyu/test", labels=True, dense=True, encoding="mm")
    sparsify = Sparsifier(random_points(500), resize=to_protocol_size)
    for yardstick, frames in (
        ("ip_basic", [[x[rows, columns] for x in streets[i][1:4]] for i in range(0, 10, 2)]),
        ("linear", [sparsify(rooms[i], rng)[1:4] for i in range(0, 10, 2)]),
    ):
        rgb, sparse, truth = map(np.stack, zip(*frames, strict=True))
        ours, theirs = (m.complete(rgb, sparse).depth for m in (model, dcjax.load(yardstick)))
        assert (
            dcjax.depth_metrics(ours, truth)["rmse"]
            < 0.93 * dcjax.depth_metrics(theirs, truth)["rmse"]
        )
        for factor in (0.1, 10):
            scaled = model.complete(rgb[0], sparse[0] * factor).depth / factor
            assert np.percentile(np.abs(scaled / ours[0] - 1), 99) < 1e-4

    save(tmp_path / "image.png", rgb[0])
    save(tmp_path / "sparse.png", sparse[0])
    cli("complete", tmp_path / "image.png", tmp_path / "sparse.png", "--out", tmp_path / "out")
    assert np.abs(dcjax.read_depth(tmp_path / "out/depth/image.png") - ours[0]).mean() < 0.01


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
