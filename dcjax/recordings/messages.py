"""Decodes ROS messages to arrays. Only attributes are read, so rosbags' and rclpy's both work."""

import re
import struct
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from dcjax.errors import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.projection import lift
from dcjax.io.calibration import ros_calibration
from dcjax.io.depth import clean_depth
from dcjax.io.images import as_rgb, check_pixels, decode_bytes
from dcjax.io.points import Scan, check_count, scan_from_fields

Message = Any
LIVOX_FIELDS = "offset_time", "x", "y", "z", "reflectivity", "tag", "line"
_FIELD_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8", "i8", "u8"], 1))
_YUV = {"yuv422": "UYVY", "uyvy": "UYVY", "yuv422_yuy2": "YUY2", "yuyv": "YUY2"}
_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_CHANNELS |= {f"bayer_{pattern}": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}
# By encoding, the type of one value and the number of channels.
_LAYOUTS = {
    **{f"{name}8": ("u1", channels) for name, channels in _CHANNELS.items()},
    **{f"{name}16": ("u2", channels) for name, channels in _CHANNELS.items()},
    **dict.fromkeys(_YUV, ("u1", 2)),
    **{"8uc1": ("u1", 1), "8uc3": ("u1", 3), "16uc1": ("u2", 1), "32fc1": ("f4", 1)},
}


def stamp(message: Message) -> int:
    """The time in the message's header, in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_id(message: Message) -> str:
    """The frame in the message's header. Like tf2, this ignores a leading slash."""
    return message.header.frame_id.lstrip("/")


def encoding(message: Message) -> str:
    """In lower case, the encoding of an Image, or of a CompressedImage before compression."""
    text = message.encoding if hasattr(message, "encoding") else message.format
    return text.partition(";")[0].strip().lower()


def _rows(message: Message, row_step: int, item: np.dtype) -> np.ndarray:
    """A (height, width) view of the message's data, without the padding after each row."""
    height, width, data = message.height, message.width, memoryview(message.data).cast("B")
    used = width * item.itemsize
    if not (height and width):
        return np.empty((0, 0), item)
    # Some drivers leave the step at 0, or state it wrongly for rows that are not padded.
    step = used if len(data) == height * used else row_step
    if step < used or len(data) < (height - 1) * step + used:
        raise InputError(f"its {len(data):,} bytes do not fit {height} row(s) of {used:,} bytes")
    return np.ndarray((height, width), item, data, strides=(step, item.itemsize))


def _raw_pixels(message: Message) -> np.ndarray:
    if (name := encoding(message)) not in _LAYOUTS:
        raise InputError(f"the encoding {name[:40]!r} is not supported; docs/bags.md lists them")
    check_pixels("the image", message.height * message.width)
    kind, channels = _LAYOUTS[name]
    stored = np.dtype((">" if message.is_bigendian else "<") + kind)
    pixels = _rows(
        message, message.step, np.dtype((stored, (channels,)) if channels > 1 else stored)
    )
    if not pixels.size:
        raise InputError("the image is empty")
    return pixels.astype(kind)


def decode_image(message: Message) -> np.ndarray:
    """An Image or a CompressedImage as (H, W, 3) RGB, in its own uint8 or uint16."""
    name = encoding(message)
    if hasattr(message, "format"):
        pixels = decode_bytes(f"its {message.format[:40]!r} data", bytes(message.data))
        # ROS compresses with OpenCV, which takes whatever it is given for BGR.
        name = "bgr" if "compressed rgb" in message.format else name if pixels.ndim == 2 else "rgb"
    else:
        pixels = _raw_pixels(message)
    try:
        if name in _YUV and pixels.ndim == 3:
            return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_YUV2RGB_{_YUV[name]}"))
        if bayer := re.match("bayer_(rggb|bggr|gbrg|grbg)", name):
            return cv2.cvtColor(pixels, getattr(cv2, f"COLOR_Bayer{bayer[1].upper()}2RGB"))
    except cv2.error as error:
        raise InputError(f"{name} cannot be {pixels.shape[1]}x{pixels.shape[0]}") from error
    if pixels.ndim == 3:  # 8UC3 has OpenCV's order, BGR.
        pixels = pixels[..., :3] if name.startswith("rgb") else pixels[..., 2::-1]
    return as_rgb("the image", np.ascontiguousarray(pixels))


def _decode_rvl(data: bytes) -> np.ndarray:
    """Wilson's run-length, variable-length code (2017) for uint16 depth, after width and height."""
    width, height = struct.unpack_from("<II", data)
    check_pixels("the image", width * height)
    words = np.frombuffer(data, "<u4", (len(data) - 8) // 4, 8)
    nibbles = (words[:, None] >> np.arange(28, -1, -4) & 15).ravel()
    # A number has three bits in each nibble, the lowest first. The fourth bit says that it goes on.
    starts = np.flatnonzero(np.r_[True, nibbles[:-1] < 8])
    places = np.arange(len(nibbles)) - np.repeat(starts, np.diff(starts, append=len(nibbles)))
    numbers = np.add.reduceat((nibbles & 7) << 3 * places, starts)
    changes, measured = np.zeros(width * height, int), np.zeros(width * height, bool)
    pixel = read = 0
    while pixel < width * height:
        zeros, count = numbers[read : read + 2].tolist()
        run = slice(pixel + zeros, pixel := pixel + zeros + count)
        changes[run], measured[run] = numbers[read + 2 : (read := read + 2 + count)], True
    depth = np.cumsum((changes >> 1) ^ -(changes & 1)) * measured
    return depth.astype(np.uint16).reshape(height, width)


def _compressed_depth(message: Message) -> np.ndarray:
    data, place = bytes(message.data), f"its {message.format[:40]!r} data"
    if "compressedDepth" not in message.format:
        if data.startswith(b"\xff\xd8"):
            raise InputError("is a JPEG, which cannot hold depth; record the compressedDepth topic")
        return decode_bytes(place, data)
    try:  # Twelve bytes come first: the kind of compression, and two numbers for quantising.
        scale, shift = struct.unpack_from("<4xff", data)
        values = _decode_rvl(data[12:]) if "rvl" in message.format else None
    except (struct.error, ValueError, IndexError) as error:
        raise InputError(f"{place}: damaged or cut off") from error
    values = decode_bytes(place, data[12:]) if values is None else values
    if encoding(message) != "32fc1":
        return values
    with np.errstate(all="ignore"):  # Floats were stored as inverse depth.
        return np.where(values > 0, scale / (values - shift), 0)


def decode_depth(message: Message) -> np.ndarray:
    """A depth Image or CompressedImage as (H, W) float32 metres, with 0 where there is none.

    As in REP 118, integers are millimetres and floats are metres.
    """
    values = _compressed_depth(message) if hasattr(message, "format") else _raw_pixels(message)
    if values.ndim != 2 or values.dtype == np.uint8:
        raise InputError("is no depth image, which has one channel of 16UC1 or 32FC1")
    return clean_depth(values if values.dtype.kind == "f" else values / 1000)


def depth_camera(
    info_topic: str, info: Mapping[str, Any], topic: str, statements: Mapping[str, Any]
) -> Calibration:
    """The calibration of the depth images on `topic`, from the `camera_info` on `info_topic`."""
    defaults = {"image_type": image_type(topic) or "raw", "camera_frame": "raw"}
    stated = {"defaults": defaults, "off_centre": statements.get("off_centre")}
    return ros_calibration((), lambda: (info_topic, info), lambda: np.eye(4), **stated)


def depth_scan(message: Message, camera: Calibration) -> Scan:
    """The points of a depth image, in the optical frame of the depth camera `camera`."""
    depth = decode_depth(message)
    camera.check_size(depth.shape)
    points = lift(depth, camera.intrinsics)
    if camera.is_distorted and len(points):
        undistort = (cv2.fisheye if camera.fisheye else cv2).undistortPoints
        rays = (points[:, :2] / points[:, 2:])[:, None]
        rays = undistort(rays, np.eye(3), np.array(camera.distortion or [0.0] * 4))
        points[:, :2] = rays.reshape(-1, 2) * points[:, 2:]
    to_frame = np.linalg.inv(camera.lidar_to_camera)  # The identity, except in a stereo pair.
    return Scan((points @ to_frame[:3, :3].T + to_frame[:3, 3]).astype(np.float32))


def decode_scan(message: Message) -> Scan:
    """A PointCloud2 or Livox's CustomMsg, with its ring and time fields, without lost pulses."""
    if hasattr(message, "timebase"):
        points = message.points
        if not isinstance(points, np.ndarray):
            rows = [(point.offset_time, point.x, point.y, point.z, point.line) for point in points]
            points = np.array(rows, [(name, "f8") for name in (*LIVOX_FIELDS[:4], "line")])
        return scan_from_fields({name: points[name] for name in points.dtype.names})
    check_count(message.height * message.width)
    if not message.height * message.width:
        return Scan(np.empty((0, 3), np.float32))
    order = ">" if message.is_bigendian else "<"
    # Padding is often declared as several fields of one name. A count of 0 is meant as 1.
    fields = {f.name: f for f in message.fields if f.datatype in _FIELD_TYPES and f.count <= 1}
    layout: Any = {
        "names": [*fields],
        "formats": [order + _FIELD_TYPES[field.datatype] for field in fields.values()],
        "offsets": [field.offset for field in fields.values()],
        "itemsize": message.point_step,
    }
    try:
        point = np.dtype(layout)
    except (ValueError, OverflowError) as error:
        raise InputError(f"its fields do not fit a point of {message.point_step} bytes") from error
    records = _rows(message, message.row_step, point)
    return scan_from_fields({name: records[name] for name in fields})


def camera_info(message: Message) -> dict[str, Any]:
    """A CameraInfo under the keys of its printed form, which the calibration readers take."""
    # ROS 1 writes these names in upper case.
    d, k, r, p = (
        np.array(getattr(message, name if hasattr(message, name) else name.upper()), float)
        for name in "dkrp"
    )
    roi = ("x_offset", "y_offset", "height", "width", "do_rectify")
    return {
        "header": {"frame_id": frame_id(message)},
        **{
            key: int(getattr(message, key)) for key in ("height", "width", "binning_x", "binning_y")
        },
        "distortion_model": message.distortion_model,
        "d": d.tolist(),
        "k": k.tolist(),
        # Drivers that never rectify leave these two at zero.
        "r": (r if r.any() else np.eye(3)).ravel().tolist(),
        "p": (p if p.any() else np.c_[k.reshape(3, 3), np.zeros(3)]).ravel().tolist(),
        "roi": {key: int(getattr(message.roi, key)) for key in roi},
    }


def image_type(topic: str) -> str:
    """Whether the topic's images are "raw" or "rectified" by ROS's naming, or "" if unclear."""
    if re.search(r"(?<![a-z])rect(ified)?(?![a-z])", topic.lower()):
        return "rectified"
    return "raw" if re.search(r"[/_]raw(?![a-z])|image_(color|mono)", topic.lower()) else ""


def is_depth(message: Message, topic: str) -> bool:
    """Whether an Image or a CompressedImage holds depth. Infrared cameras also send 16 bits."""
    name = encoding(message)
    if name == "32fc1" or "compressedDepth" in getattr(message, "format", ""):
        return True
    if name == "16uc1":
        return not re.search(r"(?<![a-z])(ir|infra\w*|thermal)(?![a-z])", topic.lower())
    return name in ("mono16", "png") and "depth" in topic.lower()
