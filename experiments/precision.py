"""What mixed precision costs: one network trained on simulated streets in both precisions.

python experiments/precision.py [--network NAME] [--steps N] [--workdir DIR] [--seeds 0 1 2]
"""

import argparse
from pathlib import Path

from study import Results, parser, run_study

import dcjax


def run_seed(options: argparse.Namespace, seed: int, folder: Path) -> Results:
    results = {}
    for precision in options.variants:
        config = dcjax.config.load_config("quickstart")
        config.update(seed=seed, network=options.network, precision=precision, evaluate_every=0)
        config.update(style=False)
        config.plugin.kind, config.stage1.steps, config.stage2.steps = "none", options.steps, 0
        *_, results[precision] = dcjax.train(config, folder / precision).results.values()
    return results


if __name__ == "__main__":
    flags = parser(__doc__, "runs/precision", ["float32", "mixed"])
    flags.add_argument("--network", default="msg_chn")
    flags.add_argument("--steps", type=int, default=3000)
    run_study(flags.parse_args(), run_seed)
