"""FSLNKD: its maths, what each network sees, and whole few-shot runs."""

import dataclasses
import json
import shutil

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import (
    make_folder,
    quick_config,
    records,
    same,
    save,
    street,
    train_until_killed,
    weights,
)

import dcjax
from dcjax import InputError
from dcjax.data.splits import few_shot_split
from dcjax.methods import SelfTraining, SourceTask, distillation_loss, initial_state
from dcjax.methods.fslnkd import noise
from dcjax.networks import Network, Prediction
from dcjax.training.loop import begin
from dcjax.training.optimizers import make_optimizer
from dcjax.workflows.train import build_job

KEY = jax.random.key(0)


def slow_distillation(student, teacher, regions, temperature):
    def probabilities(features):
        height, width, _ = features.shape
        pixels = features / np.linalg.norm(features, axis=-1, keepdims=True)
        cells = {}
        for y, x in np.ndindex(height, width):
            cells.setdefault((y * regions // height, x * regions // width), []).append(pixels[y, x])
        means = [np.mean(members, 0) for _, members in sorted(cells.items())]
        rows = []
        for pixel in pixels.reshape(height * width, -1):
            scores = np.exp([pixel @ mean / np.linalg.norm(mean) / temperature for mean in means])
            rows.append(scores / scores.sum())
        return np.array(rows)

    pairs = [(probabilities(a), probabilities(b)) for a, b in zip(student, teacher, strict=True)]
    return np.mean([(theirs * np.log(theirs / ours)).sum(1) for ours, theirs in pairs])


@pytest.mark.parametrize("finer", [1, 2])
def test_distillation_equals_a_slow_reference(finer, rng):
    student, teacher = (
        rng.normal(size=(2, 7, 10, 4)),
        rng.normal(size=(2, 7 * finer, 10 * finer, 6)),
    )
    coarse = teacher.reshape(2, 7, finer, 10, finer, 6).mean((2, 4))
    loss = jax.jit(distillation_loss, static_argnums=2)(student, teacher, 3, 0.2)
    assert loss == pytest.approx(slow_distillation(student, coarse, 3, 0.2), rel=1e-4)


def test_distillation_is_positive_with_a_gradient_and_zero_for_equals(rng):
    student, teacher = np.maximum(rng.normal(size=(2, 2, 9, 12, 3)), 0)  # Some pixels are all 0.
    both = jax.jit(jax.value_and_grad(distillation_loss, (0, 1)))
    loss, (to_student, to_teacher) = both(student, teacher)
    assert loss > 0.1
    assert np.isfinite(to_student).all()
    assert np.abs(to_student).max() > 1e-3
    assert not to_teacher.any()
    assert both(teacher, teacher)[0] == pytest.approx(0, abs=1e-7)


def test_the_blur_is_opencvs(rng):
    rgb = rng.random((2, 20, 30, 3), np.float32)
    blurred = jax.jit(noise.blur_images, static_argnums=1)(
        np.stack([rgb[0], 0 * rgb[1] + 0.5]), 1.5
    )
    expected = cv2.GaussianBlur(rgb[0], (9, 9), 1.5)
    np.testing.assert_allclose(blurred[0, 4:-4, 4:-4], expected[4:-4, 4:-4], atol=1e-5)
    np.testing.assert_allclose(blurred[1], 0.5, atol=1e-5)


def test_depth_noise_moves_a_few_points_a_little(rng):
    sparse = np.float32(rng.choice([0, 0.01, 3], (40, 60, 80)))
    noisy = np.asarray(jax.jit(noise.perturb_points, static_argnums=3)(sparse, KEY, 0.03, 0.1))
    assert ((noisy > 0) == (sparse > 0)).all()
    shifts = (noisy - sparse)[sparse == 3]
    assert -0.0301 < shifts.min() < -0.029 and 0.029 < shifts.max() < 0.0301
    shares = (noisy != sparse).sum((1, 2)) / (sparse > 0).sum((1, 2))
    assert 0.005 < shares.min() < 0.03 and 0.08 < shares.max() < 0.12


def test_the_papers_schedule():
    rule = make_optimizer(25, name="adam", learning_rate=1.0, schedule="steps", drop=0.2)

    def step(state, _):
        update, state = rule.update(jnp.ones(()), state, jnp.zeros(()))
        return state, -update

    _, rates = jax.lax.scan(step, rule.init(jnp.zeros(())), length=25)
    np.testing.assert_allclose(rates, [1] * 10 + [0.2] * 5 + [0.04] * 5 + [0.008] * 5, rtol=1e-3)


SEEN = {}


class Spy(Network):
    """Records its inputs, by whether it is training."""

    def setup(self):
        self.gain = self.param("gain", jax.random.uniform, ())

    def __call__(self, rgb, sparse, *, train):
        jax.debug.callback(lambda *inputs: SEEN.update({train: inputs}), rgb, sparse)
        return Prediction(1 + self.gain * rgb[..., 0] + sparse, (), rgb - self.gain)


def spied_step(target=(), **options):
    rgb, sparse, depth = (np.stack(x) for x in zip(street(0)[1:4], street(1)[1:4], strict=True))
    batch = {
        "source": {"rgb": rgb[:1], "sparse": sparse[:1], "depth": depth[:1]},
        "target": {"rgb": rgb[1:], "sparse": sparse[1:], **dict(target)},
    }
    task = SourceTask(Spy(), style=False)
    stage = SelfTraining(task=task, teacher=Spy(), optimizer=optax.sgd(1e-4), **options)
    first = initial_state(Spy(), KEY)
    before = stage.init(first, jax.random.key(1))
    after, metrics = jax.block_until_ready(jax.jit(stage.step)(before, batch, KEY))
    assert same(after.teacher, first.student)
    assert not same(before.student, first.student)
    assert not same(after.student, before.student)
    return rgb / np.float32(255), sparse, metrics


@pytest.mark.parametrize(("blur", "metres"), [(1.5, 0.5), (0, 0.5), (1.5, 0), (0, 0)])
def test_noise_reaches_the_student_and_never_the_teacher(blur, metres):
    rgb, sparse, _ = spied_step(blur=blur, depth_noise=metres)
    np.testing.assert_allclose(SEEN[False][0], rgb[1:], atol=1e-6)
    np.testing.assert_array_equal(SEEN[False][1], sparse[1:])
    for half in (0, 1):
        assert np.allclose(SEEN[True][0][half], rgb[half], atol=1e-6) == (not blur)
        assert np.array_equal(SEEN[True][1][half], sparse[half]) == (not metres)


def test_colour_jitter_reaches_the_student_and_never_the_teacher(tmp_path):
    def target(jitter):
        config = few_shot(tmp_path, **{"data.jitter": jitter, "data.crop": (40, 80)})
        config.data.update(zoom=(1.0, 1.0), rotation=0.0, batch_size=1)
        job = build_job(config)
        return job.batches(job.phases[1])[0]["target"]

    make_folder(tmp_path, 6)
    jittered, clean = target(0.4), target(0.0)["rgb"]
    assert not np.array_equal(jittered["rgb"], clean)
    spied_step(jittered, blur=0)
    np.testing.assert_allclose(SEEN[False][0], clean / 255, atol=1e-6)
    np.testing.assert_allclose(SEEN[True][0][1:], jittered["rgb"] / 255, atol=1e-6)


def test_points_are_withheld_from_both_halves_but_not_from_the_teacher():
    weights = {"supervised": 0.3, "pseudo": 2.0, "points": 5.0, "distillation": 7.0}
    options = {f"{name}_weight": weight for name, weight in weights.items()}
    _, sparse, metrics = spied_step(withhold=0.4, mirror=True, confidence="plugin", **options)
    np.testing.assert_array_equal(SEEN[False][1], [sparse[1], sparse[1, :, ::-1]])
    shown = (SEEN[True][1] > 0).sum((1, 2)) / (sparse > 0).sum((1, 2))
    assert shown == pytest.approx([0.6, 0.6], abs=0.06)
    assert metrics["total"] == pytest.approx(sum(w * metrics[name] for name, w in weights.items()))


def test_splits():
    names = [f"d{d}/image_0{c}/{n}" for d in range(3) for c in (2, 3) for n in range(20)]
    catalogue = dict.fromkeys(names, True)

    def chosen(catalogue=catalogue, **options):
        return {list(catalogue)[position] for position in few_shot_split(catalogue, **options)}

    shots = chosen(shots=4)
    assert [sum(name.startswith(f"d{d}") for name in shots) for d in range(3)] == [8, 8, 8]
    assert shots == {
        name.replace("image_02", c) for name in shots for c in ("image_02", "image_03")
    }
    assert len(chosen(fraction=0.1)) == 12
    assert chosen(fraction=0.001) < chosen(fraction=0.1) < chosen(fraction=0.5)
    assert chosen(shots=4, seed=1) != shots
    assert chosen({"a": False, "b": True, "c": False}, fraction=1.0) == {"b"}


def few_shot(root, **settings):
    """Two of six dense frames keep their labels, for two rounds of three steps."""
    base = {"style": False, "plugin.kind": "none", "data.target.simulator.frames": 0}
    base |= {"data.source.root": str(root), "data.source.encoding": "kitti"}
    base |= {"data.source.sparsifier.pattern": "random", "data.few_shot.shots": 2}
    base |= {"data.source.sparsifier.points": 200, "data.zoom": (0.8, 1.3), "data.rotation": 5.0}
    base |= {"stage2.method": "self_training", "stage2.confidence": "uniform", "stage2.rounds": 2}
    return quick_config(
        **base | {"stage1.steps": 2, "stage2.steps": 3, "data.jitter": 0.4} | settings
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = make_folder(tmp_path_factory.mktemp("few") / "data", 6)
    dcjax.train(few_shot(root), root.parent / "run")
    return root, root.parent / "run"


def test_each_round_is_scored_on_clean_frames(finished):
    root, run = finished
    results = json.loads((run / "results.json").read_text())
    assert list(results)[1:] == ["After the teacher's stage", "After round 1", "After round 2"]
    assert "After round 2" in (run / "report.html").read_text()
    assert all(line["distillation"] > 0 for line in records(run, "train")[1:])
    frames = list(map(build_job(few_shot(root)).evaluation.__getitem__, range(2)))
    rgb, sparse, depth = (np.stack(part) for part in zip(*(f[1:4] for f in frames), strict=True))
    model = dcjax.load(run, network=quick_config().network)
    scores = dcjax.depth_metrics(model.complete(rgb, sparse).depth, depth)
    assert scores == results["After round 2"]


def test_corrupting_hidden_labels_changes_no_weight(finished, tmp_path, rng):
    root = shutil.copytree(finished[0], tmp_path / "data")
    labelled = json.loads((finished[1] / "split.json").read_text())["labelled"]
    hidden = list(map(build_job(few_shot(root)).sources["target"].__getitem__, range(4)))
    assert sorted(labelled + [frame.name for frame in hidden]) == [f"{i:02}" for i in range(6)]
    for frame in hidden:
        assert frame.depth is None
        assert np.count_nonzero(frame.sparse) == 200
        label = dcjax.read_depth(path := root / "depth" / f"{frame.name}.png", "kitti")
        garbage = rng.uniform(1, 80, label.shape) * (rng.random(label.shape) < 0.8) * (label > 0)
        save(path, np.where(frame.sparse > 0, label, garbage))
    dcjax.train(few_shot(root), tmp_path / "a")
    assert weights(tmp_path / "a") == weights(finished[1])

    save(root / "depth" / f"{labelled[0]}.png", rng.uniform(1, 80, (40, 80)))
    dcjax.train(few_shot(root), tmp_path / "b")
    assert weights(tmp_path / "b") != weights(finished[1])  # So the test can see a leak.


@pytest.mark.parametrize("killed_before", [5, pytest.param(6, marks=pytest.mark.slow), 8])
def test_a_run_resumes_exactly_across_a_round(killed_before, finished, tmp_path):
    train_until_killed(few_shot(finished[0]), tmp_path, killed_before)
    dcjax.train(few_shot(finished[0]), tmp_path)
    assert weights(tmp_path) == weights(finished[1])
    assert records(tmp_path, "eval") == records(finished[1], "eval")


def test_a_trained_model_teaches_a_student_of_another_network(finished, tmp_path):
    start = {"initial_model": str(finished[1]), "stage1.steps": 0}
    narrow = dataclasses.replace(quick_config().network, width=4)
    run = dcjax.train(few_shot(finished[0], **start, **{"stage2.student": narrow}), tmp_path)
    earlier = json.loads((finished[1] / "results.json").read_text())
    assert run.results["Initial model"] == earlier["After round 2"]
    assert dcjax.load(tmp_path, network=narrow).network.width == 4

    job = build_job(few_shot(finished[0], **start))  # One of the same network starts from it.
    state = jax.jit(lambda initial: begin(job, 0, None, initial, 0))(job.start.variables)
    assert same(state.student, job.start.variables["network"])
    assert same(state.teacher, job.start.variables["network"])


def test_a_folder_with_input_and_a_few_labels(tmp_path):
    root = make_folder(tmp_path, 5)
    for index in (0, 2, 4):
        (root / "depth" / f"0{index}.png").unlink()
    config = dcjax.config.load_config("fewshot_small")
    config.data.source.update(root=str(root), encoding="kitti")
    config.data.few_shot.fraction, config.data.crop = 1.0, (32, 64)
    job = build_job(config)
    assert job.split == ("01", "03")
    assert [job.sources["target"][index].name for index in range(3)] == ["00", "02", "04"]
    np.testing.assert_allclose(job.sources["target"][1].sparse, street(2).sparse, atol=0.002)
    assert job.augmentation.sparsifier is None

    make_folder(tmp_path, 5)
    with pytest.raises(InputError, match="every frame keeps its label"):
        build_job(config)
    config.data.target.update(root=str(root), encoding="kitti")
    config.data.few_shot.fraction = 0.4
    assert len(build_job(config).sources["target"]) == 3 + 5
    config.data.eval.update(root=str(root / "rgb" / ".."), encoding="kitti")
    job = build_job(config)
    assert sorted([*job.split, *(job.evaluation[i].name for i in range(3))]) == [
        f"0{i}" for i in range(5)
    ]
    assert len(job.evaluation) == 3
