"""Spinning LiDARs: their beam patterns, and one sweep of the sector ahead."""

import numpy as np

from dcjax.geometry.scan_lines import Lidar
from dcjax.simulator.raycast import aim, cast, turn
from dcjax.simulator.scene import Scene, Vector

_DIVERGENCE = 8e-4  # Half-angle of a pulse, in radians.
_RANGE_NOISE = 0.015  # Metres, for each pulse and once more for each beam.


LIDARS = {
    # Velodyne HDL-64E at 10 Hz, as measured on a KITTI scan: two blocks of 32 beams.
    "hdl64": Lidar(np.r_[np.linspace(2, -8.6, 32), np.linspace(-9.1, -25, 32)], 0.18, 80),
    # Velodyne HDL-32E and VLP-16 at 10 Hz.
    "hdl32": Lidar(np.linspace(10.67, -30.67, 32), 0.16, 70),
    "vlp16": Lidar(np.linspace(15, -15, 16), 0.2, 100),
}


def with_tolerances(lidar: Lidar, rng: np.random.Generator) -> Lidar:
    """Adds a manufacturing error to each beam's elevation, as every real unit has."""
    return lidar._replace(elevations=rng.normal(lidar.elevations, 0.035))


def pulse_directions(lidar: Lidar, half_angle: float, rng: np.random.Generator) -> np.ndarray:
    """(3, beams, pulses) with y up, for `half_angle` degrees on either side of straight ahead."""
    phase = rng.random((len(lidar.elevations), 1))
    azimuth = np.arange(-half_angle, half_angle, lidar.step) + lidar.step * phase
    azimuth = np.radians(azimuth, dtype=np.float32)
    rise = np.tan(np.radians(lidar.elevations, dtype=np.float32))[:, None]
    return np.stack(np.broadcast_arrays(np.sin(azimuth), rise, np.cos(azimuth)))


def sweep(
    scene: Scene,
    lidar: Lidar,
    origin: Vector,
    attitude: np.ndarray,
    *,
    half_angle: float,
    time: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """Returns the (N, 3) points of one sweep, in the scene's axes.

    The LiDAR is at `origin`, turned by the rotation vector `attitude` in radians. It scans
    `half_angle` degrees on either side of straight ahead, `time` seconds after the image was taken.
    """
    beams = len(lidar.elevations)
    rays = aim(origin, turn(pulse_directions(lidar, half_angle, rng), attitude))
    distance, hit = cast(scene, rays, time=time, divergence=_DIVERGENCE)

    stretch = np.sqrt(1 + rays.x**2 + rays.y**2)
    error = rng.standard_normal(hit.shape, np.float32) + rng.standard_normal((beams, 1), np.float32)
    measured = distance * stretch + _RANGE_NOISE * error
    # Beams differ in power, so a dim surface fades out line by line; a few pulses are always lost.
    power = rng.lognormal(0, 0.12, (beams, 1)) * rng.uniform(0.8, 1.2, hit.shape)
    reach = np.minimum(scene.materials["reach"].take(hit) * power, lidar.max_range)
    returned = (measured < reach) & (rng.random(hit.shape) > 0.02)
    return np.stack([axis[returned] for axis in rays.at(measured / stretch)], 1)
