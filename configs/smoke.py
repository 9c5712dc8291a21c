"""Both stages on a few tiny simulated frames, to check an installation. It learns next to nothing.

python -m dcjax.main --config=configs/smoke.py
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.network = "compact_tiny"
    config.plugin.update(kind="E", width=8, heads=1, layers=1)
    config.data.update(batch_size=4, crop=(32, 64), threads=2)
    for role, frames in (("source", 6), ("target", 4), ("eval", 2)):
        config.data[role].simulator.update(
            frames=frames, size=(32, 64), focal=90.0, horizon=8.0, lidar="hdl32", label_sweeps=3
        )
    config.data.target.simulator.look = config.data.eval.simulator.look = "dusk"
    for stage in (config.stage1, config.stage2):
        stage.update(epochs=0, steps=4)
    config.log_every = config.checkpoint_every = 2
    return config
