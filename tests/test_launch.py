"""The launch scripts' dry runs."""

import os
import shlex
import subprocess

import pytest
from helpers import ROOT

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
    assert words[-2:] == ["smoke", AWKWARD]
    usage = dry_run(script)
    assert (usage.returncode, f"launch/{script} " in usage.stderr) == (2, True)


def test_the_check_for_accelerators_names_files_that_exist():
    words = shlex.split(dry_run("gpu_check.sh", "out").stdout)
    files = [word for word in words if word.endswith(".py")]
    assert len(files) > 5
    assert all((ROOT / file).is_file() for file in files)
