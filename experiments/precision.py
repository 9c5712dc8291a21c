"""What mixed precision costs: one network trained on simulated streets in both precisions.

python experiments/precision.py [--network NAME] [--steps N] [--workdir DIR] [--seeds 0 1 2]
"""

from study import changed, parser, run_study

import dcjax

if __name__ == "__main__":
    flags = parser(__doc__, "runs/precision", ["float32", "mixed"])
    flags.add_argument("--network", default="msg_chn")
    flags.add_argument("--steps", type=int, default=3000)
    options, config = flags.parse_args(), dcjax.config.load_config("quickstart")
    config.update(network=options.network, evaluate_every=0, style=False)
    config.plugin.kind, config.stage1.steps, config.stage2.steps = "none", options.steps, 0
    run_study(options, {name: changed(config, {"precision": name}) for name in options.variants})
