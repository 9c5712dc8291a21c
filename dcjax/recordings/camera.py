"""One camera of a recording, with its calibration and the scans that belong to its images."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from dcjax.console import say
from dcjax.data.source import Frame, spread_over
from dcjax.errors import InputError
from dcjax.geometry.calibration import MIN_RANGE, Calibration
from dcjax.io.images import to_8_bits
from dcjax.io.points import Scan
from dcjax.recordings.motion import MOTIONS, Motion, point_offsets
from dcjax.recordings.recording import Capture, Pair, Recording
from dcjax.recordings.transforms import MAX_GAP, NoTransformError, TransformTree

MAX_SWEEPS = 100
_SAMPLES = 12  # Scans that are read to tell how they are timed, and whether they are corrected.


@dataclasses.dataclass(frozen=True)
class Camera:
    """Everything that decides one camera's frames.

    Attributes:
        name: The camera's subfolder, if there are several cameras.
        recording: Its images, and all scans.
        pairs: By the name of each frame, its image and scan.
        calibration: The camera and the LiDAR.
        min_range: Points nearer to the LiDAR than this many metres are left out.
        sweeps: How many scans a frame has: its own, and those before it.
        motion: How the LiDAR moves, if points are to be moved to the instant of the exposure.
        frame_id: The tf frame in the images' headers, if they are from a bag.
        from_depth_images: Whether the scans are a depth camera's images.
        unmoved: The names of the frames read so far that the poses do not cover.
    """

    name: str
    recording: Recording
    pairs: Mapping[str, Pair]
    calibration: Calibration
    min_range: float = MIN_RANGE
    sweeps: int = 1
    motion: Motion | None = None
    frame_id: str = ""
    from_depth_images: bool = False
    unmoved: set[str] = dataclasses.field(default_factory=set, init=False)

    @functools.cached_property
    def _scans(self) -> tuple[list[Capture[Scan]], dict[str, int], Callable[[int], Scan]]:
        """The scans in order, the index of each name, and a reader that keeps the last few."""
        scans = sorted(self.recording.scans, key=lambda x: (x.clock, x.time or 0, x.name))
        read = functools.lru_cache((self.sweeps > 1) * (self.sweeps + 8))(lambda i: scans[i].read())
        return scans, {scan.name: index for index, scan in enumerate(scans)}, read

    def _moved(self, scan: Scan, stamp: int, exposure: int) -> np.ndarray:
        motion = self.motion
        return motion.move(scan, stamp, exposure, self.min_range) if motion else scan.points

    def read(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """A frame's image, and the (N, 3) points of its sweeps as they were at the exposure."""
        (image, scan), (scans, indices, read) = self.pairs[name], self._scans
        last, stamp, exposure = indices[scan.name], scan.time or 0, image.time or 0
        own = read(last)
        try:
            parts = [self._moved(own, stamp, exposure)]
        except NoTransformError:
            if self.motion and self.motion.mount:
                raise
            self.unmoved.add(name)
            return image.read(), own.points
        for index in reversed(range(max(last - self.sweeps + 1, 0), last)):
            earlier = scans[index]
            if earlier.clock != scan.clock or stamp - (earlier.time or 0) > MAX_GAP:
                break
            # A scan that is broken, or that the poses do not cover, is reported with its own frame.
            with contextlib.suppress(InputError):
                sweep, stamp = read(index), earlier.time or 0
                parts.append(self._moved(sweep, stamp, exposure))
        return image.read(), np.concatenate(parts)

    def make_frame(
        self, name: str, image: np.ndarray, points: np.ndarray, width: int, bits: int
    ) -> tuple[Frame, int]:
        """Undistorts an image, and projects points into it after checking the rig against them.

        Args:
            name: The frame's name.
            image: (H, W, 3) RGB as the camera took it, uint8 or uint16.
            points: (N, 3) metres in the LiDAR's axes.
            width: The frame's width in pixels; 0 keeps the image's.
            bits: How many bits a uint16 image uses, which should be the same for a whole recording.

        Returns:
            The frame, and the number of points that were nearer than `min_range`.
        """
        undistorted = self.calibration.undistorted(image.shape[:2], width)
        sparse, too_near = undistorted.project(points, self.min_range)
        rgb = self.calibration.rectify(to_8_bits(image, bits), width)
        return Frame(name, rgb, sparse, None, undistorted.intrinsics), too_near


def _samples(camera: Camera) -> list[tuple[Scan, int, int]]:
    """A few scans, each with its stamp and the time of its image."""
    pairs, samples = [*camera.pairs.values()], []
    for image, scan in (pairs[index] for index in spread_over(len(pairs), _SAMPLES)):
        if image.time is not None and scan.time is not None:
            with contextlib.suppress(InputError):
                samples.append((scan.read(), scan.time, image.time))
    return samples


def _error_without_poses(camera: Camera) -> str:
    """A sentence on how far points are off if the rig moves, or "" if that is not known."""
    rig, gaps = camera.calibration, []
    for scan, stamp, exposure in _samples(camera):
        seconds = np.zeros(1)
        if (offsets := point_offsets(scan, stamp)) is not None:
            matrix = rig.intrinsics @ rig.lidar_to_camera[:3]
            u, _, z = matrix[:, :3] @ scan.points.T + matrix[:, 3:]
            seconds = offsets[(u > 0) & (u < 2 * rig.intrinsics[0, 2] * z)]
        gaps.append(np.abs(seconds + (stamp - exposure) / 1e9).max(initial=0))
    if not gaps or (gap := np.median(gaps)) < 0.001:
        return ""
    return (
        f"There are no poses, so points are not corrected for motion. They are up to "
        f"{1000 * gap:.0f} ms from their image, which is {10 * gap:.2f} m at 10 m/s, and "
        f"{rig.intrinsics[0, 0] * math.radians(30) * gap:.0f} pixels when turning at 30 degrees a "
        "second. See --poses."
    )


def with_motion(camera: Camera, motion: Motion | None, mode: str, sweeps: int) -> Camera:
    """Decides how the camera's points are corrected for motion, and tells the user.

    Args:
        camera: A camera whose `motion` is not set yet.
        motion: The recording's poses, if it has any.
        mode: One of `MOTIONS`; see docs/bags.md.
        sweeps: How many scans to gather for each frame.
    """
    if mode not in MOTIONS:
        raise InputError(f"the motion is one of {', '.join(MOTIONS)}, not {mode!r}")
    if not 1 <= sweeps <= MAX_SWEEPS:
        raise InputError(f"the number of sweeps must be from 1 to {MAX_SWEEPS}, not {sweeps}")
    camera = dataclasses.replace(camera, sweeps=sweeps)
    if mode == "off":
        if motion and motion.mount:
            raise InputError(f"{motion.lidar} moves against the camera, so --motion cannot be off")
        return camera
    if not motion:
        if sweeps > 1 or mode != "auto":
            raise InputError(
                "moving points and gathering scans needs poses, and there are none. Give --poses "
                "or, if the rig stood still, --motion off"
            )
        if sentence := _error_without_poses(camera):
            say(f"{camera.name}: {sentence}" if camera.name else sentence)
        return camera
    samples = [(scan, stamp) for scan, stamp, _ in _samples(camera)]
    how = "Each point is moved from its own time"
    if mode == "scans" or all(point_offsets(*sample) is None for sample in samples):
        instant, how = 0.0, "Each scan is moved as a whole from its stamp"
    elif mode == "points":
        instant = None
    elif (instant := motion.corrected_instant(samples)) is not None or motion.instant is not None:
        instant = instant or 0.0
        how = "The scans are corrected for motion already, so each is moved as a whole"
    sentence = f"{how} to the instant of the image, by the poses in {motion.fixed}."
    say(f"{camera.name}: {sentence}" if camera.name else sentence)
    return dataclasses.replace(camera, motion=dataclasses.replace(motion, instant=instant))


def attach_poses(
    tree: TransformTree,
    poses: TransformTree,
    origin: Path | str,
    whose: str,
    lidar: str,
    cameras: Sequence[Camera],
) -> None:
    """Joins a trajectory to `tree`, in which the frame that it is given in is called `origin`.

    Args:
        tree: The recording's transforms.
        poses: Holds the one trajectory.
        origin: Its file or topic.
        whose: What has these poses: "lidar", "camera", a camera's name, or a frame of `tree`.
        lidar: The LiDAR's frame.
        cameras: The recording's cameras, one of which at least must be covered by the poses.
    """
    names = {camera.name: camera for camera in cameras}
    if camera := cameras[0] if (whose, len(cameras)) == ("camera", 1) else names.get(whose):
        whose = f"the camera {camera.name}"
        tree.add_matrix(lidar, whose, np.linalg.inv(camera.calibration.lidar_to_camera))
    tree.attach(poses, str(origin), lidar if whose == "lidar" else whose)
    if not tree.connects(str(origin), lidar):
        raise InputError(
            f"{origin}: has the poses of {whose!r}, from which no transforms lead to the LiDAR. "
            "Say whose poses they are with --poses-of: lidar, a camera's name, or a frame of tf"
        )
    times = [pair.scan.time or 0 for each in cameras for pair in each.pairs.values()]
    for time in times:
        with contextlib.suppress(NoTransformError):
            tree.lookup(str(origin), lidar, time)
            return
    raise InputError(
        f"{origin}: has no pose at the time of any scan ({min(times) / 1e9:.3f} to "
        f"{max(times) / 1e9:.3f} s); is it of another recording or clock?"
    )
