"""A calibration file as a tree of entries that remember whether they have been read.

YAML's syntax also covers JSON and KITTI's text files. Values stay text until a reader asks for
numbers, because YAML 1.1 would take 1e-3 for a word.
"""

import difflib
import functools
import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from dcjax.errors import InputError

MAX_BYTES = 100_000  # KITTI's largest has 3,000.


class Entry:
    """A value in a file, with its key. Keys are matched in lower case."""

    def __init__(self, node: yaml.Node, origin: str, key: str = "", line: int = 0) -> None:
        self.node, self.origin, self.key, self.line = node, origin, key, line
        self._taken = self._read = False
        self._expected: list[str] = []

    def fail(self, problem: str) -> InputError:
        """The error to raise, with the file, line and key in front of `problem`."""
        where = f"{self.origin}, line {self.line}" if self.line else self.origin
        return InputError(
            f"{where}: {self.key[:80]} {problem}" if self.key else f"{where}: {problem}"
        )

    @functools.cached_property
    def children(self) -> dict[str, "Entry"]:
        """The entries of a mapping, and none for any other value."""
        children: dict[str, Entry] = {}
        for key, value in self.node.value if isinstance(self.node, yaml.MappingNode) else ():
            name = key.value.strip() if isinstance(key, yaml.ScalarNode) else "?"
            child = Entry(value, self.origin, name, key.start_mark.line + 1)
            if children.setdefault(name.lower(), child) is not child:
                raise child.fail("is given twice")
        return children

    @functools.cached_property
    def items(self) -> list["Entry"]:
        """The entries of a list, and none for any other value."""
        nodes = self.node.value if isinstance(self.node, yaml.SequenceNode) else ()
        return [Entry(node, self.origin, self.key, node.start_mark.line + 1) for node in nodes]

    def left(self, pattern: str = ".*") -> list[str]:
        """The keys that match `pattern` and that no reader has taken yet, in the file's order."""
        keys = (key for key, child in self.children.items() if not child._taken)
        return [key for key in keys if re.fullmatch(pattern, key)]

    def has(self, *keys: str) -> bool:
        return all(key in self.children and not self.children[key]._taken for key in keys)

    def take(self, *synonyms: str) -> "Entry | None":
        """The entry under one of the keys, if there is one."""
        self._expected += synonyms
        found = [self.children[key] for key in synonyms if self.has(key)]
        if len(found) > 1:
            raise found[1].fail(f"and {found[0].key} are both given; keep one")
        for child in found:
            child._taken = True
        return found[0] if found else None

    def need(self, *synonyms: str) -> "Entry":
        """The entry under one of the keys, which must be there."""
        if child := self.take(*synonyms):
            return child
        close = difflib.get_close_matches(synonyms[0], self.left(), n=1, cutoff=0.8)
        raise self.fail(f"has no {synonyms[0]}" + "".join(f", but has {key}" for key in close))

    def ignore(self, *keys: str) -> None:
        """Marks entries that are known to have no bearing on the projection."""
        for child in filter(None, map(self.take, keys)):
            child.skip()

    def skip(self) -> None:
        self._read = True

    def text(self) -> str:
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.fail("must be a single word or number")
        self._read = True
        return self.node.value.strip()

    def words(self) -> list[str]:
        """The words in the value, which this does not mark as read."""
        return _words(self.node)

    def numbers(self, *counts: int) -> np.ndarray:
        """A number, a list, a list of rows, or OpenCV's and ROS's {rows, cols, data}, flattened."""
        if self.children:
            return self._matrix(counts)
        words = self.words()
        try:
            values = np.array(words, float)
        except ValueError:
            word = next(word for word in words if not _is_number(word))
            raise self.fail(f"must be numbers, not {word[:40]!r}") from None
        if not np.isfinite(values).all():
            raise self.fail("has a number that is not finite")
        if len(values) not in counts:
            hint = " (write 0.5, not 0,5)" * (len(values) > min(counts))
            wanted = " or ".join(map(str, counts))
            raise self.fail(f"needs {wanted} number(s), not {len(values)}{hint}")
        self._read = True
        return values

    def _matrix(self, counts: Collection[int]) -> np.ndarray:
        data = self.need("data", "coefficients", "coeffs")
        data.key = self.key
        values = data.numbers(*counts)
        if self.has("rows") or self.has("cols"):
            rows, columns = self.need("rows").number(), self.need("cols").number()
            if rows * columns != len(values):
                raise self.fail(f"has {len(values)} numbers, not {rows:g} rows of {columns:g}")
        self.ignore("dt", "type_id", "continuous")
        if self.has("type") and _is_number(str(self.children["type"].node.value)):
            self.ignore("type")  # OpenCV's code for float32 or float64.
        return values

    def number(self) -> float:
        return float(self.numbers(1)[0])

    def pixels(self, count: int = 1, least: int = 1) -> list[int]:
        values = self.numbers(count)
        if (values < least).any() or (values % 1).any():
            raise self.fail("must be in whole pixels")
        return [int(value) for value in values]

    def check_all_read(self) -> None:
        """Refuses the first value that was neither used nor known to be irrelevant."""
        if self._read:
            return
        if not (self.children or (self.items and all(item.children for item in self.items))):
            raise self.fail("is not in a form that can be read; see docs/calibration.md")
        for key, child in self.children.items():
            if not child._taken:
                absent = [name for name in self._expected if name not in self.children]
                close = difflib.get_close_matches(key, absent, n=1, cutoff=0.75)
                hint = f"use {close[0]}" if close else "docs/calibration.md lists the keys"
                raise child.fail(f"is unknown; {hint}")
        for child in (*self.children.values(), *self.items):
            child.check_all_read()


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True


def _words(node: yaml.Node, depth: int = 0) -> list[str]:
    """The words in a value or in nested lists."""
    if isinstance(node, yaml.ScalarNode) and len(node.value) < 2000:
        return re.sub(r"[,;\[\]()]", " ", node.value).split()
    # YAML's aliases can make a small file's lists endless.
    if isinstance(node, yaml.SequenceNode) and depth <= 2 and len(node.value) <= 16:
        return [word for part in node.value for word in _words(part, depth + 1)]
    return ["..."]


def _parse(text: str, origin: str) -> Entry:
    # These are not YAML: OpenCV's first line, tabs, typographic blanks and minus signs, rows as
    # NumPy prints them, and the keys without a colon in KITTI's tracking benchmark.
    text = text.replace("%YAML:1.0", "").translate({9: " ", 0xA0: " ", 0x2212: "-"})
    text = re.sub(r"\](?=\s*\[)", "],", text)
    text = re.sub(r"(?m)^(R_rect|Tr_\w+) (?= *[-+\d])", r"\1: ", text)
    try:
        roots = [root for root in yaml.compose_all(text, yaml.BaseLoader) if root.value]
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark else origin
        problem = getattr(error, "problem", "it cannot be parsed")
        raise InputError(f"{where}: not YAML or JSON: {problem}") from error
    if len(roots) > 1:
        raise InputError(f"{origin}: has {len(roots)} documents, divided by ---; keep one")
    if not roots:
        raise InputError(f"{origin}: is empty; expected lines such as 'intrinsics: [...]'")
    return Entry(roots[0], origin)


def load(source: Path | Mapping[str, Any], origin: str = "the calibration") -> Entry:
    """The root entry of a file, or of a mapping with a file's keys that is called `origin`."""
    if isinstance(source, Mapping):
        text = json.dumps(dict(source), default=lambda value: np.asarray(value).tolist())
        return _parse(text, origin)
    try:
        if source.stat().st_size > MAX_BYTES:
            raise InputError(f"{source}: larger than the limit of {MAX_BYTES:,} bytes")
        return _parse(source.read_text("utf-8-sig"), str(source))
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source}: not UTF-8 text; save it as that") from error
