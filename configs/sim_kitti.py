"""Adapts from the simulator to real KITTI frames, on a CPU and without a real label.

python -m dcjax.main --config=configs/sim_kitti.py --config.data.target.root=KITTI \\
    --config.data.eval.root=KITTI

This is not the paper's recipe but what works at this scale; docs/results.md has the scores. The
variants `sim_kitti:regression` and `sim_kitti:regression_raw` have a network of the paper's kind,
and the paper's losses and weights in Stage II.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config(network: str = "compact") -> ConfigDict:
    config = base_config()
    config.network = network
    # Two layers are the fewest in which the domain-invariant token reaches the confidence.
    config.plugin.update(width=32, heads=2, layers=2, widths=(8, 16, 24))
    config.data.update(batch_size=4, crop=(64, 192), rows=272, threads=2)
    config.data.source.simulator.frames = 400
    config.data.target.layout = "kitti"
    config.data.target.encoding = config.data.eval.encoding = "kitti"  # For plain folders.

    config.stage1.update(epochs=0, steps=3500)
    config.stage1.optimizer.update(name="muon", learning_rate=6e-3, warmup_steps=30, clip=1.0)
    config.stage1.plugin_optimizer.update(learning_rate=3e-3, warmup_steps=30)

    config.stage2.update(epochs=0, steps=700)
    config.stage2.optimizer.update(
        name="muon", learning_rate=3e-4, schedule="cosine", warmup_steps=30, clip=1.0
    )
    config.stage2.update(supervised_weight=1.0, points_weight=0.5, pseudo_weight=1.0)
    config.stage2.update(momentum=0.99, withhold=0.1)
    config.evaluate_every = config.checkpoint_every = 700
    if network != "compact":
        config.data.source.simulator.frames = 200
        config.stage1.steps, config.stage2.steps = 1500, 300
        config.stage2.optimizer.learning_rate = 1e-3
        config.stage2.update(supervised_weight=2.0, points_weight=2.0, withhold=0.0)
    return config
