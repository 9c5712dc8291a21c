"""Model folders: a small JSON file and safetensors. No pickle, no training state."""

import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from dcjax.errors import InputError
from dcjax.io.files import StrPath, read_versioned_json, write_atomically, write_json
from dcjax.io.weights import check_tensors, read_safetensors
from dcjax.models.baselines import BASELINES
from dcjax.models.model import ClassicalModel, Model, TrainedModel
from dcjax.networks import NETWORKS, DCPlugin, Network
from dcjax.networks.base import Tree

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
RUN_RECORD = "run.json"
BUNDLED = "bundled"  # The name of the model in the package, and of its folder there.
_BUNDLED_FOLDER = Path(__file__).parents[1] / BUNDLED
_MAX_LEVELS, _MAX_LAYERS = 10, 100
_CLASSES: dict[str, type[nn.Module]] = {type(n).__name__: type(n) for n in NETWORKS.values()}


def describe(module: nn.Module) -> dict[str, Any]:
    """A module's class and those of its fields that are plain values, as JSON holds them."""
    kind = type(module)
    ours = kind in (*_CLASSES.values(), DCPlugin)
    fields = {field.name: getattr(module, field.name) for field in dataclasses.fields(module)}
    plain = bool | int | float | str | tuple
    options = {k: v for k, v in fields.items() if k != "name" and isinstance(v, plain)}
    options = json.loads(json.dumps(options, default=lambda value: type(value).__name__))
    return {
        "class": kind.__name__ if ours else f"user.{kind.__name__}",
        "options": options,
    }


def _build(kind: type[nn.Module], description: Mapping[str, Any]) -> Any:
    options = description["options"].items()
    for name, value in options:
        # Tracing takes as long as these say, before any weight is compared.
        if np.size(value) > _MAX_LEVELS or (name in ("layers", "times") and value > _MAX_LAYERS):
            raise ValueError(f"{name} is beyond the limit")
    return kind(**{name: tuple(v) if isinstance(v, list) else v for name, v in options})


def save_model(model: TrainedModel, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = traverse_util.flatten_dict(model.variables, sep="/")
    tensors = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    write_atomically(folder / WEIGHTS, safetensors.numpy.save(tensors))
    description = {
        "format_version": FORMAT_VERSION,
        "network": describe(model.network),
        "plugin": model.plugin and describe(model.plugin),
        "preprocessing": {"rgb": "RGB / 255", "sparse": "metres along the optical axis, 0 missing"},
        "origin": model.origin,
    }
    write_json(folder / DESCRIPTION, description)  # Last: it marks the folder as whole.


def variable_shapes(network: Network, plugin: DCPlugin | None) -> Tree:
    """The tree of a `TrainedModel`'s variables, with shapes for leaves."""

    def initialise() -> Tree:
        key = jax.random.key(0)
        variables = {"network": network.random_variables(key)}
        if plugin:
            variables["plugin"] = plugin.random_variables(key)
        return variables

    return jax.eval_shape(initialise)


def _holds_model_or_run(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (DESCRIPTION, RUN_RECORD))


def is_model_or_run(path: Path) -> bool:
    return str(path) == BUNDLED or _holds_model_or_run(path)


def load_trained(path: StrPath, network: Network | None = None) -> TrainedModel:
    """Opens a model folder, the final model of a run folder, or the bundled model."""
    folder = Path(path).expanduser()
    if str(path) == BUNDLED and not _holds_model_or_run(folder):
        folder = _BUNDLED_FOLDER
    if (folder / "model" / DESCRIPTION).is_file():
        folder /= "model"
    if not (folder / DESCRIPTION).is_file():
        if (folder / RUN_RECORD).is_file():
            raise InputError(f"{folder}: this run has not finished; run its command again")
        raise InputError(f"{folder}: neither a run folder nor a model folder (no {DESCRIPTION})")

    description = read_versioned_json(folder / DESCRIPTION, FORMAT_VERSION)
    try:
        name = description["network"]["class"]
        stored = _build(_CLASSES[name], description["network"]) if name in _CLASSES else None
        plugin = description["plugin"] and _build(DCPlugin, description["plugin"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / DESCRIPTION}: a field is missing or wrong ({error})"
        ) from error
    if not (built := network or stored):
        # Importing what a file names would run its author's code.
        raise InputError(f"{folder}: made with the network {name}; pass it as load(..., network=)")
    # Built anew, an earlier release's network has the defaults of any options added since.
    if describe(built) != (held := describe(stored) if stored else description["network"]):
        raise InputError(f"{folder}: holds the network {held}, not {describe(built)}")

    tensors = read_safetensors(folder / WEIGHTS)
    if folder != _BUNDLED_FOLDER:  # The tests check that one, which saves each user a second.
        try:
            shapes = traverse_util.flatten_dict(variable_shapes(built, plugin), sep="/")
        except Exception as error:  # A module raises whatever its senseless option leads to.
            raise InputError(f"{folder / DESCRIPTION}: its options make no network") from error
        check_tensors(folder / WEIGHTS, tensors, {name: x.shape for name, x in shapes.items()})
    variables = jax.device_put(traverse_util.unflatten_dict(tensors, sep="/"))
    return TrainedModel(built, plugin, variables, description.get("origin", {}))


def load(path: StrPath = BUNDLED, *, network: Network | None = None) -> Model:
    """Opens the bundled model; or a run folder, a model folder, "ip_basic" or "linear".

    Args:
        path: What to open.
        network: The module, if the model was trained with a network of your own.
    """
    if path in BASELINES:
        return ClassicalModel(BASELINES[str(path)].complete)
    return load_trained(path, network)
