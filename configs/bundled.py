"""The default model: trained on simulated scenes and sensors, and on not one real frame.

python -m dcjax.main --config=configs/bundled.py && cp runs/bundled/model/* dcjax/bundled/

docs/results.md has its scores, and the time that this takes.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.update(network="surfaces", style=False, evaluate_every=0, log_every=200)
    config.plugin.kind = "none"  # The network has a confidence of its own.
    config.data.update(batch_size=6, crop=(240, 384), rows=0, threads=1, cache_gb=3.0)
    config.data.source.simulator.update(scene="assorted", frames=4000, size=(240, 384))
    config.data.source.sparsifier.pattern = "assorted"

    config.stage1.update(method="sampled", epochs=0, steps=12_000)
    config.stage1.optimizer.update(name="muon", learning_rate=4e-3, warmup_steps=40, clip=1.0)
    config.stage1.optimizer.weight_decay = 0.05
    config.stage2.epochs = 0
    return config
