"""The large model: the bundled one, trained on with the features of a frozen DINOv2-small.

python -m dcjax.main --config=configs/large.py
python experiments/ship_model.py runs/large dcjax/large

The second command stores the head without the encoder. docs/results.md has its scores.
"""

from ml_collections import ConfigDict

from dcjax.config import load_config


def get_config() -> ConfigDict:
    config = load_config("bundled")
    config.update(network="surfaces_large", initial_model="bundled", pretrained="hub")
    # Unchanged images are encoded only once.
    config.data.update(flip=False, cache_gb=4.0)
    config.data.source.simulator.frames = 2400
    config.stage1.steps = 8000
    config.stage1.optimizer.learning_rate = 2e-3
    return config
