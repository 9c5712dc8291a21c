"""Finds wrong settings before anything is read or compiled."""

import fnmatch
import math
from collections.abc import Callable, Collection
from typing import Any

from ml_collections import ConfigDict

from dcjax.config.defaults import base_config
from dcjax.config.loading import flatten, unknown_setting
from dcjax.data.sparsifiers import ARTEFACTS, PATTERNS
from dcjax.datasets.kitti import SPLITS
from dcjax.datasets.registry import LAYOUTS
from dcjax.datasets.simulated import SCENES
from dcjax.errors import InputError
from dcjax.io.depth import ENCODINGS
from dcjax.methods.dcplugin.co_training import REFINEMENTS
from dcjax.methods.dcplugin.confidence import CONFIDENCES
from dcjax.methods.source_task import LOSSES
from dcjax.models.baselines import BASELINES
from dcjax.networks import NETWORKS, Network
from dcjax.networks.plugin import PLUGIN_KINDS
from dcjax.simulator.camera import LOOKS
from dcjax.simulator.lidar import LIDARS
from dcjax.training.optimizers import OPTIMIZERS, SCHEDULES
from dcjax.workflows.phases import METHODS

Rule = tuple[Callable[[Any], bool], str]


def _one_of(choices: Collection[str]) -> Rule:
    return (lambda value: value in choices), f"one of {', '.join(filter(None, choices))}"


def _network(names: Collection[str]) -> Rule:
    is_named, wanted = _one_of(names)
    return (lambda value: isinstance(value, Network) or is_named(value)), wanted


def _sizes(count: int) -> Rule:
    def test(value: Any) -> bool:
        return len(value) == count and all(type(size) is int and size > 0 for size in value)

    return test, f"{count} whole numbers above 0"


def _are_mounts(value: Any) -> bool:
    return bool(value) and all(len(m) == 3 and all(abs(x) < 1.5 for x in m) for m in value)


_POSITIVE: Rule = (lambda value: 0 < value < math.inf), "above 0"
_SHARE: Rule = (lambda value: 0 <= value <= 1), "between 0 and 1"
_NOT_NEGATIVE: Rule = (lambda value: 0 <= value < math.inf), "0 or more"
# The first pattern that matches a name applies. Any other number must not be negative.
_RULES: dict[str, Rule] = {
    "network": _network(NETWORKS),
    "stage2.student": _network(("", *NETWORKS)),
    "*.simulator.frames": _NOT_NEGATIVE,
    "data.*.frames": (
        lambda frames: frames is None or (len(frames) > 0 and not isinstance(frames, str)),
        "a list of dcjax.Frame, or an object whose __len__ and __getitem__ give some",
    ),
    "yardstick": _one_of(BASELINES),
    "data.holdout": (lambda share: 0 <= share <= 0.5, "between 0 and 0.5"),
    "data.zoom": (
        lambda z: len(z) == 2 and 0.25 <= z[0] <= z[1] <= 4,
        "like (1, 1.5), in 0.25 to 4",
    ),
    "*.simulator.scene": _one_of((*SCENES, "assorted")),
    "*seed": (lambda seed: 0 <= seed < 2**31, "between 0 and 2147483647"),
    "plugin.kind": _one_of((*PLUGIN_KINDS, "none")),
    "precision": _one_of(("auto", "float32", "mixed")),
    "loss": _one_of(LOSSES),
    "stage2.method": _one_of(METHODS),
    "stage2.confidence": _one_of(CONFIDENCES),
    "stage2.refinement": _one_of(REFINEMENTS),
    "*.layout": _one_of(LAYOUTS),
    "*.pattern": _one_of(("", *PATTERNS)),
    "*.artefacts": _one_of(ARTEFACTS),
    "plugin.widths": _sizes(3),
    "data.crop": _sizes(2),
    "*.encoding": _one_of(("", *ENCODINGS)),
    "*.split": _one_of(SPLITS),
    "*.simulator.size": _sizes(2),
    "*.simulator.horizon": (math.isfinite, "a row"),
    "*.simulator.look": _one_of(LOOKS),
    "*.lidar": _one_of(LIDARS),
    "*.mounts": (_are_mounts, "like ((0.1, 0.3, -0.2),), within 1.5 m of the camera"),
    "*optimizer.name": _one_of(OPTIMIZERS),
    "*optimizer.schedule": _one_of(SCHEDULES),
    **dict.fromkeys(["stage2.plugin_weight", "stage2.momentum", "stage2.withhold"], _SHARE),
    **dict.fromkeys(["stage2.noise_share", "data.jitter", "*.fraction", "*.drop"], _SHARE),
    **dict.fromkeys(["stage2.rounds", "stage2.temperature", "stage2.regions"], _POSITIVE),
    **dict.fromkeys(
        ["beta", "plugin.width", "plugin.heads", "plugin.layers", "*.simulator.focal"], _POSITIVE
    ),
    **dict.fromkeys(["data.batch_size", "data.threads", "log_every", "max_bad_steps"], _POSITIVE),
    "accumulate": _POSITIVE,
}


def check(config: ConfigDict) -> None:
    """Raises an `InputError` that names the first wrong setting."""
    settings, defaults = flatten(config), flatten(base_config())
    if missing := defaults.keys() - settings.keys():
        raise InputError(f"config.{min(missing)} is missing; start from dcjax.config.base_config()")
    for name, value in settings.items():
        if name not in defaults:
            raise unknown_setting(name, defaults)
        rules = [rule for pattern, rule in _RULES.items() if fnmatch.fnmatchcase(name, pattern)]
        if type(defaults[name]) in (int, float):
            rules.append(_NOT_NEGATIVE)
        rules.append(((lambda value: value is not None), "set"))
        test, wanted = rules[0]
        try:
            passed = test(value)
        except TypeError:
            passed = False
        if not passed:
            raise InputError(f"config.{name} must be {wanted}, not {value!r}")
    if config.plugin.width % config.plugin.heads:
        raise InputError("config.plugin.width must be a multiple of config.plugin.heads")
    for role in ("source", "target", "eval"):
        prefix = f"data.{role}.sparsifier."
        changed = [n for n in settings if n.startswith(prefix) and settings[n] != defaults[n]]
        if changed and not settings[prefix + "pattern"]:
            raise InputError(f"config.{changed[0]} does nothing without config.{prefix}pattern")
    if config.data.few_shot.shots and config.data.few_shot.fraction:
        raise InputError("set only one of config.data.few_shot.shots and .fraction; the other to 0")
    data = config.data
    if data.match_target and (
        data.source.root
        or data.source.sparsifier.pattern
        or any(data.few_shot[name] for name in ("shots", "fraction"))
    ):
        raise InputError(
            "config.data.match_target is for a simulated source as it is; switch it off"
        )
    if data.match_target and data.source.simulator.scene == "assorted":
        raise InputError("config.data.match_target needs streets or rooms, not assorted sensors")
    try:
        hash((config.network, config.stage2.student))
    except TypeError as error:
        raise InputError(
            "config.network's fields must be hashable: use tuples, not lists"
        ) from error
