"""From ROS messages to arrays, and the tf tree."""

import array
import struct
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from bag_writer import FIELD_TYPES, Messages
from PIL import Image
from scipy.spatial.transform import Rotation

from dcjax import InputError
from dcjax.io.images import encode_png
from dcjax.io.points import Scan
from dcjax.recordings import messages
from dcjax.recordings.bag import read_bag
from dcjax.recordings.bag_files import Channel, deserialise
from dcjax.recordings.motion import Motion, point_offsets
from dcjax.recordings.transforms import NoTransformError, TransformTree

STAMP = 1_700_000_000 * 10**9
COLOUR = 200, 120, 40


@pytest.fixture(scope="module")
def new():
    return Messages()


@pytest.mark.parametrize("kind", ["u1", "<u2", ">u2"])
@pytest.mark.parametrize("order", ["rgb", "bgr", "rgba", "bgra", "mono"])
def test_raw_images_of_any_order_and_padding(new, rng, order, kind):
    rgb = rng.integers(0, np.iinfo(kind).max, (4, 5, 3))
    planes = dict(
        zip("rgbam", [*rgb.transpose(2, 0, 1), rgb[..., 0] * 0, rgb[..., 1]], strict=True)
    )
    stored = np.stack([planes[name] for name in order.replace("mono", "m")], 2).astype(kind)
    message = new.image(0, "", stored, f"{order}{8 * stored.itemsize}", padding=3)
    message.data = array.array("B", message.data.tobytes())  # As in rclpy.
    expected = rgb[..., [1, 1, 1]] if order == "mono" else rgb
    np.testing.assert_array_equal(messages.decode_image(message), expected)


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_images_raw_or_compressed(new, pattern):
    mosaic = np.tile(
        np.uint8([COLOUR["rgb".index(name)] for name in pattern]).reshape(2, 2), (4, 4)
    )
    raw = new.image(0, "", mosaic, f"bayer_{pattern}8")
    deep = new.image(0, "", mosaic.astype(">u2"), f"bayer_{pattern}16")
    packed = new.compressed(0, "", encode_png(mosaic), f"bayer_{pattern}8; png compressed ")
    for message in (raw, deep, packed):
        assert (messages.decode_image(message) == COLOUR).all()


@pytest.mark.parametrize(("name", "pair"), [("yuv422", "uyvy"), ("yuv422_yuy2", "yuyv")])
def test_yuv_images(new, name, pair):
    red = np.uint8([{"y": 81, "u": 90, "v": 240}[part] for part in pair])  # By BT.601.
    image = messages.decode_image(new.image(0, "", np.tile(red, 4).reshape(2, 4, 2), name))
    assert np.abs(image - np.array([255, 0, 0])).max() <= 1


def test_depth_is_metres_in_every_form(new, rng):
    millimetres = rng.integers(400, 9000, (6, 8)).astype("u2") * (rng.random((6, 8)) > 0.3)
    metres = np.float32(millimetres / 1000)
    a, b = 10100.0, 1 - 10100 / 10  # As compressed_depth_image_transport quantises up to 10 m.
    inverse = np.where(metres > 0, a / np.maximum(metres, 0.1) + b, 0).astype("u2")
    head = struct.pack("<iff", 0, a, b)
    forms = [
        new.image(0, "", millimetres.astype(">u2"), "16UC1", padding=2),
        new.image(0, "", np.where(metres > 0, metres, np.nan), "32FC1"),
        new.compressed(0, "", head + encode_png(millimetres), "16UC1; compressedDepth png"),
        new.compressed(0, "", head + encode_png(inverse), "32FC1; compressedDepth"),
    ]
    for message in forms:
        assert messages.is_depth(message, "/any")
        np.testing.assert_allclose(messages.decode_depth(message), metres, rtol=1e-3)
    assert not messages.is_depth(forms[0], "/camera/ir/image_raw")


def test_rvl_depth(new):
    # 1 zero, 2 values (+100 and -3, zigzagged to 200 and 5); 1 zero, 1 value (+1); 1 zero, none.
    data = bytes(12) + struct.pack("<IIII", 3, 2, 0x12893511, 0x21000000)
    depth = messages.decode_depth(new.compressed(0, "", data, "16UC1; compressedDepth rvl"))
    np.testing.assert_allclose(depth * 1000, [[0, 100, 97], [0, 98, 0]], rtol=1e-6)
    with pytest.raises(InputError, match="cut off"):
        messages.decode_depth(new.compressed(0, "", data[:-4], "16UC1; compressedDepth rvl"))


@pytest.mark.parametrize("fisheye", [False, True])
def test_a_depth_image_is_lifted_through_its_lens(new, fisheye):
    k, d = np.array([[40, 0, 15.5], [0, 41, 11.5], [0, 0, 1]]), np.array([-0.1, 0.02, 0.01, 0])
    info = new.info(0, "d", (24, 32), k, d, model="equidistant" if fisheye else "plumb_bob")
    camera = messages.depth_camera("/info", messages.camera_info(info), "/depth/image_raw", {})
    points = messages.depth_scan(new.image(0, "d", np.full((24, 32), 2, "f4"), "32FC1"), camera)[0]
    lens = cv2.fisheye if fisheye else cv2
    pixels = lens.projectPoints(points[None].astype(float), np.zeros(3), np.zeros(3), k, d)[0]
    np.testing.assert_allclose(pixels.reshape(24, 32, 2).T, np.indices((32, 24)), atol=0.01)
    assert (points[:, 2] == 2).all()


@pytest.mark.parametrize("order", "<>")
def test_clouds_of_any_layout(new, rng, order):
    kinds = [order + kind for kind in ("u4", "f8", "f4", "u2", "f4")]
    layout = {"names": ["t", "z", "x", "ring", "y"], "offsets": [1, 7, 15, 21, 27], "itemsize": 35}
    cloud = np.zeros((3, 4), np.dtype(layout | {"formats": kinds}))
    for name in cloud.dtype.names:
        cloud[name] = rng.integers(1, 100, (3, 4))
    cloud["x"][0, 0] = np.nan
    message = new.cloud(0, "", cloud, padding=5)
    scan, kept = messages.decode_scan(message), cloud.ravel()[1:]
    np.testing.assert_array_equal(scan.points.T, [kept[axis] for axis in "xyz"])
    np.testing.assert_array_equal([scan.ring, scan.time], [kept["ring"], kept["t"]])
    message.data = message.data[:-30]
    with pytest.raises(InputError, match="do not fit"):
        messages.decode_scan(message)


@pytest.mark.parametrize("ros1", [False, True])
@pytest.mark.parametrize("frame", ["livox", "livox_frame", "abcd"])
def test_livox_messages(rng, ros1, frame):
    new, points = Messages(ros1), np.float32(rng.normal(0, 5, (7, 3)))
    message = new.livox(STAMP, frame, points, np.arange(7) * 10**7, np.arange(7) % 4)
    write = new.store.serialize_ros1 if ros1 else new.store.serialize_cdr
    channel = Channel("/livox", "livox_ros_driver2/CustomMsg", "ros1" if ros1 else "cdr")
    for form in (message, deserialise(channel, bytes(write(message, message.__msgtype__)))):
        scan = messages.decode_scan(form)
        assert (messages.stamp(form), messages.frame_id(form)) == (STAMP, frame)
        np.testing.assert_array_equal(scan.points, points)
        np.testing.assert_array_equal(scan.ring, np.arange(7) % 4)
        np.testing.assert_allclose(point_offsets(scan, STAMP), np.arange(7) / 100)


@pytest.mark.parametrize("stamp", [STAMP, 3 * 10**9])
@pytest.mark.parametrize("per_second", [1, 1e3, 1e6, 1e9])
def test_times_of_points_in_any_unit_and_from_either_zero(stamp, per_second):
    for seconds in (np.linspace(0, 0.1, 5), np.linspace(-0.1, 0, 5)):
        for zero in (0, stamp / 1e9):
            scan = Scan(np.ones((5, 3)), None, (seconds + zero) * per_second)
            np.testing.assert_allclose(point_offsets(scan, stamp), seconds, atol=1e-6)
    assert point_offsets(Scan(np.ones((5, 3)), None, np.zeros(5)), stamp) is None
    assert point_offsets(Scan(np.ones((5, 3)), None, (seconds + 500) * per_second), stamp) is None


def test_the_tree_interpolates_and_knows_its_limits():
    tree, second = TransformTree(keep=20), 10**9

    def pose(seconds):
        return 2 * seconds, 0, 0, *Rotation.from_euler("z", 0.4 * seconds).as_quat()

    for seconds in (1, 0, 0.5, 10, 10.5):
        tree.add("odom", "base", pose(seconds), int(seconds * second))
        tree.add("map", "odom", pose(seconds // 5), int(seconds * second))
        tree.add("base", "lidar", (1, 0, 0, 0, 0, 0, 1), int(seconds * second))
    tree.add("base", "camera", (0, 0, 3, 0, 0, 0, 1))
    tree.add("base", "camera", (0, 0, np.nan, 0, 0, 0, 1))
    seconds = np.array([-0.1, 0.2, 0.9, 1.1, 9.9, 10.3])
    found = tree.lookup("odom", "lidar", (seconds * second).astype(int))[:, :2, 3].T
    turn = 0.4 * seconds
    np.testing.assert_allclose(found, [2 * seconds + np.cos(turn), np.sin(turn)], atol=1e-8)
    np.testing.assert_allclose(tree.lookup("camera", "lidar", 99 * second)[:3, 3], [1, 0, -3])
    assert (tree.fixed_frame("lidar"), tree.fixed_frame("map")) == ("odom", "")
    tree.add("odom", "base", pose(25), 25 * second)
    for frame, seconds in [("odom", 5), ("odom", 11), ("odom", 0.5), ("elsewhere", 10)]:
        with pytest.raises(NoTransformError):
            tree.lookup(frame, "lidar", int(seconds * second))


def all_messages(bag, topic):
    return [bag.topics[topic].read(stamp, lambda x: x) for stamp in bag.topics[topic].places]


def test_real_images_agree_in_all_their_forms(shared):
    raw, packed, depth = (
        read_bag(shared / f"data/bags/spot_{name}.bag")
        for name in ("raw", "compressed", "compressedDepth")
    )
    for name in ("hand_mono", "frontleft", "hand_color"):
        (message,) = all_messages(raw, topic := f"/spot/camera/{name}/image")
        image, mode = messages.decode_image(message), "L" if "mono" in message.encoding else "RGB"
        expected = Image.frombytes(mode, (message.width, message.height), message.data.tobytes())
        np.testing.assert_array_equal(image, expected.convert("RGB"))
        (jpeg,) = all_messages(packed, f"{topic}/compressed")
        # JPEG loses fine detail, but keeps the mean of each block.
        assert (
            np.abs(cv2.blur(messages.decode_image(jpeg) - image.astype(float), (16, 16))).mean() < 1
        )
    (message,) = all_messages(raw, topic := "/spot/depth/frontleft/image")
    expected = np.reshape(struct.unpack(f"<{240 * 424}H", message.data), (240, 424)) / 1000
    for bag, suffix in [(raw, ""), (packed, "/compressed"), (depth, "/compressedDepth")]:
        assert bag.topics[topic + suffix].kind == "depth"
        found = messages.decode_depth(*all_messages(bag, topic + suffix))
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def unpack_slowly(message):
    """The returns of a PointCloud2 by field, read with `struct`."""
    codes = dict(zip(FIELD_TYPES.values(), "bBhHiIfd", strict=True))
    fields = {}
    for field in message.fields:
        after = message.point_step - field.offset - struct.calcsize(codes[field.datatype])
        layout = f"<{field.offset}x{codes[field.datatype]}{after}x"
        fields[field.name] = np.array([x for (x,) in struct.iter_unpack(layout, message.data)])
    xyz = np.stack([fields[axis] for axis in "xyz"], 1)
    returned = np.isfinite(xyz).all(1) & xyz.any(1)
    return SimpleNamespace(xyz=xyz[returned], **{k: v[returned] for k, v in fields.items()})


def test_real_clouds(shared):
    root = shared / "data/bags"
    luminar, ouster = (
        read_bag(root / "embag_luminar.bag"),
        read_bag(root / "pointcloudset_test.mcap"),
    )
    channel = Channel("/points", "sensor_msgs/PointCloud2", "cdr")
    clouds = [
        *all_messages(luminar, "/luminar_pointcloud"),
        *all_messages(ouster, "/os1_cloud_node/points"),
        deserialise(channel, (root / "cloudini_dds_message.bin").read_bytes()),
    ]
    assert (len(clouds), luminar.faults, ouster.faults) == (8, [], [])
    for message in clouds:
        scan, slow = messages.decode_scan(message), unpack_slowly(message)
        stamp = messages.stamp(message)
        np.testing.assert_array_equal(scan.points, slow.xyz)
        np.testing.assert_array_equal(
            scan.ring, getattr(slow, "laser_id", getattr(slow, "ring", 0))
        )
        if hasattr(slow, "range"):  # Ouster also states each distance, in millimetres.
            np.testing.assert_allclose(np.linalg.norm(scan.points, axis=1), slow.range / 1e3, 1e-4)
            seconds = slow.t / 1e9
        elif hasattr(slow, "time_sec"):
            seconds = slow.time_sec + slow.time_nsec / 1e9 - stamp / 1e9
        else:
            seconds = slow.timestamp - stamp / 1e9
        np.testing.assert_allclose(point_offsets(scan, stamp), seconds, atol=1e-6)
        assert 0.04 < np.ptp(seconds) < 0.11
    for name in ("intensity", "noise", "range"):
        for message in all_messages(ouster, f"/img_node/{name}_image"):
            assert messages.decode_image(message)[..., 0].tobytes() == message.data.tobytes()
    # From Ouster's manual: the LiDAR's frame is turned half around, 36.18 mm above the sensor's.
    expected = np.diag([-1, -1, 1, 1]) + np.eye(4, k=1) * [0, 0, 0, 0.03618]
    np.testing.assert_allclose(ouster.tree.lookup("os1_sensor", "os1_lidar"), expected, atol=1e-6)


def test_a_real_scan_shows_whether_it_was_corrected(shared):
    topic = read_bag(shared / "data/bags/pointcloudset_test.mcap").topics["/os1_cloud_node/points"]
    scan, tree = topic.read(stamp := min(topic.places), messages.decode_scan), TransformTree()
    for tick in range(3):  # At walking pace.
        tree.add("odom", "lidar", (tick / 10, 0, 0, 0, 0, 0, 1), stamp + tick * 10**8)
    motion = Motion(tree, "odom", "lidar")
    corrected = scan._replace(points=motion.move(scan, stamp, stamp))
    assert [motion.corrected_instant([(each, stamp)]) for each in (scan, corrected)] == [None, 0]


@pytest.mark.parametrize("name", ["test_bag_mcap", "test_bag_sqlite3"])
def test_other_peoples_ros2_bags_are_read_as_rosbags_reads_them(shared, name):
    from rosbags.rosbag2 import Reader

    bag = read_bag(path := shared / "data/bags" / name)
    with Reader(path) as reader:
        expected = {each.topic: each.msgcount for each in reader.connections if each.msgcount}
    assert {name: topic.count for name, topic in bag.topics.items()} == expected
    assert not bag.faults
    assert bag.topics["/test/sensor_msgs/camera_info"].infos[0]["k"][:3] == [525, 0, 320]
    for topic, cause in [("image", "30 bytes do not fit"), ("compressed_image", "cut off")]:
        with pytest.raises(InputError, match=cause):  # Their authors made up a few bytes.
            messages.decode_image(all_messages(bag, f"/test/sensor_msgs/{topic}")[0])
