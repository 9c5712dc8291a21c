"""Times inference and whole training steps, beside PyTorch modules if you bring them.

python benchmarks/networks.py [--networks ...] [--jobs ...] [--peers FILE] [--config.NAME=VALUE]

FILE has a function for each network, of its name, that makes a `torch.nn.Module`. That takes rgb
(N, 3, H, W) in 0..1 and sparse (N, 1, H, W) metres, and returns depth (N, 1, H, W). The bundled
model is compared with `fusionnet`.

Both sides always have the same allocator. By default it keeps freed memory, as in dcjax's commands,
except for the package's own models, which are timed as a program that imports dcjax finds them.
"""

import argparse
import functools
import statistics

import numpy as np
from timing import Timing, alone, print_row, set_allocator

_SHIPPED = "bundled", "large"
_SIZES = {"nlspn": (228, 304)} | dict.fromkeys(_SHIPPED, (352, 1216))  # Any other's is 256x1216.
_PASSES = {"inference": 1, "supervised": 3}  # Of the convolutions; these have a PyTorch peer.
_JOBS = *_PASSES, "stage1", "stage2", "self_training"


def call(module: str, function: str, *arguments: object) -> object:
    """Imports late, so that no process has both JAX and PyTorch."""
    return getattr(__import__(module), function)(*arguments)


def random_frames(shape: tuple[int, int, int]) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    depth = rng.uniform(2, 80, shape).astype(np.float32)
    rgb = rng.integers(256, size=(*shape, 3), dtype=np.uint8)
    return {"rgb": rgb, "sparse": depth * (rng.random(shape) < 0.05), "depth": depth}


@functools.cache
def operations(name: str, shape: tuple[int, int, int]) -> int:
    return alone(call, "ours", "operations", name, shape)


def show(title: str, timing: Timing, *rest: str) -> None:
    cells = f"{timing.first:.1f}", f"{timing.seconds:.4f}", f"{timing.peak / 1e9:.1f}"
    print_row(title, *cells, *rest)


def compare(options: argparse.Namespace, name: str, job: str, limit: float) -> dict[str, float]:
    """Prints our row and the peer's, and returns the speed-up over each variant of the peer."""
    set_allocator(options.allocator == "keep" if options.allocator else name not in _SHIPPED)
    shape = options.batch, *(options.size or _SIZES.get(name, (256, 1216)))
    data, share = (random_frames(shape), options.repeats), ""
    if name in _SHIPPED:
        ours = alone(call, "ours", "shipped", name, *data)
    elif job == "inference":
        ours = alone(call, "ours", "inference", name, *data)
    else:
        ours = alone(call, "ours", "training", name, job, options.settings, *data)
    if job in _PASSES and name not in _SHIPPED:
        work = _PASSES[job] * operations(name, shape)
        share = f"{work / ours.seconds / limit:.0%}"
    show(f"{name}, {job}, {'x'.join(map(str, shape))}", ours, share)
    if not options.peers or job not in _PASSES:
        return {}
    peer, ratios = "fusionnet" if name in _SHIPPED else name, {}
    for variant in options.variants[job]:
        settings = options.peers, peer, variant, job != "inference"
        theirs = alone(call, "peers", "time_module", *settings, *data)
        ratios[variant] = theirs.seconds / ours.seconds
        show(f"  PyTorch {peer}, {variant}", theirs, "", f"{ratios[variant]:.2f}x")
    return ratios


def summarise(job: str, speedups: list[dict[str, float]]) -> None:
    """Prints the geometric means over the networks, against the better float32 and bfloat16."""
    exact = [variant for variant in speedups[0] if "bfloat16" not in variant]
    for variants in [exact, *([variant] for variant in speedups[0] if variant not in exact)]:
        least = [min(row[variant] for variant in variants) for row in speedups]
        title = " or ".join(variants)
        mean = statistics.geometric_mean(least)
        print(
            f"{job}, against {title}: {mean:.2f}x in the geometric mean, {min(least):.2f}x at least"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--networks", nargs="+", default=["msg_chn", "fusionnet", "guidenet", "nlspn"])
    add("--jobs", nargs="+", choices=_JOBS, default=list(_PASSES))
    add("--peers", metavar="FILE")
    add("--allocator", choices=("keep", "default"))
    add("--size", type=int, nargs=2)
    add("--batch", type=int, default=1)
    add("--repeats", type=int, default=3)
    options, options_left = parser.parse_known_args()
    options.settings = options_left
    options.variants = options.peers and alone(call, "peers", "variants")

    device, limit = alone(call, "ours", "arithmetic_limit")
    print(f"{device}: {limit / 1e9:.0f} GFLOP/s in a large matrix product")
    print_row("", "First, s", "Then, s", "Peak, GB", "Of limit", "Speed-up")
    for job in options.jobs:
        names = [name for name in options.networks if name not in _SHIPPED or job == "inference"]
        ratios = {name: compare(options, name, job, limit) for name in names}
        if alike := [ratio for name, ratio in ratios.items() if ratio and name not in _SHIPPED]:
            summarise(job, alike)


if __name__ == "__main__":
    main()
