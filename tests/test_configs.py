"""Settings, and the paper's configs."""

import argparse
import copy
import dataclasses
import json
import re
import runpy
import shutil

import jax
import numpy as np
import pytest
from helpers import ROOT, make_nyu, records, save, street

import dcjax
from dcjax import InputError
from dcjax.cli.options import changed_config
from dcjax.config import load_config
from dcjax.config.checks import check_effects
from dcjax.config.defaults import flatten
from dcjax.config.identity import as_json
from dcjax.config.loading import override
from dcjax.networks import NETWORKS
from dcjax.training.loop import begin
from dcjax.workflows.train import build_job

PAPER = [
    f"{s}_kitti:{n}" for s in ("carla", "vkitti") for n in ("fusionnet", "msg_chn", "guidenet")
]
SWITCHES = [
    "plugin.kind=E",
    "plugin.kind=unet",
    "plugin.kind=vit",
    "plugin.token=false style=false",
    "plugin.kind=none stage2.confidence=uniform",
    "stage2.pseudo_weight=0",
    "stage2.plugin_weight=1",
    "stage2.plugin_weight=0",
    "stage2.confidence=oracle",
    "stage2.refinement=flip_jitter",
    "stage2.refinement=style",
    "stage2.withhold=0.2 stage2.tolerance=0.1",
    "stage2.method=supervised",
    "data.source.sparsifier.artefacts=imagined",
]


def roots(name, trees):
    source = {"carla": "carla", "synthproj": "carla", "vkitti": "vkitti", "kitti": "kitti"}
    found = {"data.target.root": trees["kitti"], "data.eval.root": trees["kitti"]}
    if "fewshot" in name:
        root = trees[name.split("_")[0]]
        found = {"data.source.root": root, "data.eval.root": root, "imagenet": ""}
        found |= {"data.few_shot.shots": 1}
    if kind := source.get(name.replace(":", "_").split("_")[0]):
        found["data.source.root"] = trees[kind]
    return {key: str(root) for key, root in found.items()}


@pytest.mark.parametrize(
    ("name", "switches"),
    [
        *((name, "") for name in (*PAPER[:2], "synthproj:msg_chn", "sim_kitti", "quickstart")),
        *(pytest.param(name, "", marks=pytest.mark.slow) for name in PAPER[2:]),
        ("nyu_fewshot", "stage2.rounds=1"),
        ("kitti_supervised", ""),
        pytest.param("kitti_supervised:nlspn", "imagenet=", marks=pytest.mark.slow),
        ("kitti_fewshot", "stage2.student=compact_tiny stage2.rounds=2"),
        *(("carla_kitti:msg_chn", switches) for switches in SWITCHES),
    ],
)
def test_shapes_at_full_size(name, switches, trees):
    config = load_config(name)
    crop, config.data.crop = config.data.crop, (32, 64)
    override(config, roots(name, trees) | dict(switch.split("=") for switch in switches.split()))
    job, state = build_job(config), None
    for index, phase in enumerate(job.phases):
        batch = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct((len(x), *crop, *x.shape[3:]), x.dtype),
            job.batches(phase)[0],
        )
        state = jax.eval_shape(lambda state, index=index: begin(job, index, state, {}, 0), state)
        assert ("depth" in batch.get("target", ())) == ("oracle" in switches)
        if index == 0 and switches.startswith(("stage2", "data")):
            continue  # The same Stage I as without the switch.
        after, metrics = jax.eval_shape(phase.stage.step, state, batch, jax.random.key(0))
        assert after == state
        assert {value.shape for value in metrics.values()} == {()}


@pytest.mark.slow
@pytest.mark.parametrize("name", [*PAPER, "synthproj"])
def test_the_papers_configs_run_shortened(name, trees, cli, tmp_path):
    settings = {"data.crop": "32,64", "data.batch_size": 2, "plugin.layers": 1}
    settings |= {"stage1.steps": 2, "stage2.steps": 2} | roots(name, trees)
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert "After Stage I" in cli("train", name, f"--workdir={tmp_path}/run", *flags)
    lines = records(tmp_path / "run", "train")
    assert [(line["stage"], line["skipped"]) for line in lines] == [("stage1", 0), ("stage2", 0)]
    assert np.isfinite([line["rmse"] for line in records(tmp_path / "run", "eval")]).all()
    shutil.rmtree(tmp_path / "run")  # GuideNet's checkpoints are gigabytes.


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nyu_fewshot", "kitti_fewshot"])
def test_the_few_shot_papers_configs_run_shortened(name, trees, cli, tmp_path):
    settings = {"data.crop": "32,64", "data.batch_size": 1, "stage2.rounds": 1}
    settings |= {"stage1.steps": 1, "stage2.steps": 1} | roots(name, trees)
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert "After round 1" in cli("train", name, f"--workdir={tmp_path}/run", *flags)
    lines = records(tmp_path / "run", "train")
    assert [(line["stage"], line["skipped"]) for line in lines] == [("stage1", 0), ("round1", 0)]
    assert dcjax.load(tmp_path / "run").network == NETWORKS["nlspn"]
    shutil.rmtree(tmp_path / "run")


def test_section_4_2():
    def settings(name):
        config = load_config(name)
        first, second = config.stage1, config.stage2
        weights = second.supervised_weight, second.points_weight, second.pseudo_weight
        return first.epochs, first.optimizer.schedule, *weights

    assert [settings(name) for name in PAPER] == [
        (20, "constant", 2, 2, 1),
        (30, "cosine", 0.12, 2, 1),
        (20, "cosine", 1, 1, 0.5),
        (20, "constant", 2, 2, 1),
        (15, "cosine", 0.2, 2, 1),
        (15, "cosine", 1, 1, 0.5),
    ]


def study(name, monkeypatch, **options):
    monkeypatch.syspath_prepend(ROOT / "experiments")
    script = runpy.run_path(str(ROOT / "experiments" / f"{name}.py"))
    return script["make_configs"](argparse.Namespace(variants=script["VARIANTS"], **options))


def test_the_ablations_variants_differ_in_their_second_stage(trees, tmp_path, monkeypatch):
    kitti, seen = str(trees["kitti"]), set()
    options = {"target": kitti, "eval": kitti, "steps": (1, 1), "frames": 1}
    configs = study("ablation", monkeypatch, workdir=tmp_path, network="regression", **options)
    for config in configs.values():
        config.initial_model, config.stage1.steps, config.data.crop = "", 1, (32, 64)
        job = build_job(config)
        stage = job.phases[-1].stage
        seen.add(
            (config.stage2.steps and dataclasses.replace(stage, optimizer=None), job.batch_size)
        )
    assert len(seen) == len(configs)


def test_every_row_of_the_few_shot_study_trains_at_the_scored_density(tmp_path, monkeypatch):
    root, seen = str(make_nyu(tmp_path)), set()
    configs = study("few_shot", monkeypatch, train=root, test=root, network="regression")
    for name, config in configs.items():
        job = build_job(config)
        seen.add(
            (
                dataclasses.replace(job.phases[-1].stage, optimizer=None),
                job.phases[0].withhold,
                job.split,
            )
        )
        for phase in job.phases:
            shown = 1 - getattr(phase.stage, "withhold", 0)
            density = np.mean([job.batches(phase)[n]["source"]["sparse"] > 0 for n in range(6)])
            scored = np.mean(job.evaluation[0].sparse > 0)
            assert shown * density == pytest.approx(scored, rel=0.15), (name, phase.name)
    assert len(seen) == len(configs)


@pytest.mark.parametrize(
    ("switches", "has_sky"), [("", True), ("loss=l1", False), ("network=compact", False)]
)
def test_only_the_loss_that_knows_the_skys_label_is_given_it(switches, has_sky):
    override(config := load_config("bundled"), dict(x.split("=") for x in switches.split()))
    config.stage1.method, config.data.crop, config.data.batch_size = "supervised", (48, 64), 12
    config.data.source.simulator.update(size=(48, 64), focal=60.0)
    job = build_job(config)
    labels = job.batches(job.phases[0])[0]["source"]["depth"]
    assert labels.any() and (labels.max() > 1000) == has_sky


def test_epochs_on_the_command_line_replace_a_configs_steps():
    for flags, steps in (({"stage2.epochs": "4"}, [4, 6]), ({"stage2.steps": "0"}, [4])):
        override(config := load_config("smoke"), flags)
        assert [phase.steps for phase in build_job(config).phases] == steps


@pytest.mark.parametrize("method", ["supervised", "synthproj", "self_training"])
def test_a_configs_own_settings_do_not_stop_a_change_of_method(method):
    config = copy.deepcopy(load_config("quickstart"))
    config.stage2.method = method
    check_effects(config, {})
    config.stage2.tolerance = 0.3
    with pytest.raises(InputError, match=f"tolerance has no effect with {method}"):
        check_effects(config, {})
    check_effects(config, {"stage2": {"tolerance": 0.3}})  # A run that began so still resumes.


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "configs").glob("*.py")))
def test_a_runs_stored_settings_make_the_same_config(name, tmp_path):
    config = copy.deepcopy(load_config(name))
    config.imagenet, config.stage2.method = "resnet.pth", "self_training"
    config.stage2.student = NETWORKS["compact_tiny"]
    (tmp_path / "config.json").write_text(json.dumps(as_json(config)))
    stored = load_config(str(tmp_path / "config.json"))
    check_effects(stored, {})
    stored.inherited = config.inherited
    assert flatten(stored) == flatten(config)
    assert config.pretrained == "resnet.pth"


def test_a_plain_folder_of_carla_frames_is_told_every_flag_at_once(trees, cli, tmp_path):
    for index in range(2):
        save(tmp_path / f"carla/rgb/{index}.png", street(index).rgb)
        save(tmp_path / f"carla/depth/{index}.png", street(index).depth, "carla")
    found = roots("carla_kitti", trees) | {"data.source.root": tmp_path / "carla"}
    flags = [f"--config.{name}={root}" for name, root in found.items()]
    with pytest.raises(SystemExit) as refusal:
        cli("train", "carla_kitti:msg_chn", f"--workdir={tmp_path}/run", *flags)
    assert not (tmp_path / "run").exists()
    named = re.findall(r"--config\.[\w.]+=\S+", str(refusal.value).replace('"', ""))
    assert "--config.data.source.encoding=carla" in named
    named = [
        re.sub("=[A-Z]+$", "=90", flag) for flag in named
    ]  # The focal length is theirs to say.
    job = build_job(changed_config("carla_kitti:msg_chn", flags + named))
    source = job.batches(job.phases[0])[0]["source"]
    assert source["sparse"].any()
    assert 1 < np.median(source["depth"][source["depth"] > 0]) < 85


def test_kitti_is_never_taken_for_the_synthetic_source(trees, tmp_path):
    config = load_config("vkitti_kitti")
    config.data.crop = 32, 64
    config.data.target.root = config.data.eval.root = config.data.source.root = str(tmp_path)
    shutil.copytree(trees["kitti"], tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match=r"expected Virtual KITTI.*it holds kitti"):
        build_job(config)
    shutil.copytree(trees["vkitti"], tmp_path, dirs_exist_ok=True)
    assert build_job(config).sources["source"][0].name.startswith("Scene01")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["smoke", "--config.stage1.step=3"], r"did you mean config\.stage1\.steps"),
        (["smoke", "--config.stage1.steps=many"], "takes a value like 4"),
        (["smoke", "--config.stage1.steps=1.5"], "takes a value like 4"),
        (["smoke", "--config.stage1.steps=-1"], "must be 0 or more"),
        (["smoke", "--config.seed=None"], r"config\.seed"),
        (["smoke", "--config.style=no"], "takes a value like True"),
        (["smoke", "--config.network=msgchn"], "must be one of compact"),
        (["smoke", "--config.data.crop=(32,)"], "2 whole numbers"),
        (["smoke", "--config.data.crop=64,64"], "smaller than the crop"),
        (["smoke", "--config.plugin.kind=none"], "needs a plugin"),
        (["smoke", "--config.stage2.momentum=2"], "between 0 and 1"),
        (["smoke", "--config.data.target.root=nowhere"], "nowhere: no such folder"),
        (["smoke", "--seed=1"], r"--config\.NAME=VALUE"),
        (["smoke", "--config.data.source.sparsifier.max_range=9"], "does nothing without"),
        (["bundled", "--config.data.source.sparsifier.points=9"], "points does nothing with the"),
        (["bundled", "--config.data.source.sparsifier.pattern=random"], "pattern=assorted"),
        (["bundled", "--config.data.eval.simulator.scene=assorted"], "for a source only"),
        (["smoke", "--config.data.target.sparsifier.pattern=assorted"], "for a source only"),
        (["smoke", "--config.initial_model=bundled"], "the network 'surfaces', not 'compact_tiny'"),
        (["smoke", "--config.stage2.rounds=3"], "rounds has no effect with co_training"),
        (["fewshot_small", "--config.stage2.tolerance=0.1"], "tolerance has no effect with self_"),
        (
            ["sim_kitti", "--config.stage2.method=supervised", "--config.stage2.momentum=0.99"],
            "momentum has no effect with supervised, as it is a setting of co_training",
        ),
        (["fewshot_small", "--config.stage1.plugin_optimizer.clip=1"], "clip has no effect"),
        (["smoke", "--config.stage1.method=co_training"], "must be one of common_domain"),
        (["smoke", "--config.freeze=encoder"], "no 'encoder', only adapter, backbone"),
        (["smoke", "--config.pretrained=hub"], "pretrained .* has no effect"),
        (["--workdir=run"], "holds no run to resume"),
        (["smoky"], "built-in ones are bundled, carla_kitti"),
        (["carla_kitti:nlspn"], "settings for fusionnet"),
        (["carla_kitti"], r"(?s)source\.root.*project-adapt.*target\.root.*cvlibs.*eval\.root"),
        (["vkitti_kitti:guidenet"], r"(?s)source\.root.*vkitti_2\.0\.3_rgb\.tar"),
    ],
)
def test_mistakes_are_caught_before_any_work(arguments, message, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=message):
        cli("train", *arguments)
    assert not list(tmp_path.iterdir())


def test_a_typo_in_a_config_file_is_named_with_its_line(cli, tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "from dcjax.config import load_config\n"
        "def get_config():\n"
        "    config = load_config('smoke')\n"
        "    config.stage2.momentun = 0.9\n"
    )
    with pytest.raises(SystemExit, match=r"mine\.py, line 4.*momentun"):
        cli("train", path)
