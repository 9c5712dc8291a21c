"""The simulator as a source of frames."""

import dataclasses
import zlib

import numpy as np

from dcjax.data.source import Frame
from dcjax.simulator.rig import Rig, record
from dcjax.simulator.street import random_street


@dataclasses.dataclass(frozen=True)
class SimulatedSource:
    """Random streets, rendered when asked for.

    Attributes:
        rig: The sensors.
        frames: How many streets there are.
        seed: With `name`, decides the streets; sources that differ in either share none.
        name: What the frames are called.
        labels: False to give no labels, and to save the time of making them.
    """

    rig: Rig
    frames: int
    seed: int = 0
    name: str = "source"
    labels: bool = True

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, index: int) -> Frame:
        index = range(self.frames)[index]
        rng = np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), index])
        rig = self.rig if self.labels else dataclasses.replace(self.rig, label_sweeps=0)
        rgb, sparse, depth = record(random_street(rng), rig, rng)
        name, label = f"{self.name} street {index}", depth if self.labels else None
        return Frame(name, rgb, sparse, label, rig.camera.intrinsics)

    def fingerprint(self) -> str:
        return f"{self.frames} streets of seed {self.seed}"
