"""Adapts from CARLA to KITTI with DCPlugin-U, as in section 4.2 of the paper.

python -m dcjax.main --config=configs/carla_kitti.py:fusionnet --config.data.source.root=CARLA \\
    --config.data.target.root=KITTI --config.data.eval.root=KITTI

The variant is fusionnet (the default), msg_chn or guidenet. docs/papers.md has the ablations.
"""

from ml_collections import ConfigDict

from dcjax import InputError
from dcjax.config import base_config

# Stage I's epochs and schedule, and w1, w2 and w3 of Eq. 22.
_NETWORKS = {
    "fusionnet": (20, "constant", 2.0, 2.0, 1.0),
    "msg_chn": (30, "cosine", 0.12, 2.0, 1.0),
    "guidenet": (20, "cosine", 1.0, 1.0, 0.5),
}


def get_config(network: str = "fusionnet") -> ConfigDict:
    if network not in _NETWORKS:
        raise InputError(f"the paper has settings for {', '.join(_NETWORKS)}, not {network!r}")
    config = base_config()
    config.network = network
    epochs, schedule, supervised, points, pseudo = _NETWORKS[network]
    config.stage1.epochs, config.stage1.optimizer.schedule = epochs, schedule
    config.stage2.update(supervised_weight=supervised, points_weight=points, pseudo_weight=pseudo)

    config.data.source.layout = "carla"
    config.data.target.layout = config.data.eval.layout = "kitti"
    config.data.source.sparsifier.update(
        pattern="masks", artefacts="lidar_view", max_range=85.0, label_window=41
    )
    # Each camera is a frame of its own here; the paper's epoch takes one camera of each instant.
    config.data.epoch_frames = 18_022
    return config
