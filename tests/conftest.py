import os
import subprocess
import sys
import types
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers import ROOT, make_carla, make_folder, make_kitti, make_nyu, make_vkitti, quick_config

import dcjax
from dcjax.cli import main
from dcjax.models.programs import Program


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Many tests compile the same steps. The cache is new in every run of the tests."""
    folder = str(tmp_path_factory.mktemp("compiled"))
    jax.config.update("jax_compilation_cache_dir", folder)
    # On such small arrays, optimising takes far longer than it saves.
    jax.config.update("jax_disable_most_optimizations", jax.default_backend() == "cpu")
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    return folder


@pytest.fixture(scope="session", autouse=True)
def reports_without_figures():
    """They are a quarter of a tiny run. The smoke job, in a process of its own, draws them."""
    blank = types.SimpleNamespace(curves=lambda *_: b"", pictures=lambda *_: b"")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dcjax.evaluation.report.figures", blank)
        yield


@pytest.fixture(scope="module", autouse=True)
def forget_traces():
    """They add up to gigabytes, which every later collection of garbage has to walk."""
    yield
    jax.clear_caches()


@pytest.fixture(scope="session")
def shared():
    """Real samples and reference outputs. They are other people's, so they are not in the tree."""
    if not os.environ.get("DCJAX_TEST_DATA"):
        pytest.skip("DCJAX_TEST_DATA is not set")
    return Path(os.environ["DCJAX_TEST_DATA"]).resolve()


@pytest.fixture
def compilations(monkeypatch):
    """The functions that models have compiled in this test."""
    found, start = [], Program.__init__

    def noting(self, function, *arguments):
        found.append(function)
        start(self, function, *arguments)

    monkeypatch.setattr(Program, "__init__", noting)
    return found


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """A few frames in each data set's native layout."""
    root = tmp_path_factory.mktemp("trees")
    makers = {
        "kitti": make_kitti,
        "vkitti": make_vkitti,
        "carla": make_carla,
        "nyu": make_nyu,
        "folder": make_folder,
    }
    return {name: make(root / name) for name, make in makers.items()}


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The run of `quick_config`."""
    dcjax.train(quick_config(), workdir := tmp_path_factory.mktemp("run"))
    return workdir


@pytest.fixture
def cli(capsys):
    """Runs `dcjax ARGUMENTS` and returns what it printed. Bad input raises SystemExit."""

    def run(*arguments):
        main([str(argument) for argument in arguments])
        return "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def python(compilation_cache):
    """Starts a new interpreter in the checkout, with as many virtual devices as asked."""

    def start(*arguments, devices=1, optimised=False):
        settings = {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
        settings["PYTHONDONTWRITEBYTECODE"] = ""
        settings["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(not optimised)
        return subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            cwd=ROOT,
            env=os.environ | settings | {"JAX_COMPILATION_CACHE_DIR": compilation_cache},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    return start
