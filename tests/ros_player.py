"""Publishes the real drive to `dcjax ros` over DDS. It runs only where `run_isolated` puts it.

`python ros_player.py SHARED OUT` plays each frame in turn, and saves all that the node answers.
"""

import contextlib
import functools
import importlib.util
import os
import pickle
import signal
import socket
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
from bag_writer import Messages, kitti_recording, records

from dcjax.io.images import read_image

TESTS = Path(__file__).resolve().parent
# DDS finds its peers by multicast, so it gets a network in which there is nothing but loopback.
_ISOLATE = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]
IMAGE, POINTS, INFO = "/camera/image_rect", "/velodyne_points", "/camera/camera_info"


def obstacle():
    """Why ROS cannot be run here, or "" if it can."""
    if not (os.environ.get("DCJAX_TEST_ROS") or importlib.util.find_spec("rclpy")):
        return "there is no rclpy, and DCJAX_TEST_ROS is not set; see docs/ros.md"
    with contextlib.suppress(OSError):
        if not subprocess.run([*_ISOLATE, "true"], capture_output=True, check=False).returncode:
            return ""
    return "no network namespace can be made, and DDS must not run outside one"


def run_isolated(script, *arguments, logs, **options):
    """Runs a Python script with ROS, in a network namespace of its own."""
    paths, settings = [TESTS.parent, TESTS], {"ROS_LOG_DIR": str(logs)}
    profile = "FASTDDS_DEFAULT_PROFILES_FILE"
    settings[profile] = os.environ.get(profile, str(TESTS.parent / "examples/fastdds.xml"))
    if root := os.environ.get("DCJAX_TEST_ROS"):
        wheels = next(Path(root).resolve().glob("lib/python*/site-packages"))
        paths += [sysconfig.get_path("purelib"), wheels]  # Our own NumPy comes before theirs.
        paths += [] if (wheels / "tf2_msgs").exists() else [TESTS / "ros_stand_in"]
        libraries = [wheels.parents[1], *wheels.glob("ros_*.libs")]
        settings["LD_LIBRARY_PATH"] = os.pathsep.join(map(str, libraries))
    paths += filter(None, [os.environ.get("PYTHONPATH")])
    settings["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    command = [*_ISOLATE, sys.executable, script, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | settings, check=False, **options)


@contextlib.contextmanager
def running_node(*parameters, **options):
    """Yields the process of `dcjax ros`, and ends it as Ctrl-C does."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use run_isolated"
    command = [sys.executable, "-c", "from dcjax.cli import main; main()", "ros", "--ros-args"]
    command += ["-r", f"image:={IMAGE}", "-r", f"points:={POINTS}"]
    node = subprocess.Popen([*command, *(x for p in parameters for x in ("-p", p))], **options)
    try:
        yield node
    finally:
        node.send_signal(signal.SIGINT)
        try:
            node.wait(60)
        finally:
            node.kill()


class Player:
    """A camera, a LiDAR and a listener to `topics` of the node, which gives each to `receive`."""

    def __init__(self, shared, topics, receive, raw=False):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "use run_isolated"
        import rclpy
        from rclpy.qos import DurabilityPolicy, QoSProfile
        from sensor_msgs import msg
        from tf2_msgs.msg import TFMessage

        from dcjax.ros.outputs import TOPICS

        rclpy.init()
        self.node, self.new = rclpy.create_node("player"), Messages()
        self.spin = functools.partial(rclpy.spin_once, self.node)
        self.rig, frames = kitti_recording(shared)
        self.stamps = [(exposure, stamp) for _, _, exposure, stamp, *_ in frames]
        self.images = [read_image(path) for path, *_ in frames]
        scans = (np.fromfile(path, "f4").reshape(-1, 4) for _, path, *_ in frames)
        self.scans = [records(scan[:, :3], intensity=scan[:, 3]) for scan in scans]
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        kinds = {IMAGE: msg.Image, POINTS: msg.PointCloud2, INFO: msg.CameraInfo}
        self.publishers = {x: self.node.create_publisher(kind, x, 5) for x, kind in kinds.items()}
        self.publishers["/tf_static"] = self.node.create_publisher(TFMessage, "/tf_static", latched)
        mount = "velodyne", "camera_optical", np.linalg.inv(self.rig.lidar_to_camera)
        tf = self.new.tf(0, mount)
        self.publish("/tf_static", tf if TFMessage.__name__ == "TFMessage" else tf.transforms[0])
        for topic in topics:
            kind = getattr(msg, TOPICS[topic].rpartition("/")[2])
            callback = functools.partial(receive, topic)
            self.node.create_subscription(kind, f"/dcjax/{topic}", callback, 5, raw=raw)

    def publish(self, topic, message):
        data = self.new.store.serialize_cdr(message, message.__msgtype__)
        self.publishers[topic].publish(bytes(data))

    def play(self, index, exposure, stamp):
        frame = "camera_optical"
        self.publish(INFO, self.new.info(exposure, frame, self.rig.size, self.rig.intrinsics))
        self.publish(POINTS, self.new.cloud(stamp, "velodyne", self.scans[index]))
        self.publish(IMAGE, self.new.image(exposure, frame, self.images[index]))

    def wait(self, condition, seconds):
        end = time.monotonic() + seconds
        while not condition() and (left := end - time.monotonic()) > 0:
            self.spin(timeout_sec=min(left, 0.05))
        return condition()

    def is_heard(self):
        return all(each.get_subscription_count() for each in self.publishers.values())


def main(shared, out):
    from dcjax.recordings import messages
    from dcjax.ros.outputs import TOPICS

    answers = {}

    def receive(topic, message):
        # Real ROS has decoded these, so the bytes that the node makes fit ROS's definitions.
        value = message.k.copy() if "info" in topic else bytes(message.data)
        answers[topic, messages.stamp(message)] = message.header.frame_id, value

    def play_until_answered(index):
        exposure, stamp = player.stamps[index]
        for _ in range(40):  # Best effort may lose a message, and the first frame compiles.
            player.play(index, exposure, stamp)
            if player.wait(lambda: all((topic, exposure) in answers for topic in TOPICS), 2):
                return
        raise TimeoutError(f"no answer to frame {index}")

    with (out / "log").open("w") as log, running_node("model:=ip_basic", stderr=log) as node:
        player = Player(shared, TOPICS, receive)
        assert player.wait(lambda: player.is_heard() or node.poll(), 200) is True
        player.wait(lambda: "Waiting" in (out / "log").read_text(), 30)
        for index in range(len(player.stamps)):
            play_until_answered(index)
        first, answers = answers, {}

        exposure, stamp = (each + 10**8 for each in player.stamps[-1])
        broken = player.new.cloud(stamp, "velodyne", player.scans[0][:100])
        broken.width = 5000
        for _ in range(40):
            player.publish(POINTS, broken)
            player.publish(IMAGE, player.new.image(exposure, "camera_optical", player.images[0]))
            if player.wait(lambda: "Skipped" in (out / "log").read_text(), 1):
                break
        play_until_answered(0)  # As when a bag starts again.
    (out / "answers").write_bytes(pickle.dumps((first, answers, node.returncode)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
