"""The launch scripts' dry runs, and what a run says about its devices."""

import os
import shlex
import subprocess
import types

import pytest
from helpers import ROOT

from dcjax import InputError, runtime

AWKWARD = "--workdir=my runs/$(touch x);'a"


def dry_run(script, *arguments):
    command = [ROOT / "launch" / script, *arguments]
    return subprocess.run(
        command, env=os.environ | {"DRY_RUN": "1"}, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("script", "first", "program"),
    [
        ("gpus.sh", ["0,1"], "env"),
        ("slurm.sh", ["2", "4"], "sbatch"),
        ("tpu.sh", ["a", "b"], "gcloud"),
    ],
)
def test_arguments_arrive_as_typed(script, first, program):
    words = shlex.split(dry_run(script, *first, "smoke", AWKWARD).stdout)
    assert words[0] == program
    if script != "gpus.sh":
        *words, joining = shlex.split(words[-1].removeprefix("--command="))
        assert joining == "--coordinator=auto"
    assert {"JAX_PLATFORMS=cuda,cpu", "JAX_PLATFORMS=tpu,cpu"} & set(words)
    assert words[-2:] == ["smoke", AWKWARD]
    usage = dry_run(script)
    assert (usage.returncode, f"launch/{script} " in usage.stderr) == (2, True)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Sets what JAX was asked for and what it found. `tmp_path` stands for /dev and the PCI bus."""
    monkeypatch.setattr(runtime, "_NVIDIA_DRIVER", tmp_path / "nvidiactl")
    monkeypatch.setattr(runtime, "_PCI", tmp_path)

    def pretend(platforms, backend="cpu", processes=1):
        settings = {"jax_platforms": platforms, "jax_enable_compilation_cache": True}
        config = types.SimpleNamespace(values=settings, update=settings.__setitem__)
        stand_in = types.SimpleNamespace(
            config=config, default_backend=lambda: backend, process_count=lambda: processes
        )
        monkeypatch.setattr(runtime, "jax", stand_in)
        runtime.prepare_devices()
        return settings

    return pretend


def test_a_gpu_that_jax_does_not_see_is_pointed_out(machine, tmp_path, capsys):
    def said(*arguments):
        machine(*arguments)
        return capsys.readouterr().err

    (tmp_path / "card").mkdir()
    (tmp_path / "card/vendor").write_text("0x8086\n")
    assert not said(None)
    (tmp_path / "card/vendor").write_text("0x10de\n")
    assert "install NVIDIA's driver" in said(None)
    (tmp_path / "nvidiactl").touch()
    assert "dcjax[cuda12]" in said(None)
    assert not said("cpu") + said(None, "gpu")


def test_the_launch_scripts_platforms_refuse_a_cpu(machine):
    with pytest.raises(InputError, match="asks for cuda, but JAX sees only the CPU"):
        machine("cuda,cpu")


def test_several_gpu_processes_use_no_compilation_cache(machine):
    assert machine("cuda,cpu", "gpu", 1)["jax_enable_compilation_cache"]
    assert not machine("cuda,cpu", "gpu", 2)["jax_enable_compilation_cache"]


def test_the_check_for_accelerators_names_files_that_exist():
    words = shlex.split(dry_run("gpu_check.sh", "out").stdout)
    files = [word for word in words if word.endswith(".py")]
    files = [file.removeprefix("--config=") for file in files]
    assert len(files) > 6
    assert all((ROOT / file).is_file() for file in files)
