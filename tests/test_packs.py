import json
import signal

import numpy as np
import pytest
from helpers import make_folder, quick_config, same

import dcjax
from dcjax import InputError
from dcjax.datasets.registry import open_data
from dcjax.workflows import pack as packing
from dcjax.workflows.train import build_job


def first_batches(**settings):
    job = build_job(quick_config(**settings))
    return [job.batches(job.phases[-1])[step] for step in range(4)]


@pytest.mark.parametrize(
    ("layout", "settings"),
    [
        ("folder", {"data.few_shot.shots": 2}),
        ("kitti", {}),
        ("vkitti", {"data.source.sparsifier.pattern": "beams"}),
        ("nyu", {"data.source.sparsifier.pattern": "random"}),
        (
            "carla",
            {
                "data.source.sparsifier.pattern": "masks",
                "data.source.sparsifier.artefacts": "lidar_view",
            },
        ),
    ],
)
def test_a_pack_gives_its_folders_batches(layout, settings, trees, tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "_FRAMES_PER_SHARD", 3)
    dcjax.pack(trees[layout], tmp_path / "source", encoding="kitti")
    assert dcjax.pack(trees["kitti"], tmp_path / "target") == 8
    assert len(list((tmp_path / "target").glob("*.array_record"))) == 3

    def on(source, target):
        roots = {"data.source.root": str(source), "data.target.root": str(target)}
        return first_batches(**roots, **settings, **{"data.source.encoding": "kitti"})

    assert same(on(tmp_path / "source", tmp_path / "target"), on(trees[layout], trees["kitti"]))


def test_a_pack_keeps_the_guards_of_its_folder(trees, tmp_path):
    dcjax.pack(trees["kitti"], tmp_path / "kitti")
    with pytest.raises(InputError, match="it is a pack of kitti"):
        open_data(tmp_path / "kitti", labels=True, layout="vkitti")
    dcjax.pack(trees["folder"], tmp_path / "pack", encoding="kitti")
    config = quick_config(**{"data.few_shot.shots": 3, "data.source.root": str(tmp_path / "pack")})
    config.data.eval.update(root=str(trees["folder"]), encoding="kitti")
    assert len(build_job(config).evaluation) == 1


def test_the_simulator_can_be_packed(cli, tmp_path):
    assert "6 frames" in cli("pack", "--simulate", "smoke", "--out", tmp_path / "new/pack")
    assert same(first_batches(**{"data.source.root": str(tmp_path / "new/pack")}), first_batches())


def test_commands_read_packs_of_their_own_split(cli, trees, tmp_path):
    cli("pack", trees["kitti"], "--split", "val", "--out", pack := tmp_path / "pack")
    for command in ("evaluate", "ip_basic"), ("inspect",):
        folder, packed = (cli(*command, root, "--split", "val") for root in (trees["kitti"], pack))
        assert folder.splitlines()[1:] == packed.splitlines()[1:]
    with pytest.raises(SystemExit, match="holds the split val, not val_selection"):
        cli("evaluate", "ip_basic", pack)
    assert open_data(pack, labels=False, split="val")[0].depth is None


@pytest.mark.parametrize("broken", ["00", "03"])
def test_a_pack_is_whole_or_absent_and_replaces_nothing(broken, tmp_path):
    root = make_folder(tmp_path / "data")
    with pytest.raises(InputError, match="exists"):
        dcjax.pack(root, root, encoding="kitti")
    (root / f"rgb/{broken}.png").write_bytes(b"")
    with pytest.raises(InputError, match=rf"{broken}\.png.*Nothing is packed"):
        dcjax.pack(root, tmp_path / "pack", encoding="kitti")
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


KILLED = """
import os, signal, sys
from dcjax.workflows import pack
pack.write_json = lambda *_: os.kill(os.getpid(), signal.SIGTERM)
pack.pack(*sys.argv[1:], encoding="kitti")
"""


def test_the_next_run_clears_what_a_killed_one_left(trees, python, tmp_path):
    process = python("-c", KILLED, trees["folder"], tmp_path / "pack")
    process.communicate(timeout=100)
    assert process.returncode == -signal.SIGTERM
    assert list(tmp_path.glob(".*.partial/*.array_record"))
    assert dcjax.pack(trees["folder"], tmp_path / "pack", encoding="kitti") == 4
    assert [path.name for path in tmp_path.iterdir()] == ["pack"]


def test_damage_is_named_and_never_read_as_data(trees, tmp_path, rng):
    dcjax.pack(trees["folder"], pack := tmp_path / "pack", encoding="kitti")
    shard, good = pack / "00000.array_record", list(open_data(pack, labels=True))
    whole, refused = shard.read_bytes(), 0
    for place in rng.integers(20_000, size=20).tolist():
        flipped = whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        for content in whole[:place], flipped:
            shard.write_bytes(content)
            try:
                frames = list(open_data(pack, labels=True))
            except InputError as error:
                refused += "00000.array_record: cannot read frame" in str(error)
            else:
                np.testing.assert_equal(frames, good)
    assert refused > 30

    index = json.loads((pack / "pack.json").read_text())
    for change in {"frames": {"../up": True}}, {"frames": []}, {"frames_per_shard": 0}:
        (pack / "pack.json").write_text(json.dumps(index | change))
        with pytest.raises(InputError, match=r"pack\.json"):
            open_data(pack, labels=True)
