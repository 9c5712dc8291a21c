"""Your own camera and LiDAR, on a CPU and without a label; see docs/own-rig.md.

python -m dcjax.main --config=configs/own_rig.py --config.data.target.root=FRAMES

The simulator takes your sensors' place. Some of your recordings are held out, and decide by the
proxy score whether the adapted model or the one before it is handed over.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("sim_kitti")
    config.data.update(match_target=True, follow_points=True, rows=0, holdout=0.2)
    config.data.target.update(layout="auto", encoding="")
    config.data.eval.encoding = ""
    config.data.source.simulator.frames = 200
    # Without attention, the plugin's time grows with the pixels and not with their square.
    config.plugin.kind = "unet"
    config.stage1.steps, config.stage2.steps = 2000, 500
    config.evaluate_every = 0
    return config
