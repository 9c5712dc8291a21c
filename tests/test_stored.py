"""What releases have stored still opens. The files in stored/ are never made again."""

import json
import shutil

import numpy as np
import pytest
from helpers import STORED, quick_config

import dcjax
from dcjax import InputError
from dcjax.datasets.registry import open_data
from dcjax.models.folder import load_trained
from dcjax.networks import Cascade

EXPECTED = np.load(STORED / "expected.npz")


def test_a_model_gives_what_it_gave():
    model = load_trained(STORED / "model", Cascade((8, 8), (8, 8)))
    depth, confidence = model.complete(EXPECTED["rgb"], EXPECTED["sparse"])
    np.testing.assert_allclose(depth, EXPECTED["depth"], rtol=1e-3)
    np.testing.assert_allclose(confidence, EXPECTED["confidence"], atol=1e-3)


def test_a_run_resumes_from_its_checkpoint(tmp_path):
    workdir = shutil.copytree(STORED / "run", tmp_path / "run")
    # Its frames were exact ones, and it stopped before the last two steps.
    config = quick_config(**{"data.source.simulator.label_sweeps": 0})
    depth = dcjax.train(config, workdir).model.complete(EXPECTED["rgb"], EXPECTED["sparse"]).depth
    np.testing.assert_allclose(depth, EXPECTED["run"], atol=0.01)
    assert (
        (workdir / "metrics.jsonl")
        .read_text()
        .startswith((STORED / "run/metrics.jsonl").read_text())
    )


def test_a_setting_newer_than_a_run_cannot_change_it(tmp_path):
    config = quick_config(**{"data.source.simulator.label_sweeps": 0, "accumulate": 2})
    with pytest.raises(InputError, match="accumulate was 1, now 2"):
        dcjax.train(config, shutil.copytree(STORED / "run", tmp_path / "run"))


def test_a_pack_gives_its_frame_and_rig():
    (frame,) = source = open_data(STORED / "pack", labels=True)
    for name, array in ("rgb", frame.rgb), ("sparse", frame.sparse), ("label", frame.depth):
        np.testing.assert_allclose(array, EXPECTED[name], atol=0.002)
    assert (source.rig.calibration.size, frame.intrinsics[0, 0]) == ((32, 64), 90)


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
