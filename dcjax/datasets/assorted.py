"""Simulated frames from many sensors, for a model that has to suit any."""

import dataclasses

import cv2
import numpy as np

from dcjax.data.source import Frame
from dcjax.data.sparsifiers import random_points
from dcjax.datasets.simulated import SimulatedSource
from dcjax.simulator.camera import LOOKS, Camera
from dcjax.simulator.lidar import LIDARS
from dcjax.simulator.parts import Rng
from dcjax.simulator.rig import Rig, wobbled

_ROOMS = 0.25  # Their share of the frames.


def _street_rig(rig: Rig, rng: Rng) -> Rig:
    """Mostly `rig` itself; otherwise with fewer of its beams, or another LiDAR elsewhere."""
    rig = dataclasses.replace(rig, look=LOOKS[rng.choice(["day"] * 6 + ["dusk", "fog"])])
    if rng.random() < 0.6:
        return rig
    if rng.random() < 0.6:
        return dataclasses.replace(rig, thinning=int(rng.choice([2, 4, 8])))
    right, up, ahead = rng.uniform((-0.4, -0.1, -0.6), (0.4, 0.5, 0.3)).tolist()
    return dataclasses.replace(
        rig,
        camera=rig.camera._replace(focal=rig.camera.focal * rng.uniform(0.6, 1.2)),
        lidar=LIDARS[rng.choice(["hdl32", "vlp16"])],
        mounts=((right, up, ahead),),
    )


def _with_stray_returns(frame: Frame, rng: Rng) -> Frame:
    """A few pulses in a row end early, on a twig or in exhaust, which no label knows of."""
    points, strays = np.argwhere(frame.sparse), np.full_like(frame.sparse, np.inf)
    for row, column in rng.choice(points, len(points) // 900):
        end = rng.normal((column, row), (10, 2)).astype(int).tolist()
        depth = frame.sparse[row, column] * rng.uniform(0.15, 0.8)
        cv2.line(strays, (int(column), int(row)), end, float(depth), 2)
    return frame._replace(sparse=np.minimum(frame.sparse, strays))


def _as_by_a_depth_camera(frame: Frame, rng: Rng) -> Frame:
    """A few hundred points of a room whose depth has soft edges, a little beside the image's."""
    depth = wobbled(frame.label_map(), (1.8, 1.8), 32, cv2.INTER_LINEAR, rng)
    # Losses are in metres, so a room counts as much as a street only when it is as large.
    frame = frame._replace(depth=depth * np.float32(rng.choice([1, 4, 5, 6])))
    mask = random_points(round(550 * rng.lognormal(0, 0.4)))(frame, rng)
    return frame._replace(sparse=frame.label_map() * mask)


@dataclasses.dataclass(frozen=True)
class AssortedSource(SimulatedSource):
    """Streets as `rig` and variations of it see them, and rooms with random points."""

    def __getitem__(self, index: int) -> Frame:
        index = range(self.frames)[index]
        rng = np.random.default_rng([self.seed, index])
        indoors = rng.random() < _ROOMS
        if indoors:
            camera = Camera((240, 320), 260.0, 120.0)
            rig = dataclasses.replace(
                self.rig, camera=camera, look=LOOKS["indoors"], label_sweeps=0
            )
        else:
            rig = _street_rig(self.rig, rng)
        scene = "room" if indoors else "street"
        frame = SimulatedSource(rig, self.frames, self.seed, self.name, True, scene)[index]
        frame = _as_by_a_depth_camera(frame, rng) if indoors else _with_stray_returns(frame, rng)
        return frame._replace(name=self._name(index), depth=frame.depth if self.labels else None)
