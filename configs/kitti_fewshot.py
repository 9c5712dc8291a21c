"""FSLNKD on KITTI with NLSPN, as in section 4.1 of the paper: a tenth of the labels.

python -m dcjax.main --config=configs/kitti_fewshot.py --config.data.source.root=KITTI \\
    --config.data.eval.root=KITTI

docs/few-shot.md says which values the paper leaves open.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.update(network="nlspn", imagenet="hub", style=False)
    config.plugin.kind = "none"
    # The bottom 275 rows are what is left without the top 100.
    config.data.update(batch_size=25, crop=(240, 1216), rows=275, centred=True)
    config.data.update(rotation=5.0, zoom=(1.0, 1.5), jitter=0.4)
    config.data.few_shot.fraction = 0.1
    for role in (config.data.source, config.data.eval):
        role.update(layout="kitti", encoding="kitti")  # The encoding is for plain folders.

    config.stage2.update(method="self_training", confidence="uniform", depth_noise=0.3)
    config.stage2.update(supervised_weight=1.0, pseudo_weight=1.0)
    for stage in (config.stage1, config.stage2):
        stage.epochs = 25
        stage.optimizer.update(schedule="steps", drop=0.4, warmup_steps=350)
    return config
