"""What Stage II of `sim_kitti` adds to as many more steps on the source alone.

python experiments/adaptation.py --target KITTI --eval KITTI [--workdir DIR] [--seeds 0 1 2]

For each seed, every variant starts from one Stage I. Run it again to resume.
"""

import argparse
from pathlib import Path

from study import Results, Variants, after_stage_one, parser, run_study

import dcjax
from dcjax.workflows.pack import write_pack
from dcjax.workflows.sources import simulated

VARIANTS: Variants = {
    "control": ("Source only, equal steps (control)", {"stage2.method": "supervised"}),
    "ours": ("Stage II", {}),
    "uniform": ("Stage II with uniform confidence", {"stage2.confidence": "uniform"}),
}


def run_seed(options: argparse.Namespace, seed: int, folder: Path) -> Results:
    config, source = dcjax.config.load_config("sim_kitti"), options.workdir / "source"
    if not source.exists():  # So that no run renders the streets again.
        write_pack(simulated(config.data.source.simulator, "source", True), source)
    config.update(seed=seed, evaluate_every=0)
    config.data.source.root = str(source)
    config.data.target.root, config.data.eval.root = options.target, options.eval
    return after_stage_one(config, folder, {name: VARIANTS[name] for name in options.variants})


if __name__ == "__main__":
    flags = parser(__doc__, "runs/adaptation", list(VARIANTS))
    flags.add_argument("--target", required=True, help="KITTI, or a plain folder of its frames")
    flags.add_argument("--eval", required=True, help="the same, with labels")
    run_study(flags.parse_args(), run_seed)
