"""A second stage of your own: the target's depth should not change when its frames are mirrored.

python examples/own_stage.py
dcjax train examples/own_stage.py --config.stage2.mirror_weight=3 --workdir=runs/stronger
"""

import dataclasses

import jax.numpy as jnp
import optax
from jax import Array
from ml_collections import ConfigDict

import dcjax
from dcjax import methods


@dataclasses.dataclass(frozen=True)
class MirrorConsistency:
    """A stage has a `task`, the `domains` that its batches hold, and pure `init` and `step`."""

    task: methods.SourceTask
    optimizer: optax.GradientTransformation
    mirror_weight: float

    domains = "source", "target"

    def init(self, state: methods.State, key: Array) -> methods.State:
        return methods.start_optimizers(state, {"student": self.optimizer})

    def step(self, state: methods.State, batch: dict, key: Array) -> tuple[methods.State, dict]:
        network = self.task.network
        rgb, sparse = methods.unit_rgb(batch["target"]["rgb"]), batch["target"]["sparse"]
        plain = network.apply(state.student, rgb, sparse, train=False).depth
        inputs = self.task.inputs(batch), (rgb[:, :, ::-1], sparse[:, :, ::-1])

        def objective(student: dict) -> tuple[Array, dict, dict]:
            on_source, mirrored, statistics = methods.predict_both(network, student, *inputs, key)
            supervised = self.task.loss(on_source, batch["source"]["depth"], state.step)
            mirror = jnp.abs(mirrored.depth[:, :, ::-1] - plain).mean()
            total = supervised + self.mirror_weight * mirror
            return total, {"supervised": supervised, "mirror": mirror}, statistics

        return methods.gradient_step(
            objective, state, {"student": self.optimizer}, self.task.rematerialise
        )


def get_config() -> ConfigDict:
    config = dcjax.config.load_config("smoke")
    config.plugin.kind = "none"
    config.stage2.method = methods.Method(
        title="mirror consistency",
        settings={"mirror_weight": methods.Setting(1.0)},
        needs=methods.Needs(target=True),
        build=lambda context, mirror_weight: MirrorConsistency(
            context.task, context.optimizer, mirror_weight
        ),
    )
    return config


if __name__ == "__main__":
    print(dcjax.train(get_config(), "runs/own_stage").results)
