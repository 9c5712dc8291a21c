"""Times in file names, and pairing."""

import pytest

from dcjax import InputError
from dcjax.recordings.folders import read_folders
from dcjax.recordings.name_times import times_in_names
from dcjax.recordings.pairing import pair_by_name, pair_by_time

EPOCH = 1_700_000_000


def milliseconds(names, unit=""):
    times, _ = times_in_names([f"{name}.png" for name in names.format(t=EPOCH).split()], unit)
    return [time % 10**11 / 1e6 for time in times]  # Within 100 s.


@pytest.mark.parametrize(
    ("names", "unit", "expected"),
    [
        ("{t}.6125 cam0_{t}612500 {t}612500000 {t}613 {t}", "", [612.5, 612.5, 612.5, 613, 0]),
        ("n015-2018-07-24-11-22-45+0800__LIDAR_TOP__{t}612500.pcd", "", [612.5]),
        ("{t}.050000000 {t}.550000000", "", [50, 550]),
        ("{t}.55000000 {t}.154000000", "", [55, 154]),
        ("{t}_55000000 {t}_154000000", "", [55, 154]),
        ("{t}.50 {t}.150", "", [50, 150]),
        ("{t}.05 {t}.1 {t}.125", "", [50, 100, 125]),
        ("{t}.55123456 {t}.154123457", "ns", [55.123456, 154.123457]),
        ("{t}.5 {t}.625", "s", [500, 625]),
        ("frame000000-{t}_110 frame000001-{t}_210", "", [110, 210]),
        ("2024-03-05-10-20-00-110 2024-03-05T10-20-01.21", "", [110, 1210]),
        ("20240305_102000_110000 20240305102001210", "", [110, 1210]),
        ("2024030510200011", "", [110]),
        ("1500000000", "ns", [1500]),
        ("frame000001_40 frame000002_140", "ms", [40, 140]),
        ("12.55000000 12.154000000", "s", [12055, 12154]),
    ],
)
def test_times_in_names(names, unit, expected):
    assert milliseconds(names, unit) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("names", "unit", "cause"),
    [
        ("{t}.55123456 {t}.154123457", "", "several ways"),
        ("{t}.55000000", "", "several ways"),
        ("{t}_50000000", "", "several ways"),
        ("{t}_001 {t}_002 {t}_003", "", "several ways"),
        ("{t}_000010 {t}_000020 {t}_000030 {t}_000040", "", "several ways"),
        ("000010 000020", "", "give the time unit"),
        ("left", "s", "no number"),
        ("10_500 20_700", "ms", "several numbers"),
    ],
)
def test_a_time_that_could_be_misread_is_refused(names, unit, cause):
    with pytest.raises(InputError, match=cause):
        milliseconds(names, unit)


def test_random_times_read_back_however_they_are_printed(rng):
    times = (EPOCH * 10**9 + rng.integers(10**11, size=300)).tolist()
    for pattern in ("{}.{:09}", "{}.{}", "{}_{}", "{}-{:09}", "cam0_{}{:09}"):
        names = [pattern.format(*divmod(time, 10**9)) + ".pcd" for time in times]
        assert times_in_names(names)[0] == times
    floats = times_in_names([f"{time / 1e9}.png" for time in times])[0]
    assert max(abs(a - b) for a, b in zip(floats, times, strict=True)) < 1000


def folders(root, images, scans):
    for part, names, suffix in (("i", images, "png"), ("p", scans, "pcd")):
        for name in names.split():
            (root / part / name).parent.mkdir(parents=True, exist_ok=True)
            (root / part / f"{name}.{suffix}").touch()
    return root / "i", root / "p"


def test_pairing_by_time_takes_the_closest_within_each_recording(tmp_path):
    paths = folders(tmp_path, "a/0 a/33 a/66 a/100 b/0", "a/30 a/38 a/900 b/4")
    pairs = pair_by_time(read_folders(*paths, timed=True, time_unit="ms"), 0.05)
    assert [(image.name, scan.name) for image, scan in pairs] == [("a/33", "a/30"), ("b/0", "b/4")]
    with pytest.raises(InputError, match="pair them by time"):
        pair_by_name(read_folders(*paths))
    with pytest.raises(InputError, match=r"the closest are 3\.000 s apart"):
        pair_by_time(read_folders(*paths, timed=True, time_unit="s"), 0.05)


@pytest.mark.parametrize(
    ("images", "scans", "cause"),
    [
        ("2023-11-14-22-13-20", f"{EPOCH}", "time zone"),
        (f"left_{EPOCH} right_{EPOCH}", f"{EPOCH}", "one camera"),
        (f"{EPOCH}", f"top_{EPOCH} rear_{EPOCH}", "one LiDAR"),
    ],
)
def test_times_that_cannot_be_paired(images, scans, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        pair_by_time(read_folders(*folders(tmp_path, images, scans), timed=True), 0.05)
