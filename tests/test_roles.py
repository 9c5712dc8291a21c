"""From `config.data` to sources: frames in memory, and the message that names missing flags."""

import re

import numpy as np
import pytest
from helpers import make_folder, quick_config, same, save, street

from dcjax import Frame, InputError, Source
from dcjax.cli.options import changed_config
from dcjax.data.checks import CheckedSource
from dcjax.workflows.sources import open_sources

LABELS = {"source": True, "target": False, "eval": True}


def flags_needed(name, arguments):
    with pytest.raises(InputError) as error:
        open_sources(changed_config(name, arguments).data, LABELS)
    return re.findall(r"^  (--config\S+)", str(error.value), re.MULTILINE)


def test_own_carla_frames_are_told_every_flag_at_once(trees, tmp_path):
    save(tmp_path / "rgb/0.png", street(0).rgb)
    save(tmp_path / "depth/0.png", street(0).depth, "carla")
    roots = {"source": tmp_path, "target": trees["folder"], "eval": trees["kitti"]}
    given = [f"--config.data.{role}.root={root}" for role, root in roots.items()]
    for_source = [
        "--config.data.source.encoding=carla",
        "--config.data.source.sparsifier.artefacts=imagined",
        "--config.data.source.sparsifier.focal=40.0",
    ]
    crop = '--config.data.crop="(40,80)"'
    missing = [f"--config.data.{role}.root=DIR" for role in ("target", "eval")]
    assert flags_needed("carla_kitti:msg_chn", given[:1]) == [*for_source, *missing, crop]
    flags = flags_needed("carla_kitti:msg_chn", given)
    assert flags == [*for_source, "--config.data.target.encoding=UNIT", crop]

    given += [f.replace("UNIT", "kitti").replace('"', "") for f in flags]
    opened = open_sources(changed_config("carla_kitti:msg_chn", given).data, LABELS)
    assert opened.sparsifier(opened.by_role["source"][0], np.random.default_rng(0)).sparse.any()


def test_every_role_is_told_its_flags(trees, tmp_path):
    save(tmp_path / "grey/sparse/0.png", street(0).sparse)
    save(make_folder(tmp_path / "small", 1) / "sparse/00.png", street(0).sparse[::2, ::2])
    roots = {"source": trees["vkitti"], "target": tmp_path / "grey", "eval": tmp_path / "small"}
    flags = flags_needed("smoke", [f"--config.data.{r}.root={root}" for r, root in roots.items()])
    assert [flag.removeprefix("--config.data.") for flag in flags] == [
        "source.sparsifier.pattern=random",
        "target.images=false",
        "target.encoding=UNIT",
        "eval.encoding=UNIT",
        "eval.resize_depth=true",
    ]


class Drives:
    """No more than a length and frames by index: four drives of two frames each."""

    def __len__(self):
        return 8

    def __getitem__(self, index):
        return street(index)._replace(name=f"drive{index // 2}/{index}")


def in_memory(frames, roles=LABELS, **settings):
    data = quick_config(**settings).data
    for role in roles:
        data[role].frames = frames
    return open_sources(data, LABELS)


def test_frames_in_memory_give_few_shots_without_a_leak():
    opened = in_memory(Drives(), ("source", "eval"), **{"data.few_shot.shots": 1})
    source, target, scored = (list(opened.by_role[role]) for role in LABELS)
    assert [frame.name[:6] for frame in source] == ["drive0", "drive1", "drive2", "drive3"]
    assert all(frame.depth is None for frame in target)
    assert len(scored) == 4
    assert not {frame.name for frame in scored} & set(opened.split)


def test_frames_in_memory_give_masks_and_a_held_out_drive(rng, monkeypatch):
    # Whether such small frames allow a proxy score is another matter.
    monkeypatch.setattr("dcjax.data.withheld.ProxySource.checked", lambda self: self)
    frames = [Drives()[index] for index in range(8)]
    opened = in_memory(frames, **{"data.holdout": 0.25, "data.source.sparsifier.pattern": "masks"})
    target = list(opened.by_role["target"])
    assert (len(opened.proxy), len(target), len({f.name[:6] for f in target})) == (2, 6, 3)
    mask = opened.sparsifier.pattern(frames[0], rng)
    assert any(same(mask, frame.sparse > 0) for frame in target)


GOOD = Frame("a", np.zeros((40, 80, 3), np.uint8), np.ones((40, 80)), np.full((40, 80), 1.5))


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "not be empty"),
        (iter([GOOD]), "__len__ and __getitem__"),
        ([tuple(GOOD)], r"frames\[0\]: must be a dcjax.Frame"),
        ([GOOD, GOOD._replace(rgb=GOOD.rgb / 255)], r"frames\[1\]: rgb must be .* uint8"),
        ([GOOD._replace(sparse=np.uint16(GOOD.sparse))], "sparse must be .* metres.* not uint16"),
        ([GOOD._replace(depth=GOOD.depth.T)], r"depth must be .*\(40, 80\), not float64 \(80, 40"),
        ([GOOD._replace(depth=1000 * GOOD.depth)], "depth: its median .* millimetres"),
        ([GOOD._replace(intrinsics=np.ones((3, 3)))], "intrinsics must be"),
        ([GOOD._replace(depth=None)], "none of its 1 frames has a label"),
        ([GOOD._replace(depth=GOOD.sparse)], "same points as its input"),
        ([GOOD._replace(sparse=None)], r"--config\.data\.source\.sparsifier\.pattern"),
        ([GOOD, GOOD], "two frames are named 'a'"),
    ],
)
def test_wrong_frames_in_memory_are_refused_with_the_cause(frames, cause):
    with pytest.raises(InputError, match=cause):
        in_memory(frames, ["source"], **{"data.few_shot.fraction": 0.5})


def test_frames_that_change_at_random_are_refused(rng):
    class Noisy(Drives):
        def __getitem__(self, index):
            return GOOD._replace(sparse=1 + rng.random((40, 80)))

    with pytest.raises(InputError, match="differs each time"):
        CheckedSource(Noisy(), True)


def test_a_fingerprint_follows_the_content_at_a_bounded_cost():
    def fingerprint(frames):
        return CheckedSource(frames, True).fingerprint()

    changes = {}, {"name": "b"}, {"rgb": GOOD.rgb + 1}, {"sparse": GOOD.depth}, {"depth": None}
    assert len({fingerprint([GOOD, GOOD._replace(**change)]) for change in changes}) == 5
    assert fingerprint([GOOD]) == fingerprint([GOOD._replace(rgb=GOOD.rgb.copy())])

    class Endless(Source):
        reads = 0

        def __len__(self):
            return 10**9

        def __getitem__(self, index):
            self.reads += 1
            return GOOD

    fingerprint(endless := Endless())
    assert endless.reads < 600


def test_a_source_may_have_attributes_that_are_named_like_those_of_its_base():
    class Video(Source):
        def __init__(self):
            self.encoding, self.unpaired = "h264", []

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return GOOD

    assert CheckedSource(Video(), True)[0].name == GOOD.name
