"""The simulator as a source of frames."""

import dataclasses
import zlib

import numpy as np

from dcjax.data.source import Frame, Source
from dcjax.simulator.rig import Rig, record
from dcjax.simulator.room import random_room
from dcjax.simulator.street import random_street

SCENES = {"street": random_street, "room": random_room}


@dataclasses.dataclass(frozen=True)
class SimulatedSource(Source):
    """Random scenes, rendered when asked for.

    Attributes:
        rig: The sensors.
        frames: How many scenes there are.
        seed: With `name`, decides the scenes; sources that differ in either share none.
        name: What the frames are called.
        labels: False to give no labels, and to save the time of making them.
        scene: One of `SCENES`.
    """

    rig: Rig
    frames: int
    seed: int = 0
    name: str = "source"
    labels: bool = True
    scene: str = "street"

    def __len__(self) -> int:
        return self.frames

    def __getitem__(self, index: int) -> Frame:
        index = range(self.frames)[index]
        rng = np.random.default_rng([self.seed, zlib.crc32(self.name.encode()), index])
        rig = self.rig if self.labels else dataclasses.replace(self.rig, label_sweeps=0)
        rgb, sparse, depth = record(SCENES[self.scene](rng), rig, rng)
        label = depth if self.labels else None
        return Frame(self._name(index), rgb, sparse, label, rig.camera.intrinsics)

    def _name(self, index: int) -> str:
        return f"{self.name} {self.scene} {index}"

    def catalogue(self) -> dict[str, bool]:
        return {self._name(index): self.labels for index in range(self.frames)}

    def fingerprint(self) -> str:
        return f"{self.frames} {self.scene}s of seed {self.seed}"
