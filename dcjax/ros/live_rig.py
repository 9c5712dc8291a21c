"""What a running robot has told of its camera and LiDAR, and the frames that follow from it."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dcjax.data.source import Frame
from dcjax.errors import InputError
from dcjax.geometry.calibration import Calibration
from dcjax.io.calibration import ros_calibration
from dcjax.io.images import bits_used
from dcjax.recordings import messages
from dcjax.recordings.camera import Camera, with_motion
from dcjax.recordings.messages import Message
from dcjax.recordings.motion import Motion, Mount, find_motion
from dcjax.recordings.recording import Pair, Recording
from dcjax.recordings.transforms import NoTransformError, TransformTree
from dcjax.ros.outputs import Link, optical_frame
from dcjax.ros.settings import Settings
from dcjax.ros.synchroniser import Match

_TF_SECONDS = 15  # Longer than the most sweeps last at 10 Hz.
_BETWEEN_CHECKS = 20  # Frames. Only while the rig moves do scans show that they are corrected.


class MissingError(Exception):
    """Names what has not arrived yet."""


class LiveRig:
    """Follows CameraInfo and tf. One thread may add messages while another makes frames.

    Attributes:
        frame_id: The optical frame of the last frame that was made.
        link: The transform that joins it to tf, if tf does not have it already.
    """

    def __init__(
        self, settings: Settings, topics: Mapping[str, str], warn: Callable[[str], None]
    ) -> None:
        self._settings, self._topics, self._warn = settings, topics, warn
        self._tree, self._static = TransformTree(_TF_SECONDS), dict[str, Message]()
        self._info: dict[str, Any] | None = None
        self._basis: Any = None  # All that the calibration was made from.
        self._motion_basis: Any = None
        self._mount: Mount | None = None
        self._motion: Motion | None = None
        self._bits, self._count = 8, 0
        self.frame_id = ""
        self.link: Link | None = None
        with contextlib.suppress(MissingError):  # A bad file is refused before anything arrives.
            self._calibrate(None)

    def add(self, kind: str, message: Message) -> None:
        """Adds a message of the kind "info", "tf" or "tf_static"."""
        if kind == "info":
            self._info = messages.camera_info(message)
            return
        self._tree.add_message(message, static=kind == "tf_static")
        if kind == "tf_static":
            self._static |= {each.child_frame_id: each for each in message.transforms}

    def forget_poses(self) -> None:
        """For when time has gone back. Static transforms are sent only once, so they stay."""
        tree = TransformTree(_TF_SECONDS)
        for each in self._static.values():
            tree.add_message(each, static=True)
        self._tree = tree

    def _calibrate(self, match: Match | None) -> Calibration:
        topic, self._mount = self._topics["info"], None

        def info() -> tuple[str, dict[str, Any]]:
            if not (self._info and self._info["k"][0]):
                fault = " (its K is zero)" * bool(self._info)
                raise MissingError(f"a calibrated CameraInfo on {topic}{fault}")
            return topic, self._info

        def transform() -> np.ndarray:
            if not match:
                raise MissingError
            try:
                matrix = self._tree.lookup(match.camera, match.lidar, match.image.time or 0)
            except NoTransformError as error:
                raise MissingError(f"tf, in which {error}") from None
            if self._tree.moves(match.camera, match.lidar):
                self._mount = match.camera, matrix
            return matrix

        defaults = {"image_type": messages.image_type(self._topics["image"])}
        files, stated = self._settings.calibration, self._settings.statements
        return ros_calibration(files, info, transform, defaults=defaults, **stated)

    def _follow_calibration(self, match: Match) -> None:
        frames, mount = (match.camera, match.lidar), None
        with contextlib.suppress(NoTransformError):
            mount = self._tree.moves(*frames) or self._tree.lookup(*frames).tolist()
        if (basis := (self._info, frames, mount)) != self._basis:
            self._basis = None
            self._calibration = self._calibrate(match)
            suffix = self._topics["node"].strip("/").replace("/", "_")
            self.frame_id, self.link = optical_frame(
                self._tree, frames, self._calibration, self._mount, suffix
            )
            self._basis = basis

    def _with_motion(self, camera: Camera, match: Match) -> Camera:
        settings, tree, lidar = self._settings, self._tree, match.lidar
        roots = [settings.poses] if settings.poses else map(tree.fixed_frame, (lidar, match.camera))
        fixed = next((root for root in roots if root and tree.connects(root, lidar)), "")
        needs_poses = settings.poses or settings.sweeps > 1 or settings.motion != "auto"
        if needs_poses and not fixed and settings.motion != "off":
            raise MissingError(
                f"tf to give the poses of {lidar!r} in {settings.poses or 'a fixed frame'} (name "
                "it by -p poses:=FRAME or, if the rig never moves, set -p motion:=off)"
            )
        if (basis := (fixed, lidar, bool(self._mount))) != self._motion_basis:
            known = find_motion(tree, fixed, lidar, self._topics["scan"], self._mount)
            self._motion = with_motion(camera, known, settings.motion, settings.sweeps).motion
            self._motion_basis = basis
        motion = self._motion and dataclasses.replace(self._motion, tree=tree, mount=self._mount)
        self._count += 1
        is_due = settings.motion == "auto" and self._count % _BETWEEN_CHECKS == 0
        if motion and motion.instant is None and is_due:
            instant = motion.corrected_instant([(match.scan.read(), match.scan.time or 0)])
            self._motion = motion = dataclasses.replace(motion, instant=instant)
        return dataclasses.replace(camera, sweeps=settings.sweeps, motion=motion)

    def make_frame(self, match: Match) -> Frame:
        """The frame that `dcjax project` would make. Raises `MissingError` or `InputError`."""
        self._follow_calibration(match)
        name, rig, least = match.image.name, self._calibration, self._settings.min_range
        recording, pairs = Recording([match.image], match.scans), {name: Pair(*match[:2])}
        camera = self._with_motion(Camera("", recording, pairs, rig, least), match)
        image, points = camera.read(name)
        if camera.unmoved:
            self._warn("tf has no poses for a scan's time, so it is not corrected for motion")
        if image.dtype != np.uint8:  # The brightest image so far tells how many bits are used.
            self._bits = max(self._bits, bits_used([image]))
        frame, _ = camera.make_frame(name, image, points, self._settings.width, self._bits)
        if not frame.sparse.any():
            raise InputError("the scan is empty")
        return frame
