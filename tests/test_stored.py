"""What releases have stored still opens. The files in stored/ are never made again."""

import functools
import json
import shutil

import jax
import numpy as np
import pytest
from helpers import STORED, quick_config, same

import dcjax
from dcjax import InputError
from dcjax.datasets.registry import open_data
from dcjax.methods import State
from dcjax.models.folder import load_trained
from dcjax.networks import Cascade
from dcjax.training.loop import begin
from dcjax.training.run_folder import read_run
from dcjax.workflows.train import build_job

EXPECTED = np.load(STORED / "expected.npz")


def test_a_model_gives_what_it_gave():
    model = load_trained(STORED / "model", Cascade((8, 8), (8, 8)))
    depth, confidence = model.as_published().complete(EXPECTED["rgb"], EXPECTED["sparse"])
    np.testing.assert_allclose(depth, EXPECTED["depth"], rtol=1e-3)
    np.testing.assert_allclose(confidence, EXPECTED["confidence"], atol=1e-3)


def test_a_run_resumes_from_its_checkpoint(tmp_path):
    workdir = shutil.copytree(STORED / "run", tmp_path / "run")
    # Its frames were exact ones, and it stopped before the last two steps.
    config = quick_config(**{"data.source.simulator.label_sweeps": 0})
    model = dcjax.train(config, workdir).model
    depth = model.as_published().complete(EXPECTED["rgb"], EXPECTED["sparse"]).depth
    np.testing.assert_allclose(depth, EXPECTED["run"], atol=0.01)
    assert (
        (workdir / "metrics.jsonl")
        .read_text()
        .startswith((STORED / "run/metrics.jsonl").read_text())
    )


def stored_job(**settings):
    """The job of the runs `from_bundled` (format 1) and `run_2`: Stage II of a tiny `Compact`."""
    config = dcjax.config.load_config("smoke")
    config.update(initial_model="bundled", style=False)
    config.plugin.kind, config.stage1.steps = "none", 0
    config.stage2.confidence, config.stage2.optimizer.name = "uniform", "muon"
    config.update_from_flattened_dict(settings)
    return config


def test_a_run_from_another_releases_bundled_model_resumes_by_its_stored_settings(cli, tmp_path):
    # It was saved under a path with brackets, where 0.3.0 could not read its own checkpoints.
    workdir = shutil.copytree(STORED / "from_bundled", tmp_path / "run")
    with pytest.raises(
        InputError, match=f"network was 'compact_tiny'.*dcjax train --workdir={workdir}"
    ):
        dcjax.train(stored_job(network="compact"), workdir)
    assert '"Initial model" is left out' in cli("train", f"--workdir={workdir}")
    then, now = dcjax.load(STORED / "from_bundled"), dcjax.load(workdir)
    assert same(now.variables, then.variables)
    assert [now.origin[key] for key in ("step", "epoch")] == [
        then.origin[key] for key in ("step", "epoch")
    ]
    assert json.loads((workdir / "run.json").read_text())["format_version"] == 2

    # A later round of self-training would have started from the lost weights.
    config = stored_job(**{"stage2.method": "self_training"})
    job, student = build_job(config, read_run(workdir)), now.variables["network"]
    state = jax.jit(lambda x: begin(job, 1, State(4, x), {}, 0))(student)
    assert same((state.student, state.teacher), (student, student))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["from_bundled", "run_2"])
def test_a_stored_teacher_and_optimiser_go_on_to_the_same_weights(name, tmp_path):
    workdir = shutil.copytree(STORED / name, tmp_path / "run")
    for part in "checkpoints/4", "model", "stages":
        shutil.rmtree(workdir / part)
    both = dcjax.train(None, workdir).model.variables, dcjax.load(STORED / name).variables
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), *both)


def test_a_run_and_a_model_of_format_2_open(tmp_path):
    run = dcjax.train(None, shutil.copytree(STORED / "run_2", tmp_path / "run"))
    assert list(run.results) == [
        "IP-Basic",
        "Initial model",
        "Teacher of Stage II",
        "After Stage II",
    ]
    model = dcjax.load(STORED / "run_2/model")
    assert same(run.model.variables, model.variables)
    depth = model.as_published().complete(EXPECTED["rgb"], EXPECTED["sparse"]).depth
    np.testing.assert_allclose(depth, np.load(STORED / "expected_2.npy"), rtol=1e-3)


def test_a_setting_newer_than_a_run_cannot_change_it(tmp_path):
    config = quick_config(**{"data.source.simulator.label_sweeps": 0, "accumulate": 2})
    with pytest.raises(InputError, match="accumulate was 1, now 2"):
        dcjax.train(config, shutil.copytree(STORED / "run", tmp_path / "run"))


def test_a_pack_gives_its_frame_and_rig():
    (frame,) = source = open_data(STORED / "pack", labels=True)
    for name, array in ("rgb", frame.rgb), ("sparse", frame.sparse), ("label", frame.depth):
        np.testing.assert_allclose(array, EXPECTED[name], atol=0.002)
    assert (source.rig_file.calibration.size, frame.intrinsics[0, 0]) == ((32, 64), 90)


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("model/model.json", dcjax.load),
        ("run/run.json", lambda folder: dcjax.train(quick_config(), folder)),
        ("pack/pack.json", dcjax.inspect),
        ("pack/rig.json", dcjax.inspect),
    ],
)
def test_a_newer_format_is_refused_by_name(name, read, tmp_path):
    path = shutil.copytree(STORED, tmp_path / "stored") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 9, "new": 1}))
    with pytest.raises(InputError, match=f"{name}: format version 9; this dcjax reads"):
        read(path.parent)
