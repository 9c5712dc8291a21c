"""The node's parameters."""

import dataclasses
import difflib
import math
from collections.abc import Mapping
from typing import Any

from dcjax.errors import InputError
from dcjax.geometry.calibration import MIN_RANGE
from dcjax.geometry.cloud import check_min_confidence
from dcjax.io.calibration.stated import STATEMENTS
from dcjax.recordings.camera import MAX_SWEEPS
from dcjax.recordings.motion import MOTIONS


@dataclasses.dataclass(frozen=True)
class Settings:
    """Each means what the flag of the same name does for `dcjax complete BAG`; see docs/ros.md."""

    model: str = "bundled"
    calibration: tuple[str, ...] = ()
    width: int = 0
    max_gap: float = 0.05
    time_offset: float = 0.0
    min_range: float = MIN_RANGE
    min_confidence: float | None = None
    poses: str = ""
    motion: str = "auto"
    sweeps: int = 1
    statements: Mapping[str, Any] = dataclasses.field(default_factory=dict)


# The `STATEMENTS` settle what a calibration leaves open, and are unset by default.
DEFAULTS = dataclasses.asdict(Settings()) | dict.fromkeys(STATEMENTS)
del DEFAULTS["statements"]


def _typed(name: str, value: Any) -> Any:
    default = DEFAULTS[name]
    if isinstance(default, tuple):
        return tuple(map(str, value)) if isinstance(value, list) else (str(value),)
    if isinstance(default, str):
        return "off" if value is False else str(value)  # ROS reads a bare off as YAML does.
    is_whole = isinstance(default, int)
    if type(value) not in (int, int if is_whole else float) or not math.isfinite(value):
        raise InputError(f"the parameter {name} takes a {'whole ' * is_whole}number, not {value!r}")
    if value < 0 and name != "time_offset":
        raise InputError(f"the parameter {name} cannot be negative")
    return value


def read_settings(given: Mapping[str, Any]) -> Settings:
    """Checks the parameters that a user has set."""
    for name in given.keys() - DEFAULTS.keys():
        close = difflib.get_close_matches(name, DEFAULTS, n=1)
        hint = f"did you mean {close[0]}?" if close else "docs/ros.md lists them"
        raise InputError(f"there is no parameter {name}; {hint}")
    settings = Settings(
        **{name: _typed(name, value) for name, value in given.items() if name not in STATEMENTS},
        statements={name: value for name, value in given.items() if name in STATEMENTS},
    )
    check_min_confidence(settings.min_confidence)
    if settings.motion not in MOTIONS or not 1 <= settings.sweeps <= MAX_SWEEPS:
        raise InputError(f"motion is one of {', '.join(MOTIONS)}, and sweeps 1 to {MAX_SWEEPS}")
    return settings
