"""Writes a bag of KITTI's size at 10 Hz, with poses, and measures `dcjax project` on it.

python benchmarks/bag.py [--seconds 600] [--format mcap] [--scratch DIR]

Ten minutes take 21 GB for the bag and 6 GB for the frames, which are deleted afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import alone

from dcjax.geometry.projection import pinhole

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bag_writer import FORMATS, records, write_bag

_SIZE, _BEAMS, _PULSES = (375, 1242), 64, 1900
_START, _TICK = 1_700_000_000 * 10**9, 10**7
_CAMERA = np.array([[0, 0, 1, 0.27], [-1, 0, 0, 0], [0, -1, 0, -0.08], [0, 0, 0, 1]])


def write(path: Path, form: str, seconds: int) -> None:
    """Raw images, scans with a ring and a time for each point, and tf at 100 Hz."""
    rng = np.random.default_rng(0)
    # With this much noise, a PNG of the image is as large as a KITTI image's.
    image = np.uint8(rng.normal(np.indices((*_SIZE, 3))[1] / 8 + 40, 3))
    ring, share = np.mgrid[:_BEAMS, 0 : 1 : _PULSES * 1j].reshape(2, -1)
    rise, turn = np.radians(2 - 27 * ring / _BEAMS), 2 * np.pi * share
    rays = np.stack([np.cos(turn), np.sin(turn), np.tan(rise)], 1)
    ranges = 1.73 / np.maximum(-rays[:, 2], 1.73 / 40) + rng.normal(0, 0.02, len(rays))
    scan = records(rays * ranges[:, None], time=np.float32(share / 10), ring=ring.astype("u2"))
    with write_bag(path, form) as (new, send):
        send("/tf_static", _START, new.tf(0, ("lidar", "camera", _CAMERA)))
        for tick in range(100 * seconds):
            now, pose = _START + tick * _TICK, np.eye(4) + np.eye(4, k=3) * tick / 10
            send("/tf", now, new.tf(now, ("odom", "lidar", pose)))
            if tick % 10 == 0:
                send("/points", now, new.cloud(now, "lidar", scan))
            if tick % 10 == 3:
                send("/camera/image_raw", now, new.image(now, "camera", image))
                send(
                    "/camera/camera_info", now, new.info(now, "camera", _SIZE, pinhole(_SIZE, 720))
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--format", choices=FORMATS, default="mcap")
    parser.add_argument("--scratch", help="where to write (default: the temporary folder)")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        bag = Path(folder, "drive.bag" if options.format == "ros1" else "drive")
        alone(write, bag, options.format, options.seconds)
        size = sum(path.stat().st_size for path in Path(folder).rglob("*"))
        command = "-c", "from dcjax.cli import main; main()", "project", bag, "--out=frames"
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, *command], cwd=folder)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("dcjax project failed")
    print(
        f"{options.seconds} s of {options.format} ({size / 1e9:.1f} GB) on {os.cpu_count()} cores: "
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} CPU-seconds, and at most "
        f"{usage.ru_maxrss / 1024:.0f} MB of memory"
    )


if __name__ == "__main__":
    main()
