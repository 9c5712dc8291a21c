"""Pairs a camera's images with a LiDAR's scans. Pairs come in the order of their images' names."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

from dcjax.errors import InputError
from dcjax.recordings.recording import Capture, Pair, Recording


def pair_by_name(recording: Recording) -> list[Pair]:
    scans = {scan.name: scan for scan in recording.scans}
    images = sorted(recording.images, key=lambda image: image.name)
    if not (pairs := [Pair(image, scans[image.name]) for image in images if image.name in scans]):
        examples = f"{images[0].place} and {scans[min(scans)].place}"
        raise InputError(f"no image and scan share a name (such as {examples}); pair them by time")
    return pairs


def _instant(capture: Capture[Any]) -> tuple[str, int]:
    if capture.time is None:
        raise InputError(f"{capture.place}: its time is not known")
    return capture.clock, capture.time


def _in_order(captures: Sequence[Capture[Any]], sensor: str) -> list[Capture[Any]]:
    ordered = sorted(captures, key=_instant)
    for first, second in itertools.pairwise(ordered):
        if _instant(first) == _instant(second):
            raise InputError(
                f"{first.place} and {second.place} have the same time; give one {sensor}'s data"
            )
    return ordered


def pair_by_time(recording: Recording, max_gap: float) -> list[Pair]:
    """Gives each scan the closest image, if that is at most `max_gap` seconds away.

    An image that is the closest to several scans keeps only the closest of them.
    """
    images = _in_order(recording.images, "camera")
    candidates = []
    for scan in _in_order(recording.scans, "LiDAR"):
        after = bisect.bisect(images, _instant(scan), key=_instant)
        # The later image wins a tie, as most scans are stamped when they start.
        near = [x for x in images[max(after - 1, 0) : after + 1][::-1] if x.clock == scan.clock]
        if gaps := [abs(_instant(image)[1] - _instant(scan)[1]) / 1e9 for image in near]:
            candidates.append((min(gaps), Pair(near[gaps.index(min(gaps))], scan)))
    candidates.sort(key=lambda candidate: candidate[0])
    chosen = {pair.image.name: pair for gap, pair in reversed(candidates) if gap <= max_gap}
    if not chosen:
        closest = f"; the closest are {candidates[0][0]:.3f} s apart" if candidates else ""
        raise InputError(f"no image is within {max_gap} s of a scan{closest}")
    return [chosen[name] for name in sorted(chosen)]
