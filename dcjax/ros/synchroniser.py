"""Pairs images and scans as they arrive, and gives only the newest pair, so that nothing lags."""

import collections
import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dcjax.errors import InputError, naming
from dcjax.io.points import Scan
from dcjax.recordings import messages
from dcjax.recordings.messages import Message
from dcjax.recordings.pairing import pair_by_time
from dcjax.recordings.recording import Capture, Recording

# Messages kept per topic: half a second at 60 Hz, since a scan arrives one revolution late.
_KEPT = 32


class Match(NamedTuple):
    """An image, the scan that belongs to it, the scans up to that one, and the two tf frames."""

    image: Capture[np.ndarray]
    scan: Capture[Scan]
    scans: list[Capture[Scan]]
    camera: str
    lidar: str


def _decode(kind: str, message: Message) -> Any:
    with naming(f"the {kind}"):
        return (messages.decode_scan if kind == "scan" else messages.decode_image)(message)


def _is_settled(stream: Sequence[Capture[Any]], partner: Capture[Any]) -> bool:
    """Whether no later message of this stream can come closer to `partner` than its last."""
    times = [capture.time or 0 for capture in stream]
    periods = [later - earlier for earlier, later in itertools.pairwise(times)]
    return not periods or 2 * ((partner.time or 0) - times[-1]) <= min(periods)


class Synchroniser:
    """Chooses the pairs that `dcjax project` would. Threads must share it under a lock.

    Args:
        max_gap: The most seconds by which an image and its scan may differ.
        sweeps: The most scans that a match holds.
        offset: Seconds to add to the scans' stamps.
    """

    def __init__(self, max_gap: float, sweeps: int = 1, offset: float = 0.0) -> None:
        self._max_gap, self._sweeps, self._offset = max_gap, sweeps, round(offset * 1e9)
        self._streams: dict[str, collections.deque[Capture[Any]]] = {
            "image": collections.deque(maxlen=_KEPT),
            "scan": collections.deque(maxlen=_KEPT + sweeps),
        }
        self._frames: dict[str, str] = {}
        self._taken = ""

    def add(self, kind: str, message: Message) -> bool:
        """Adds an "image" or a "scan". Returns whether time went back, which empties the queues.

        A topic's messages arrive in order, so an earlier stamp means that a bag has started again
        or that a clock was set.
        """
        stream, frame = self._streams[kind], messages.frame_id(message)
        time = messages.stamp(message) + self._offset * (kind == "scan")
        previous = (stream[-1].time or 0) if stream else time - 1
        if time == previous:
            raise InputError("it has the same stamp as the one before")
        if time < previous:
            self._taken = ""
            for each in self._streams.values():
                each.clear()
        if frame != self._frames.get(kind):  # The queued messages would get the wrong transform.
            self._frames[kind] = frame
            stream.clear()
        read = functools.partial(_decode, kind, message)
        # A scan is decoded once however many sweeps it is part of. Names sort as times do.
        cached = functools.cache(read) if kind == "scan" else read
        stream.append(Capture(f"{time + 2**63:020d}", kind, cached, time))
        return time < previous

    def take(self) -> Match | None:
        """The newest pair that is certain and new. Raises if no image is near any scan."""
        images, scans = map(list, self._streams.values())
        if not (images and scans):
            return None
        for image, scan in reversed(pair_by_time(Recording(images, scans), self._max_gap)):
            if image.name > self._taken and _is_settled(images, scan) and _is_settled(scans, image):
                self._taken, sweeps = image.name, scans[: scans.index(scan) + 1][-self._sweeps :]
                return Match(image, scan, sweeps, self._frames["image"], self._frames["scan"])
        return None
