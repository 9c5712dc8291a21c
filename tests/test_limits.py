"""Empty, cut-off and oversized files of every kind are refused by name, in little memory."""

import json
import os
import re
import resource
import shutil
import struct
import sys
import zlib
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import STORED, save, street

import dcjax
from dcjax import InputError
from dcjax.io.points import encode_ply
from dcjax.io.weights import read_checkpoint

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads its memory from /proc")


@pytest.fixture(autouse=True)
def memory_cap():
    jax.devices()
    used = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (used + 200_000_000, limits[1]))
    yield
    resource.setrlimit(resource.RLIMIT_DATA, limits)


READERS = {
    "image.png": dcjax.read_image,
    "depth.png": lambda path: dcjax.read_depth(path, "kitti"),
    "depth.npy": lambda path: dcjax.read_depth(path, "m"),
    "cloud.ply": dcjax.read_points,
    "cloud.npy": dcjax.read_points,
    "pack/rig.json": dcjax.read_calibration,
    "pack/pack.json": lambda path: dcjax.inspect(path.parent),
    "model/model.json": lambda path: dcjax.load(path.parent),
    "model/weights.safetensors": lambda path: dcjax.load(path.parent),
    "weights.pth": read_checkpoint,
}


@pytest.fixture
def files(tmp_path):
    for name in "pack", "model":
        shutil.copytree(STORED / name, tmp_path / name)
    save(tmp_path / "image.png", street(0).rgb)
    save(tmp_path / "depth.png", street(0).depth)
    np.save(tmp_path / "depth.npy", street(0).depth)
    np.save(tmp_path / "cloud.npy", points := np.ones((50, 3), np.float32))
    (tmp_path / "cloud.ply").write_bytes(encode_ply(points, np.uint8(points)))
    (tmp_path / "weights.pth").touch()
    return tmp_path


@pytest.mark.parametrize("name", list(READERS)[:-1])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_empty_and_cut_off_files(name, kept, files):
    os.truncate(files / name, int(kept * (files / name).stat().st_size))
    with pytest.raises(InputError, match=name):
        READERS[name](files / name)


@pytest.mark.parametrize("name", [name for name in READERS if name != "depth.npy"])
def test_huge_files(name, files):
    os.truncate(files / name, 5_000_000_000)
    with pytest.raises(InputError, match=f"{name}.*the limit"):
        READERS[name](files / name)


def test_files_that_declare_too_much(files):
    png = bytearray((files / "image.png").read_bytes())
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (files / "image.png").write_bytes(png)
    for name, shape in ("depth.npy", (30_000, 30_000)), ("cloud.npy", (50_000_000, 3)):
        np.lib.format.write_array_header_1_0(
            file := (files / name).open("wb"),
            {"descr": "<f4", "fortran_order": False, "shape": shape},
        )
        with file:
            file.truncate(128 + 4 * np.prod(shape))
    with (files / "cloud.bin").open("wb") as file:
        file.truncate(800_000_000)
    for name in "image.png", "depth.npy", "cloud.npy", "cloud.bin":
        with pytest.raises(InputError, match=f"{name}.*the limit"):
            READERS.get(name, dcjax.read_points)(files / name)


@pytest.mark.parametrize(
    ("part", "option", "value"),
    [
        ("plugin", "layers", 10**9),
        ("plugin", "heads", 0),
        ("network", "fine", [8] * 40),
        ("network", "fine", "wide"),
        ("network", "colour", 1),
    ],
)
def test_senseless_models(part, option, value, files):
    description = json.loads((files / "model/model.json").read_text())
    description[part]["options"][option] = value
    (files / "model/model.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match=r"model\.json"):
        dcjax.load(files / "model")
