"""Which frames keep their labels in a few-shot run, and sources made of parts of others."""

import collections
import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence

from dcjax.data.source import Frame, Source

# The part of a frame's name that tells the cameras of KITTI, Virtual KITTI and CARLA apart.
_CAMERA = re.compile(r"/(image_0[23]|Camera_[01])(?=/)|_image_0[23]$|/(Central|Right)$")


def instant(name: str) -> str:
    """What the frames of a stereo pair share. Either one's label would give away the other's."""
    return _CAMERA.sub("", name)


def sequence(name: str) -> str:
    """The recording that a frame belongs to: its folder."""
    return instant(name).rpartition("/")[0]


def few_shot_split(
    catalogue: Mapping[str, bool], *, shots: int = 0, fraction: float = 0.0, seed: int = 0
) -> list[int]:
    """The positions in `catalogue` (frame name: whether it has a label) that keep their labels.

    Args:
        catalogue: A source's frames, in order.
        shots: Instants to keep of each sequence.
        fraction: Without `shots`, the share of all instants to keep; at least one.
        seed: Ranks each instant by its name alone. So a smaller split lies within a larger one,
            and removing a file changes at most one other choice.
    """
    labelled = {instant(name) for name, has_label in catalogue.items() if has_label}
    ranked = sorted(labelled, key=lambda name: hashlib.sha256(repr((seed, name)).encode()).digest())
    if shots:
        by_sequence = collections.defaultdict(list)
        for name in ranked:
            by_sequence[sequence(name)].append(name)
        kept = {name for names in by_sequence.values() for name in names[:shots]}
    else:
        kept = set(ranked[: max(1, round(fraction * len(set(map(instant, catalogue)))))])
    return [i for i, (name, has) in enumerate(catalogue.items()) if has and instant(name) in kept]


@dataclasses.dataclass(frozen=True, eq=False)
class Subset:
    """The frames of `source` at `positions`."""

    source: Source
    positions: Sequence[int]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int) -> Frame:
        return self.source[self.positions[index]]

    def fingerprint(self) -> str:
        both = f"{self.source.fingerprint()} {list(self.positions)}"
        return hashlib.sha256(both.encode()).hexdigest()


@dataclasses.dataclass(frozen=True, eq=False)
class Joined:
    """The frames of `first`, then those of `second`."""

    first: Source
    second: Source

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def __getitem__(self, index: int) -> Frame:
        index = range(len(self))[index]
        return (
            self.first[index] if index < len(self.first) else self.second[index - len(self.first)]
        )

    def fingerprint(self) -> str:
        return f"{self.first.fingerprint()} {self.second.fingerprint()}"
