"""What Stage II of `sim_kitti` adds to as many more steps on the source alone.

python experiments/adaptation.py --target KITTI --eval KITTI [--workdir DIR] [--seeds 0 1 2]
"""

from study import Variants, from_one_stage_one, parser, run_study, with_packed_source

import dcjax

VARIANTS: Variants = {
    "source_only": {"stage2.method": "averaged"},
    "ours": {},
    "uniform": {"stage2.confidence": "uniform"},
}

if __name__ == "__main__":
    flags = parser(__doc__, "runs/adaptation", list(VARIANTS))
    flags.add_argument("--target", required=True, help="KITTI, or a plain folder of its frames")
    flags.add_argument("--eval", required=True, help="the same, with labels")
    options, config = flags.parse_args(), dcjax.config.load_config("sim_kitti")
    config.evaluate_every = 0
    config.data.target.root, config.data.eval.root = options.target, options.eval
    config = with_packed_source(config, options.workdir / "source")
    run_study(options, from_one_stage_one(config, VARIANTS, options))
