"""The equations, and what each stage's step does to each part of the state."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import quick_config, same, street

from dcjax import methods
from dcjax.methods import CommonDomain, CoTraining, SourceTask, Supervised, SynthProj
from dcjax.methods.dcplugin.common_domain import adversarial_losses
from dcjax.methods.source_task import berhu
from dcjax.methods.stage import initial_state
from dcjax.methods.supervised import Averaged
from dcjax.methods.synthproj import reliable_points
from dcjax.networks import NETWORKS, DCPlugin, Discriminator, Network, Prediction
from dcjax.networks.refinement import predict_twice
from dcjax.ops.style import jitter_colours
from dcjax.training.optimizers import make_optimizer
from dcjax.training.step import compile_step, make_mesh

KEY = jax.random.key(0, impl="rbg")
PLUGIN = DCPlugin("U", 8, 2, 2, (4, 4, 8))
TASK = SourceTask(quick_config().network)


def make_batch(target_labels=False):
    def domain(indices, names):
        return {name: np.stack([getattr(street(i), name) for i in indices]) for name in names}

    target = domain((2, 3), ("rgb", "sparse", "depth")[: 2 + target_labels])
    target["rgb"] //= 2
    return {"source": domain((0, 1), ("rgb", "sparse", "depth")), "target": target}


def train(stage, state, steps):
    step, batch, history = compile_step(stage, make_mesh(1)), make_batch(), []
    state = jax.jit(stage.init)(state, KEY)
    for _ in range(steps):
        state, metrics = step(state, batch, 0)
        history.append(jax.device_get(metrics))
    return jax.device_get(state), history


def first_stage(task=TASK):
    rules = dict.fromkeys(
        ["optimizer", "plugin_optimizer", "discriminator_optimizer"], optax.adam(1e-2)
    )
    return CommonDomain(task=task, plugin=PLUGIN, **rules)


def second_stage(**options):
    return CoTraining(task=TASK, plugin=PLUGIN, optimizer=optax.adam(3e-3), **options)


@pytest.fixture(scope="module")
def stage_one():
    return train(first_stage(), jax.jit(initial_state, static_argnums=0)(TASK.network, KEY), 60)


def test_stage_one_learns_depth_and_confidence(stage_one):
    _, history = stage_one
    for term in ("supervised", "confidence"):
        assert history[-1][term] < 0.9 * history[0][term], term


def test_a_batch_without_labels_has_no_loss_and_a_finite_step(stage_one):
    batch, stage = make_batch(), first_stage(dataclasses.replace(TASK, criterion="l1"))
    batch["source"]["depth"] *= 0
    _, metrics = compile_step(stage, make_mesh(1))(jax.device_put(stage_one[0]), batch, 0)
    assert [metrics[name] for name in ("supervised", "confidence", "skipped")] == [0, 0, 0]


def test_the_discriminator_learns_a_gap_that_nothing_closes(stage_one):
    stage = dataclasses.replace(
        first_stage(dataclasses.replace(TASK, style=False)), plugin_optimizer=optax.set_to_zero()
    )
    _, history = train(stage, stage_one[0].replace(plugin=None), 40)
    assert history[-1]["discriminator"] < 0.8 * history[0]["discriminator"]


def test_compact_learns():
    task = SourceTask(NETWORKS["compact_tiny"], style=False)
    stage = Supervised(task=task, optimizer=make_optimizer(60, name="muon", learning_rate=2e-2))
    _, history = train(stage, jax.jit(initial_state, static_argnums=0)(task.network, KEY), 60)
    assert history[-1]["supervised"] < 0.8 * history[0]["supervised"]


def test_stage_two_learns_the_target_and_leaves_the_plugin(stage_one):
    before, _ = stage_one
    after, history = train(second_stage(supervised_weight=0.0, momentum=0.9), before, 40)
    assert history[-1]["points"] < 0.8 * history[0]["points"]
    assert same(after.plugin, before.plugin)
    assert not same(after.teacher["batch_stats"], before.student["batch_stats"])


def test_a_step_of_stage_two_follows_eqs_21_to_24(stage_one):
    before, batch = stage_one[0], make_batch()
    stage = second_stage(supervised_weight=0.5, points_weight=2.0, pseudo_weight=3.0, momentum=0.75)
    after, (metrics,) = train(stage, before, 1)

    source, target, network = batch["source"], batch["target"], TASK.network.bind(before.student)
    rgb, source_rgb = np.float32(target["rgb"] / 255), np.float32(source["rgb"] / 255)
    pseudo = network(rgb, target["sparse"], train=False).depth
    mirrored = methods.transfer_style(rgb, source_rgb)[:, :, ::-1], target["sparse"][:, :, ::-1]
    agreement = np.exp(-np.abs(pseudo - network(*mirrored, train=False).depth[:, :, ::-1]))
    logits, _ = jax.jit(PLUGIN.apply)(before.plugin, rgb, target["sparse"], pseudo)
    both = (
        np.r_[methods.transfer_style(source_rgb, rgb), rgb],
        np.r_[source["sparse"], target["sparse"]],
    )
    student, _ = TASK.network.apply(before.student, *both, train=True, mutable=True)
    on_source, on_target = np.split(np.asarray(student.depth), 2)
    expected = {
        "supervised": ((on_source - source["depth"]) ** 2)[source["depth"] > 0].mean(),
        "points": np.abs(on_target - target["sparse"])[target["sparse"] > 0].mean(),
        "pseudo": ((jax.nn.sigmoid(logits) + agreement) / 2 * np.abs(on_target - pseudo)).mean(),
    }
    expected["total"] = np.dot((0.5, 2, 3), list(expected.values()))
    for name, value in expected.items():
        assert metrics[name] == pytest.approx(float(value), rel=1e-3), name
    for teacher, old, new in zip(
        *map(jax.tree.leaves, (after.teacher, before.student, after.student)), strict=True
    ):
        np.testing.assert_allclose(teacher, 0.75 * old + 0.25 * new, rtol=1e-5, atol=1e-7)


def test_the_pseudo_loss_alone_pulls_the_student_to_the_teacher(stage_one):
    stage = second_stage(supervised_weight=0.0, points_weight=0.0, momentum=1.0, withhold=0.3)
    _, history = train(stage, stage_one[0], 40)
    assert np.mean([m["pseudo"] for m in history[-5:]]) < 0.9 * history[0]["pseudo"]


def test_a_teacher_that_overflows_teaches_nothing(stage_one):
    stage, state = second_stage(), jax.jit(second_stage().init)(stage_one[0], KEY)
    state = state.replace(teacher=jax.tree.map(lambda x: x * 1e30, state.teacher))
    _, metrics = compile_step(stage, make_mesh(1))(state, make_batch(), 0)
    assert (metrics["skipped"], metrics["pseudo"]) == (0, 0)


def test_synthproj_learns_reliable_points(stage_one):
    stage = SynthProj(task=TASK, optimizer=optax.adam(3e-3), supervised_weight=0.0)
    _, history = train(stage, stage_one[0], 30)
    assert history[-1]["points"] < 0.8 * history[0]["points"]


def test_every_switch_changes_the_confidence(stage_one):
    state, batch = second_stage().init(stage_one[0], KEY), make_batch(target_labels=True)
    switches = [
        {},
        {"confidence": "uniform"},
        {"confidence": "oracle"},
        {"plugin_weight": 0.0},
        {"plugin_weight": 1.0},
        {"refinement": "flip_jitter"},
        {"refinement": "style"},
    ]
    results = jax.jit(lambda s, b: [second_stage(**x).pseudo_labels(s, b, KEY) for x in switches])(
        state, batch
    )
    assert len({np.asarray(confidence).tobytes() for _, confidence in results}) == len(switches)
    for depth, _ in results:
        np.testing.assert_allclose(depth, results[0][0], atol=1e-3)
    (paper, uniform, oracle, flip, plugin, *_) = (confidence for _, confidence in results)
    np.testing.assert_allclose(paper, (flip + plugin) / 2, atol=1e-3)
    assert (uniform == 1).all()
    assert not oracle[batch["target"]["depth"] == 0].any()


def test_withheld_points_are_scored_and_not_shown():
    sparse, pseudo = jnp.full((1, 40, 40), 10.0).at[0, 0].set(0), jnp.full((1, 40, 40), 10.0)
    stage = second_stage(withhold=0.25, tolerance=0.1)
    shown, scored = stage.split_points(sparse, pseudo.at[0, 1].set(5), KEY)
    assert not shown[scored].any()
    assert not scored[0, :2].any()
    assert scored[0, 2:].mean() == pytest.approx(0.25, abs=0.04)
    assert (scored | (shown > 0))[0, 2:].all()


@pytest.mark.parametrize("confidence", [0.0, 0.8])
def test_a_point_is_doubted_as_far_as_a_confident_teacher_contradicts_it(confidence, monkeypatch):
    class Level(Network):
        @nn.compact
        def __call__(self, rgb, sparse, *, train):
            return Prediction(0 * sparse + self.param("depth", lambda _: 10.0), (), rgb)

    monkeypatch.setattr(CoTraining, "judge", lambda _, __, ___, depth, *x: 0 * depth + confidence)
    stage = CoTraining(task=SourceTask(Level()), optimizer=optax.sgd(0.1), doubt_points=True)
    batch = make_batch()
    _, metrics = jax.jit(stage.step)(stage.init(initial_state(Level(), KEY), KEY), batch, KEY)
    misses = np.abs(batch["target"]["sparse"] - 10)[batch["target"]["sparse"] > 0]
    expected = misses * (1 - confidence + confidence * np.exp(-misses))
    assert metrics["points"] == pytest.approx(expected.mean(), rel=1e-4)


def test_the_control_averages_its_student_and_learns_as_the_plain_one(stage_one):
    before, settings = stage_one[0], {"task": TASK, "optimizer": optax.sgd(1e-4)}
    after, _ = train(Averaged(**settings, momentum=0.75), before, 1)
    assert same(after.student, train(Supervised(**settings), before, 1)[0].student)
    expected = jax.tree.map(lambda x, y: 0.75 * x + 0.25 * y, before.student, after.student)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), after.teacher, expected)
    assert not same(after.teacher, before.student)


def test_the_plugin_does_not_train_the_network(stage_one):
    rules = {"optimizer": optax.sgd(1e-3)}
    joint, _ = train(dataclasses.replace(first_stage(), **rules), stage_one[0], 1)
    alone, _ = train(Supervised(task=TASK, **rules), stage_one[0], 1)
    for ours, theirs in zip(*map(jax.tree.leaves, (joint.student, alone.student)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7)


def test_a_non_finite_step_changes_only_the_count(stage_one):
    stage, batch = second_stage(), make_batch()
    before = jax.device_get(jax.jit(stage.init)(stage_one[0], KEY))
    batch["source"]["depth"][0, -1, -1] = 1e38
    after, metrics = compile_step(stage, make_mesh(1))(jax.tree.map(np.array, before), batch, 0)
    assert metrics["skipped"] == 1
    assert same(after, before.replace(step=before.step + 1))


def test_each_side_of_eq_19_moves_only_its_own_part(rng):
    source, target = np.float32(rng.normal(size=(2, 3, 2, 8)))
    variables = Discriminator().init(KEY, source)
    probability = jax.nn.sigmoid(Discriminator().apply(variables, target))
    fooling, _ = adversarial_losses(variables, source, target)
    assert fooling == pytest.approx(-np.log(probability).sum(1).mean(), rel=1e-5)
    gradients = jax.jit(jax.jacrev(adversarial_losses, (0, 1, 2)))(variables, source, target)
    moved = [[any(x.any() for x in jax.tree.leaves(part)) for part in side] for side in gradients]
    assert moved == [[False, False, True], [True, False, False]]


def test_eq_16():
    confidence = methods.error_confidence(jnp.array([5.0, 6, 3]), jnp.array(5.0), beta=2.0)
    np.testing.assert_allclose(confidence, np.exp([0, -2, -4]), rtol=1e-6)


def test_eq_17_takes_each_channel_of_each_style(rng):
    images, styles = (
        rng.random((2, 9, 9, 3)),
        rng.uniform(0.4, 0.6, (2, 9, 9, 3)) * rng.uniform(0.5, 1, (2, 1, 1, 3)),
    )
    result = methods.transfer_style(jnp.asarray(images), jnp.asarray(styles))
    for moment in (np.mean, np.std):
        np.testing.assert_allclose(moment(result, (1, 2)), moment(styles, (1, 2)), atol=1e-3)
    flat = methods.transfer_style(jnp.full((2, 9, 9, 3), 0.3), jnp.asarray(styles))
    np.testing.assert_allclose(flat[:, 0, 0], styles.mean((1, 2)), atol=1e-3)


def test_jitter_keeps_grey_grey():
    jittered = jitter_colours(jnp.full((8, 2, 2, 3), 0.5), KEY)
    assert (np.ptp(jittered, (1, 2, 3)) == 0).all()
    assert 0.3 <= jittered.min() < jittered.max() <= 0.7


def test_a_mirror_symmetric_network_agrees_with_itself(rng):
    rgb, sparse = rng.random((2, 3, 5, 3)), rng.random((2, 3, 5))
    np.testing.assert_array_equal(*predict_twice(lambda r, s: r[..., 0] + s, rgb, sparse, rgb))


def test_berhu():
    truth = jnp.array([10.0, 10, 10, 0])
    assert berhu(truth + jnp.array([0.5, -2, 20, 99]), truth) == pytest.approx(
        (0.5 + 2.5 + 200.5) / 3
    )
    assert jax.grad(berhu)(truth, 0 * truth).tolist() == [0] * 4


def test_reliable_points_equal_a_loop(rng):
    sparse = np.float32(rng.uniform(5, 7, (1, 20, 37)) * (rng.random((1, 20, 37)) < 0.2))
    got = np.asarray(reliable_points(sparse))
    for _, i, j in np.ndindex(sparse.shape):
        tile = sparse[0, i // 16 * 16 :, j // 16 * 16 :][:16, :16]
        assert got[0, i, j] == (0 < sparse[0, i, j] <= tile[tile > 0].min() + 0.5)


def test_schedules():
    def rates(**options):
        rule = make_optimizer(6, name="adam", learning_rate=1.0, **options)
        state, found = rule.init(1.0), []
        for _ in range(6):
            update, state = rule.update(1.0, state, 1.0)
            found.append(-float(update))
        return pytest.approx(found, abs=1e-3)

    assert rates() == [1] * 6
    assert rates(schedule="cosine", warmup_steps=2) == [0, 0.5, 1, 0.8536, 0.5, 0.1464]
