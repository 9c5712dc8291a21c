"""A camera and a LiDAR, recording one labelled frame of a scene."""

import dataclasses
import math

import cv2
import numpy as np

from dcjax.geometry.projection import project
from dcjax.geometry.scan_lines import Lidar
from dcjax.simulator.camera import Camera, Look, photograph
from dcjax.simulator.lidar import sweep, with_tolerances
from dcjax.simulator.parts import Rng
from dcjax.simulator.raycast import FAR, aim, cast, turn
from dcjax.simulator.scene import Scene, Vector
from dcjax.simulator.shading import random_photograph

_SWEEP_SECONDS = 0.1
_STEREO = 390.0  # Focal length times baseline of KITTI's cameras, in pixel metres.


@dataclasses.dataclass(frozen=True)
class Rig:
    """The sensors, and how labels are made.

    Attributes:
        camera: The camera.
        look: Light and weather. None draws them at random, with textures and a camera's flaws.
        lidar: The LiDAR, or None for frames without input.
        mounts: The LiDAR's position from the camera (right, up, forward) in metres. Each frame
            draws one of these, as it might either camera of a stereo pair.
        calibration_error: Standard deviation of the error in the LiDAR's rotation, in degrees.
        label_sweeps: Labels are this many sweeps, gathered while driving and then cleaned, as
            KITTI's are. 0 gives the exact depth of every pixel but the sky.
        height: The camera's height in metres; 0 for what is usual in the scene.
    """

    camera: Camera
    look: Look | None
    lidar: Lidar | None
    mounts: tuple[Vector, ...]
    calibration_error: float
    label_sweeps: int
    height: float = 0.0


def wobbled(
    depth: np.ndarray, spread: tuple[float, float], cell: int, interpolation: int, rng: Rng
) -> np.ndarray:
    """Shifts a map (H, W) by about `spread` pixels across and down, anew every `cell` pixels."""
    height, width = depth.shape
    offsets = rng.normal(0, spread, (height // cell + 1, width // cell + 1, 2)).astype(np.float32)
    across, down = cv2.split(cv2.resize(offsets, (width, height)))
    row, column = np.indices(depth.shape, np.float32)
    return cv2.remap(
        depth, column + across, row + down, interpolation, borderMode=cv2.BORDER_REPLICATE
    )


def _confirmed(gathered: np.ndarray, exact: np.ndarray, rng: Rng) -> np.ndarray:
    """Keeps the gathered points that a stereo camera would agree with, as KITTI does.

    Stereo matching widens a near foreground, misplaces edges, loses thin things, fails in patches
    and resolves less with range. So see-through points and the trails of moving things go. Beside
    a near edge few labels are of the background, and beside a far one many.
    """
    disparity, window = _STEREO / exact, int(rng.choice([1, 3, 5]))
    widened = cv2.dilate(disparity, np.ones((window, window)))
    stereo = cv2.medianBlur(np.where(widened - disparity > 4, widened, disparity), 5)
    stereo = wobbled(stereo, (1.3, 0.9), 12, cv2.INTER_NEAREST, rng)
    agrees = np.abs(_STEREO / np.maximum(gathered, 0.1) - stereo) < 0.04 * stereo + 1.2
    height, width = exact.shape
    patches = cv2.resize(rng.random((height // 8 + 1, width // 12 + 1)), (width, height))
    return gathered * (agrees & (patches > rng.uniform(0, 0.3)))


def record(
    scene: Scene, rig: Rig, rng: Rng, sky: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a uint8 (H, W, 3) image, and the sparse input and the label as (H, W) metres.

    The sky is labelled with the depth `sky`, by default as missing.
    """
    stance = scene.stance
    position = 0.0, rng.normal(rig.height or stance.height, stance.height_spread), 0.0
    attitude = rng.normal((stance.pitch, stance.yaw, 0), stance.turn_spread)
    # The image is taken with the true attitude; points are projected with the calibrated one.
    error = rng.normal(0, math.radians(rig.calibration_error), 3)
    direction = turn(rig.camera.directions(), attitude + error)
    rays = aim(position, direction)
    distance, hit = cast(scene, rays)
    exact = distance / direction[2]
    if rig.look:
        rgb = photograph(scene, rays, distance, hit, rig.look, rng)
    else:
        rgb = random_photograph(scene, rays, distance, hit, rig.camera.focal, rng)
    if rig.lidar is None:
        return rgb, np.zeros_like(exact), np.where(distance < FAR, exact, sky)

    rotation = np.diag([1, -1, 1]) @ cv2.Rodrigues(attitude)[0].T
    to_camera = np.c_[rotation, -rotation @ position]
    lidar = with_tolerances(rig.lidar, rng)
    x, y, z = rng.normal(np.add(position, rig.mounts[rng.integers(len(rig.mounts))]), 0.02).tolist()
    tilt = attitude + rng.normal(0, (0.005, 0, 0.01))
    # A margin for what the LiDAR sees from beside the camera, within the ray caster's half-space.
    half_angle = min(math.degrees(math.atan(rig.camera.size[1] / 2 / rig.camera.focal)) + 5, 70)
    speed = rng.uniform(1, 13)

    def scan(time: float) -> np.ndarray:
        # The car rocks, and odometry misplaces every sweep but the current one a little.
        origin, rocking = (x, y, z + speed * time), rng.normal(0, 0.003, 3)
        points = sweep(
            scene, lidar, origin, tilt + rocking, half_angle=half_angle, time=time, rng=rng
        )
        return points + rng.normal(0, 0.015, 3) * (time != 0)

    def to_image(sweeps: list[np.ndarray]) -> np.ndarray:
        return project(np.concatenate(sweeps), rig.camera.intrinsics, to_camera, rig.camera.size)

    current = [scan(0.0)]
    sparse = to_image(current)
    if not rig.label_sweeps:
        return rgb, sparse, np.where(distance < FAR, exact, sky)
    # KITTI gathers five sweeps either side; fewer sweeps spread over the same second.
    times = np.linspace(-5, 5, rig.label_sweeps - 1) * _SWEEP_SECONDS
    gathered = to_image(current + [scan(time) for time in times.tolist()])
    label = _confirmed(gathered, exact, rng)
    return rgb, sparse, np.where((distance < FAR) | (label > 0), label, np.float32(sky))
