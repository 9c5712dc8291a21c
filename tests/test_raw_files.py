"""Point clouds, calibration files and timestamps, as tools write them and people type them."""

import json

import cv2
import numpy as np
import pypcd4
import pytest
import trimesh

import dcjax
from dcjax import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.projection import pinhole
from dcjax.io.points import encode_ply

POINTS = np.float32([(1.5, -2, 0.25), (30, 4, -1), (7, 8, 9)])
LOST = np.float32([(0, 0, 0), (np.nan, 1, 1)])
PCD = "# PCD\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nHEIGHT 1\n"
PCD += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3\nDATA ascii\n1.5 -2 0.25\n30 4 -1\n7 8 9\n"
PLY = "ply\nformat ascii 1.0\ncomment TextureFile no.png\nelement vertex 3\nproperty double x\n"
PLY += "property double y\nproperty double z\nend_header\n1.5 -2 0.25\n30 4 -1\n7 8 9\n"


def write_clouds(folder):
    rows = np.r_[LOST, POINTS]
    wide = np.c_[rows, np.ones((5, 2), np.float32)]
    wide.tofile(folder / "five.pcd.BIN")
    np.save(folder / "plain.npy", np.float64(wide))
    np.save(folder / "organised.npy", rows[None])
    np.save(folder / "named.npy", np.rec.fromarrays([rows[:, 0], *rows.T], names="i,X,Y,Z"))
    cloud = pypcd4.PointCloud.from_points(np.roll(wide, 2, 1), ("t", "i", *"xyz"), [np.float32] * 5)
    for encoding in ("ascii", "binary", "binary_compressed"):
        cloud.save(folder / f"{encoding}.pcd", pypcd4.Encoding(encoding))
    (folder / "open3d.pcd").write_text(PCD.replace("\n", " \r\n").replace("30 4", "30\t 4"))
    header = (
        PCD.split("ascii")[0].replace("x y z", "Intensity_(raw) x y z").replace("4 4 4", "4 4 4 4")
    )
    header = header.replace("F F F", "F F F F").replace("1 1 1", "1 1 1 1") + "binary\n"
    (folder / "scalar.pcd").write_bytes(header.encode() + np.c_[POINTS[:, :1], POINTS].tobytes())
    more = b"element face 0\nelement camera 1\nproperty float view_px\nend_header"
    (folder / "pcl.ply").write_bytes(
        encode_ply(POINTS, np.uint8(POINTS)).replace(b"end_header", more) + bytes(4)
    )
    (folder / "text.ply").write_text(PLY)
    (folder / "windows.ply").write_text(PLY.replace("\n", "\r\n"))
    trimesh.PointCloud(POINTS).export(folder / "binary.ply")
    (folder / "ours.ply").write_bytes(encode_ply(POINTS, np.uint8(np.eye(3) * 200)))
    return sorted(folder.iterdir())


def test_every_format_gives_the_same_points(tmp_path):
    for path in write_clouds(tmp_path):
        points = dcjax.read_points(path, columns=5)
        assert points.dtype == np.float32
        np.testing.assert_array_equal(points, POINTS, err_msg=path.name)
    assert (trimesh.load(tmp_path / "ours.ply").colors[:, :3] == np.eye(3) * 200).all()


def test_random_clouds_round_trip_and_damaged_ones_never_crash(tmp_path, rng):
    for count in rng.integers(1, 200, 10):
        points = np.float32(rng.normal(0, 30, (count, 3)))
        (path := tmp_path / "random.ply").write_bytes(encode_ply(points, np.uint8(points > 0)))
        np.testing.assert_array_equal(dcjax.read_points(path), points)
    refused = 0
    for path in write_clouds(tmp_path):
        whole = np.fromfile(path, np.uint8)
        for place in rng.integers(min(len(whole), 200), size=20):
            np.where(np.arange(len(whole)) == place, np.uint8(rng.integers(128)), whole).tofile(
                path
            )
            try:
                assert np.isfinite(dcjax.read_points(path, 5)).all()
            except InputError:
                refused += 1
    assert refused > 100


def test_random_calibrations_and_times_read_back(tmp_path, rng):
    for _ in range(30):
        transform = np.c_[cv2.Rodrigues(rng.normal(size=3))[0], rng.normal(size=3)]
        intrinsics, form = rng.uniform(100, 2000, 4), rng.choice(["{:.12g}", "{:+.12E}", "{:.12f}"])
        lines = {"intrinsics": intrinsics, "lidar_to_camera": transform.ravel()}
        gap = rng.choice([" ", ", ", ",", "\t"])
        text = "".join(f"{k}: {gap.join(map(form.format, v))}\n" for k, v in lines.items())
        (tmp_path / "c.yaml").write_text(text)
        found = dcjax.read_calibration(tmp_path / "c.yaml")
        np.testing.assert_allclose(found.lidar_to_camera[:3], transform, atol=1e-9)
        np.testing.assert_allclose(found.intrinsics.flat[[0, 4, 2, 5]], intrinsics)


def test_cut_off_clouds_are_named(tmp_path):
    for path in write_clouds(tmp_path):
        content = path.read_bytes()
        for length in (30, len(content) - 7, len(content) // 2 + 1):
            path.write_bytes(content[:length])
            if path.name == "ascii.pcd" and length > len(content) - 10:
                continue  # Only zeros after a decimal point are gone.
            with pytest.raises(InputError, match=path.name):
                dcjax.read_points(path, columns=5)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.bin", "x" * 20, "4 columns"),
        ("a.e57", "x", "point clouds are"),
        ("a.pcd", PCD.replace("POINTS 3", "POINTS 99999999999"), "the limit is"),
        ("a.ply", PLY.replace("vertex 3", "vertex 99999999999"), "the limit is"),
        ("a.pcd", PCD.replace("x y z", "a b c"), "no fields x, y and z"),
        ("a.pcd", "", "no PCD header"),
    ],
)
def test_bad_clouds(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        dcjax.read_points(tmp_path / name)


CLEAN = """width: 1920
height: 1200
intrinsics: [[1400.5, 0, 960], [0, 1401, 600], [0, 0, 1]]
distortion: [-0.25, 0.08, 0.001, 0, 0]
lidar_to_camera: [[0, -1, 0, 0.2], [0, 0, -1, -0.3], [1, 0, 0, -0.4], [0, 0, 0, 1]]
"""
MATRIX = "[[1400.5, 0, 960], [0, 1401, 600], [0, 0, 1]]"
AS_JSON = {k: json.loads(v) for k, v in (line.split(": ") for line in CLEAN.splitlines())}
TYPED = {
    "clean": CLEAN,
    "json": json.dumps(AS_JSON, indent="\t"),
    "compact json": json.dumps(AS_JSON, separators=(",", ":")),
    "notepad": "\ufeff" + CLEAN.replace("\n", "  \r\n\r\n").rstrip(),
    "comments": "# Caméra avant\n---\n" + CLEAN.replace("1200", "1200  # px"),
    "capitals": CLEAN.replace("width", "Width").replace("intrinsics:", "INTRINSICS :"),
    "exponents": CLEAN.replace("0.001", "1e-3")
    .replace("1400.5", "+1.4005E+03")
    .replace("0.2]", ".2]"),
    "flat": CLEAN.replace("], [", ", ").replace("[[", "[").replace("]]", ",]"),
    "blanks": CLEAN.replace("[", "").replace("]", "").replace(", ", "\t"),
    "numpy": CLEAN.replace(
        MATRIX, "[[1400.5    0.  960. ]\n  [   0.  1401.  600. ]\n  [0. 0. 1.]]"
    ),
    "matlab": CLEAN.replace(MATRIX, "[1400.5 0 960; 0 1401 600; 0 0 1]"),
    "rows": CLEAN.replace(MATRIX, "\n- [1400.5, 0, 960]\n- [0, 1401, 600]\n- [0, 0, 1]"),
    "four numbers": CLEAN.replace(MATRIX, "[1400.5, 1401, 960, 600]"),
    "three rows": CLEAN.replace(", [0, 0, 0, 1]", ""),
    "pasted": CLEAN.replace("-", "\u2212").replace(": ", ":\xa0"),
    "quoted": CLEAN.replace("1920", '"1920"').replace("1200", "1200.0") + "model: Plumb_Bob",
    "opencv": "%YAML:1.0\n---\n"
    + CLEAN.replace(MATRIX, f"!!opencv-matrix\n  rows: 3\n  cols: 3\n  dt: d\n  data: {MATRIX}"),
    "inverse": CLEAN.split("lidar")[0] + "camera_to_lidar: 0 0 1 0.4  -1 0 0 0.2  0 -1 0 -0.3",
}


@pytest.mark.parametrize("way", TYPED)
def test_typed_calibrations_read_the_same(way, tmp_path):
    (tmp_path / "c.yaml").write_bytes(TYPED[way].encode())
    found = dcjax.read_calibration(tmp_path / "c.yaml")
    np.testing.assert_array_equal(found.intrinsics, AS_JSON["intrinsics"])
    np.testing.assert_allclose(found.lidar_to_camera, AS_JSON["lidar_to_camera"], atol=1e-12)
    assert (list(found.distortion), found.size) == (AS_JSON["distortion"], (1200, 1920))
    assert not found.fisheye


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1400.5", "1400,5", "line 3: intrinsics .*not 0,5"),
        ("-0.25, 0.08, 0.001", "-0,25, 0,08, 0,001", "line 4: distortion .*not 0,5"),
        ("-0.25, 0.08, 0.001, 0, 0", "-0,25, 0, 0, 0", "line 4: distortion .*not 0,5"),
        (MATRIX, "[[1400.5, 0, 0], [0, 1401, 0], [960, 600, 1]]", "transposed"),
        ("0.2], [0, 0, -1, -0.3]", "200], [0, 0, -1, -300]", "give metres"),
        ("[0, -1, 0, 0.2]", "[0, 1, 0, 0.2]", "rotation"),
        ("[0, 0, 0, 1]", "[0.2, 0, 0, 1]", "transposed"),
        ("width", "p2: 0\nwidth", "p2 is unknown"),
        ("distortion", "distorsion", "use distortion"),
        ("height: 1200", "width: 1200", "line 2: width is given twice"),
        ("height: 1200", "", "has no height"),
        ("0.08", "nan", "finite"),
        ("0.08", "k2", "must be numbers"),
        ("[0, 0, 1]]", "[0, 0, 1]", "line"),
        ("width", "model: fisheye\nwidth", "distortion needs 4"),
        (MATRIX, "&a [*a, *a]", "must be numbers"),
        (MATRIX, "[" * 5000, ""),
        (CLEAN, "", "expected lines"),
        (CLEAN, "#" * 200_000, "the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_calibration_mistakes_are_named(old, new, cause, tmp_path):
    (tmp_path / "c.yaml").write_text(CLEAN.replace(old, new))
    with pytest.raises(InputError, match=rf"c\.yaml.*{cause}"):
        dcjax.read_calibration(tmp_path / "c.yaml")


def test_a_damaged_calibration_is_read_or_refused_but_never_crashes(tmp_path, rng):
    refused = 0
    for _ in range(300):
        text = list(TYPED[rng.choice(list(TYPED))])
        for place in rng.integers(len(text), size=2):
            text[place] = rng.choice(list("[]{}:,-&*!?#'\"\n 0e\0"))
        (tmp_path / "c.yaml").write_bytes("".join(text).encode())
        try:
            assert dcjax.read_calibration(tmp_path / "c.yaml").intrinsics[0, 0] > 0
        except InputError:
            refused += 1
    assert 200 < refused < 300


def test_kittis_scan_lands_on_its_own_projection(shared, tmp_path):
    day = shared / "data/kitti/2011_09_26"
    points = dcjax.read_points(next(day.rglob("*.bin")))
    camera = dcjax.read_calibration(day)
    depth = dcjax.project(points, camera.intrinsics, camera.lidar_to_camera, camera.size)
    theirs = dcjax.read_depth(next((shared / "data/kitti/train").rglob("*.png")))
    assert np.count_nonzero(depth) == pytest.approx(19_150, abs=50)
    low = cv2.erode(np.where(theirs > 0, theirs, np.inf), np.ones((7, 7)))
    high = cv2.dilate(theirs, np.ones((7, 7)))
    assert np.mean(((low < 1.02 * depth) & (depth < 1.02 * high))[depth > 0]) > 0.97

    # The object benchmark keeps the same numbers in one file.
    entries = dict(
        line.split(": ") for path in day.glob("*.txt") for line in path.read_text().splitlines()
    )
    transform = np.c_[np.reshape(entries["R"].split(), (3, 3)), entries["T"].split()]
    text = (
        f"P2: {entries['P_rect_02']}\nP3: {entries['P_rect_03']}\nR0_rect: {entries['R_rect_00']}\n"
    )
    (tmp_path / "000005.txt").write_text(f"{text}Tr_velo_to_cam: {' '.join(transform.ravel())}\n\n")
    for path in (tmp_path / "000005.txt", day / "calib_cam_to_cam.txt"):
        np.testing.assert_allclose(
            dcjax.read_calibration(path).lidar_to_camera, camera.lidar_to_camera
        )
    assert dcjax.read_calibration(day, camera=3).mount[0] == pytest.approx(-0.47, abs=0.01)


def test_a_wrong_count_of_columns_that_fits_the_size_is_noticed(shared, tmp_path):
    scan = np.fromfile(next(shared.glob("data/kitti/**/*.bin")), np.float32).reshape(-1, 4)[
        :120_000
    ]
    for columns, wrong in ((3, 4), (4, 5), (4, 3), (5, 4), (6, 4)):
        np.c_[scan, 0 * scan][:, :columns].tofile(tmp_path / "a.bin")
        assert len(dcjax.read_points(tmp_path / "a.bin", columns)) == 120_000
        with pytest.raises(InputError, match=f"seems to have {columns} columns"):
            dcjax.read_points(tmp_path / "a.bin", wrong)


@pytest.mark.parametrize("order", [1, -1])
def test_projection(order):
    points = [(0, 0, 5), (0, 0, 20), (0.1, 0, -3), (3, 0, 4), (np.nan, 0, 1), (np.inf, 0, 1)]
    depth = dcjax.project(points[::order], pinhole((9, 9), 4.0), np.eye(4), (9, 9))
    assert {tuple(at): depth[tuple(at)] for at in np.argwhere(depth)} == {(4, 4): 5, (4, 7): 4}


def test_no_point_in_the_image_is_an_error_and_no_point_at_all_is_not():
    with pytest.raises(InputError, match=r"inverted.*units"):
        dcjax.project([(0, 0, -5)], pinhole((9, 9), 4.0), np.eye(4), (9, 9))
    assert not dcjax.project(np.empty((0, 3)), pinhole((9, 9), 4.0), np.eye(4), (9, 9)).any()


@pytest.mark.parametrize(("fisheye", "width"), [(False, 0), (False, 160), (True, 160)])
def test_a_spot_in_a_distorted_image_ends_up_under_its_point(fisheye, width):
    intrinsics, point = pinhole((200, 320), 200.0), np.array([[[3.0, -1.5, 5.0]]])
    distortion, lens = (-0.3, 0.1, 0.001, 0.002), cv2.fisheye if fisheye else cv2
    spot = lens.projectPoints(point, np.zeros(3), np.zeros(3), intrinsics, np.array(distortion))[0]
    distance = np.indices((320, 200)).T - spot.ravel()
    image = np.float32(np.exp(-(distance**2).sum(-1) / 8))

    camera = Calibration(intrinsics, np.eye(4), distortion, fisheye)
    moments = cv2.moments(camera.rectify(image, width))
    u, v, z = camera.undistorted((200, 320), width).intrinsics @ point.ravel()
    middle = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert middle == pytest.approx((u / z, v / z), abs=0.2)
