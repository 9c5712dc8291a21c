"""Plays a real drive to `dcjax ros` at 10 Hz, and prints its rate, delay and memory over time.

DCJAX_TEST_DATA=... DCJAX_TEST_ROS=... python benchmarks/ros_soak.py [--seconds 300] [NAME:=VALUE]

The delay runs from handing a pair to DDS until its depth has arrived in another process. The player
shares the cores with the node. docs/ros.md says how to get ROS, and why this makes its own network.
"""

import argparse
import os
import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import ros_player

_PERIOD = 0.1


def _usage(pid: int) -> tuple[float, float]:
    """A process's seconds of CPU time, and its resident memory in MB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    ticks, pages = int(fields[11]) + int(fields[12]), int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(options: argparse.Namespace) -> None:
    delays: list[float] = []

    def receive(topic: str, data: bytes) -> None:
        if topic == "depth/image":
            seconds, nanoseconds = struct.unpack_from("<iI", data, 4)
            delays.append(time.time() - seconds - nanoseconds / 1e9)

    def play(seconds: float) -> None:
        start = time.monotonic()
        for step in range(round(seconds / _PERIOD)):
            now = time.time_ns()
            player.play(step % len(player.scans), now, now - 10**7)
            player.wait(lambda: False, start + (step + 1) * _PERIOD - time.monotonic())

    with ros_player.running_node(*options.parameters) as node:
        topics = ["depth/image", *["points"] * options.cloud]
        player = ros_player.Player(Path(os.environ["DCJAX_TEST_DATA"]), topics, receive, raw=True)
        while len(delays) < 3:  # Until the model is compiled.
            if node.poll() is not None:
                sys.exit("the node has ended")
            play(1)
        print("seconds  frames/s  delay: median   worst  CPU per frame  memory", flush=True)
        first, begun = len(delays), time.monotonic()
        for _ in range(10):
            count, start, (cpu, _) = len(delays), time.monotonic(), _usage(node.pid)
            play(options.seconds / 10)
            new, now, (used, memory) = delays[count:], time.monotonic(), _usage(node.pid)
            median, worst = 1000 * np.percentile(new or [np.nan], [50, 100])
            print(
                f"{now - begun:7.0f} {len(new) / (now - start):9.1f} {median:11.0f} ms "
                f"{worst:4.0f} ms {1000 * (used - cpu) / max(len(new), 1):11.0f} ms "
                f"{memory:4.0f} MB",
                flush=True,
            )
        median, worst = 1000 * np.percentile(delays[first:], [50, 100])
        rate = (len(delays) - first) / (time.monotonic() - begun)
        print(f"In all: {rate:.1f} frames/s, delay {median:.0f} ms (at worst {worst:.0f} ms).")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("parameters", nargs="*", help="for the node, such as width:=640")
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--cloud", action="store_true", help="also subscribe to the point cloud")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    if (arguments := parser.parse_args()).isolated:
        soak(arguments)
    elif reason := ros_player.obstacle():
        sys.exit(reason)
    else:
        with tempfile.TemporaryDirectory() as logs:
            run = ros_player.run_isolated(__file__, *sys.argv[1:], "--isolated", logs=logs)
        sys.exit(run.returncode)
