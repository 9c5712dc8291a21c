"""The settings under `stage1` and `stage2`, which belong to the methods that declare them."""

from collections.abc import Iterable
from typing import Any

from ml_collections import ConfigDict, FieldReference

from dcjax.errors import InputError
from dcjax.methods import METHODS, Method, Setting


def method_of(config: ConfigDict, stage: str) -> Method | None:
    """The method that `config[stage]` chooses, or None if it names none."""
    choice = config[stage].method
    if choice == "auto":
        choice = "supervised" if config.plugin.kind == "none" else "common_domain"
    return choice if isinstance(choice, Method) else METHODS[stage].get(str(choice))


def values_of(config: ConfigDict, stage: str) -> dict[str, Any]:
    """The values of the chosen method's settings. One that the config lacks has its default."""
    method, given = method_of(config, stage), config[stage].to_dict()
    return {k: given.get(k, x.default) for k, x in (method.settings if method else {}).items()}


def is_trained(stage: ConfigDict) -> bool:
    return bool(stage.steps or stage.epochs)


def declared(stage: str, own: Method | None = None) -> dict[str, Setting]:
    """The settings of all the stage's registered methods, and of the user's `own`."""
    found: dict[str, Setting] = {}
    for method in filter(None, (*METHODS[stage].values(), own)):
        for name, setting in method.settings.items():
            if (default := found.setdefault(name, setting).default) != setting.default:
                raise InputError(
                    f"another method declares config.{stage}.{name} with the default {default!r}; "
                    "use that default or another name"
                )
    return found


def fields(stage: str, own: Method | None = None) -> dict[str, Any]:
    """The defaults of the `declared` settings, as a `ConfigDict` takes them."""
    return {
        name: FieldReference(setting.default, field_type=object)
        if setting.any_type
        else setting.default
        for name, setting in declared(stage, own).items()
    }


def unread(config: ConfigDict, names: Iterable[str]) -> list[str]:
    """Those dotted `names` that belong to other methods than the chosen ones."""
    others: list[str] = []
    for stage in METHODS:
        method = method_of(config, stage)
        others += [f"{stage}.{n}." for n in declared(stage) if method and n not in method.settings]
    return [name for name in names if f"{name}.".startswith(tuple(others))]
