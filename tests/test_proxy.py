"""Scoring without labels, and what a scan says about its sensor."""

import numpy as np
import pytest
from helpers import make_rig, quick_config, weights

import dcjax
from dcjax.data.source import Frame
from dcjax.data.splits import held_out
from dcjax.data.withheld import ProxySource
from dcjax.datasets.simulated import SimulatedSource
from dcjax.evaluation.proxy import choose_stage
from dcjax.geometry.scan_lines import find_beams, find_ground, remove_see_through
from dcjax.simulator.lidar import LIDARS, pulse_directions
from dcjax.workflows.matching import match_sensors


def lines(depth, every=4):
    row, column = np.indices(depth.shape)
    return np.float32(depth * ((row % every == 0) & (column % 2 == 0)))


def wall():
    """A wall at 5 m, and points at 20 m that show through it between its lines."""
    through = np.roll(lines(np.full((60, 120), 20.0), 8), 2, 0)
    through[:8] = through[-8:] = through[:, :30] = through[:, 90:] = 0
    return lines(np.full((60, 120), 5.0)), through


def test_the_see_through_filter_clears_a_wall_and_keeps_a_road_and_an_edge():
    near, through = wall()
    np.testing.assert_array_equal(remove_see_through(near + through), near)
    row, column = np.indices((60, 120))
    road, edge = lines(300 / (row + 0.1 * column + 3)), lines(np.where(column < 60, 5, 20))
    for clean in (road, edge, road[::-1], 0 * road):
        np.testing.assert_array_equal(remove_see_through(clean), clean)


def test_the_proxy_withholds_a_tenth_and_never_asks_for_a_see_through_point():
    sparse = sum(wall())
    frames = [
        Frame(str(name), np.zeros((60, 120, 3), np.uint8), sparse, 0 * sparse + 9)
        for name in range(4)
    ]
    frame = ProxySource(frames)[0]
    assert set(frame.depth.ravel()) == {0, 5}
    assert not (frame.depth * frame.sparse).any()
    assert np.count_nonzero(frame.sparse) == pytest.approx(0.9 * np.count_nonzero(sparse), rel=0.05)
    assert any(20 in ProxySource(frames, filtered=False)[index].depth for index in range(4))
    np.testing.assert_array_equal(ProxySource(frames[::-1])[3].sparse, frame.sparse)


@pytest.mark.parametrize("name", LIDARS)
def test_beams_are_found_unless_the_scan_is_tilted(name, rng):
    x, y, z = pulse_directions(LIDARS[name], 60, rng).reshape(3, -1)
    scan = np.c_[z, -x, y] * rng.uniform(5, 50, (len(x), 1))
    found = find_beams([scan])
    np.testing.assert_allclose(found.elevations, np.sort(LIDARS[name].elevations), atol=0.01)
    assert found.step == pytest.approx(LIDARS[name].step, rel=0.01)
    assert 48 < found.max_range < 60
    assert find_beams([scan + 0.1 * scan[:, 1:2] * (0, 0, 1)]) is None
    assert find_beams([rng.normal(0, 20, (5000, 3))]) is None


def test_without_a_calibration_the_ground_gives_focal_length_and_horizon(capsys):
    target = SimulatedSource(make_rig((120, 300), focal=240.0, lidar="hdl64"), 8, labels=False)
    frames = list(map(target.__getitem__, range(8)))
    horizon, product = find_ground([frame.sparse for frame in frames])
    assert (horizon, product) == pytest.approx((30, 240 * 1.65), rel=0.1)
    assert find_ground([lines(np.full((60, 120), 5.0))]) is None

    frame = match_sensors(SimulatedSource(make_rig(), 2), frames, None)[0]
    assert "the target's masks" in capsys.readouterr().err
    assert frame.intrinsics[0, 0] == pytest.approx(240, rel=0.1)
    assert frame.sparse.shape == (120, 300)
    assert np.count_nonzero(frame.sparse) == pytest.approx(
        np.count_nonzero(frames[0].sparse), rel=0.3
    )


@pytest.mark.parametrize("pattern", ["drive{}/{}", "drive{}_{:04}", "d{}/image_02/{}"])
def test_whole_recordings_are_held_out(pattern):
    names = [pattern.format(drive, number) for drive in range(10) for number in range(5)]
    kept, held = held_out(names, 0.2)
    assert len(held) == 10
    assert sorted(kept + held) == list(range(50))
    assert not {position // 5 for position in kept} & {position // 5 for position in held}


@pytest.mark.parametrize(
    "pattern", ["{}{}", "{}{}_left", "img ({}{})", "{}{}_cam0", "2024-05-01-12-{}-{}"]
)
def test_of_one_recording_the_end_is_held_out_after_a_gap(pattern):
    numbers = {pattern.format(*divmod(number, 10)): number for number in range(100)}
    names = sorted(numbers, reverse=True)
    kept, held = ({numbers[names[position]] for position in part} for part in held_out(names, 0.2))
    assert (kept, held) == (set(range(76)), set(range(80, 100)))
    assert held_out(["a1", "a2"], 0.2) == ([0], [1])


def test_the_verdict():
    def verdict(*errors):
        rows = zip(("IP-Basic", "one", "two"), errors, strict=True)
        return choose_stage({title: {"rmse": x, "mae": x, "frames": 20} for title, x in rows})

    assert verdict(3, 2, 1)[0] == "two"
    assert "helped" in verdict(3, 2, 1)[1]
    assert 'worse than "IP-Basic"' in verdict(1, 3, 2)[1]
    assert verdict(3, 1, 2)[0] == "one"


def test_a_harmful_adaptation_is_told_and_not_handed_over(tmp_path):
    config = quick_config(**{"data.holdout": 0.25, "stage2.optimizer.learning_rate": 3.0})
    run = dcjax.train(config, tmp_path)
    assert "made the model worse" in run.verdict
    assert "made the model worse" in (tmp_path / "report.html").read_text()
    assert run.proxy["After Stage II"]["rmse"] > run.proxy["After Stage I"]["rmse"]
    assert weights(tmp_path) == (tmp_path / "stages/stage1/weights.safetensors").read_bytes()
    assert dcjax.train(config, tmp_path).model.origin["stage"] == "stage1"
