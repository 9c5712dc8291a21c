"""Runs that are killed, or whose disk or data fails them."""

import contextlib
import os
import random
import resource
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from helpers import EXAMPLE, make_folder, quick_config, weights

import dcjax
from dcjax import InputError
from dcjax.training.checkpoints import Checkpoints
from dcjax.training.logs import Log


@pytest.fixture(scope="module")
def expected(finished):
    return weights(finished), (finished / "metrics.jsonl").read_text()


def resumed(workdir, config=None):
    dcjax.train(config or quick_config(), workdir)
    return weights(workdir), (workdir / "metrics.jsonl").read_text()


def kill_at(process, workdir, pattern, delay):
    """SIGKILL, `delay` seconds after the run has made a path that matches."""
    while not any(workdir.glob(pattern)):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.001)
    time.sleep(delay)
    process.kill()
    process.communicate()


# What appears at the start, in each save, between the stages and at the end; and seconds to follow.
MOMENTS = [
    ("checkpoints/4*", 0.03),
    ("run.json", 2.0),
    *((f"checkpoints/{step}*", 0.15) for step in (2, 6, 8)),
    ("stages/stage1", 0.05),
    ("checkpoints/4", 2.0),
    ("stages/stage2", 0.05),
    ("model", 0.3),
    ("metrics.jsonl", 4.0),
]


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 20))]
)
def test_a_run_killed_at_any_moment_resumes_to_the_same(seed, python, expected, tmp_path):
    pattern, longest = MOMENTS[seed % len(MOMENTS)]
    process = python("-m", "dcjax.main", EXAMPLE, f"--workdir={tmp_path}")
    kill_at(process, tmp_path, pattern, random.Random(seed).uniform(0, longest))
    assert resumed(tmp_path) == expected


@contextlib.contextmanager
def files_limited_to(size):
    """Writes beyond it fail, as they do on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_disk_that_fills_in_a_save_is_named_and_loses_nothing(expected, tmp_path, monkeypatch):
    save = Checkpoints.save

    def save_on_a_full_disk(self, state):
        with files_limited_to(5000 if state.step == 6 else resource.RLIM_INFINITY):
            save(self, state)

    with (
        monkeypatch.context() as patch,
        pytest.raises(InputError, match=r"cannot save step 6.*large"),
    ):
        patch.setattr(Checkpoints, "save", save_on_a_full_disk)
        dcjax.train(quick_config(), tmp_path)
    assert resumed(tmp_path) == expected


def test_a_disk_without_room_is_told_before_a_save(expected, tmp_path, monkeypatch):
    def usage(folder):
        return 10**9, 0, 20_000 if (folder / "2").exists() else 10**9

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"step 4 .the disk is"):
        patch.setattr(shutil, "disk_usage", usage)
        dcjax.train(quick_config(), tmp_path)
    assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["2"]
    assert resumed(tmp_path) == expected


def test_a_log_on_a_full_disk_is_named_and_closes(tmp_path):
    log = Log(tmp_path, 0)
    with files_limited_to(100), contextlib.closing(log), pytest.raises(InputError, match="board"):
        log.write(1, "stage1", "train", {"loss": 1.0})


def test_a_read_only_folder_is_named(finished, expected):
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        workdir = shutil.copytree(finished, Path(name) / "run")
        config = quick_config()
        for path in Path(name), workdir, workdir / ".lock":
            if path.exists():
                path.chmod(0o555)
        if not os.geteuid():  # Nothing is read-only to root.
            stack.callback(os.seteuid, 0)
            os.seteuid(65534)
        for folder in workdir, workdir.with_name("new"):
            with pytest.raises(InputError, match=f"{folder.name}.*: Permission denied"):
                dcjax.train(config, folder)
        assert weights(workdir) == expected[0]


def test_a_damaged_checkpoint_is_named_and_the_one_before_serves(finished, expected, tmp_path):
    workdir = shutil.copytree(finished, tmp_path / "run")
    for path in (workdir / "checkpoints/8").rglob("d/*"):
        os.truncate(path, 10)
    with pytest.raises(InputError, match=r"checkpoints/8: cannot be read.*Move it away"):
        dcjax.train(quick_config(), workdir)
    shutil.rmtree(workdir / "checkpoints/8")
    assert resumed(workdir) == expected


def test_a_file_that_vanishes_is_named_and_no_step_is_lost(tmp_path, monkeypatch):
    root, save = make_folder(tmp_path / "data"), Checkpoints.save
    settings = {
        "data.target.root": str(root),
        "data.target.encoding": "kitti",
        "data.cache_gb": 0.0,
    }
    config = quick_config(**settings, checkpoint_every=0)

    def save_and_lose_a_file(self, state):
        save(self, state)
        if state.step == 4 and (root / "rgb/01.png").exists():
            (root / "rgb/01.png").rename(tmp_path / "01.png")

    with monkeypatch.context() as patch, pytest.raises(InputError, match=r"01\.png: No such file"):
        patch.setattr(Checkpoints, "save", save_and_lose_a_file)
        dcjax.train(config, tmp_path / "a")
    (tmp_path / "01.png").rename(root / "rgb/01.png")
    assert resumed(tmp_path / "a", config) == resumed(tmp_path / "b", config)
