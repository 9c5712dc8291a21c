"""Small data sets in native layouts, and a job that compiles quickly."""

import functools
import json
from pathlib import Path

import cv2
import h5py
import jax
import numpy as np
import pytest

import dcjax
from dcjax.datasets.simulated import SimulatedSource
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig
from dcjax.training.checkpoints import Checkpoints

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "examples" / "own_network.py"
STORED = ROOT / "tests" / "stored"
DRIVE = "2011_09_26_drive_0001_sync"


def make_rig(size=(40, 80), focal=90.0, lidar="hdl32", mount=(0.1, 0.2, -0.3), sweeps=0, error=0.0):
    camera = Camera(size, focal, horizon=size[0] / 4)
    return Rig(camera, LOOKS["day"], LIDARS[lidar], (mount,), error, sweeps)


@functools.cache
def street(index, size=(40, 80)):
    return SimulatedSource(make_rig(size), 100)[index]


@functools.cache
def room(index):
    rig = Rig(Camera((48, 64), 52.0, 24.0), LOOKS["indoors"], LIDARS["vlp16"], ((0, 0, 0),), 0, 0)
    return SimulatedSource(rig, 100, scene="room")[index]


def make_nyu(root):
    for first, folder in enumerate(("train/bedroom_0001", "train/office_0002a", "val/official")):
        (root / "nyudepthv2" / folder).mkdir(parents=True)
        for number in range(2):
            frame = room(2 * first + number)
            with h5py.File(root / "nyudepthv2" / folder / f"{number:05}.h5", "w") as file:
                file["rgb"], file["depth"] = np.moveaxis(frame.rgb, -1, 0), frame.depth
    return root


def save(path, array, encoding="kitti"):
    path.parent.mkdir(parents=True, exist_ok=True)
    if array.ndim == 3:
        assert cv2.imwrite(str(path), array[..., ::-1])
    else:
        dcjax.write_depth(path, array, encoding)


def make_folder(root, count=4, first=0):
    for index in range(count):
        _, rgb, sparse, depth, *_ = street(first + index)
        for part, array in (("rgb", rgb), ("sparse", sparse), ("depth", depth)):
            save(root / part / f"{index:02}.png", array)
    return root


def make_kitti(root, apart=False):
    """Two training drives of different sizes, one validation drive, and both selections."""
    drives = [
        ("train", DRIVE, (40, 80)),
        ("train", "2011_09_28_drive_0002_sync", (38, 76)),
        ("val", "2011_09_26_drive_0005_sync", (40, 80)),
    ]
    archives = ("data_depth_velodyne", "data_depth_annotated") if apart else ("", "")
    for split, drive, size in drives:
        for number in range(4, 7):
            for camera in ("image_02", "image_03"):
                frame, name = street(number, size), f"{number:010}.png"
                save(root / drive[:10] / drive / camera / "data" / name, frame.rgb)
                kinds = zip(archives, ("velodyne_raw", "groundtruth"), frame[2:4], strict=True)
                for archive, kind, depth in kinds if number >= 5 else ():
                    save(
                        root / archive / split / drive / "proj_depth" / kind / camera / name, depth
                    )
    selection = root / "depth_selection"
    for number in range(2):
        kinds = "image", "velodyne_raw", "groundtruth_depth"
        for kind, array in zip(kinds, street(number)[1:4], strict=True):
            name = f"{DRIVE}_{kind}_{number:010}_image_02.png"
            save(selection / "val_selection_cropped" / kind / name, array)
            if kind != "groundtruth_depth":
                test = selection / "test_depth_completion_anonymous" / kind / f"{number:010}.png"
                save(test, cv2.resize(array, (1216, 352), interpolation=cv2.INTER_NEAREST))
    return root


def make_vkitti(root, version=2, apart=False):
    for scene in (1, 20):
        for number in range(2):
            frame = street(scene + number)
            for kind, array in (("rgb", frame.rgb), ("depth", frame.depth)):
                if version == 1:
                    archive = "vkitti_1.3.1_rgb" if kind == "rgb" else "vkitti_1.3.1_depthgt"
                    path = root / archive / f"{scene:04}" / "clone" / f"{number:05}.png"
                else:
                    folder = root / (f"vkitti_2.0.3_{kind}" if apart else "") / f"Scene{scene:02}"
                    name = f"{kind}_{number:05}.{'jpg' if kind == 'rgb' else 'png'}"
                    path = folder / "clone" / "frames" / kind / "Camera_0" / name
                save(path, array, "vkitti")
    return root


def make_carla(root, pattern="episode_0001/{view}/image_{number:05}.png", size=(40, 80)):
    for number in range(2):
        frame = street(number, size)
        for view in ("CentralRGB", "RightRGB", "CentralDepth", "RightDepth", "LidDepth"):
            path = root / "Data" / "Carla" / "train" / pattern.format(view=view, number=number)
            save(path, frame.rgb if "RGB" in view else frame.depth, "carla")
    return root


def quick_config(**settings):
    """The smoke job with the example network, which has BatchNorm and compiles in seconds."""
    config = dcjax.config.load_config(str(EXAMPLE))
    config.update_from_flattened_dict(settings)
    return config


def train_until_killed(config, workdir, step):
    """Dies just before the checkpoint of `step` would be written."""
    save_state = Checkpoints.save

    def save_or_die(self, state):
        if state.step == step:
            raise SystemExit
        save_state(self, state)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkpoints, "save", save_or_die)
        dcjax.train(config, workdir)


def weights(run):
    return (Path(run) / "model" / "weights.safetensors").read_bytes()


def records(run, kind):
    lines = map(json.loads, (Path(run) / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if line["kind"] == kind]


def same(first, second):
    return jax.tree.all(jax.tree.map(np.array_equal, first, second))


def finish(process):
    output, _ = process.communicate(timeout=500)
    assert process.returncode == 0, output
    return output
