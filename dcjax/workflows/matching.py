"""Sets up the simulator with sensors like those that recorded a user's frames."""

import collections
import dataclasses
import math

import numpy as np

from dcjax.console import say
from dcjax.data.source import Source, spread_over
from dcjax.data.sparsifiers import SparsifiedSource, Sparsifier, borrowed_masks
from dcjax.data.splits import Joined, Subset, camera_of
from dcjax.data.withheld import SelfLabelled
from dcjax.datasets.cameras import CameraSet
from dcjax.datasets.simulated import SimulatedSource
from dcjax.errors import InputError, naming
from dcjax.geometry.line_tracing import find_layout
from dcjax.geometry.scan_lines import find_ground, point_spacing
from dcjax.io.rig_file import RigFile
from dcjax.simulator.camera import Camera
from dcjax.simulator.scene import Stance

_SAMPLES = 20
_LEAST_GAP = 20  # Pixels. It is 8 between KITTI's 64 lines, and 31 between 16 of them.
_RANGE_NOISE = 0.02  # Metres, as is usual for a LiDAR.


def _lidar_horizon(rig: RigFile) -> float:
    """The row in which the LiDAR's level plane crosses the camera's axis."""
    (_, focal, middle), up = rig.calibration.intrinsics[1], rig.calibration.lidar_to_camera[:3, 2]
    return float(middle - focal * up[2] / up[1])


def _is_upright(rig: RigFile) -> bool:
    """Whether scan lines run across the image, as the simulator's do."""
    right, down, ahead = np.abs(rig.calibration.lidar_to_camera[:3, 2])
    return bool(right < 0.1 * down and ahead < 0.4 * down)


def match_sensors(source: SimulatedSource, target: Source, rig: RigFile | None) -> Source:
    """The scenes of `source`, as the sensors behind `target` would record them.

    If the target has several cameras, each gets an equal share of the scenes.
    """
    if not (rigs := target.camera_rigs):
        return _match_camera(source, target, rig)
    positions, matched = collections.defaultdict(list), {}
    for position, name in enumerate(target.catalogue()):
        positions[camera_of(name)].append(position)
    share = -(-source.frames // len(positions))
    for camera, own in positions.items():
        scenes = dataclasses.replace(source, frames=share, name=f"{source.name} {camera}")
        with naming(f"camera {camera}"):
            matched[camera] = _match_camera(scenes, Subset(target, own), rigs[camera], camera)
    return CameraSet(matched)


def with_self_labels(source: Source, target: Source, share: float) -> Source:
    """Adds the target's frames, labelled by their own withheld scan lines, as this share of all.

    Closer lines are left out. They teach nothing that helps on whole scans, yet improve the proxy
    score, so that a run would keep a worse model.
    """
    maps = [target.points(index) for index in spread_over(len(target), _SAMPLES)]
    gaps = [point_spacing(sparse)[0] if find_layout(sparse) else 0 for sparse in maps]
    if np.median(gaps) < _LEAST_GAP:
        say(f"Training only on simulated frames, as yours have no lines {_LEAST_GAP} pixels apart.")
        return source
    return Joined(source, SelfLabelled(target, math.ceil(len(source) * share / (1 - share))))


def _match_camera(
    source: SimulatedSource, target: Source, rig: RigFile | None, camera: str = ""
) -> Source:
    """Matches one camera and its LiDAR.

    The focal length, the LiDAR's position and its beams come from `rig`. The ground plane in the
    target's points gives the horizon and the camera's height. Without a `rig` it gives the focal
    length instead, for a camera at a car's height. If the beams are not known, the simulated depth
    is sampled at the pixels where the target's frames have points.
    """
    maps = [target.points(index) for index in spread_over(len(target), _SAMPLES)]
    if not (maps := [sparse for sparse in maps if sparse.any()]):
        raise InputError("the target's frames have no points to match the simulator to")
    size = collections.Counter(sparse.shape for sparse in maps).most_common(1)[0][0]
    ground, own = find_ground(maps), source.rig
    horizon, mounts, height = ground[0] if ground else size[0] / 2, own.mounts, 0.0
    if rig:
        focal, mounts = float(rig.calibration.intrinsics[1, 1]), (rig.calibration.mount,)
        if ground:  # Both sensors stay above the ground.
            height = max(ground[1] / focal, 0.3, 0.3 - mounts[0][1])
    else:
        focal = ground[1] / Stance().height if ground else 0.6 * size[1]
    lidar = rig.lidar if rig and _is_upright(rig) else None
    if rig and lidar:
        horizon = _lidar_horizon(rig)
        # The simulator's LiDAR is upright, and one that hangs upside down has its beams mirrored.
        lidar = lidar._replace(
            elevations=-np.sign(rig.calibration.lidar_to_camera[1, 2]) * lidar.elevations
        )

    reach = lidar.max_range if lidar else float(np.median([sparse.max() for sparse in maps]))
    pattern = f"{len(lidar.elevations)} beams" if lidar else "the target's masks"
    offset = (
        "{:.2f} m right, {:.2f} m up, {:.2f} m ahead".format(*mounts[0]) if rig else "not known"
    )
    say(
        f"Simulating {camera and f'camera {camera} at '}{size[0]}x{size[1]}, "
        f"{'estimated ' * (not rig)}focal length {focal:.0f}, horizon in row {horizon:.0f}, "
        f"{pattern} to {reach:.0f} m; the LiDAR's offset is {offset}."
    )
    own = dataclasses.replace(
        own, camera=Camera(size, focal, horizon), mounts=mounts, height=height
    )
    if lidar:
        return dataclasses.replace(source, rig=dataclasses.replace(own, lidar=lidar))
    dense = dataclasses.replace(source, rig=dataclasses.replace(own, label_sweeps=0))
    window = 8 * int(np.median([point_spacing(sparse)[0] for sparse in maps])) + 1
    flaws = {"misalignment": focal * np.radians(own.calibration_error), "noise": _RANGE_NOISE}
    masks = borrowed_masks(target)
    sparsifier = Sparsifier(masks, "imagined", mounts, focal, 1.05 * reach, window, **flaws)
    return SparsifiedSource(dense, sparsifier, labels=True)
