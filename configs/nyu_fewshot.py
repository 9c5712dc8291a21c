"""FSLNKD on NYUv2 with NLSPN, as in section 4.1 of the paper: 20 labels of each sequence.

python -m dcjax.main --config=configs/nyu_fewshot.py --config.data.source.root=NYU \\
    --config.data.eval.root=NYU

docs/few-shot.md has the ablations, and says which values the paper leaves open.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.update(network="nlspn", imagenet="hub", loss="l1", style=False, yardstick="linear")
    config.plugin.kind = "none"
    config.data.update(batch_size=24, crop=(228, 304), rows=0, centred=True)
    config.data.update(rotation=5.0, zoom=(1.0, 1.5), jitter=0.4)
    config.data.few_shot.shots = 20
    for role in (config.data.source, config.data.eval):
        role.update(layout="nyu", encoding="mm")  # The encoding is for PNG pairs.
        role.sparsifier.update(pattern="nyu", keep_input=True)

    config.stage2.update(method="self_training", confidence="uniform", depth_noise=0.03)
    config.stage2.update(supervised_weight=1.0, pseudo_weight=1.0)
    for stage in (config.stage1, config.stage2):
        stage.epochs = 25
        stage.optimizer.update(schedule="steps", drop=0.2, warmup_steps=200)
    return config
