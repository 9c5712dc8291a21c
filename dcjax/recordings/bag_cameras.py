"""Finds a bag's cameras, its depth source, their calibration and their poses."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dcjax.console import say
from dcjax.errors import InputError, naming
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.io.calibration import files_by_camera, ros_calibration
from dcjax.io.files import StrPath
from dcjax.recordings import messages
from dcjax.recordings.bag import Bag, Topic
from dcjax.recordings.camera import Camera, attach_poses, with_motion
from dcjax.recordings.motion import Mount, find_motion, read_poses
from dcjax.recordings.pairing import pair_by_time
from dcjax.recordings.recording import Pair, Recording
from dcjax.recordings.transforms import NoTransformError


def _base(topic: Topic) -> str:
    """The topic's name without that of image_transport's plugin."""
    return re.sub("/compressed(Depth)?$", "", topic.name)


def _namespace(topic: Topic) -> str:
    return _base(topic).rpartition("/")[0]


def _of_kind(bag: Bag, *kinds: str) -> list[Topic]:
    return [t for _, t in sorted(bag.topics.items()) if t.kind in kinds and t.frame is not None]


def _without_copies(topics: Sequence[Topic]) -> list[Topic]:
    """Leaves out a compressed topic if its original was recorded too."""
    return [t for t in topics if not any(t is not o and _base(t) == o.name for o in topics)]


def _choose(topics: Sequence[Topic], name: str, what: str, flag: str) -> Topic:
    """The topic called `name`, or without a name the only one."""
    found = [topic for topic in topics if not name or topic.name == "/" + name.strip("/")]
    if len(found) == 1:
        return found[0]
    if not topics:
        raise InputError(f"has no {what}; `dcjax inspect` lists its topics")
    problem = f"has no {what} called {name}" if name else f"does not tell which {what} to use"
    choices = "".join(f"\n  {flag}{topic.name}" for topic in topics)
    raise InputError(f"{problem}. Give one of:{choices}")


def _infos(bag: Bag, images: Topic) -> list[Topic]:
    """The CameraInfo topics that may describe these images: beside them, or else in their frame."""
    infos = _of_kind(bag, "info")
    beside = [info for info in infos if _namespace(info) == _namespace(images)]
    in_frame = [info for info in beside or infos if info.frame == images.frame]
    return in_frame or beside


def _info(bag: Bag, images: Topic, stated: Mapping[str, str]) -> tuple[str, dict[str, Any]]:
    """The topic and the content of the CameraInfo of these images."""
    infos, name = _of_kind(bag, "info"), stated.get(images.name, "")
    remedy = "give the camera's intrinsics with --calibration FILE"
    if not infos:
        raise InputError(f"has no CameraInfo for {images.name}; {remedy}")
    flag, fitting = f"--info-topic {images.name}=", _infos(bag, images)
    if not (name or fitting):
        others = "".join(f"\n  {flag}{info.name}" for info in infos)
        raise InputError(f"has no CameraInfo for {images.name}; {remedy}, or one of:{others}")
    info = _choose(infos if name else fitting, name, "CameraInfo", flag)
    if len(info.infos) != 1:
        fault = "changes during the recording" if info.infos else "is not calibrated (K is zero)"
        raise InputError(f"{info.name} {fault}; {remedy}")
    return info.name, info.infos[0]


def _image_topics(bag: Bag, names: Sequence[str], needs_info: bool) -> list[Topic]:
    images, flag = _of_kind(bag, "image"), "--image-topic "
    if names:
        return [_choose(images, name, "image topic", flag) for name in dict.fromkeys(names)]
    # Images without a CameraInfo are mostly no camera's: a LiDAR's panorama, or a debugging view.
    images = _without_copies(images)
    if not (cameras := [topic for topic in images if _infos(bag, topic)]):
        return images if images and not needs_info else [_choose(images, "", "image topic", flag)]
    for topic in cameras:
        views = [t for t in cameras if (_namespace(t), t.frame) == (_namespace(topic), topic.frame)]
        _choose(views, "", f"image topic of {_namespace(topic) or 'its camera'}", flag)
    return cameras


def _camera_names(topics: Sequence[Topic]) -> list[str]:
    """The parts of the topics' names in which they differ."""
    for path in (_namespace, _base, lambda topic: topic.name):
        parts = [path(topic).split("/") for topic in topics]
        for _ in range(2):  # Once for the common start, and once for the common end.
            while min(map(len, parts)) > 1 and len({each[0] for each in parts}) == 1:
                parts = [each[1:] for each in parts]
            parts = [each[::-1] for each in parts]
        names = [re.sub(r"\W+", "_", "_".join(each)).strip("_") or "camera" for each in parts]
        if len({name.lower() for name in names}) == len(names):
            return names
    return [f"camera{index}" for index in range(len(topics))]


def _pairs(recording: Recording, max_gap: float, images: Topic, scans: Topic) -> dict[str, Pair]:
    try:
        return {pair.scan.name: pair for pair in pair_by_time(recording, max_gap)}
    except InputError as error:
        hint = "Raise --max-gap if the rig moves slowly"
        if abs(clocks := (scans.delay - images.delay) / 1e9) > 1:
            hint = f"If the sensors have different clocks, try --time-offset {clocks:.3f}"
        raise InputError(f"{images.name} and {scans.name}: {error}. {hint}") from None


def _calibrate(
    bag: Bag,
    images: Topic,
    lidar: str,
    files: Sequence[Any],
    infos: Mapping[str, str],
    statements: Mapping[str, Any],
) -> tuple[Calibration, Mount | None]:
    """A camera's calibration, and its `Motion.mount` if tf moves it against the LiDAR."""
    frame, mounts = images.frame or "", []

    def transform() -> np.ndarray:
        """The transform from the LiDAR to the camera, at the first image that tf covers."""
        for stamp in sorted(images.places):
            try:
                matrix = bag.tree.lookup(frame, lidar, stamp)
            except NoTransformError as error:
                cause = str(error)
                continue
            if bag.tree.was_replaced(frame, lidar):
                cause = f"a static transform from {lidar!r} to {frame!r} has several values"
                break
            mounts.append((frame, matrix) if bag.tree.moves(frame, lidar) else None)
            return matrix
        raise InputError(f"in tf, {cause}. Give the LiDAR's transform with --calibration FILE")

    rig = ros_calibration(files, lambda: _info(bag, images, infos), transform, **statements)
    return rig, mounts[0] if mounts else None


def _fixed_frame(bag: Bag, poses: str, whose: str, lidar: str, cameras: Sequence[Camera]) -> str:
    """The frame that the LiDAR's poses are in, or "". Poses from outside tf are joined to it."""
    if poses in {parent for parent, _, _ in bag.tree.edges()}:
        return poses
    odometry = [topic for topic in _of_kind(bag, "odometry") if topic.poses.edges()]
    if not poses:
        # The camera comes first, as a cloud that is registered already is in the fixed frame.
        for fixed in map(bag.tree.fixed_frame, (cameras[0].frame_id, lidar)):
            if fixed and bag.tree.connects(fixed, lidar):
                return fixed
        odometry = [t for t in odometry if whose or bag.tree.connects(t.poses.edges()[0][1], lidar)]
        if not odometry:
            return ""
    if poses and "/" + poses.strip("/") not in bag.topics and Path(poses).expanduser().exists():
        origin, trajectory, child = poses, read_poses(Path(poses).expanduser()), "lidar"
    elif poses and not odometry:
        raise InputError(f"--poses {poses} is no file, no frame of tf and no odometry topic")
    else:
        topic = _choose(odometry, poses, "odometry topic", "--poses ")
        origin, trajectory, child = topic.name, topic.poses, topic.poses.edges()[0][1]
        child = "lidar" if child == lidar else child
    attach_poses(bag.tree, trajectory, origin, whose or child, lidar, cameras)
    return origin


def bag_cameras(
    bag: Bag,
    *,
    image_topics: Sequence[str] = (),
    scan_topic: str = "",
    info_topics: Sequence[str] = (),
    calibration: StrPath | Sequence[StrPath] = (),
    max_gap: float = 0.05,
    time_offset: float = 0.0,
    min_range: float | None = None,
    poses: StrPath = "",
    poses_of: str = "",
    motion: str = "auto",
    sweeps: int = 1,
    **statements: Any,
) -> list[Camera]:
    """The bag's cameras. Frames are named by their scans' stamps, so all cameras share names.

    Args:
        bag: From `read_bag`.
        image_topics: The cameras' topics; by default all that have a CameraInfo.
        scan_topic: The topic of point clouds or depth images; by default the only one.
        info_topics: "IMAGE_TOPIC=INFO_TOPIC" for each CameraInfo that is not beside its images.
        calibration: Files that stand in for CameraInfo, tf or both; see `files_by_camera`.
        max_gap: The most seconds by which the stamps of an image and its scan may differ.
        time_offset: Seconds to add to the scans' stamps, if the LiDAR has a clock of its own.
        min_range: Nearer points are left out; by default 0.3 m, and none of a depth camera's.
        poses: A fixed frame of tf, an odometry topic or a TUM file; by default tf or odometry.
        poses_of: Whose poses a file or topic has: "lidar", a camera's name, or a frame of tf.
        motion: "auto", "points", "scans" or "off"; see docs/bags.md.
        sweeps: The number of scans in each frame: its own, and those before it.
        **statements: What the calibration leaves open; see `read_calibration`.
    """
    image_topics, info_topics = (
        [x] if isinstance(x, str) else x for x in (image_topics, info_topics)
    )
    if not abs(time_offset) < 4e9:
        raise InputError(f"the time offset must be a number of seconds, not {time_offset}")
    with naming(bag.path):
        sources = _of_kind(bag, "cloud", "depth")
        sources = sources if scan_topic else _without_copies(sources)
        scans = _choose(sources, scan_topic, "topic of point clouds or depth", "--scan-topic ")
        topics = _image_topics(bag, image_topics, needs_info=not calibration)
        names, lidar = _camera_names(topics), scans.frame or ""
        files = files_by_camera(calibration, names)
        parted = (each.rpartition("=") for each in info_topics)
        infos = {"/" + (key or topics[0].name).strip("/"): info for key, _, info in parted}
        decode: Any = messages.decode_scan
        if is_depth := scans.kind == "depth":
            depth_camera = messages.depth_camera(*_info(bag, scans, infos), scans.name, statements)
            decode = functools.partial(messages.depth_scan, camera=depth_camera)
        if min_range is None:
            min_range = 0 if is_depth else MIN_RANGE
        scan_captures = scans.captures(decode, round(time_offset * 1e9))
        cameras, mounts = [], []
        for name, images in zip(names, topics, strict=True):
            recording = Recording(images.captures(messages.decode_image), scan_captures)
            pairs = _pairs(recording, max_gap, images, scans)
            defaults = {"image_type": messages.image_type(images.name), "camera": name}
            stated = {"defaults": defaults, **statements}
            rig, mount = _calibrate(bag, images, lidar, files[name], infos, stated)
            origin = rig.origin + "; lens distortion is removed" * rig.is_distorted
            say(f"{name}: {images.name} and {scans.name}, calibrated by {origin}.")
            origins: Any = {"frame_id": images.frame, "from_depth_images": is_depth}
            cameras.append(Camera(name, recording, pairs, rig, min_range, **origins))
            mounts.append(mount)
        fixed = "" if motion == "off" else _fixed_frame(bag, str(poses), poses_of, lidar, cameras)
        motions = [find_motion(bag.tree, fixed, lidar, scans.name, mount) for mount in mounts]
        return [with_motion(*each, motion, sweeps) for each in zip(cameras, motions, strict=True)]
