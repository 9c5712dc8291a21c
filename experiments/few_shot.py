"""FSLNKD at the scale of a CPU: the paper's recipe and ours, against supervised controls.

python experiments/few_shot.py --train NYU_TRAIN --test NYU_TEST [--network NAME] [--seeds 0 1 2]

Every row trains at the density that it is scored at: the rows that withhold half of the points
shrink their examples to make up for it, and the others zoom by as wide a range around 1.
"""

import argparse

from ml_collections import ConfigDict
from study import Variants, changed, parser, run_study

import dcjax

_TEACHER_STEPS, _STEPS, _BATCH = 300, 600, 3
_ALL_POINTS = {"data.zoom": (0.85, 1.18), "stage1.withhold": 0.0, "stage2.withhold": 0.0}
# As many steps and examples as a student has, on labels alone.
_SUPERVISED = {"stage1.steps": _STEPS, "stage2.steps": 0, "data.batch_size": 2 * _BATCH}
_PLAIN = _ALL_POINTS | {"stage2.mirror": False, "stage2.supervised_weight": 1.0}
_PAPER = _PLAIN | {"stage2.blur": 1.5, "stage2.distillation_weight": 1.0}
VARIANTS: Variants = {
    "few_labels": _SUPERVISED | _ALL_POINTS,
    "few_labels_withheld": _SUPERVISED,
    "plain": _PLAIN | {"stage2.depth_noise": 0.0, "stage2.distillation_weight": 0.0},
    "paper": _PAPER,
    "paper_strong_noise": _PAPER | {"stage2.depth_noise": 0.3, "stage2.noise_share": 0.3},
    "withheld_alone": {"stage2.pseudo_weight": 0.0, "stage2.distillation_weight": 0.0},
    "ours": {},
    "all_labels": _SUPERVISED | _ALL_POINTS | {"data.few_shot.fraction": 1.0},
}


def make_configs(options: argparse.Namespace) -> dict[str, ConfigDict]:
    config = dcjax.config.load_config("fewshot_small")
    config.update(network=options.network, precision="float32")
    config.data.update(crop=(96, 128), batch_size=_BATCH)
    config.data.source.root, config.data.eval.root = options.train, options.test
    config.stage1.steps, config.stage2.steps, config.stage2.rounds = _TEACHER_STEPS, _STEPS, 1
    return {name: changed(config, VARIANTS[name]) for name in options.variants}


if __name__ == "__main__":
    flags = parser(__doc__, "runs/few_shot", list(VARIANTS))
    flags.add_argument("--train", required=True, help="dense frames: .h5, or rgb/ and depth/ in mm")
    flags.add_argument("--test", required=True, help="the same, to score on")
    flags.add_argument("--network", default="regression")
    options = flags.parse_args()
    run_study(options, make_configs(options))
