"""FSLNKD at CPU scale: fewshot_small against its baselines and ablations, over several seeds.

python experiments/few_shot.py --train NYU_TRAIN --test NYU_TEST [--workdir DIR] [--seeds 0 1 2]

A seed decides the weights, the batches and which frames keep their labels. Each ablation is one
shortened round. Run it again to resume.
"""

from pathlib import Path
from typing import Any

from ml_collections import ConfigDict
from study import Results, parser, run_study

import dcjax

_PAPER = {"withhold": 0.0, "mirror": False, "supervised_weight": 1.0, "blur": 1.5}
_PAPER |= {"distillation_weight": 1.0}
_SHORT = 600  # Steps of an ablation's round.
# Folder, title, and what differs from the config's `stage2`.
ROUNDS: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("The paper's recipe", _PAPER),
    "no_noise": ("The paper's, no noise", _PAPER | {"blur": 0.0, "depth_noise": 0.0}),
    "blur": ("The paper's, blur alone", _PAPER | {"depth_noise": 0.0}),
    "depth_noise": ("The paper's, depth noise alone", _PAPER | {"blur": 0.0}),
    "no_distillation": ("The paper's, no distillation", _PAPER | {"distillation_weight": 0.0}),
    "ours": ("Ours", {}),
    "no_pseudo": ("Ours, no pseudo-labels", {"pseudo_weight": 0.0, "distillation_weight": 0.0}),
    "confidence": ("Ours, pseudo-labels by confidence", {"confidence": "plugin"}),
}
# Supervised training, on as many steps and examples as one student has.
BASELINES = {
    "equal_steps": ("Supervised, equal steps", {}),
    "all_labels": ("Supervised, all labels", {"data.few_shot.fraction": 1.0}),
}


def make_config(options: Any, seed: int, variant: str) -> ConfigDict:
    config = dcjax.config.load_config("fewshot_small")
    config.seed = config.data.few_shot.seed = seed
    config.data.source.root, config.data.eval.root = options.train, options.test
    if variant in BASELINES:
        config.stage1.steps, config.stage2.steps = config.stage2.steps, 0
        config.data.batch_size *= 2
        config.update_from_flattened_dict(BASELINES[variant][1])
    elif variant in ROUNDS:
        config.stage2.update(ROUNDS[variant][1], rounds=1, steps=_SHORT)
    return config


def run_seed(options: Any, seed: int, folder: Path) -> Results:
    results = dcjax.train(make_config(options, seed, ""), folder / "main").results
    for name in options.variants:
        title, _ = (BASELINES | ROUNDS)[name]
        run = dcjax.train(make_config(options, seed, name), folder / name)
        *_, results[title] = run.results.values()
    return results


if __name__ == "__main__":
    flags = parser(__doc__, "runs/few_shot", [*BASELINES, *ROUNDS])
    flags.add_argument("--train", required=True, help="dense frames: .h5, or rgb/ and depth/ in mm")
    flags.add_argument("--test", required=True, help="the same, to score on")
    run_study(flags.parse_args(), run_seed)
