"""Config files, and the `--config.name=value` flags that change them."""

import ast
import difflib
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from dcjax.errors import InputError

_PACKAGE = Path(__file__).resolve().parents[1]
# Inside the package in a wheel, beside it in a checkout.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# A flag on the left switches off the config's value on the right, which would contradict it.
_RIVALS = {
    "stage1.epochs": "stage1.steps",
    "stage2.epochs": "stage2.steps",
    "data.few_shot.shots": "data.few_shot.fraction",
    "data.few_shot.fraction": "data.few_shot.shots",
}


def flatten(settings: Mapping[str, Any] | ConfigDict, prefix: str = "") -> dict[str, Any]:
    """Nested settings under dotted names."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        nested = isinstance(value, Mapping | ConfigDict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return flat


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
    """The file and the variant (or "") of a path or a built-in name, with `:variant` or not."""
    stem, colon, variant = name.rpartition(":")
    if not colon or "/" in variant or "\\" in variant:  # A Windows drive's colon is no variant.
        stem, variant = name, ""
    for path in (Path(stem).expanduser(), _SHIPPED / f"{stem}.py"):
        if path.is_file():
            return path, variant
    names = ", ".join(sorted(path.stem for path in _SHIPPED.glob("*.py")))
    raise InputError(f"{stem}: no such config file; the built-in ones are {names}")


def load_config(name: str) -> ConfigDict:
    """Runs a config file's `get_config()`, or `get_config(variant)`; see `locate` for `name`."""
    path, variant = locate(name)
    try:
        config = runpy.run_path(str(path))["get_config"](*[variant] if variant else [])
    except InputError:
        raise
    except Exception as error:  # The file is the user's program, and may raise anything.
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        where = f"{path}, line {frames[-1].lineno}" if frames else path
        cause = " ".join(str(error).split())
        raise InputError(f"{where}: {type(error).__name__}: {cause}") from error
    if not isinstance(config, ConfigDict):
        raise InputError(f"{path}: get_config must return the config")
    return config
