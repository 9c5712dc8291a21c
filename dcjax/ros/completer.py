"""All that the node does, without ROS: from messages to completed frames, and saying why not."""

import collections
import functools
import math
import re
import threading
import time
from collections.abc import Callable, Mapping

from dcjax.errors import InputError
from dcjax.models.model import Model
from dcjax.recordings.messages import Message
from dcjax.ros.live_rig import LiveRig, MissingError
from dcjax.ros.outputs import Link, Output
from dcjax.ros.settings import Settings
from dcjax.ros.synchroniser import Match, Synchroniser

_PATIENCE = 2.0  # Seconds without a result before the node says what it is waiting for.
_REPEAT = 5.0  # The least number of seconds between two warnings on one subject.


def _for_the_node(error: Exception) -> str:
    """The error's text, with each flag of the commands written as the node's parameter."""
    text = str(error) if isinstance(error, InputError) else repr(error)
    return re.sub(
        r"(?<!\S)--([a-z][a-z-]+)", lambda m: f"the parameter {m[1].replace('-', '_')}", text
    )


class Completer:
    """One thread calls `add` and `report`, which are quick, and another calls `step`.

    Args:
        model: What `load` returned.
        settings: The node's parameters.
        topics: The names of the topics "image", "scan" and "info", and of the "node".
        inform: Logs a line.
        warn: Logs a warning.
        clock: Gives seconds that never go back.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        topics: Mapping[str, str],
        *,
        inform: Callable[[str], object],
        warn: Callable[[str], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._model, self._settings, self._topics = model, settings, topics
        self._inform, self._log_warning, self._clock = inform, warn, clock
        self._queues = Synchroniser(settings.max_gap, settings.sweeps, settings.time_offset)
        try:
            self._rig = LiveRig(settings, topics, functools.partial(self._warn, "poses"))
        except InputError as error:
            raise InputError(_for_the_node(error)) from None
        self._changed = threading.Condition()
        self._arrived: dict[str, float] = {}
        self._warned: dict[str, float] = {}
        self._unsaid = collections.Counter[str]()
        self._last_result, self._missing, self._size = clock(), "", ""
        self._is_flowing = self._is_busy = False

    def _warn(self, subject: str, text: str) -> None:
        if self._clock() - self._warned.get(subject, -math.inf) < _REPEAT:
            self._unsaid[subject] += subject != "waiting"
            return
        self._warned[subject], more = self._clock(), self._unsaid.pop(subject, 0)
        self._log_warning(f"{text}." + f" ({more} more since the last warning.)" * bool(more))

    def add(self, kind: str, message: Message) -> None:
        """Takes an "image", "scan", "info", "tf" or "tf_static". A bad one is only reported."""
        try:
            if kind not in ("image", "scan"):
                self._rig.add(kind, message)
                return
            with self._changed:
                self._arrived[kind] = self._clock()
                if self._queues.add(kind, message):
                    self._rig.forget_poses()
                    self._warn("time", f"Time went back on {self._topics[kind]}; starting afresh")
                self._changed.notify()
        except Exception as error:  # No message may end the node.
            topic = self._topics.get(kind, f"/{kind}")
            self._warn(kind, f"Ignored a message on {topic}: {_for_the_node(error)}")

    def _take(self) -> Match | None:
        try:
            return self._queues.take()
        except InputError as error:
            self._missing = f"a pair, but {error} (see the parameters max_gap and time_offset)"
            return None

    def step(self, timeout: float = 0.0) -> tuple[Output, Link | None] | None:
        """Completes the newest pair, if one comes within `timeout` seconds and is sound.

        Returns the result, and the static transform that its frame needs, if any.
        """
        with self._changed:
            if not (match := self._changed.wait_for(self._take, timeout)):
                return None
        try:
            frame = self._rig.make_frame(match)
        except MissingError as missing:
            self._missing = str(missing)
            return None
        except Exception as error:  # Decoders and OpenCV raise many kinds for what is malformed.
            self._missing = "a sound pair of image and scan"
            self._warn("frame", f"Skipped a frame: {_for_the_node(error)}")
            return None
        size = "{1}x{0}".format(*frame.sparse.shape)
        if compiles := size != self._size:
            self._inform(f"Preparing the model for frames of {size}.")
        self._is_busy, self._size = True, size
        result = self._model.complete(frame.rgb, frame.sparse)
        self._last_result, self._missing, self._is_busy = self._clock(), "", False
        frame_id, link = self._rig.frame_id, self._rig.link
        if compiles and (newer := self.step()):  # Compiling has made this frame seconds old.
            return newer
        if not self._is_flowing:
            self._inform(f"Publishing depth of {size} in the frame {frame_id}.")
            self._is_flowing = True
        stamp = match.image.time or 0
        return Output(stamp, frame_id, frame, result, self._settings.min_confidence), link

    def report(self, hints: Mapping[str, str]) -> None:
        """Says what is missing if results have stopped. `hints` has advice on absent topics."""
        since = self._clock() - _PATIENCE
        if self._is_busy or self._last_result > since:
            return
        silent = [kind for kind in ("image", "scan") if self._arrived.get(kind, since) <= since]
        wanted = [f"{kind}s on {self._topics[kind]}{hints.get(kind, '')}" for kind in silent]
        if missing := " and ".join(wanted) or self._missing:
            hint = hints.get("info", "") if "CameraInfo" in missing else ""
            self._warn("waiting", f"Waiting for {missing}{hint}")
            self._is_flowing = False
