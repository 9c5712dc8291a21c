"""Your own camera and LiDAR, on a CPU and without a label; see docs/own-rig.md.

python -m dcjax.main --config=configs/own_rig.py --config.data.target.root=FRAMES

The bundled model learns from a simulation of your sensors, and then adapts to your frames. Some
of your recordings are held out, and decide by the proxy score which of the three is handed over.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bundled")
    config.update(initial_model="bundled", stage2=load_config("sim_kitti").stage2.to_dict())
    config.data.update(match_target=True, holdout=0.2)
    config.data.source.simulator.update(scene="street", frames=150)
    config.stage1.steps, config.stage2.steps = 800, 400
    config.stage1.optimizer.learning_rate = config.stage1.plugin_optimizer.learning_rate = 1e-3
    return config
