"""Projection, and the check that refuses a rig which cannot be right."""

import dataclasses
import json

import cv2
import numpy as np
import pytest
from helpers import STORED

import dcjax
from dcjax import InputError
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.geometry.projection import lift, pinhole
from dcjax.geometry.rig_check import Declared
from dcjax.io.rig_file import read_rig

SIZE = 120, 160
CAMERA = pinhole(SIZE, 150.0)
UPRIGHT = np.array([[0, -1, 0, 0.06], [0, 0, -1, -0.25], [1, 0, 0, -0.12], [0, 0, 0, 1]])
_AZIMUTH, _ELEVATION = np.radians(np.mgrid[0:360:2, -15:16:2]).reshape(2, -1)
SCAN = 15 * np.c_[np.cos(_AZIMUTH), np.sin(_AZIMUTH), np.tan(_ELEVATION)]


def turn(*degrees):
    matrix = np.eye(4)
    matrix[:3, :3] = cv2.Rodrigues(np.radians(degrees))[0]
    return matrix


def shifted(*shift):
    return np.c_[UPRIGHT[:, :3], (*shift, 1)]


def test_rigs_pass_and_their_inverses_are_refused_unless_they_look_the_same(rng):
    for yaw in range(0, 360, 10):
        transform = turn(*rng.uniform(-2, 2, 3)) @ UPRIGHT @ turn(0, 0, -yaw)
        assert np.count_nonzero(dcjax.project(SCAN, CAMERA, transform, SIZE)) > 300
        if abs(yaw - 270) >= 20:  # At 270 degrees, the rotation is its own inverse.
            with pytest.raises(InputError, match="seems to be inverted"):
                dcjax.project(SCAN, CAMERA, np.linalg.inv(transform), SIZE)


@pytest.mark.parametrize(
    ("change", "cause", "declared"),
    [
        ({"lidar_to_camera": UPRIGHT @ turn(180, 0, 0)}, "180 degrees", {"lidar_tilt": 180}),
        ({"lidar_to_camera": UPRIGHT @ turn(90, 0, 0)}, "--lidar-tilt", {"lidar_tilt": 90}),
        ({"lidar_to_camera": UPRIGHT @ turn(45, 0, 0)}, "45 degrees", {"lidar_tilt": 40}),
        ({"lidar_to_camera": UPRIGHT * [1, -1, 1, 1]}, "mirrored", {"left_handed": True}),
        ({"lidar_to_camera": shifted(0, 0, -5)}, "5 m apart.*centimetres", {"lidar_distance": 5}),
        ({"lidar_to_camera": shifted(0, 0, 12)}, "12 m apart", {"lidar_distance": 12}),
        ({"lidar_to_camera": shifted(0, 0, 3), "points": SCAN / 8}, "nine", {"lidar_distance": 3}),
        ({"points": SCAN * 100}, "median range is 15.. m", {"scene_distance": 1500}),
        ({"points": SCAN / 1000, "lidar_to_camera": shifted(0, 0, 0)}, "all", {"min_range": 0}),
        ({"size": (60, 80)}, "for about 159x119", {"off_centre": True}),
        ({"size": (150, 200)}, "far from the centre", {"off_centre": True}),
        ({"lidar_to_camera": np.eye(4)}, "camera_link.*optical frame", None),
        ({"lidar_to_camera": np.eye(4), "points": SCAN[:64]}, "camera_link", None),
        ({"lidar_to_camera": turn(0, 0, 90)}, "camera_link", None),
        ({"lidar_to_camera": UPRIGHT.T}, "transposed", None),
        ({"lidar_to_camera": UPRIGHT * [2, 1, 1, 1]}, "not a rotation", None),
        ({"intrinsics": CAMERA.T}, "transposed", None),
        ({"intrinsics": pinhole(SIZE, 4.2)}, "must be in pixels", None),
        ({"left_handed": True}, "does not mirror", None),
        ({"lidar_tilt": 180}, "not about 180", None),
    ],
)
def test_a_wrong_rig_is_refused_and_an_unusual_one_can_be_declared(change, cause, declared):
    rig = {"points": SCAN, "intrinsics": CAMERA, "lidar_to_camera": UPRIGHT, "size": SIZE} | change
    with pytest.raises(InputError, match=cause):
        dcjax.project(**rig)
    if declared:
        assert dcjax.project(**rig, **declared).any()


def test_points_that_are_in_the_cameras_axes_pass():
    points = SCAN @ UPRIGHT[:3, :3].T + UPRIGHT[:3, 3]
    expected = dcjax.project(SCAN, CAMERA, UPRIGHT, SIZE)
    np.testing.assert_allclose(dcjax.project(points, CAMERA, np.eye(4), SIZE), expected)


def test_a_crop_of_the_sky_passes_only_if_the_calibration_states_its_size():
    cropped = Calibration(CAMERA, UPRIGHT)
    with pytest.raises(InputError, match="far from the centre"):
        cropped.undistorted((90, 160))
    assert dataclasses.replace(cropped, size=(90, 160)).project(SCAN)[0].any()


def test_returns_from_the_housing_are_left_out_and_counted(capsys):
    points, transform = np.r_[SCAN, SCAN[:500] * 0.04 / 15], shifted(0, -0.05, 0.35)
    clean = dcjax.project(SCAN, CAMERA, transform, SIZE)
    np.testing.assert_array_equal(dcjax.project(points, CAMERA, transform, SIZE), clean)
    assert capsys.readouterr().err.count("500 points nearer than 0.3 m") == 1
    spoilt = dcjax.project(points, CAMERA, transform, SIZE, min_range=0)
    assert spoilt[spoilt > 0].min() < 0.4


@pytest.mark.parametrize(
    ("calibration", "scan", "expected"),
    [
        ("inverted/right.json", "scan.npy", 1260),
        ("inverted/calibration.json", "scan.npy", "inverted"),
        ("inverted/body_axes.json", "scan.npy", "camera_link"),
        ("half_size/right.json", "scan.npy", 771),
        ("half_size/calibration.json", "scan.npy", "principal point"),
        ("distortion/shift_cm.yaml", "0001.npy", "centimetres"),
        ("float64_bin/calibration.json", "scan.bin", 772),
        ("housing/calibration.json", "scan.npy", 810),
        ("left_handed/calibration.json", "scan.ply", "mirrored"),
    ],
)
def test_the_cases(calibration, scan, expected, shared):
    path = shared / "cases" / calibration
    points = dcjax.read_points(path.with_name(scan), "x:f8,y:f8,z:f8,i:f8")
    size = (240, 320) if "half" in calibration else (480, 640)

    def count():
        return np.count_nonzero(dcjax.read_calibration(path).undistorted(size).project(points)[0])

    if isinstance(expected, int):
        assert count() == expected
    else:
        with pytest.raises(InputError, match=f"{path.name}.*{expected}"):
            count()


RELLIS = "rigs/rellis3d/camera_info.txt rigs/rellis3d/transforms.yaml"
SUSTECH = "rigs/sustech/lidar/000965.pcd", (1536, 2048), {}


@pytest.mark.parametrize(
    ("files", "scan", "size", "statements"),
    [
        ("kitti/2011_09_26", "recording/points/0000000003.bin", (375, 1242), {}),
        ("kitti/2011_09_26", "recording/points/0000000008.bin", (512, 1392), {"image_type": "raw"}),
        (RELLIS, "rigs/rellis3d/000104.bin", (1200, 1920), {}),
        (
            f"{RELLIS} rigs/rellis3d/vel2os1.yaml",
            "rigs/rellis3d/vel000104.bin",
            (1200, 1920),
            {"lidar": "vel"},
        ),
        *(
            (f"rigs/sustech/calib/camera/{name}.json", *SUSTECH)
            for name in ("front", "left", "right")
        ),
    ],
)
def test_real_rigs_pass_and_are_refused_when_inverted(files, scan, size, statements, shared):
    paths = [shared / "data" / name for name in files.split()]
    rig = dcjax.read_calibration(paths, **statements).undistorted(size, width=400)
    points = dcjax.read_points(shared / "data" / scan)
    assert np.count_nonzero(rig.project(points)[0]) > 1000
    inverse = np.linalg.inv(rig.lidar_to_camera)
    if "front" in files:  # Nothing can tell: this rotation is its own inverse, to a few degrees.
        np.testing.assert_allclose(inverse[:3, :3], rig.lidar_to_camera[:3, :3], atol=0.04)
    else:
        with pytest.raises(InputError, match="seems to be inverted"):
            dataclasses.replace(rig, lidar_to_camera=inverse).project(points)


def test_a_rig_json_of_version_1_opens_even_if_the_check_would_refuse_it(tmp_path):
    record = json.loads((STORED / "pack/rig.json").read_text())
    record["lidar_to_camera"] = np.linalg.inv(shifted(5, -8, -12)).tolist()
    record["intrinsics"][0][2] = 64.0
    (tmp_path / "rig.json").write_text(json.dumps(record))
    found = read_rig(tmp_path).calibration
    assert found.lidar_to_camera.tolist() == record["lidar_to_camera"]
    assert (found.intrinsics.tolist(), found.declared) == (record["intrinsics"], Declared())


def test_a_rig_json_of_version_2_keeps_what_was_declared(tmp_path):
    rig = read_rig(STORED / "rig_2")
    assert rig.calibration.declared == Declared(180, 5, 200, left_handed=True, off_centre=True)
    assert (rig.encoding, rig.lidar.elevations.tolist()) == ("kitti", [-10, 0, 5])
    assert rig.calibration.project(SCAN)[0].any()
    (tmp_path / "rig.json").write_bytes(rig.encode())
    assert read_rig(tmp_path).calibration.declared == rig.calibration.declared


def test_lifting_undoes_a_projection_with_skew():
    skewed = CAMERA + np.array([[0, 1.4, 0], [0, 0, 0], [0, 0, 0]])
    depth = np.zeros(SIZE, np.float32)
    depth[5, 7] = 4
    np.testing.assert_allclose(skewed @ lift(depth, skewed)[0], (28, 20, 4))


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
    intrinsics[0, 1] = 1.9
    bent = lens.projectPoints(point, np.zeros(3), np.zeros(3), np.eye(3), np.array(distortion))[0]
    spot = intrinsics[:2] @ (*bent.ravel(), 1)
    distance = np.indices((320, 200)).T - spot
    image = np.float32(np.exp(-(distance**2).sum(-1) / 8))

    camera = Calibration(intrinsics, np.eye(4), distortion, fisheye)
    moments = cv2.moments(camera.rectify(image, width))
    u, v, z = camera.undistorted((200, 320), width).intrinsics @ point.ravel()
    middle = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    assert middle == pytest.approx((u / z, v / z), abs=0.2)


def test_the_commands_flags_reach_the_check(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((*SIZE, 3), np.uint8))
    np.r_[SCAN, SCAN[:9] * 0.01].tofile(tmp_path / "a.bin")
    np.savetxt(tmp_path / "camera.txt", CAMERA)
    np.savetxt(tmp_path / "transform.txt", np.linalg.inv(UPRIGHT @ turn(180, 0, 0)))
    command = ["project", tmp_path / "a.png", tmp_path / "a.bin", "--out", tmp_path / "out"]
    command += [f"--calibration={tmp_path / name}.txt" for name in ("camera", "transform")]
    for flag in "--direction=camera_to_lidar", "--columns=x:f8,y:f8,z:f8", "--lidar-tilt=180":
        with pytest.raises(SystemExit, match=flag.split("=")[0][2:]):
            cli(*command)
        command.append(flag)
    assert f"9 points nearer than {MIN_RANGE} m" in cli(*command)
    assert read_rig(tmp_path / "out").calibration.declared == Declared(lidar_tilt=180)
