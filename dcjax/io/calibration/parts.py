"""Collects what the files say about one rig, and assembles the calibration from it."""

import dataclasses
import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from dcjax.errors import InputError
from dcjax.geometry import rig_check
from dcjax.geometry.calibration import Calibration
from dcjax.geometry.rig_check import Declared
from dcjax.io.calibration import values
from dcjax.io.calibration.entries import Entry
from dcjax.io.calibration.stated import CHOICES, flag

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
# How a sensor's frame is recognised among several, from the surest sign to the least sure.
_FRAME_NAMES = {
    "lidar": ("^lidar$", "lidar|velo|laser|ouster|livox|hesai|^os(1|_)"),
    "camera": ("^camera$", "optical", "cam"),
}


class Link(NamedTuple):
    """A (4, 4) transform that moves points from the frame `source` to the frame `target`."""

    source: str
    target: str
    matrix: np.ndarray
    entry: Entry
    optional: bool


@dataclasses.dataclass
class Parts:
    """The pieces of a calibration, to which each format's reader adds what it finds.

    Attributes:
        stated: What the user said about the things that files leave open.
        needs_lidar: False if only the camera is wanted, so that transforms need not be understood.
        origin: The files' names.
        defaults: What holds where the user stated nothing, such as what a topic's name implies.
    """

    stated: dict[str, Any]
    needs_lidar: bool
    origin: str
    defaults: Mapping[str, str] = dataclasses.field(default_factory=dict)
    _values: dict[str, tuple[Any, Entry]] = dataclasses.field(default_factory=dict)
    _links: list[Link] = dataclasses.field(default_factory=list)
    _asked: set[str] = dataclasses.field(default_factory=set)

    def ask(self, name: str, default: str = "") -> str:
        """What the user stated under `name`, or else the default."""
        self._asked.add(name)
        return self.stated.get(name, default or self.defaults.get(name, ""))

    def has(self, part: str) -> bool:
        """Whether the "intrinsics", or any "transform", have been read."""
        return bool(self._links) if part == "transform" else part in self._values

    def demand(self, name: str, entry: Entry, doubt: str) -> str:
        """What the user stated under `name`. Without that, `doubt` is the reason for refusing."""
        concerns_lidar = name != "image_type"
        if answer := self.ask(name, CHOICES[name][0] * (concerns_lidar and not self.needs_lidar)):
            return answer
        raise entry.fail(f"{doubt}; state {flag(name)} {' or '.join(CHOICES[name])}")

    def choose(self, sensor: str, names: Collection[str], entry: Entry, default: str = "") -> str:
        """Which of the `names` in a file is the "camera" or the "lidar" that the user means."""
        implied = self.defaults.get(sensor, "").lower()
        default = next(iter(names)) if len(names) == 1 else implied if implied in names else default
        self._asked.add(sensor)
        name = self.stated.get(sensor, default).lower()
        if name not in names:
            listed = ", ".join(list(names)[:12]) or "none"
            problem = (
                f"has no {sensor} {name}" if name else f"does not tell which {sensor} is meant"
            )
            raise entry.fail(f"{problem}; it has {listed}. Name one with {flag(sensor)}")
        return name

    def add(self, name: str, value: Any, entry: Entry) -> None:
        """Records a part of the camera, such as its "intrinsics". Files may not disagree on it."""
        known, first = self._values.setdefault(name, (value, entry))
        if not np.array_equal(known, value):
            raise entry.fail(f"contradicts the {name} in {first.origin}, line {first.line}")

    def _get(self, name: str, default: Any = None) -> Any:
        return self._values.get(name, (default,))[0]

    def add_intrinsics(self, entry: Entry, numbers: np.ndarray | None = None) -> None:
        self.add("intrinsics", values.camera_matrix(entry, numbers), entry)

    def add_distortion(self, entry: Entry | None, model: Entry | None = None) -> None:
        """Records the coefficients, and the lens model that is named beside or among them."""
        inner = entry.take("model", "type") if entry else None
        for name in filter(None, (model, inner)):
            # A matrix's type may also be OpenCV's code for float32 or float64.
            if (name.key.lower(), name.text()) not in (("type", "5"), ("type", "6")):
                self.add("lens model", values.lens_model(name), name)
        if entry:
            self.add("distortion", values.coefficients(entry), entry)

    def add_size(self, width: Entry, height: Entry | None = None) -> None:
        """Records the image size from two entries, or from one that has width and height."""
        size = (*height.pixels(), *width.pixels()) if height else tuple(width.pixels(2)[::-1])
        self.add("image size", size, width)

    def link(
        self, source: str, target: str, matrix: np.ndarray, entry: Entry, *, optional: bool = False
    ) -> None:
        """Records a transform. Unless it is `optional`, it must lie between LiDAR and camera."""
        values.check(entry, rig_check.check_rigid, matrix)
        for other in self._links:
            if {source, target} == {other.source, other.target}:
                raise entry.fail(
                    f"and {other.entry.key or other.entry.origin} are both given; keep one"
                )
        self._links.append(Link(source, target, matrix, entry, optional))

    def link_sensors(self, matrix: np.ndarray, entry: Entry, convention: str = "") -> None:
        """Records a transform between LiDAR and camera whose key does not give its direction."""
        direction = self.ask("direction", convention) or self.demand(
            "direction", entry, "does not say which way it moves points"
        )
        source, target = direction.split("_to_")
        self.link(source, target, matrix, entry)

    def _frame(self, sensor: str, frames: list[str]) -> str:
        """The frame of the "lidar" or the "camera"."""
        if sensor in self.stated and sensor not in self._asked:
            candidates = [frame for frame in frames if frame == self.ask(sensor).lower().strip("/")]
        elif self._get(f"{sensor} frame") in frames:
            candidates = [self._get(f"{sensor} frame")]
        else:
            matches = ([f for f in frames if re.search(name, f)] for name in _FRAME_NAMES[sensor])
            candidates = next(filter(None, matches), [])
        if len(candidates) != 1:
            whose = "that the points are in" if sensor == "lidar" else "of the camera's optics"
            raise InputError(
                f"{self.origin}: the transforms connect the frames {', '.join(frames[:20])}. Name "
                f"the one {whose} with {flag(sensor)}, or add the transform that leads to it"
            )
        return candidates[0]

    def _transform(self) -> np.ndarray:
        """The product of the transforms on the way from the LiDAR's frame to the camera's."""
        if not self._links:
            raise InputError(
                f"{self.origin}: has no transform between LiDAR and camera. Add lidar_to_camera, "
                "or give the file that has it with a further --calibration"
            )
        frames = list(dict.fromkeys(frame for link in self._links for frame in link[:2]))
        start, end = self._frame("lidar", frames), self._frame("camera", frames)
        routes: dict[str, tuple[np.ndarray, list[Entry]]] = {start: (np.eye(4), [])}
        for frame in (queue := [start]):
            for link in self._links:
                forward = link.source == frame
                other = link.target if forward else link.source
                if frame in link[:2] and other not in routes:
                    step = link.matrix if forward else np.linalg.inv(link.matrix)
                    routes[other] = step @ routes[frame][0], [*routes[frame][1], link.entry]
                    queue.append(other)
        if end not in routes or start == end:
            raise InputError(f"{self.origin}: no transforms lead from {start} to {end}")
        matrix, used = routes[end]
        for link in self._links:
            if not link.optional and link.entry not in used and "lidar" not in self.stated:
                raise link.entry.fail(
                    f"is not on the way from {start} to {end}. Leave it out, or name the frame "
                    f"that the points are in with --lidar ({link.source} or {link.target})"
                )
        matrix[:3, 3] *= _METRES[self.ask("translation_unit", "m")]
        return self._get("rectification", np.eye(4)) @ matrix

    def assemble(self) -> Calibration:
        if "intrinsics" not in self._values:
            raise InputError(
                f"{self.origin}: has no intrinsics. Add them, or give the file that has them with "
                "a further --calibration"
            )
        if self.stated.get("camera") == "2" and "camera" not in self._asked:
            del self.stated["camera"]  # It is KITTI's default, so it asks for nothing particular.
        transform = self._transform() if self.needs_lidar else np.eye(4)
        for name in self.stated:
            is_default = (name, self.stated[name]) == ("image_type", "raw")
            matters = name in ("camera", "image_type") or (self.needs_lidar and name in CHOICES)
            if matters and name not in self._asked and not is_default:
                raise InputError(f"{self.origin}: leaves nothing for {flag(name)} to decide")
        model = self._get("lens model")
        distortion: tuple[float, ...] = ()
        if "distortion" in self._values:
            distortion = values.ordered_coefficients(model, *self._values["distortion"])
        declared = {name: self.stated[name] for name in Declared._fields if name in self.stated}
        return Calibration(
            self._get("intrinsics"),
            transform,
            distortion,
            model == "fisheye",
            self._get("image size"),
            Declared(**declared),
            self.origin,
        )
