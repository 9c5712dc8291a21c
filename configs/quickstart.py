"""Adapts from a simulated car with 32 beams by day to one with 64 on a higher mount at dusk.

python -m dcjax.main --config=configs/quickstart.py
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("sim_kitti")
    for role, frames in (("source", 120), ("target", 80), ("eval", 30)):
        settings = config.data[role]
        settings.update(layout="auto", encoding="")
        settings.simulator.update(frames=frames, size=(96, 384), focal=300.0, horizon=24.0)
        if role == "source":
            settings.simulator.update(lidar="hdl32", label_sweeps=5)
        else:
            settings.simulator.update(look="dusk", lidar="hdl64", mounts=((0.0, 0.4, -0.6),))
    config.stage1.steps, config.stage2.steps = 500, 400
    # This gap is wide, so the student moves further and learns more from the target's points.
    config.stage2.optimizer.learning_rate = 3e-3
    config.stage2.update(points_weight=1.0, withhold=0.15, tolerance=0.1)
    config.evaluate_every = config.checkpoint_every = 250
    return config
