"""Folders of several cameras, and the unit in which a run reads a plain folder."""

import json
import shutil

import numpy as np
import pytest
from helpers import make_folder, make_rig, save

import dcjax
from dcjax import InputError
from dcjax.cli.options import changed_config
from dcjax.data.splits import camera_of, few_shot_split, held_out, instant, with_camera
from dcjax.data.withheld import ProxySource
from dcjax.datasets.registry import open_data
from dcjax.datasets.simulated import SimulatedSource
from dcjax.geometry.calibration import Calibration
from dcjax.io.rig_file import RigFile
from dcjax.simulator.lidar import LIDARS
from dcjax.workflows.sources import open_sources

# Each camera's image size, focal length, LiDAR position and encoding.
CAMERAS = {
    "front": ((64, 128), 150.0, (0.1, 0.2, -0.3), "kitti"),
    "side": ((72, 112), 180.0, (-0.4, 0.2, 0.1), "cm"),
}


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    root = tmp_path_factory.mktemp("cameras")
    for camera, (size, focal, mount, encoding) in CAMERAS.items():
        rig = make_rig(size, focal, "vlp16", mount)
        for index, frame in enumerate(SimulatedSource(rig, 3)):
            for part in ("rgb", "sparse", "depth"):
                save(root / camera / part / f"{index}.png", getattr(frame, part), encoding)
        right, up, ahead = mount
        pose = np.array([[0, -1, 0, right], [0, 0, -1, -up], [1, 0, 0, ahead], [0, 0, 0, 1]])
        calibration = Calibration(rig.camera.intrinsics, pose, size=size)
        stored = RigFile(calibration, encoding, LIDARS["vlp16"])
        (root / camera / "rig.json").write_bytes(stored.encode())
    return root


def test_each_camera_is_read_and_withheld_as_if_it_were_alone(frames, monkeypatch):
    rigs = []
    monkeypatch.setattr(
        "dcjax.data.withheld.withhold_lines",
        lambda sparse, layout, rig, rng: rigs.append((sparse.shape, rig)) or [sparse > 0] * 2,
    )
    whole = open_data(frames, labels=True)
    alone = [frame for name in CAMERAS for frame in open_data(frames / name, labels=True)]
    assert [*whole.catalogue()] == [f"{camera}//{i}" for camera in CAMERAS for i in range(3)]
    for ours, theirs in zip(whole, alone, strict=True):
        assert all(map(np.array_equal, ours[1:5], theirs[1:5]))
    list(ProxySource(whole))
    assert {(size, rig.calibration.size) for size, rig in rigs} == {
        (size, size) for size, *_ in CAMERAS.values()
    }


@pytest.mark.parametrize("count", [2, 3, 7, 40, 101])
@pytest.mark.parametrize("pattern", ["{}", "drive/{:04}", "1700000000.{}5", "x{0}y{0}z"])
def test_the_cameras_of_an_instant_stay_on_one_side(count, pattern):
    names = [with_camera(camera, pattern.format(i)) for camera in "abc" for i in range(count)]
    kept, held = ({instant(names[p]) for p in part} for part in held_out(names, 0.2))
    assert kept
    assert held
    assert not kept & held
    shots = [names[p] for p in few_shot_split(dict.fromkeys(names, True), shots=1)]
    assert shots == [with_camera(camera, instant(shots[0])) for camera in "abc"]


def test_training_simulates_each_cameras_sensors(frames):
    flags = [f"--config.data.target.root={frames}", "--config.data.crop=(32,64)"]
    data = changed_config("own_rig", flags).data
    data.source.simulator.update(frames=2, label_sweeps=0)
    opened = open_sources(data, {"source": True, "target": False})
    assert [*opened.proxy.catalogue()] == ["front//2", "side//2"]
    assert {*map(instant, opened.by_role["target"].catalogue())} == {"0", "1"}
    simulated = {
        camera_of(frame.name): (frame.sparse.shape, frame.intrinsics[1, 1])
        for frame in opened.by_role["source"]
    }
    assert simulated == {camera: sensors[:2] for camera, sensors in CAMERAS.items()}


def test_complete_and_evaluate_take_the_folder_or_its_pack(frames, tmp_path, cli):
    assert dcjax.pack(frames, pack := tmp_path / "pack") == 6
    model, outputs = dcjax.load("ip_basic"), ("depth", "confidence", "ply")
    assert dcjax.complete_files(model, pack, out=tmp_path / "all", outputs=outputs) == (6, [])
    dcjax.complete_files(model, frames / "side", out=tmp_path / "one", outputs=outputs)
    for file in ("depth/1.png", "ply/1.ply"):
        assert (tmp_path / "all/side" / file).read_bytes() == (tmp_path / "one" / file).read_bytes()
    with pytest.raises(InputError, match="single camera"):
        dcjax.complete_files(model, frames, out=tmp_path / "one")

    dcjax.complete_files(model, frames, out=(saved := tmp_path / "mm"), out_encoding="cm")
    flags = "--prediction-encoding=cm", "--confidence", saved, "--json", tmp_path / "scores.json"
    cli("evaluate", saved, frames, *flags)
    baseline, ours = json.loads((tmp_path / "scores.json").read_text()).values()
    assert ours["frames"] == 6
    assert ours["mae"] == pytest.approx(baseline["mae"], rel=0.05)


def test_folders_that_are_not_cameras_are_refused(frames, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(frames / "front", tmp_path / split)
    with pytest.raises(InputError, match="train/ and val/ hold frames of the same camera"):
        open_data(tmp_path, labels=False)
    (tmp_path / "val/rig.json").unlink()
    with pytest.raises(InputError, match=r"val: has no rig\.json"):
        open_data(tmp_path, labels=False)


def test_a_rig_file_wins_over_a_configs_encoding_and_the_unit_is_told(frames, tmp_path, capsys):
    plain = make_folder(tmp_path, 1)
    flags = [f"--config.data.target.root={frames / 'side'}", f"--config.data.eval.root={plain}"]
    data = changed_config("sim_kitti", [*flags, "--config.data.crop=(32,64)"]).data
    target = open_sources(data, {"source": True, "target": False, "eval": True}).by_role["target"]
    maps = [dcjax.read_depth(frames / f"side/sparse/{i}.png", "cm") for i in range(3)]
    assert np.array_equal(target[0].sparse, maps[0])
    median, said = np.median(np.array(maps)[np.nonzero(maps)]), capsys.readouterr().err
    assert f"cm, as rig.json says (not kitti); its median depth is {median:.3g} m" in said
    assert f"{plain} is read in the encoding kitti, as config.data.eval.encoding says" in said
