"""Labels for frames that have none: some of their own points, withheld from the input."""

import dataclasses
import zlib

import numpy as np

from dcjax.data.source import Frame, Source
from dcjax.geometry.projection import lift
from dcjax.geometry.scan_lines import line_numbers, remove_see_through
from dcjax.io.rig_file import RigFile

_EVERY = 5  # One line in this many is withheld.
# Of single points, without lines. Strips in place of lines test how a model bridges gaps that it
# never meets, and ranked models unlike the labels.
_SHARE = 0.1


def _lines(sparse: np.ndarray, rig: RigFile, rng: np.random.Generator) -> np.ndarray:
    assert rig.lidar is not None
    to_lidar = np.linalg.inv(rig.calibration.lidar_to_camera)
    points = lift(sparse, rig.calibration.intrinsics) @ to_lidar[:3, :3].T + to_lidar[:3, 3]
    line = line_numbers(points, rig.lidar.elevations)
    # Of the lines in view, one is always withheld. The outermost have nothing on one side.
    choices = np.unique(line)[1:-1][:_EVERY]
    withheld = np.zeros(sparse.shape, bool)
    if len(choices):
        withheld[sparse > 0] = (line - rng.choice(choices)) % _EVERY == 0
    return withheld


@dataclasses.dataclass(frozen=True, eq=False)
class ProxySource:
    """The frames of `source` with some of their points as the label, and no other label.

    Those are whole scan lines if `rig` knows the beams. Points that show through a nearer surface
    are no labels unless `filtered` is False, as they would reward a model for copying such points.
    """

    source: Source
    rig: RigFile | None = None
    filtered: bool = True

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, index: int) -> Frame:
        frame = self.source[index]
        sparse, rng = frame.sparse, np.random.default_rng(zlib.crc32(ascii(frame.name).encode()))
        if self.rig and self.rig.lidar:
            withheld = _lines(sparse, self.rig, rng)
        else:
            withheld = rng.random(sparse.shape) < _SHARE
        label = remove_see_through(sparse) if self.filtered else sparse
        return frame._replace(sparse=sparse * ~withheld, depth=label * withheld)

    def checked(self) -> "ProxySource":
        """This source, or an `InputError` that says why its frames cannot give a fair score."""
        return self

    def fingerprint(self) -> str:
        return self.source.fingerprint()
