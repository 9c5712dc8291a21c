"""Compiled steps: for other platforms, in mixed precision, in parts and rematerialised."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from cudnn import pretend_ampere
from helpers import finish, quick_config, street

from dcjax import methods
from dcjax.networks import NETWORKS, Conv, Network, Prediction
from dcjax.ops import attention
from dcjax.ops.platforms import plain_operations
from dcjax.ops.precision import mixed_precision
from dcjax.training.loop import begin
from dcjax.training.step import compile_step, make_mesh
from dcjax.workflows.train import build_job

KEY = jax.random.key(0, impl="rbg")


def lowered(platforms, **settings):
    """The text of a job's last step in mixed precision."""
    job = build_job(quick_config(**{"plugin.width": 16} | settings))
    indices, phase = range(len(job.phases)), job.phases[-1]
    state = jax.eval_shape(
        lambda: functools.reduce(lambda state, i: begin(job, i, state, {}, 0), indices, None)
    )
    step = compile_step(phase.stage, make_mesh(1), mixed=True, parts=job.parts)
    with pytest.MonkeyPatch.context() as patch:
        pretend_ampere(patch)
        patch.setattr(attention, "has_fused_attention", lambda: "tpu" not in platforms)
        traced = step.trace(state, job.batches(phase)[0], 0)
        assert all(x.dtype != jnp.bfloat16 for x in jax.tree.leaves(traced.out_info))
        return traced.lower(lowering_platforms=platforms).as_text()


def test_stage_one_lowers_with_the_attention_that_a_gpu_gets():
    text = lowered(("cuda",), **{"stage2.steps": 0, "plugin.kind": "U"})
    assert "cudnn$fmhaSoftmaxBackward" in text


@pytest.mark.parametrize(
    "settings",
    [
        {"stage2.steps": 0, "plugin.kind": "E"},
        {"stage2.method": "co_training", "accumulate": 2, "rematerialise": True},
        {"stage2.method": "self_training", "stage2.rounds": 1},
        *({"stage2.method": name} for name in ("synthproj", "supervised")),
    ],
    ids=str,
)
def test_every_stage_lowers_for_cuda_and_tpu(settings):
    text = lowered(("cuda", "tpu"), **settings)
    assert "stablehlo.convolution" in text
    assert "bf16" in text


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cascade_sim", "msg_chn", "fusionnet", "guidenet_s", "nlspn18"])
def test_every_network_lowers_for_cuda_and_tpu(name):
    assert "bf16" in lowered(("cuda", "tpu"), network=name, **{"stage2.steps": 0})


@pytest.mark.parametrize("name", ["cascade_sim", "msg_chn", "fusionnet", "guidenet_s", "nlspn18"])
def test_mixed_precision_keeps_depth_and_variables_in_float32(name):
    inputs = jnp.zeros((1, 32, 32, 3)), jnp.ones((1, 32, 32))
    with mixed_precision(True):
        traced = jax.jit(lambda: NETWORKS[name].init_with_output(KEY, *inputs, train=False)).trace()
    prediction, variables = traced.out_info
    assert "bf16" in str(traced.jaxpr)
    kept = jax.tree.leaves((prediction.depth, prediction.side, variables))
    assert {str(x.dtype) for x in kept} == {"float32"}


def test_a_layer_that_handles_depth_does_not_round_it():
    depth = np.float32(np.linspace(60, 61, 16)).reshape(1, 4, 4, 1)
    with mixed_precision(True):
        wide = Conv(16, (1, 1)).apply(_ones(1, 16), depth)
        np.testing.assert_allclose(Conv(1, (1, 1)).apply(_ones(16, 1), wide), 16 * depth, 1e-6)
        assert (
            np.abs(np.float32(Conv(16, (1, 1)).apply(_ones(16, 16), wide)) / 16 - depth).max() > 0.1
        )


def test_batch_norm_spans_devices(python):
    program = """
import flax.linen as nn, jax, numpy as np
from dcjax.ops.normalisation import batch_norm
from dcjax.training.step import make_mesh, send
class Layer(nn.Module):
    @nn.compact
    def __call__(self, x): return batch_norm(x, "a", True)
x = send(np.float32([0, 10]).reshape(2, 1, 1, 1), make_mesh(2))
start = Layer().init(jax.random.key(0), x)
_, new = jax.jit(lambda x: Layer().apply(start, x, mutable=True))(x)
mean, variance = jax.tree.leaves(new["batch_stats"])
print(len(x.devices()), round(10 * mean.item(), 3), round(10 * variance.item() - 9, 3))
"""
    assert finish(python("-c", program, devices=2)).split()[-3:] == ["2", "5.0", "25.0"]


def _ones(inputs, outputs):
    return {"params": {"kernel": np.ones((1, 1, inputs, outputs), "f4"), "bias": np.zeros(outputs)}}


class Plain(Network):
    """Without BatchNorm, so that parts of a batch add up to the whole."""

    def setup(self):
        self.layers = Conv(4), Conv(1)

    def __call__(self, rgb, sparse, *, train):
        features = jnp.tanh(self.layers[0](rgb))
        return Prediction(10 + self.layers[1](features)[..., 0], (), features)


@pytest.mark.parametrize("plain", [False, True], ids=["this device's form", "a GPU's form"])
def test_a_step_that_is_not_finite_changes_only_the_count(plain):
    def divide(state, batch, key):
        student = {"a": state.student["a"] + 1, "b": state.student["b"] / batch}
        return state.replace(step=state.step + 1, student=student), {}

    step = compile_step(types.SimpleNamespace(step=divide), make_mesh(1))
    state = methods.State(np.int32(0), {"a": np.ones(2, "f4"), "b": np.ones(2, "f4")})
    with plain_operations(plain):
        for batch, skipped in ([2, 4], 0), ([1, 0], 1):
            state, metrics = step(state, np.float32(batch), 0)
            assert metrics["skipped"] == skipped
            assert [x.tolist() for x in state.student.values()] == [[2, 2], [0.5, 0.25]]
    assert state.step == 2


def test_parts_and_rematerialisation_give_the_same_steps():
    rgb = np.stack([street(index).rgb for index in range(4)])
    depth = np.float32(5 + rgb[..., 0] / 20)
    frames = {"rgb": rgb, "sparse": depth, "depth": depth}

    def train(parts, rematerialise):
        rule = optax.MultiSteps(optax.sgd(1e-3), parts).gradient_transformation()
        task = methods.SourceTask(Plain(), style=False, rematerialise=rematerialise)
        stage = methods.CoTraining(
            task=task, plugin=None, optimizer=rule, confidence="uniform", momentum=0.5
        )
        state = jax.jit(lambda: stage.init(methods.initial_state(Plain(), KEY), KEY))()
        step = compile_step(stage, make_mesh(1), parts=parts)
        for _ in range(2):
            state, metrics = step(state, {"source": frames, "target": frames}, 0)
        return jax.tree.leaves((state.step, state.student, state.teacher, metrics))

    for got, expected in zip(train(2, True), train(1, False), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)
