"""Moves a scan's points to where they were at the instant of an exposure."""

import dataclasses
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import numpy as np

from dcjax.errors import InputError
from dcjax.io.points import Scan
from dcjax.recordings.transforms import NoTransformError, TransformTree

MOTIONS = "auto", "points", "scans", "off"
_INSTANTS = 513  # Poses for one scan. At 10 Hz, every point is within 0.1 ms of one of them.
_LONGEST_SCAN = 2.0  # Seconds.
# Words in a topic's name which say that its scans are corrected for motion already.
_CORRECTED = r"de_?skew|undistort|(?<![a-z])(compensat|corrected|rectified|registered)"
Mount = tuple[str, np.ndarray]  # See `Motion.mount`.


def point_offsets(scan: Scan, stamp: int) -> np.ndarray | None:
    """(N,) seconds from the scan's stamp in nanoseconds to each point, if the scan tells them.

    Drivers count seconds, or thousandths down to nanoseconds, from the stamp or from its epoch.
    Only one of these units makes a scan last between 2 ms and 2 s.
    """
    if scan.time is None or not len(scan.time):
        return None
    for unit in (1, 1e-3, 1e-6, 1e-9):
        if _LONGEST_SCAN / 1000 < np.ptp(scan.time) * unit <= _LONGEST_SCAN:
            first, last = scan.time.min() * unit, scan.time.max() * unit
            # Near the epoch, as in a simulation, both may fit. A scan lies close to its stamp.
            zero = min((0, stamp / 1e9), key=lambda zero: max(first - zero, zero - last))
            if max(first - zero, zero - last) <= _LONGEST_SCAN / 2:
                return scan.time * unit - zero
    return None


def _apply(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...j->...i", matrices[..., :3, :3], points) + matrices[..., :3, 3]


@dataclasses.dataclass(frozen=True)
class Motion:
    """How a LiDAR moves.

    Attributes:
        tree: Holds its poses.
        fixed: A frame that stands still.
        lidar: The frame that the points are in.
        instant: None if each point is as it was measured. If the scans are corrected already, the
            seconds from a scan's stamp to the instant that it shows.
        mount: For a camera that moves against the LiDAR, its frame and the (4, 4) transform from
            the LiDAR to that frame which the calibration assumes.
    """

    tree: TransformTree
    fixed: str
    lidar: str
    instant: float | None = None
    mount: Mount | None = None

    def move(self, scan: Scan, stamp: int, exposure: int, min_range: float = 0) -> np.ndarray:
        """The scan's (N, 3) points in the LiDAR's axes as they were at the time `exposure`.

        Points nearer than `min_range` are on the LiDAR's housing, so they stay where they are.
        Raises `NoTransformError` if the poses do not cover the scan and the exposure.
        """
        frame, assumed = self.mount or (self.lidar, np.eye(4))
        back = np.linalg.inv(assumed) @ self.tree.lookup(frame, self.fixed, exposure)
        offsets = point_offsets(scan, stamp) if self.instant is None else None
        seconds = np.array([self.instant or 0.0])
        if offsets is not None:
            seconds = np.linspace(offsets.min(), offsets.max(), _INSTANTS)
        poses = self.tree.lookup(self.fixed, self.lidar, stamp + (seconds * 1e9).astype(np.int64))
        matrices = (back @ poses)[:, :3].astype(np.float32)
        if offsets is not None:
            nearest = np.rint((offsets - seconds[0]) / (seconds[1] - seconds[0])).astype(int)
            matrices = matrices.take(nearest, 0)
        moved = _apply(matrices, scan.points)
        near = np.flatnonzero(np.einsum("ij,ij->i", scan.points, scan.points) < min_range**2)
        moved[near] = scan.points[near]
        return moved

    def corrected_instant(self, scans: Sequence[tuple[Scan, int]]) -> float | None:
        """The value for `instant`, from the shape of a few scans with their stamps.

        As measured, each ring of a spinning LiDAR lies on a cone. If the rings lie much closer to
        cones once a correction is undone, the scans were corrected, and to that instant.
        """
        spreads, instants = [], []
        for scan, stamp in scans:
            if scan.ring is None or (offsets := point_offsets(scan, stamp)) is None:
                continue
            some = slice(None, None, len(offsets) // 4000 | 1)
            points, ring = scan.points[some].astype(float), scan.ring[some]
            seconds = [0, offsets.min(), (offsets.min() + offsets.max()) / 2, offsets.max()]
            times = stamp + (np.r_[seconds, offsets[some]] * 1e9).astype(np.int64)
            try:
                poses = self.tree.lookup(self.fixed, self.lidar, times)
            except NoTransformError:
                continue
            undone = [_apply(np.linalg.inv(poses[4:]) @ pose, points) for pose in poses[:4]]
            spreads.append([_ring_spread(each, ring) for each in (points, *undone)])
            instants.append(seconds)
        if not spreads:
            return None
        given, *others = np.mean(spreads, 0)
        best = int(np.argmin(np.round(others, 6)))
        return float(np.median(instants, 0)[best]) if others[best] < 0.7 * given - 1e-5 else None


def _ring_spread(points: np.ndarray, ring: np.ndarray) -> float:
    """The mean angle in radians by which points lie above or below the middle of their ring."""
    elevation = np.arctan2(points[:, 2], np.hypot(points[:, 0], points[:, 1]))
    rings = (elevation[ring == number] for number in np.unique(ring))
    return float(np.abs(np.concatenate([each - np.median(each) for each in rings])).mean())


def find_motion(
    tree: TransformTree, fixed: str, lidar: str, topic: str, mount: Mount | None
) -> Motion | None:
    """The `Motion` of the scans on `topic`, or None if there is no fixed frame and no `mount`."""
    instant = 0.0 if re.search(_CORRECTED, topic.lower()) else None
    return Motion(tree, fixed or lidar, lidar, instant, mount) if fixed or mount else None


def read_poses(path: Path) -> TransformTree:
    """Reads a trajectory in TUM's format: lines of seconds, x, y, z, qx, qy, qz and qw."""
    try:
        lines = path.read_text("utf-8-sig", "replace").splitlines()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    tree, count = TransformTree(), 0
    for number, line in enumerate(lines, 1):
        if words := line.partition("#")[0].replace(",", " ").split():
            try:
                seconds, *pose = values = [*map(float, words)]
                if len(pose) != 7 or not (np.isfinite(values).all() and abs(seconds) < 4e9):
                    raise ValueError
                if abs(np.linalg.norm(pose[3:]) - 1) > 0.009:
                    raise ValueError
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: expected a time in seconds, x y z in metres, and a "
                    "unit quaternion qx qy qz qw"
                ) from None
            tree.add("world", "sensor", pose, int(Decimal(words[0]).scaleb(9)))
            count += 1
    if count < 2:
        raise InputError(f"{path}: has {count} pose(s); a trajectory needs at least two")
    return tree
