"""DCPlugin's ablation at the scale of a CPU, from simulated streets to KITTI.

python experiments/ablation.py --target KITTI --eval KITTI [--network NAME] [--seeds 0 1 2]

The source has see-through points, as the paper's CARLA frames do. For each seed, every variant
starts from one Stage I and takes the same steps.
"""

import argparse

from ml_collections import ConfigDict
from study import Variants, from_one_stage_one, parser, run_study, with_packed_source

import dcjax

_NO_TEACHER = {"stage2.confidence": "uniform", "stage2.pseudo_weight": 0.0}
VARIANTS: Variants = {
    "source_only": {"stage2.method": "averaged"},
    # BatchNorm sees as many examples as with a target, but all of the source.
    "source_twice": {"stage2.method": "averaged", "data.batch_size": 8},
    "batch_norm": _NO_TEACHER | {"stage2.points_weight": 0.0},
    "points": _NO_TEACHER,
    "uniform": {"stage2.confidence": "uniform"},
    "plugin": {"stage2.plugin_weight": 1.0},
    "refined": {},
    "doubt": {"stage2.doubt_points": True},
}


def make_configs(options: argparse.Namespace) -> dict[str, ConfigDict]:
    config = dcjax.config.load_config(f"sim_kitti:{options.network}")
    config.update(evaluate_every=0, precision="float32")
    config.data.target.root, config.data.eval.root = options.target, options.eval
    config.data.source.simulator.frames = options.frames
    config.stage1.steps, config.stage2.steps = options.steps
    config = with_packed_source(config, options.workdir / "source")
    return from_one_stage_one(config, VARIANTS, options)


if __name__ == "__main__":
    flags = parser(__doc__, "runs/ablation", list(VARIANTS))
    flags.add_argument("--target", required=True, help="KITTI, or a plain folder of its frames")
    flags.add_argument("--eval", required=True, help="the same, with labels")
    flags.add_argument("--network", default="regression")
    flags.add_argument("--steps", type=int, nargs=2, default=(1500, 300), help="of each stage")
    flags.add_argument("--frames", type=int, default=200, help="of the source")
    options = flags.parse_args()
    run_study(options, make_configs(options))
