"""Reads the times in file names. What one name leaves open, the others in its folder may settle."""

import datetime
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from dcjax.errors import InputError, naming

TIME_UNITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}  # Decimal places of a second.
# Unix time has ten digits of seconds. A part of a second follows a separator, or follows directly.
_UNIX = re.compile(r"(?<!\d)(?<!\d\.)([12]\d{9})(?:([._-])(\d+)|((?:\d{3}){0,3}))(?!\d)")
_DATE = re.compile(
    r"(?<!\d)(20[0-3]\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-3]\d)[-_.T ]?"
    r"([0-2]\d)[-_.:]?([0-5]\d)[-_.:]?([0-5]\d)(?:([._-])(\d+)|(\d*))"
)
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class _Written(NamedTuple):
    """Whole seconds, and the digits that follow them after `separator`."""

    seconds: int
    separator: str
    digits: str
    is_date: bool = False


def _absolute(stem: str) -> _Written | None:
    """The Unix time in a name, or else its date and time of day."""
    unix, date = ([None, *pattern.finditer(stem)][-1] for pattern in (_UNIX, _DATE))
    # A date without separators looks like a Unix time after 2033.
    if unix and not (date and date.start() == unix.start()):
        return _Written(int(unix[1]), unix[2] or "", unix[3] or unix[4])
    if not date:
        return None
    try:
        moment = datetime.datetime.strptime("".join(date.groups()[:6]) + "Z", "%Y%m%d%H%M%S%z")
    except ValueError:
        return None
    return _Written(int(moment.timestamp()), date[7] or "", date[8] or date[9], is_date=True)


def _counts_up(numbers: Sequence[str]) -> bool:
    """Whether these look like a frame counter: they differ, and leave no whole number out."""
    values = sorted({Decimal(number) for number in numbers})
    return len(values) > 1 and values[-1] - values[0] == len(values) - 1


def _places(separator: str, fields: Sequence[str], unit: str) -> int:
    """The decimal places of the unit that `fields` count, or 0 if they are decimal fractions.

    Many tools print seconds and nanoseconds as two integers, without padding, so ".55000000" can be
    0.055 s. An integer has no leading zero, and a decimal that varies in length no trailing one.
    """
    widths = {len(field) for field in fields}
    widest, even = max(widths), len(widths) == 1
    leading, trailing = (
        any(len(field) > 1 and field[end] == "0" for field in fields) for end in (0, -1)
    )
    if not separator or (even and widest == 9):
        return 0
    if separator == ".":
        may_count = widest == 8 if even else trailing or widest in (3, 6, 8, 9)
        if leading or not may_count:
            return 0
        if trailing and not even and widest in (3, 6, 9):
            return widest
    elif not unit and widest in (3, 6, 9) and (even or not leading):
        # Frame numbers count up, or at least stay small, where parts of a second would spread.
        stay_small = len({*fields}) > 3 and all(field[0] == "0" for field in fields)
        if not (stay_small or _counts_up(fields)):
            return widest
    if not unit:
        example = separator + min(fields, key=len)
        raise InputError(
            f'"{example}" after the seconds can be read in several ways. Give the time unit: '
            "s if it is a decimal fraction, or ms, us or ns if it counts those"
        )
    return TIME_UNITS[unit]


def _nanoseconds(written: Sequence[_Written], unit: str) -> list[int]:
    places = {
        separator: _places(separator, [w.digits for w in written if w.separator == separator], unit)
        for separator in {each.separator for each in written}
    }
    return [
        seconds * 10**9 + int(digits or 0) * 10**9 // 10 ** (places[separator] or len(digits))
        for seconds, separator, digits, _ in written
    ]


def _relative(stems: Sequence[str], unit: str) -> list[int]:
    """Nanoseconds from the one number in `unit` that changes from name to name."""
    numbers = [_NUMBER.findall(stem) for stem in stems]
    columns = list(zip(*(reversed(found) for found in numbers), strict=False))
    if changing := [column for column in columns if len({*column}) > 1]:
        timelike = [c for c in changing if len({*c}) < len(c) or not _counts_up(c)] or changing
        if len(timelike) > 1:
            raise InputError("several numbers change from name to name; only the time may")
        columns = timelike
    column = max(columns, key=lambda column: len(column[0]))
    if unit == "s":
        parts = (number.partition(".") for number in column)
        return _nanoseconds([_Written(int(whole), *rest) for whole, *rest in parts], unit)
    return [int(Decimal(number).scaleb(9 - TIME_UNITS[unit])) for number in column]


def times_in_names(paths: Sequence[str], unit: str = "") -> tuple[list[int], bool]:
    """The times of one folder's files in nanoseconds, and whether they are dates of unknown zone.

    Args:
        paths: Files that one tool has named.
        unit: One of `TIME_UNITS`, for a number whose unit the names do not tell.
    """
    stems = [Path(path).stem for path in paths]
    found = [_absolute(stem) for stem in stems]
    # A lone number is in the unit that was given, even if it looks like a Unix time.
    written = [each for each in found if each and (each.separator or not unit)]
    if len(written) < len(paths):
        for path, stem, each in zip(paths, stems, found, strict=True):
            if not _NUMBER.search(stem):
                raise InputError(f"{path}: has no number in its name, so its time is not known")
            if not (each or unit):
                raise InputError(f"{path}: is named by no Unix time or date; give the time unit")
    with naming(paths[0]):
        if len(written) < len(paths):
            return _relative(stems, unit), False
        return _nanoseconds(written, unit), written[0].is_date
