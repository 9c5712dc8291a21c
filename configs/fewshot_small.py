"""Few-shot self-training on a CPU: a tenth of the labels, 500 points a frame.

python -m dcjax.main --config=configs/fewshot_small.py --config.data.source.root=NYU_TRAIN \\
    --config.data.eval.root=NYU_TEST

Without roots it runs on simulated rooms. This is our recipe and not the paper's; docs/results.md
compares both with training on the labels alone.
"""

from ml_collections import ConfigDict

from dcjax.config import base_config


def get_config() -> ConfigDict:
    config = base_config()
    config.update(network="spread", style=False, yardstick="linear", evaluate_every=0)
    config.plugin.kind = "none"
    config.data.update(batch_size=2, crop=(128, 176), rows=0, rotation=5.0, jitter=0.4, threads=1)
    # Shrunk like this, a frame with half of its points withheld is as dense as one that is scored.
    config.data.zoom = 0.6, 0.83
    config.data.few_shot.fraction = 0.1
    for role, frames in (("source", 28), ("eval", 10)):
        config.data[role].encoding = "mm"
        config.data[role].simulator.look = "indoors"
        config.data[role].sparsifier.update(pattern="nyu", keep_input=True)
        config.data[role].simulator.update(
            scene="room", frames=frames, size=(240, 320), focal=260.0, horizon=120.0, label_sweeps=0
        )
    config.data.target.encoding = "mm"

    config.stage1.update(epochs=0, steps=300, withhold=0.5)
    config.stage2.update(method="self_training", epochs=0, steps=1600, confidence="uniform")
    config.stage2.update(withhold=0.5, mirror=True, plugin_weight=0.0, blur=0.0)
    config.stage2.update(supervised_weight=0.3, pseudo_weight=1.0, points_weight=1.0)
    config.stage2.distillation_weight = 0.1
    for stage in (config.stage1, config.stage2):
        stage.optimizer.update(name="muon", learning_rate=6e-3, schedule="cosine", warmup_steps=20)
        stage.optimizer.update(weight_decay=0.3, clip=1.0)
    return config
