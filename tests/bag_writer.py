"""Builds ROS messages and writes them as bags, with the `rosbags` library's own writers."""

import contextlib
import functools

import numpy as np
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

FORMATS = "ros1", "sqlite3", "mcap"
OWN_TYPES = {
    "livox_ros_driver2/msg/CustomPoint": "uint32 offset_time\nfloat32 x\nfloat32 y\nfloat32 z\n"
    "uint8 reflectivity\nuint8 tag\nuint8 line",
    "livox_ros_driver2/msg/CustomMsg": "std_msgs/Header header\nuint64 timebase\nuint32 point_num\n"
    "uint8 lidar_id\nuint8[3] rsvd\nlivox_ros_driver2/CustomPoint[] points",
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
}
FIELD_TYPES = {
    kind: code for code, kind in enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"], 1)
}


@functools.cache
def typestore(ros1):
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for name, text in OWN_TYPES.items():
        store.register(get_types_from_msg(text, name))
    return store


class Messages:
    """Makes the messages of ROS 1 or of ROS 2. Stamps are in nanoseconds."""

    def __init__(self, ros1=False):
        self.ros1, self.store = ros1, typestore(ros1)

    def new(self, name, *values, **fields):
        return self.store.types[name.replace("/", "/msg/")](*values, **fields)

    def header(self, stamp, frame):
        time = self.new("builtin_interfaces/Time", *divmod(int(stamp), 10**9))
        return self.new("std_msgs/Header", *[0] * self.ros1, time, frame)

    def image(self, stamp, frame, pixels, encoding="rgb8", padding=0):
        rows = np.ascontiguousarray(pixels).view(np.uint8).reshape(len(pixels), -1)
        rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
        layout = *pixels.shape[:2], encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1]
        return self.new("sensor_msgs/Image", self.header(stamp, frame), *layout, rows.ravel())

    def compressed(self, stamp, frame, data, form):
        data = np.frombuffer(data, np.uint8)
        return self.new("sensor_msgs/CompressedImage", self.header(stamp, frame), form, data)

    def cloud(self, stamp, frame, records, padding=0):
        """From a structured array of one or two dimensions."""
        records = np.atleast_2d(records)
        fields = [
            self.new("sensor_msgs/PointField", name, offset, FIELD_TYPES[kind.str[1:]], 1)
            for name, (kind, offset) in records.dtype.fields.items()
        ]
        rows = np.pad(records.view(np.uint8), ((0, 0), (0, padding)), constant_values=77)
        layout = records.dtype[0].byteorder == ">", records.itemsize, rows.shape[1]
        values = self.header(stamp, frame), *records.shape, fields, *layout, rows.ravel(), False
        return self.new("sensor_msgs/PointCloud2", *values)

    def livox(self, stamp, frame, points, nanoseconds, lines):
        points = [
            self.new("livox_ros_driver2/CustomPoint", int(time), *point, 9, 0, int(line))
            for point, time, line in zip(points.tolist(), nanoseconds, lines, strict=True)
        ]
        values = self.header(stamp, frame), stamp, len(points), 0, np.zeros(3, np.uint8), points
        return self.new("livox_ros_driver2/CustomMsg", *values)

    def info(self, stamp, frame, size, k, d=(), p=None, model="plumb_bob", binning=0, roi=(0,) * 4):
        p = np.c_[k, np.zeros(3)] if p is None else p
        matrices = (np.array(each, float).ravel() for each in (d, k, np.eye(3), p))
        window = self.new("sensor_msgs/RegionOfInterest", *roi, False)
        values = self.header(stamp, frame), *size, model, *matrices, binning, binning, window
        return self.new("sensor_msgs/CameraInfo", *values)

    def _pose(self, matrix, position):
        turn = self.new("geometry_msgs/Quaternion", *Rotation.from_matrix(matrix[:3, :3]).as_quat())
        return self.new(f"geometry_msgs/{position}", *matrix[:3, 3]), turn

    def tf(self, stamp, *edges):
        """From each edge's parent, child, and (4, 4) matrix from the child to the parent."""
        transforms = [
            self.new(
                "geometry_msgs/TransformStamped",
                self.header(stamp, parent),
                child,
                self.new("geometry_msgs/Transform", *self._pose(matrix, "Vector3")),
            )
            for parent, child, matrix in edges
        ]
        return self.new("tf2_msgs/TFMessage", transforms)

    def odometry(self, stamp, parent, child, matrix):
        pose = self.new("geometry_msgs/Pose", *self._pose(matrix, "Point"))
        twist = self.new("geometry_msgs/Twist", *[self.new("geometry_msgs/Vector3", 0, 0, 0)] * 2)
        pose = self.new("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
        twist = self.new("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
        return self.new("nav_msgs/Odometry", self.header(stamp, parent), child, pose, twist)


def records(points, **fields):
    """A structured array of float32 x, y and z, and further fields in their own types."""
    return np.rec.fromarrays([*np.float32(points).T, *fields.values()], names=[*"xyz", *fields])


@contextlib.contextmanager
def write_bag(path, form, compression=""):
    """Yields the `Messages` for this format, and `write(topic, time of arrival, message)`.

    The compression is "lz4" or "bz2" for ROS 1, and "storage", "message" or "file" for ROS 2.
    """
    messages, connections = Messages(form == "ros1"), {}
    if messages.ros1:
        writer, serialise = rosbag1.Writer(path), messages.store.serialize_ros1
        if compression:
            writer.set_compression(writer.CompressionFormat[compression.upper()])
    else:
        plugin = rosbag2.StoragePlugin[form.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        serialise = messages.store.serialize_cdr
        if compression:
            mode = rosbag2.CompressionMode[compression.upper()]
            writer.set_compression(mode, rosbag2.CompressionFormat.ZSTD)

    def write(topic, time, message):
        kind = message.__msgtype__
        if topic not in connections:
            connections[topic] = writer.add_connection(topic, kind, typestore=messages.store)
        writer.write(connections[topic], int(time), serialise(message, kind))

    with writer:
        yield messages, write


def kitti_recording(shared):
    """The real drive: its calibration, and each frame's files, stamps and the LiDAR's pose."""
    from dcjax.io.calibration import read_calibration

    root, frames = shared / "data/recording", []
    date = shared / "data/kitti/2011_09_26"
    for line in (root / "times.tsv").read_text().splitlines()[1:]:
        name, *times = line.split("\t")
        image, scan, _, pose_time = (int(np.datetime64(time, "ns").astype(int)) for time in times)
        lat, lon, up, *angles = np.loadtxt(root / f"oxts/{name}.txt")[:6]
        pose = np.eye(4)  # The IMU's axes are the LiDAR's to within a degree.
        pose[:3, :3] = Rotation.from_euler("xyz", angles).as_matrix()
        east, north = np.radians([(lon - 8.43) * np.cos(np.radians(49.01)), lat - 49.01]) * 6378137
        pose[:3, 3] = (east, north, up) + pose[:3, :3] @ (0.81, -0.32, 0.8)
        files = root / f"images/{name}.jpg", root / f"points/{name}.bin"
        frames.append((*files, image, scan, pose_time, pose))
    return read_calibration(date), frames


def write_kitti_bag(shared, path, form, *, poses=False):
    """The real drive as a robot would have recorded it."""
    rig, frames = kitti_recording(shared)
    with write_bag(path, form) as (new, write):
        mount = "velodyne", "camera_optical", np.linalg.inv(rig.lidar_to_camera)
        write("/tf_static", frames[0][3], new.tf(0, mount))
        for image, scan, exposure, stamp, pose_time, pose in frames:
            values = np.fromfile(scan, "f4").reshape(-1, 4)
            cloud = new.cloud(stamp, "velodyne", records(values[:, :3], intensity=values[:, 3]))
            write("/velodyne_points", stamp, cloud)
            picture = new.compressed(exposure, "camera_optical", image.read_bytes(), "jpeg")
            write("/camera/image_rect/compressed", exposure, picture)
            info = new.info(exposure, "camera_optical", rig.size, rig.intrinsics)
            write("/camera/camera_info", exposure, info)
            if poses:
                write("/tf", pose_time, new.tf(pose_time, ("odom", "velodyne", pose)))
    return path
