"""Your own camera and LiDAR, on a CPU and without a label; see docs/own-rig.md.

python -m dcjax.main --config=configs/own_rig.py --config.data.target.root=FRAMES

The bundled model learns from a simulation of your sensors, and then adapts to your frames. Some of
your recordings are held out, and the proxy score on them selects one of the three models.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bundled")
    config.update(initial_model="bundled", stage2=load_config("sim_kitti").stage2.to_dict())
    config.data.update(match_target=True, holdout=0.2, crop=(96, 160), follow_points=True)
    config.data.batch_size = 4
    config.data.source.simulator.update(scene="street", look="random", frames=150)
    config.data.source.sparsifier.pattern = ""
    config.stage1.steps, config.stage2.steps = 1500, 200
    config.stage1.optimizer.learning_rate = 5e-4
    config.stage2.optimizer.learning_rate = 1e-4
    config.stage2.plugin_weight = 0.0  # Pseudo-labels count where the teacher's two passes agree.
    return config
