"""Plain supervised training on KITTI's labels: the ceiling for any adaptation.

python -m dcjax.main --config=configs/kitti_supervised.py:fusionnet \\
    --config.data.source.root=KITTI --config.data.eval.root=KITTI

The variant is any network's name. One recipe serves all; it is not each author's own.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config(network: str = "fusionnet") -> ConfigDict:
    config = base_config()
    config.network, config.plugin.kind, config.style = network, "none", False
    config.data.source.layout = config.data.eval.layout = "kitti"
    config.data.batch_size = 8
    config.stage1.epochs, config.stage1.optimizer.warmup_steps = 25, 1000
    config.stage2.epochs = 0
    if network.startswith("nlspn"):
        config.imagenet = "hub"
    return config
