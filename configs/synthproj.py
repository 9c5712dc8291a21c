"""DCPlugin's main baseline, SynthProj, with channel-wise style in place of its CycleGAN.

python -m dcjax.main --config=configs/synthproj.py:fusionnet --config.data.source.root=CARLA \\
    --config.data.target.root=KITTI --config.data.eval.root=KITTI
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config(network: str = "fusionnet") -> ConfigDict:
    config = load_config(f"carla_kitti:{network}")
    config.plugin.kind, config.loss = "none", "berhu"
    config.data.update(batch_size=4, flip=False)
    config.stage1.epochs, config.stage1.optimizer.schedule = 10, "constant"
    # SynthProj takes 40,000 steps of 2 + 2 examples. These see as many at our batch size of 4.
    config.stage2.update(
        method="synthproj", epochs=0, steps=20_000, supervised_weight=1.0, points_weight=1.0
    )
    return config
