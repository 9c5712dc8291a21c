"""From a bag to frames: formats, topics, calibration, several cameras, and motion."""

import json

import numpy as np
import pytest
from bag_writer import FORMATS, kitti_recording, records, write_bag, write_kitti_bag
from scipy.spatial.transform import Rotation

from dcjax import InputError, inspect, project_folder, read_depth
from dcjax.geometry.projection import pinhole
from dcjax.io.images import encode_png
from dcjax.io.rig_file import read_rig
from dcjax.recordings.bag import read_bag
from dcjax.workflows.frames import open_bag, read_frames
from dcjax.workflows.project import project_bag

START, MS = 1_700_000_000 * 10**9, 10**6
SIZE, FOCAL = (48, 64), 40.0
YARD = np.array([[-25, -20, 0], [30, 22, 15]])  # Two corners of a box that the rig drives in.


def rigid(position, yaw=0.0, pitch=0.0):
    turn = Rotation.from_euler("ZY", np.stack(np.broadcast_arrays(yaw, pitch), -1)).as_matrix()
    matrix = np.zeros((*turn.shape[:-2], 4, 4))
    matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = turn, position, 1
    return matrix


def moved(matrix, points):
    return np.einsum("...ij,...j->...i", matrix[..., :3, :3], points) + matrix[..., :3, 3]


OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
LIDAR = rigid((0.8, 0, 1.8))
CAMERAS = {"front": rigid((1.5, 0.1, 1.4)) @ OPTICAL, "left": rigid((1, 0.6, 1.4), 1.2) @ OPTICAL}


def base_pose(seconds):
    """The rig drives at 12 m/s, turns at 34 degrees a second, and rocks."""
    yaw = 0.6 * np.asarray(seconds)
    position = np.stack([20 * np.sin(yaw), 20 - 20 * np.cos(yaw), 0 * yaw], -1)
    return rigid(position, yaw, 0.02 * np.sin(6 * np.asarray(seconds)))


def spin(start):
    """One turn of a LiDAR: its points as measured, their rings and times, and their true places."""
    ring, share = np.mgrid[:8, 0:1:120j].reshape(2, -1)
    rays = rigid((0, 0, 0), -2 * np.pi * share + 0.01, np.radians(20 - 3.5 * ring))[:, :3, 0]
    poses = base_pose(start + share / 10) @ LIDAR
    directions = np.einsum("nij,nj->ni", poses[:, :3, :3], rays)
    ranges = ((YARD[:, None] - poses[:, :3, 3]) / directions).max(0).min(1)
    points = rays * ranges[:, None]
    return points, ring.astype("u2"), np.float32(share / 10), moved(poses, points)


def drive(path, form="mcap", compression="", *, cameras=("front",), poses="tf", **changes):
    """Four scans at 10 Hz, each with an image 50 ms after its stamp."""
    skip, clock = changes.get("skip", ()), changes.get("clock", 0)
    with write_bag(path, form, compression) as (new, send):

        def write(topic, time, message):
            if not any(word in topic for word in skip):
                send(topic, time, message)

        mounts = [("base", "lidar", LIDAR), *(("base", name, CAMERAS[name]) for name in cameras)]
        write("/tf_static", START, new.tf(0, *mounts))
        for tick in range(changes.get("ticks", 22)):
            now, pose = START + 20 * MS * tick, base_pose(tick / 50)
            if poses == "tf":
                jumps = "map", "odom", rigid((tick // 3, 0, 0))
                write("/tf", now, new.tf(now, ("odom", "base", pose), jumps))
            elif poses:
                write("/wheels", now, new.odometry(now, "odom", "base", pose))
        for index in range(4):
            stamp, (points, ring, time, truth) = START + 100 * MS * index, spin(index / 10)
            if (instant := changes.get("corrected_to")) is not None:
                points = moved(np.linalg.inv(base_pose(index / 10 + instant) @ LIDAR), truth)
            cloud = new.cloud(stamp + clock, "/lidar", records(points, ring=ring, time=time))
            write("/points", stamp + 100 * MS, cloud)
            for name in cameras:
                now, image = stamp + 50 * MS, np.full((*SIZE, 3), 10 * index, np.uint8)
                write(f"/rig/{name}/image_raw", stamp + 101 * MS, new.image(now, name, image))
                info = new.info(now, name, SIZE, pinhole(SIZE, FOCAL))
                write(f"/rig/{name}/camera_info", stamp + 102 * MS, info)
        changes.get("more", lambda *_: None)(new, send)
    return path


def pixel_errors(camera, index, sweeps=1):
    """How far from the truth a frame's points land, in a camera of KITTI's focal length."""
    points = camera.read(sorted(camera.pairs)[index])[1]
    found = moved(camera.calibration.lidar_to_camera, points)
    world = np.concatenate([spin((index - back) / 10)[3] for back in range(sweeps)])
    pose = base_pose(index / 10 + 0.05) @ CAMERAS[camera.name or "front"]
    truth = moved(np.linalg.inv(pose), world)
    seen = np.abs(truth[:, :2]).max(1) < truth[:, 2]
    assert seen.sum() > 100
    return 720 * np.linalg.norm((found / found[:, 2:] - truth / truth[:, 2:])[seen], axis=1)


def contents(folder):
    files = (path for part in ("rgb", "sparse") for path in sorted((folder / part).iterdir()))
    return [path.read_bytes() for path in files]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A whole bag's frames."""
    root = tmp_path_factory.mktemp("plain")
    assert project_bag(drive(root / "bag"), root / "out") == (4, [])
    return root / "out"


@pytest.mark.parametrize("poses", ["tf", "odometry"])
def test_corrected_points_land_within_a_pixel(tmp_path, poses):
    bag = drive(tmp_path / "bag", poses=poses, cameras=CAMERAS)
    for camera in open_bag(bag):
        assert max(pixel_errors(camera, index).max() for index in range(4)) < 1
    for camera in open_bag(bag, sweeps=3):
        assert pixel_errors(camera, 3, sweeps=3).max() < 1
    for motion in ("off", "scans"):
        assert pixel_errors(open_bag(bag, motion=motion)[0], 1).max() > 20


def test_the_written_depth_is_that_of_the_exposure(plain):
    sparse = read_depth(plain / "sparse/1700000000.200000000.png", "kitti")
    truth = moved(np.linalg.inv(base_pose(0.25) @ CAMERAS["front"]), spin(0.2)[3])
    truth = truth[truth[:, 2] > 0]
    pixels = (truth / truth[:, 2:] @ pinhole(SIZE, FOCAL).T)[:, 1::-1]
    assert np.count_nonzero(sparse) > 100
    for pixel in np.argwhere(sparse):
        near = np.abs(pixels - pixel).max(1) < 0.55
        assert np.abs(truth[near, 2] - sparse[*pixel]).min() < 0.01


@pytest.mark.parametrize("instant", [0, 0.1])
def test_scans_that_are_corrected_already_are_not_corrected_twice(tmp_path, capsys, instant):
    bag = drive(tmp_path / "bag", corrected_to=instant)
    assert pixel_errors(*open_bag(bag), 2).max() < 1
    assert "corrected for motion already" in capsys.readouterr().err
    assert pixel_errors(*open_bag(bag, motion="points"), 2).max() > 10


def test_without_poses_the_error_is_told(tmp_path, capsys):
    bag = drive(tmp_path / "bag", poses=None)
    open_bag(bag)
    assert "up to 50 ms from their image, which is 0.50 m at 10 m/s" in capsys.readouterr().err
    with pytest.raises(InputError, match="needs poses"):
        open_bag(bag, sweeps=2)
    (camera,) = open_bag(bag, sweeps=2, motion="off")
    assert [len(camera.read(name)[1]) for name in sorted(camera.pairs)] == [960, *[1920] * 3]


def test_frames_beyond_the_poses_are_counted(tmp_path, capsys):
    assert project_bag(drive(tmp_path / "bag", ticks=10), tmp_path / "out") == (4, [])
    assert "do not cover 1 frame(s), such as 1700000000.3" in capsys.readouterr().err


def test_a_camera_on_a_moving_mount_and_points_in_the_fixed_frame(tmp_path):
    def registered(new, write):
        for index in range(4):
            stamp = START + 100 * MS * index
            write("/cloud", stamp, new.cloud(stamp, "odom", records(spin(index / 10)[3])))

    (camera,) = open_bag(drive(tmp_path / "bag", skip=["/points"], more=registered), sweeps=2)
    assert pixel_errors(camera, 3, sweeps=2).max() < 1


@pytest.mark.parametrize("whose", ["lidar", "camera"])
def test_files_with_a_trajectory_give_the_bags_frames(tmp_path, plain, whose):
    for part in ("images", "points"):
        (tmp_path / part).mkdir()
    for index in range(4):
        stamp, (points, ring, time, _) = START + 100 * MS * index, spin(index / 10)
        np.save(tmp_path / f"points/{stamp}.npy", records(points, ring=ring, time=time))
        image = encode_png(np.full((*SIZE, 3), 10 * index, np.uint8))
        (tmp_path / f"images/{stamp + 50 * MS}.png").write_bytes(image)
    lines = ["# timestamp tx ty tz qx qy qz qw"]
    for tick in range(22):
        pose = base_pose(tick / 50) @ (LIDAR if whose == "lidar" else CAMERAS["front"])
        values = *pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat()
        lines.append(f"1700000000.{2 * tick:02d} {' '.join(map(str, values))}")
    (poses := tmp_path / "poses.txt").write_text("\r\n".join(lines))
    paths = tmp_path / "images", tmp_path / "points", plain / "rig.json", tmp_path / "out"
    project_folder(*paths, pair="time", poses=poses, poses_of=whose)
    pairs = zip(*(sorted(x.glob("sparse/*")) for x in (plain, tmp_path / "out")), strict=True)
    for pair in pairs:
        first, second = (read_depth(path, "kitti") for path in pair)
        assert (np.abs(first - second) > 0.01).sum() <= 4 < np.count_nonzero(first)
    poses.write_text("\n".join(lines).replace("1700000000", "12"))
    with pytest.raises(InputError, match="no pose at the time of any scan"):
        project_folder(*paths, pair="time", poses=poses)
    poses.write_text("1 0 0 0 0 1 0 0 0 0 1 0")
    with pytest.raises(InputError, match=r"poses\.txt, line 1: expected a time"):
        project_folder(*paths, pair="time", poses=poses)


@pytest.mark.parametrize(
    ("form", "compression"),
    [
        *(("ros1", each) for each in ("", "lz4", "bz2")),
        *(("sqlite3", each) for each in ("", "message", "file")),
        ("mcap", "storage"),
    ],
)
def test_every_container_gives_the_same_frames(tmp_path, plain, capsys, form, compression):
    bag = drive(tmp_path / ("a.bag" if form == "ros1" else "a"), form, compression)
    if compression == "message":
        (bag / "metadata.yaml").unlink()
    project_bag(bag, tmp_path / "out", overlays=0)
    assert contents(tmp_path / "out") == contents(plain)
    assert "damaged" not in capsys.readouterr().err


@pytest.mark.parametrize("form", FORMATS)
def test_a_bag_that_is_cut_off_gives_what_is_whole(tmp_path, plain, cli, form):
    def padding(new, write):  # So that the frames are in a chunk that has been closed.
        for tick in range(3):
            write("/noise", START + 10**9 + tick, new.compressed(tick, "", bytes(2**20), "raw"))

    bag = drive(tmp_path / ("a.bag" if form == "ros1" else "a"), form, more=padding)
    (file,) = [bag] if form == "ros1" else bag.glob("a.*")
    file.write_bytes(file.read_bytes()[: 5 * 2**19])
    printed = cli("project", bag, "--out", tmp_path / "out")
    assert f"{file} is cut off or damaged" in printed
    assert contents(tmp_path / "out") == contents(plain)
    with pytest.raises(SystemExit):
        cli("inspect", bag)
    file.write_bytes(file.read_bytes()[:40])
    with pytest.raises(InputError, match="holds no message"):
        read_bag(bag)


def test_a_damaged_chunk_or_message_spoils_nothing_else(tmp_path, plain):
    def broken(new, write):
        for tick in range(2):
            write("/noise", START + 10**9, new.compressed(tick, "", b"mark" * 2**18, "raw"))
        stamp, image = START + 2 * 10**9, np.zeros((*SIZE, 3), np.uint8)
        (message := new.image(stamp, "front", image)).height += 1
        write("/rig/front/image_raw", stamp, message)
        write("/points", stamp, new.cloud(stamp, "lidar", records(spin(0)[0])))

    content = (bag := drive(tmp_path / "a.bag", "ros1", "lz4", more=broken)).read_bytes()
    second = content.index(b"\x04\x22\x4d\x18", content.index(b"\x04\x22\x4d\x18") + 1)
    bag.write_bytes(content[:second] + bytes(4) + content[second + 4 :])
    assert "has damaged parts" in read_bag(bag).faults[0]
    done, (failure,) = project_bag(bag, tmp_path / "out")
    assert (done, contents(tmp_path / "out")) == (4, contents(plain))
    assert "/rig/front/image_raw at 1700000002.000000000: its 9,216 bytes do not fit" in failure


def test_several_cameras_get_a_folder_each(tmp_path, plain, cli):
    bag, out = drive(tmp_path / "bag", cameras=CAMERAS), tmp_path / "out"
    assert "8 frame(s)" in cli("project", bag, "--out", out)
    assert contents(out / "front") == contents(plain)
    names = [sorted(path.name for path in out.glob(f"{name}/rgb/*")) for name in CAMERAS]
    assert names[0] == names[1]
    transform = read_rig(out / "left").calibration.lidar_to_camera
    np.testing.assert_allclose(CAMERAS["left"] @ transform, LIDAR, atol=1e-9)
    assert "were done already" in cli("project", bag, "--out", out)
    assert inspect(out)["cameras"]["left"]["frames"] == 4
    streamed = [*read_frames(open_bag(bag), [])]
    assert [(x.camera, x.frame_id, x.stamp) for x in streamed[2:4]] == [
        (name, name, START + 150 * MS) for name in CAMERAS
    ]
    written = read_depth(out / f"left/sparse/{streamed[3].frame.name}.png", "kitti")
    np.testing.assert_allclose(streamed[3].frame.sparse, written, atol=1 / 256)
    with pytest.raises(InputError, match="has a folder for each of the cameras"):
        project_bag(bag, out, image_topics=["/rig/left/image_raw"])
    with pytest.raises(InputError, match="frames of a single camera"):
        project_bag(bag, plain)
    with pytest.raises(InputError, match="--calibration front="):
        project_bag(bag, out, calibration=plain / "rig.json")


def test_ambiguous_topics_are_listed_with_their_flag(tmp_path, plain, cli):
    def more(new, write):
        write("/other", START, new.cloud(START, "lidar", records(np.ones((1, 3)))))
        write("/rig/front/image_rect", START, new.image(START, "front", np.ones((2, 2, 3), "u1")))
        write("/debug", START, new.image(START, "", np.ones((2, 2, 3), "u1")))

    bag, out = drive(tmp_path / "bag", more=more), tmp_path / "out"
    with pytest.raises(InputError, match=r"\n  --scan-topic /other\n  --scan-topic /points$"):
        project_bag(bag, out)
    with pytest.raises(InputError, match=r"\n  --image-topic /rig/front/image_raw\n.*image_rect$"):
        project_bag(bag, out, scan_topic="points")
    assert not out.exists()
    cli("project", bag, "--out", out, "--scan-topic=/points", "--image-topic=/rig/front/image_raw")
    assert contents(out) == contents(plain)
    printed = cli("inspect", bag)
    row = next(line.split() for line in printed.splitlines() if line.startswith("/points"))
    assert row[1:6] == ["sensor_msgs/PointCloud2", "4", "10.0", "cloud", "lidar"]
    assert "odom > base (moves)\n" in printed


@pytest.mark.parametrize(("lacks", "key"), [("info", "intrinsics"), ("static", "lidar_to_camera")])
def test_a_file_stands_in_for_what_the_bag_lacks(tmp_path, plain, lacks, key):
    bag = drive(tmp_path / "bag", skip=[lacks])
    with pytest.raises(InputError, match="--calibration FILE"):
        open_bag(bag)
    rig = json.loads((plain / "rig.json").read_text())
    (file := tmp_path / "part.json").write_text(json.dumps({key: rig[key]}))
    calibration = open_bag(bag, calibration=file)[0].calibration
    for name in ("intrinsics", "lidar_to_camera"):
        np.testing.assert_allclose(getattr(calibration, name), rig[name])


def test_camera_info_is_read_for_the_images_that_the_topic_names(tmp_path):
    k, p, d = pinhole((96, 128), 80), np.c_[pinhole((96, 128), 60), np.zeros(3)], (0.1, 0, 0, 0)

    def more(new, write):
        for name in ("image_rect_color", "picture"):
            image = new.image(START, "front", np.ones((*SIZE, 3), "u1"))
            write(f"/rig/front/{name}", START, image)
        for info in (np.zeros((3, 3)), k):
            lens = {"model": "equidistant", "binning": 2}
            write("/lens", START, new.info(START, "front", (96, 128), info, d, p, **lens))

    bag = drive(tmp_path / "bag", skip=["camera_info"], more=more)
    for name, focal, fisheye in [("image_raw", 40, True), ("image_rect_color", 30, False)]:
        rig = open_bag(bag, image_topics=f"/rig/front/{name}")[0].calibration
        np.testing.assert_allclose(rig.intrinsics, pinhole(SIZE, focal))
        assert (rig.size, rig.fisheye, rig.distortion) == (SIZE, fisheye, d * fisheye)
    with pytest.raises(InputError, match="state --image-type raw or rectified"):
        open_bag(bag, image_topics="/rig/front/picture")


def test_a_calibration_that_changes_is_refused_and_a_lost_file_is_told(tmp_path):
    def remount(new, write):
        write("/tf_static", START + 1, new.tf(0, ("base", "front", CAMERAS["left"])))

    def zoom(new, write):
        write("/rig/front/camera_info", START, new.info(START, "front", SIZE, pinhole(SIZE, 41)))

    for more, cause in [(remount, "has several values"), (zoom, "changes during")]:
        with pytest.raises(InputError, match=f"{cause}.*--calibration FILE"):
            open_bag(bag := drive(tmp_path / more.__name__, more=more))
    (listing := bag / "metadata.yaml").write_text(listing.read_text() + "- zoom_1.mcap")
    assert read_bag(bag).faults == [f"{bag} lacks 1 of its files, such as zoom_1.mcap."]


def test_a_lidar_with_its_own_clock(tmp_path):
    bag = drive(tmp_path / "bag", clock=500 * 10**9 - START)
    with pytest.raises(InputError, match=r"try --time-offset 1699999500\.0"):
        open_bag(bag)
    assert pixel_errors(*open_bag(bag, time_offset=1699999500, max_gap=0.051), 0).max() < 1


def test_a_depth_camera_is_registered_to_the_colour_camera(tmp_path):
    depth = np.full((24, 32), 250, "u2")
    with write_bag(tmp_path / "bag", "mcap") as (new, write):
        write("/tf_static", START, new.tf(0, ("colour", "depth", rigid((0.025, 0, 0.001)))))
        write("/d/image_rect_raw", START, new.image(START, "depth", depth, "16UC1"))
        write("/d/camera_info", START, new.info(START, "depth", (24, 32), pinhole((24, 32), 80)))
        write("/c/image_raw", START, new.image(START, "colour", np.ones((*SIZE, 3), "u1")))
        write("/c/camera_info", START, new.info(START, "colour", SIZE, pinhole(SIZE, 80)))
    project_bag(tmp_path / "bag", tmp_path / "out")
    expected = np.zeros(SIZE)
    expected[12:36, 24:56] = 0.251  # The baseline is 8 pixels at this distance.
    found = read_depth(*tmp_path.glob("out/sparse/*"), read_rig(tmp_path / "out").encoding)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("form", FORMATS)
def test_the_real_drive_gives_the_same_frames_as_its_files(shared, tmp_path, cli, kitti, form):
    bag = write_kitti_bag(shared, tmp_path / ("a.bag" if form == "ros1" else "a"), form)
    assert "6 frame(s)" in cli("project", bag, "--out", tmp_path / "out")
    assert contents(tmp_path / "out")[:6] == contents(kitti)[:6]
    for pair in zip(*(sorted(x.glob("sparse/*")) for x in (kitti, tmp_path / "out")), strict=True):
        # tf holds a quaternion, and KITTI's rotation is orthonormal only to seven digits.
        first, second = (read_depth(path, "kitti") for path in pair)
        assert (first != second).sum() < np.count_nonzero(first) / 1000


@pytest.fixture(scope="module")
def kitti(shared, tmp_path_factory):
    root, out = shared / "data/recording", tmp_path_factory.mktemp("kitti")
    project_folder(root / "images", root / "points", kitti_recording(shared)[0], out, columns=4)
    return out


def test_three_real_cameras_as_files(shared, tmp_path, cli):
    root, small = shared / "data/rigs/sustech", ("--width=256", "--overlays=0")
    files = root / "calib/camera"
    cli(
        "project",
        root / "camera",
        root / "lidar",
        "--calibration",
        files,
        "--out",
        tmp_path,
        *small,
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["front", "left", "right"]
    alone = f"--calibration=left={files / 'left.json'}", "--out", tmp_path / "alone"
    assert "for front, right" in cli("project", root / "camera", root / "lidar", *alone, *small)
    assert (
        contents(tmp_path / "alone") == contents(tmp_path / "left") != contents(tmp_path / "right")
    )
