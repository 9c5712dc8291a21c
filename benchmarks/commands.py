"""Times each command from start to end, first with an empty compilation cache and then again.

python benchmarks/commands.py [--frames N] [--only COMMAND ...]
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from frames import kitti_like
from timing import print_row

import dcjax
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.projection import lift, pinhole
from dcjax.io.rig_file import RigFile

_ON_FOLDERS = [
    "project DATA/rgb DATA/points --calibration calibration.json --out out",
    "inspect DATA --encoding kitti",
    "pack DATA --encoding kitti --out out",
    "complete DATA --encoding kitti --out out",
    "evaluate bundled DATA --encoding kitti",
]
COMMANDS = [
    "--help",
    "complete 1/rgb/000000.png 1/sparse/000000.png --encoding kitti --out out",
    *(line.replace("DATA", data) for line in _ON_FOLDERS for data in ("1", "many")),
    "export bundled --size 352x1216 --out out/model.stablehlo",
    "train smoke --workdir out",
]


def write_inputs(folder: Path, count: int) -> None:
    """One frame of 352x1216 with its point cloud, and `count` copies of it."""
    one, intrinsics = kitti_like(folder / "1", 1), pinhole((352, 1216), 721.5)
    (one / "points").mkdir()
    np.save(
        one / "points/000000.npy",
        lift(dcjax.read_depth(one / "sparse/000000.png", "kitti"), intrinsics),
    )
    rig = RigFile(Calibration(intrinsics, np.eye(4), size=(352, 1216)), "kitti", None)
    (folder / "calibration.json").write_bytes(rig.encode())
    for path in one.glob("*/*"):
        (copies := folder / "many" / path.parent.name).mkdir(parents=True)
        for number in range(count):
            shutil.copy(path, copies / f"{number:06}{path.suffix}")


def run(command: str, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak memory in bytes."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    program = sys.executable, "-c", "from dcjax.cli import main; main()", *command.split()
    environment = os.environ | {
        "XDG_CACHE_HOME": str(folder / "cache"),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    start = time.perf_counter()
    process = subprocess.Popen(program, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"dcjax {command} failed")
    return time.perf_counter() - start, 1024 * usage.ru_maxrss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=50, help="in the folder called many")
    parser.add_argument("--only", nargs="+")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_inputs(folder := Path(name), options.frames)
        print_row("", "First, s", "Again, s", "Peak, GB")
        for command in COMMANDS:
            if not options.only or command.split()[0] in options.only:
                shutil.rmtree(folder / "cache", ignore_errors=True)
                (first, peak), (again, _) = run(command, folder), run(command, folder)
                print_row(
                    command.split(" --")[0] or command,
                    f"{first:.1f}",
                    f"{again:.1f}",
                    f"{peak / 1e9:.1f}",
                )


if __name__ == "__main__":
    main()
