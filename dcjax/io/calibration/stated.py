"""What the user states about a calibration, by a flag, a keyword argument or a key in a file."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dcjax.errors import InputError
from dcjax.geometry.rig_check import Declared
from dcjax.io.calibration.entries import Entry

CHOICES = {
    "direction": ("lidar_to_camera", "camera_to_lidar"),
    "quaternion_order": ("xyzw", "wxyz"),
    "image_type": ("raw", "rectified"),
    "camera_frame": ("raw", "rectified"),
    "translation_unit": ("m", "cm", "mm"),
}
STATEMENTS = "camera", "lidar", *CHOICES, *Declared._fields
_LIMITS = {"lidar_tilt": 180, "lidar_distance": math.inf, "scene_distance": math.inf}
_SWITCHES = "left_handed", "off_centre"


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _checked(name: str, value: object) -> Any:
    """The value in its proper type. Raises ValueError with what it should have been."""
    text = str(value).lower()
    if name in _LIMITS:
        try:
            if 0 <= float(text) <= _LIMITS[name] and math.isfinite(float(text)):
                return float(text)
        except ValueError:
            pass
        raise ValueError("must be 0 to 180 degrees" if name == "lidar_tilt" else "must be metres")
    choices = CHOICES.get(name, ("true", "false"))
    if text not in choices:
        raise ValueError(f"must be {' or '.join(choices)}")
    return text == "true" if name in _SWITCHES else text


def gather(keywords: Mapping[str, Any], roots: Sequence[Entry]) -> dict[str, Any]:
    """Checks the keyword arguments, and adds the statements at the top level of the files."""
    names = *CHOICES, *Declared._fields
    stated = {}
    for name, value in keywords.items():
        if name not in STATEMENTS:
            raise TypeError(f"unknown keyword {name}; there are {', '.join(STATEMENTS)}")
        try:
            if value is not None:
                stated[name] = _checked(name, value) if name in names else str(value)
        except ValueError as error:
            raise InputError(f"{flag(name)} {error}, not {value}") from None
    for root in roots:
        for name in names:
            if entry := root.take(name):
                text = entry.text()
                try:
                    value = _checked(name, text)
                except ValueError as error:
                    raise entry.fail(str(error)) from None
                if stated.setdefault(name, value) != value:
                    raise entry.fail(f"is {text} here, but is also stated as {stated[name]}")
    return stated
