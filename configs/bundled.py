"""The model that ships with dcjax: simulated streets and rooms, and not one real frame.

python -m dcjax.main --config=configs/bundled.py && cp runs/bundled/model/* dcjax/bundled/

experiments/score_model.py gives its scores, which are in docs/results.md.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.update(network="cascade_sim", style=False, evaluate_every=0)
    config.plugin.update(kind="unet", width=24, heads=1, widths=(8, 16, 24))
    config.data.update(batch_size=3, crop=(96, 160), rows=0, follow_points=True, threads=1)
    config.data.cache_gb = 3.0
    config.data.source.simulator.update(scene="assorted", frames=1200)

    config.stage1.update(epochs=0, steps=18_000)
    config.stage1.optimizer.update(name="muon", learning_rate=6e-3, warmup_steps=30, clip=1.0)
    config.stage1.optimizer.weight_decay = 0.1
    config.stage1.plugin_optimizer.update(learning_rate=3e-3, warmup_steps=30)
    config.stage2.epochs = 0
    return config
