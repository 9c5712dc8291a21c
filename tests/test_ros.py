"""`complete` on a bag, and the node: its logic without ROS, and the whole of it over real DDS."""

import dataclasses
import pickle
import sys

import jax
import numpy as np
import pytest
import ros_player
from bag_writer import Messages, records, write_bag, write_kitti_bag
from mcap.reader import make_reader
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

import dcjax
from dcjax import InputError
from dcjax.geometry.projection import lift, pinhole
from dcjax.io.points import read_points
from dcjax.models.model import Model
from dcjax.recordings import messages
from dcjax.recordings.pairing import pair_by_time
from dcjax.recordings.recording import Capture, Recording
from dcjax.recordings.transforms import TransformTree
from dcjax.ros.completer import Completer
from dcjax.ros.settings import read_settings
from dcjax.ros.synchroniser import Synchroniser
from dcjax.workflows.complete_bag import complete_bag

NEW, SIZE, MS, START = Messages(), (24, 32), 10**6, 1_700_000_000 * 10**9
K = pinhole(SIZE, 30.0)
TO_CAMERA = np.array([[0, -1, 0, 0.1], [0, 0, -1, -0.2], [1, 0, 0, 0.3], [0, 0, 0, 1]])
MOUNT = "lidar", "optical", np.linalg.inv(TO_CAMERA)
RGB = np.random.default_rng(0).integers(256, size=(*SIZE, 3), dtype=np.uint8)
TOPICS = {
    "image": "/cam/image_raw",
    "scan": "/points",
    "info": "/cam/camera_info",
    "node": "/dcjax",
}


class Wall(Model):
    """Fills the gaps with the median depth, and is unsure of the left half."""

    def _complete_frame(self, rgb, sparse):
        confidence = np.where(np.indices(sparse.shape)[1] < sparse.shape[1] // 2, 0.25, 0.75)
        return np.where(sparse > 0, sparse, np.median(sparse[sparse > 0])), confidence


def image(ms, frame="optical"):
    return NEW.image(START + ms * MS, frame, RGB)


def scan(ms, distance=5.0):
    """A wall at this distance from the camera."""
    points = lift(np.full(SIZE, distance) * (np.indices(SIZE)[0] % 3 == 0), K)
    return NEW.cloud(
        START + ms * MS, "lidar", records((points - TO_CAMERA[:3, 3]) @ TO_CAMERA[:3, :3])
    )


def driving(ms):
    """Straight ahead at 10 m/s."""
    return NEW.tf(START + ms * MS, ("odom", "lidar", np.eye(4) + np.eye(4, k=3) * ms / 100))


class Robot:
    """A `Completer` with a clock that the test moves, and a log that it reads."""

    def __init__(self, calibrated=True, **parameters):
        self.now, self.log = 0.0, []
        hooks = {"inform": self.log.append, "warn": self.log.append, "clock": lambda: self.now}
        self.node = Completer(Wall(), read_settings(parameters), TOPICS, **hooks)
        if calibrated:
            self.node.add("info", NEW.info(0, "optical", SIZE, K))
            self.node.add("tf_static", NEW.tf(0, MOUNT))

    def feed(self, picture, cloud):
        self.node.add("image", picture)
        self.node.add("scan", cloud)
        return (self.node.step() or [None])[0]

    def complaint(self, ms=None, hints=()):
        self.now += 10
        assert ms is None or not self.feed(image(ms), scan(ms))
        self.node.report(dict(hints))
        return self.log[-1]


def read_mcap(path):
    """By topic, the messages that the `mcap` library finds, decoded by the file's schemas."""
    topics, store = {}, get_typestore(Stores.EMPTY)
    with path.open("rb") as file:
        for schema, channel, record in make_reader(file, validate_crcs=True).iter_messages():
            assert (schema.encoding, channel.message_encoding) == ("ros2msg", "cdr")
            if channel.topic not in topics:
                store.register(get_types_from_msg(schema.data.decode(), schema.name))
            latched = "durability: 1" in channel.metadata["offered_qos_profiles"]
            assert latched == (channel.topic == "/tf_static")
            topics.setdefault(channel.topic, []).append(
                store.deserialize_cdr(record.data, schema.name)
            )
    return topics


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    """A stereo pair on a driving rig, whose images share one frame. The last scan is empty."""
    path = tmp_path_factory.mktemp("bags") / "drive"
    with write_bag(path, "mcap") as (new, write):
        write("/tf_static", START, new.tf(0, MOUNT))
        for ms in (0, 100, 200):
            write("/tf", START, driving(ms))
            write(
                "/points", START, scan(ms) if ms < 200 else dataclasses.replace(scan(ms), width=0)
            )
            for camera, shift in (("left", 0), ("right", -15)):
                write(f"/{camera}/image_rect", START, image(ms + 20))
                info = new.info(0, "optical", SIZE, K, p=np.c_[K, (shift, 0, 0)])
                write(f"/{camera}/camera_info", START, info)
    return path


def test_a_bag_completes_to_the_same_results_in_a_folder_and_in_an_mcap(bag, tmp_path):
    settings = {"camera_frame": "rectified", "outputs": ("depth", "confidence", "preview", "ply")}
    for out in ("files", "depth.mcap"):
        done, failures = complete_bag(Wall(), bag, out=tmp_path / out, out_encoding="m", **settings)
        assert (done, len(failures)) == (4, 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["depth.mcap", "files"]
    topics, tree = read_mcap(tmp_path / "depth.mcap"), TransformTree()
    for topic in ("/tf", "/tf_static"):
        for message in topics[topic]:
            tree.add_message(message, static=topic != "/tf")
    for camera, baseline in (("left", 0), ("right", 0.5)):
        names = "depth/image", "depth/confidence", "depth/rgb", "depth/camera_info", "points"
        depth, confidence, rgb, info, cloud = found = [
            topics[f"/dcjax/{camera}/{x}"][1] for x in names
        ]
        assert {(messages.stamp(each), each.header.frame_id) for each in found} == {
            (START + 120 * MS, "optical_dcjax_right" if baseline else "optical")
        }
        stored = np.load(tmp_path / "files" / camera / "depth/1700000000.100000000.npy")
        assert depth.encoding == "32FC1"
        assert np.array_equal(depth.data.view("<f4").reshape(SIZE), stored)
        assert np.allclose(stored, 4.8)  # The rig has driven 0.2 m since the scan.
        assert {*confidence.data.view("<f4")} == {0.25, 0.75}
        assert np.array_equal(messages.decode_image(rgb), RGB)
        assert np.array_equal(info.p.reshape(3, 4), np.c_[K, np.zeros(3)])
        ply = read_points(tmp_path / "files" / camera / "ply/1700000000.100000000.ply")
        assert np.array_equal(messages.decode_scan(cloud).points, ply)
        packed = cloud.data.view("<u4").reshape(-1, 5)[:, 3]
        assert np.array_equal(packed, RGB[:, 16:].reshape(-1, 3) @ [1 << 16, 1 << 8, 1])
        pose = tree.lookup("odom", cloud.header.frame_id, START + 120 * MS)
        assert np.allclose(pose[:3, 3], (1.2 - 0.3, 0.1 - baseline, -0.2))


def test_completing_a_bag_loses_nothing(bag, tmp_path, cli):
    flags = "--model=ip_basic", "--camera-frame=rectified"
    (taken := tmp_path / "taken.mcap").write_bytes(b"mine")
    refusals = {
        taken: "exists",
        bag / "depth.mcap": "part of the bag",
        next(bag.glob("*.mcap")): "part of the bag",
        tmp_path / "depth.png": "a folder or a .mcap",
    }
    for out, cause in refusals.items():
        with pytest.raises(SystemExit, match=cause):
            cli("complete", bag, *flags, "--out", out)
    with pytest.raises(SystemExit, match="is no bag"):
        cli("complete", tmp_path.parent, "--model=ip_basic", "--sweeps=2")

    class Interrupted(Wall):
        def _complete_frame(self, rgb, sparse):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        complete_bag(Interrupted(), bag, out=taken, overwrite=True, camera_frame="rectified")
    assert [(path, path.read_bytes()) for path in tmp_path.iterdir()] == [(taken, b"mine")]


@pytest.mark.parametrize(("camera_ms", "lidar_ms"), [(100, 100), (33, 100), (100, 50), (67, 100)])
@pytest.mark.parametrize("late", ["image", "scan"])
def test_live_pairs_are_those_of_a_recording(camera_ms, lidar_ms, late):
    stamps = {"image": range(7, 3000, camera_ms), "scan": range(0, 3000, lidar_ms)}
    arrivals = sorted((ms + 120 * (k == late), k, ms) for k, each in stamps.items() for ms in each)
    queues, live = Synchroniser(0.05), []
    for _, kind, ms in arrivals:
        queues.add(kind, image(ms))
        if match := queues.take():
            live.append((match.image.time, match.scan.time))
    whole = ([Capture(f"{ms:05}", "", None, START + ms * MS) for ms in x] for x in stamps.values())
    expected = [(pair.image.time, pair.scan.time) for pair in pair_by_time(Recording(*whole), 0.05)]
    assert live[: len(expected) - 1] == expected[:-1]


def test_a_slow_node_drops_all_but_the_newest_frame():
    robot = Robot()
    for ms in range(0, 10_000, 100):
        robot.node.add("image", image(ms))
        robot.node.add("scan", scan(ms, 5 + ms / 1000))
    output, link = robot.node.step()
    assert (output.stamp, output.frame_id, link) == (START + 9900 * MS, "optical", None)
    assert np.allclose(output.result.depth, 14.9)
    assert robot.node.step() is None


def test_the_frame_that_waited_for_the_compiler_is_dropped(monkeypatch):
    robot, arrivals, complete = Robot(), [("image", image(900)), ("scan", scan(900))], Wall.complete

    def slowly(*arguments):
        while arrivals:
            robot.node.add(*arrivals.pop())
        return complete(*arguments)

    monkeypatch.setattr(Wall, "complete", slowly)
    assert robot.feed(image(0), scan(0)).stamp == START + 900 * MS


def test_the_node_says_what_it_is_waiting_for():
    robot = Robot(calibrated=False)
    said = robot.complaint(hints={"scan": " (try /ouster)"})
    assert said == "Waiting for images on /cam/image_raw and scans on /points (try /ouster)."
    robot.node.report({})
    assert len(robot.log) == 1
    assert "CameraInfo on /cam/camera_info" in robot.complaint(0)
    robot.node.add("info", NEW.info(0, "optical", SIZE, np.zeros((3, 3))))
    assert "K is zero" in robot.complaint(100)
    robot.node.add("info", NEW.info(0, "optical", SIZE, K))
    assert "from the frame 'lidar' to 'optical'" in robot.complaint(200)
    robot.node.add("tf_static", NEW.tf(0, MOUNT))
    assert robot.feed(image(300), scan(300))
    assert robot.log[-1] == "Publishing depth of 32x24 in the frame optical."

    robot = Robot()
    robot.now = 10
    assert not robot.feed(image(0), scan(7000))
    robot.node.report({})
    assert "7.000 s apart" in robot.log[-1]
    assert Robot(time_offset=-7).feed(image(0), scan(7000))
    assert "poses of 'lidar'" in Robot(sweeps=2).complaint(0)


@pytest.mark.parametrize(
    ("picture", "cloud", "cause"),
    [
        (dataclasses.replace(image(0), encoding="h264"), scan(0), "'h264' is not supported"),
        (dataclasses.replace(image(0), height=25), scan(0), "do not fit"),
        (NEW.compressed(START, "optical", b"junk", "jpeg"), scan(0), "jpeg"),
        (NEW.image(START, "optical", RGB[:20]), scan(0), "calibration is for"),
        (image(0), dataclasses.replace(scan(0), width=0), "empty"),
        (image(0), dataclasses.replace(scan(0), fields=[]), "no fields x, y and z"),
        (image(0), scan(0, -5), "lands in the image"),
        (image(0), None, "Ignored a message on /points"),
    ],
)
def test_the_node_survives_a_bad_message(picture, cloud, cause):
    robot = Robot()
    assert not robot.feed(picture, cloud)
    assert cause in robot.log[-1]
    assert robot.feed(image(100), scan(100))


def test_the_node_follows_jumps_in_time_and_forgets_the_old_poses():
    robot = Robot()
    for ms in (0, 100):
        robot.node.add("tf", driving(ms))
    assert np.allclose(robot.feed(image(140), scan(100)).result.depth, 4.6)
    assert np.allclose(robot.feed(image(40), scan(0)).result.depth, 5)
    for ms in (10**9, 200, 300):  # A single stamp far ahead does not block those that follow.
        assert robot.feed(image(ms), scan(ms)).stamp == START + ms * MS
    assert not robot.feed(image(300), scan(300))


def test_the_node_gathers_sweeps_and_follows_the_calibration():
    robot = Robot(sweeps=2, min_confidence=0.5)
    for ms in (0, 100):
        robot.node.add("tf", driving(ms))
        output = robot.feed(image(ms), scan(ms, 5 if ms else 5.5))
    assert {*np.unique(output.frame.sparse).round(3)} == {0, 4.5, 5}
    depth = NEW.store.deserialize_cdr(output.encode("depth/image"), "sensor_msgs/msg/Image")
    assert np.array_equal(np.isnan(depth.data.view("<f4")), output.result.confidence.ravel() < 0.5)
    robot.node.add("info", NEW.info(0, "optical", SIZE, pinhole(SIZE, 40.0)))
    assert robot.feed(image(200), scan(200)).frame.intrinsics[0, 0] == 40


def test_a_calibration_file_stands_in_for_camera_info_and_tf(tmp_path):
    path = tmp_path / "rig.yaml"
    path.write_text(f"intrinsics: {K.tolist()}\nlidar_to_camera: {TO_CAMERA.tolist()}\n")
    robot = Robot(calibrated=False, calibration=str(path))
    robot.node.add("image", image(0))
    robot.node.add("scan", scan(0))
    output, link = robot.node.step()
    assert np.allclose(output.result.depth, 5)
    assert link[:2] == ("lidar", output.frame_id) == ("lidar", "optical_dcjax")
    assert np.allclose(link.pose, MOUNT[2])


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"max_gaps": 1}, "did you mean max_gap"),
        ({"width": 1.5}, "whole number"),
        ({"min_range": "near"}, "takes a number"),
        ({"min_confidence": 2}, "between 0 and 1"),
        ({"sweeps": 0}, "sweeps 1 to"),
        ({"calibration": "absent.yaml"}, "absent.yaml"),
        ({"image_type": "warped"}, "the parameter image_type must be raw or rectified"),
    ],
)
def test_bad_parameters_are_refused_at_the_start(parameters, cause):
    with pytest.raises(InputError, match=cause):
        Robot(**parameters)


def test_yaml_may_read_off_as_false():
    assert read_settings({"motion": False}).motion == "off"


def test_without_rclpy_the_command_says_what_it_needs(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "rclpy", None)
    with pytest.raises(SystemExit, match=r"^error: dcjax ros needs rclpy: source [^\n]*$"):
        cli("ros", "--ros-args", "-p", "width:=640")


@pytest.mark.slow
def test_over_dds_the_node_gives_what_complete_does(shared, tmp_path, monkeypatch):
    if reason := ros_player.obstacle():
        pytest.skip(reason)
    # Compiled alike, the two processes agree to the bit.
    unoptimised = jax.config.values["jax_disable_most_optimizations"]
    monkeypatch.setenv("JAX_DISABLE_MOST_OPTIMIZATIONS", str(unoptimised))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run = ros_player.run_isolated(ros_player.__file__, shared, tmp_path, logs=tmp_path, timeout=900)
    log = (tmp_path / "log").read_text()
    assert run.returncode == 0, log
    answers, after_jump, status = pickle.loads((tmp_path / "answers").read_bytes())
    assert status == 0
    assert "Traceback" not in log
    for line in ("Waiting for images on /camera/image_rect", "Skipped a frame", "Time went back"):
        assert line in log

    bag = write_kitti_bag(shared, tmp_path / "drive.bag", "ros1")
    complete_bag(dcjax.load("ip_basic"), bag, out=tmp_path / "depth.mcap")
    expected = {
        (topic.removeprefix("/dcjax/"), messages.stamp(message)): message
        for topic, each in read_mcap(tmp_path / "depth.mcap").items()
        for message in each
        if topic != "/tf_static"
    }
    assert answers.keys() == expected.keys()
    assert (len(answers), len(after_jump)) == (30, 5)
    for key, (frame, value) in [*answers.items(), *after_jump.items()]:
        assert frame == expected[key].header.frame_id == "camera_optical"
        wanted = expected[key].k if "info" in key[0] else expected[key].data
        assert bytes(value) == wanted.tobytes(), key
