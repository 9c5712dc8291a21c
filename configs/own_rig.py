"""Your own camera and LiDAR, on a CPU and without a label; see docs/own-rig.md.

python -m dcjax.main --config=configs/own_rig.py --config.data.target.root=FRAMES

The bundled model learns from your simulated sensors and, if you have few scan lines, from your
own frames with some lines withheld as labels. Some of your recordings are held out, and the proxy
score on them chooses between the bundled model and the new one.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bundled")
    config.update(initial_model="bundled", stage2=load_config("sim_kitti").stage2.to_dict())
    config.data.update(match_target=True, holdout=0.2, crop=(176, 320), follow_points=True)
    config.data.update(batch_size=4, self_labelled=0.3, cache_gb=4.0)
    config.data.source.simulator.update(scene="street", look="random", frames=240)
    config.data.source.sparsifier.pattern = ""
    config.stage1.steps = 2400
    config.stage1.optimizer.learning_rate = 2e-3
    # DCPlugin's Stage II has added nothing here, so it runs only if it is given steps.
    config.stage2.steps = 0
    config.stage2.optimizer.learning_rate = 1e-4
    config.stage2.plugin_weight = 0.0  # Pseudo-labels count where the teacher's two passes agree.
    return config
