"""DCPlugin's main ablation at CPU scale: simulated streets without projection artefacts to KITTI.

python experiments/ablation.py --target KITTI --eval KITTI [--workdir runs/ablation] [--seeds 0 1 2]

The source has exact depth, sampled with the target's masks, as Virtual KITTI is in the paper. For
each seed, every variant starts from one Stage I and takes the same steps. Run it again to resume.
"""

import argparse
from pathlib import Path

from ml_collections import ConfigDict
from study import Results, Variants, after_stage_one, parser, run_study

import dcjax
from dcjax.console import progress
from dcjax.datasets.simulated import SimulatedSource
from dcjax.io.files import write_atomically
from dcjax.io.images import encode_png
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.rig import Rig

# Folder, title, and what differs from a Stage II with the paper's losses and weights. Optimiser,
# schedule and momentum are those of sim_kitti, which suit so short a run.
VARIANTS: Variants = {
    "control": ("Source only, equal steps (control)", {"stage2.method": "supervised"}),
    "points": ("Eq. 23 alone", {"stage2.confidence": "uniform", "stage2.pseudo_weight": 0.0}),
    "uniform": ("Plain student and teacher", {"stage2.confidence": "uniform"}),
    "unrefined": ("DCPlugin without refinement", {"stage2.plugin_weight": 1.0}),
    "paper": ("DCPlugin", {}),
    "synthproj": ("SynthProj's reliable points", {"stage2.method": "synthproj"}),
    "withheld": (
        "DCPlugin, withheld points (ours)",
        {"stage2.withhold": 0.15, "stage2.tolerance": 0.1},
    ),
    "imagined": (
        "Source only, imagined see-through points (ours)",
        {"stage2.method": "supervised", "data.source.sparsifier.artefacts": "imagined"},
    ),
}
_FOCAL = 721.5


def render_source(folder: Path, frames: int) -> None:
    """Writes the streets as a plain folder, once, so that no run renders them again."""
    camera = Camera((352, 1216), _FOCAL, horizon=162.0)  # Where the middle of KITTI's has it.
    streets = SimulatedSource(
        Rig(camera, LOOKS["day"], LIDARS["vlp16"], ((0, 0, 0),), 0, 0), frames
    )
    for part in ("rgb", "depth"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    with progress("Rendering", frames) as advance:
        for index in range(frames):
            rgb, depth = (folder / part / f"{index:04}.png" for part in ("rgb", "depth"))
            if not depth.exists():
                frame = streets[index]
                write_atomically(rgb, encode_png(frame.rgb))
                dcjax.write_depth(depth, frame.depth, "cm")
            advance()


def make_config(options: argparse.Namespace, seed: int) -> ConfigDict:
    config = dcjax.config.load_config("sim_kitti")
    config.update(seed=seed, evaluate_every=0)
    config.data.source.update(root=str(options.workdir / "source"), encoding="cm")
    config.data.source.sparsifier.update(
        pattern="masks", focal=_FOCAL, max_range=85.0, label_window=41
    )
    config.data.target.root, config.data.eval.root = options.target, options.eval
    config.stage1.steps, config.stage2.steps = options.steps
    config.stage2.optimizer.learning_rate = 1e-3
    config.stage2.update(supervised_weight=2.0, points_weight=2.0, withhold=0.0, tolerance=0.0)
    return config


def run_seed(options: argparse.Namespace, seed: int, folder: Path) -> Results:
    render_source(options.workdir / "source", options.frames)
    variants = {name: VARIANTS[name] for name in options.variants}
    return after_stage_one(make_config(options, seed), folder, variants)


if __name__ == "__main__":
    flags = parser(__doc__, "runs/ablation", list(VARIANTS))
    flags.add_argument("--target", required=True, help="KITTI, or a plain folder of its frames")
    flags.add_argument("--eval", required=True, help="the same, with labels")
    flags.add_argument("--steps", type=int, nargs=2, default=(1000, 300), help="of each stage")
    flags.add_argument("--frames", type=int, default=150, help="of the source")
    run_study(flags.parse_args(), run_seed)
