"""Adapts from Virtual KITTI to KITTI with DCPlugin-U, as in section 4.2 of the paper.

python -m dcjax.main --config=configs/vkitti_kitti.py:fusionnet --config.data.source.root=VKITTI \\
    --config.data.target.root=KITTI --config.data.eval.root=KITTI

The variant is fusionnet (the default), msg_chn or guidenet. As in the paper, the input has no
see-through points; --config.data.source.sparsifier.artefacts=imagined adds them.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config(network: str = "fusionnet") -> ConfigDict:
    config = load_config(f"carla_kitti:{network}")
    config.data.source.layout = "vkitti"
    config.data.source.sparsifier.artefacts = "none"
    config.data.epoch_frames = 21_260  # The paper's count: one camera, with Scene20.
    if network != "fusionnet":
        config.stage1.epochs = 15
    if network == "msg_chn":
        config.stage2.supervised_weight = 0.2
    return config
