"""Config files, and the `--config.name=value` flags that change them."""

import ast
import difflib
import functools
import json
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dcjax.config.defaults import base_config, flatten
from dcjax.config.stages import fields, method_of, unread
from dcjax.errors import InputError
from dcjax.methods import METHODS
from dcjax.models.folder import rebuild

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, beside it in a checkout.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# A flag for the setting on the left sets the one on the right to 0, so that the flag has effect.
_RIVALS = {
    "stage1.epochs": "stage1.steps",
    "stage2.epochs": "stage2.steps",
    "data.few_shot.shots": "data.few_shot.fraction",
    "data.few_shot.fraction": "data.few_shot.shots",
}


def unknown_setting(name: str, known: Mapping[str, Any]) -> InputError:
    close = difflib.get_close_matches(name, known, n=1)
    hint = f"; did you mean config.{close[0]}?" if close else ""
    return InputError(f"config.{name} is not a setting{hint}")


def _parse(text: str, current: Any) -> Any:
    if not isinstance(current, bool | int | float | tuple):
        return text
    if isinstance(current, tuple) and text[:1].isidentifier():  # Names, typed without quotes.
        return tuple(name.strip() for name in text.split(","))
    return ast.literal_eval(text.capitalize() if isinstance(current, bool) else text)


def override(config: ConfigDict, flags: Mapping[str, str]) -> None:
    """Sets dotted names to values as typed on a command line."""
    known = flatten(config)
    config.inherited = tuple(pair for pair in config.inherited if pair[0] not in flags)
    for name, text in flags.items():
        if name not in known:
            raise unknown_setting(name, known)
        if name in _RIVALS and _RIVALS[name] not in flags:
            config.update_from_flattened_dict({_RIVALS[name]: 0})
        try:
            config.update_from_flattened_dict({name: _parse(text, known[name])})
        except (SyntaxError, TypeError, ValueError):
            raise InputError(
                f"config.{name} takes a value like {known[name]!r}, not {text!r}"
            ) from None


def locate(name: str) -> tuple[Path, str]:
    """Finds the config file for a path or a built-in name, and splits off any `:variant`."""
    stem, colon, variant = name.rpartition(":")
    if not colon or "/" in variant or "\\" in variant:  # A Windows drive's colon is no variant.
        stem, variant = name, ""
    for path in (Path(stem).expanduser(), _SHIPPED / f"{stem}.py"):
        if path.is_file():
            return path, variant
    names = ", ".join(sorted(path.stem for path in _SHIPPED.glob("*.py")))
    raise InputError(f"{stem}: no such config file; the built-in ones are {names}")


def _stored_config(path: Path) -> ConfigDict:
    """Reads a run's `config.json`. Settings that are newer than the run keep their default."""

    def restore(name: str, value: Any) -> Any:
        if isinstance(value, dict) and not (value := rebuild(value)):
            raise InputError(
                f"{path}: config.{name} was given in Python, so the run needs its config as well"
            )
        return tuple(restore(name, item) for item in value) if isinstance(value, list) else value

    config, stored = base_config(), json.loads(path.read_bytes())
    for name in flatten(config).keys() - {"data.accept_changes"}:
        *groups, key = name.split(".")
        if key in (group := functools.reduce(lambda x, part: x.get(part, {}), groups, stored)):
            config.update_from_flattened_dict({name: restore(name, group[key])})
    config.inherited += tuple(flatten({stage: config[stage] for stage in METHODS}).items())
    return config


def _note_methods(config: ConfigDict) -> None:
    """Adds the settings of the user's own methods, and notes the file's values in `inherited`."""
    for stage in METHODS:
        defaults = fields(stage, method_of(config, stage))
        with config.unlocked():
            config[stage].update({k: x for k, x in defaults.items() if k not in config[stage]})
    values = flatten({stage: config[stage] for stage in METHODS})
    ignored = unread(config, values)
    config.inherited += tuple(pair for pair in values.items() if pair[0] not in ignored)


def load_config(name: str) -> ConfigDict:
    """Runs a config file's `get_config()` or `get_config(variant)`, or reads a run's `config.json`.

    `name` is a path or a built-in config's name, and may end in `:variant`.
    """
    path, variant = locate(name)
    try:
        if path.suffix == ".json":
            return _stored_config(path)
        config = runpy.run_path(str(path))["get_config"](*[variant] if variant else [])
    except InputError:
        raise
    except Exception as error:  # The file is the user's program, and may raise anything.
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        cause = " ".join(str(error).split())
        raise InputError(f"{where}: {type(error).__name__}: {cause}") from error
    if not isinstance(config, ConfigDict) or "inherited" not in config:
        raise InputError(
            f"{path}: get_config must return a config made by base_config or load_config"
        )
    _note_methods(config)
    return config
