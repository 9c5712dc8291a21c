"""Model folders: a small JSON file and safetensors. No pickle, no training state."""

import dataclasses
import json
from collections.abc import Iterator, Mapping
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
from dcjax.models.migration import from_version_1
from dcjax.models.model import ClassicalModel, Model, TrainedModel
from dcjax.networks import NETWORKS, DCPlugin, Network
from dcjax.networks.base import Tree

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
RUN_RECORD = "run.json"
BUNDLED = "bundled"  # The name of the model in the package, and of its folder there.
_BUNDLED_FOLDER = Path(__file__).parents[1] / BUNDLED
# Format 1 stated this, which every model expects. A network does anything further itself.
_PREPROCESSING = {"rgb": "RGB / 255", "sparse": "metres along the optical axis, 0 missing"}
_MAX_LEVELS, _MAX_LAYERS = 10, 100


def _modules_in(value: Any) -> Iterator[nn.Module]:
    """Every module in a value, those in other modules' fields included."""
    for leaf in jax.tree.leaves(value):
        if isinstance(leaf, nn.Module):
            yield leaf
            yield from _modules_in(_fields(leaf))


def _fields(module: nn.Module) -> dict[str, Any]:
    names = [field.name for field in dataclasses.fields(module)]
    return {name: getattr(module, name) for name in names if name not in ("name", "parent")}


def _built_in_classes() -> dict[str, type[nn.Module]]:
    return {type(module).__name__: type(module) for module in _modules_in([NETWORKS, DCPlugin()])}


def describe(module: nn.Module, version: int = FORMAT_VERSION) -> dict[str, Any]:
    """A module's class, and its fields that are plain values or modules, as JSON holds them."""

    def inner(value: Any) -> Any:
        is_described = isinstance(value, nn.Module) and version > 1
        return describe(value) if is_described else type(value).__name__

    kept = (bool, int, float, str, tuple) + (nn.Module,) * (version > 1)
    options = {name: value for name, value in _fields(module).items() if isinstance(value, kept)}
    prefix = "" if type(module) in _built_in_classes().values() else "user."
    return {
        "class": prefix + type(module).__name__,
        "options": json.loads(json.dumps(options, default=inner)),
    }


def rebuild(description: Mapping[str, Any]) -> Any:
    """The module that `describe` described, or None if one of its classes is the user's own."""
    classes, unknown = _built_in_classes(), []

    def build(value: Any, name: str = "") -> Any:
        # Tracing takes as long as these say, before any weight is compared.
        too_many = name in ("layers", "times") and isinstance(value, int) and value > _MAX_LAYERS
        if too_many or (isinstance(value, list) and len(value) > _MAX_LEVELS):
            raise ValueError(f"{name} is beyond the limit")
        if isinstance(value, list):
            return tuple(build(item, name) for item in value)
        if not isinstance(value, Mapping):
            return value
        if value["class"] not in classes:
            return unknown.append(value["class"])
        return classes[value["class"]](**{k: build(v, k) for k, v in value["options"].items()})

    module = build(dict(description))
    return None if unknown else module


def write_variables(path: Path, variables: Tree) -> None:
    tensors = traverse_util.flatten_dict(variables, sep="/")
    tensors = {name: np.array(tensor, order="C") for name, tensor in tensors.items()}
    write_atomically(path, safetensors.numpy.save(tensors))


def read_variables(path: Path) -> Tree:
    return traverse_util.unflatten_dict(read_safetensors(path), sep="/")


def save_model(model: TrainedModel, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_variables(folder / WEIGHTS, model.variables)
    description = {
        "format_version": FORMAT_VERSION,
        "network": describe(model.network),
        "plugin": model.plugin and describe(model.plugin),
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
            raise InputError(f"{folder}: this run has not finished; resume it with `dcjax train`")
        raise InputError(f"{folder}: neither a run folder nor a model folder (no {DESCRIPTION})")

    description = read_versioned_json(folder / DESCRIPTION, FORMAT_VERSION)
    try:
        name = description["network"]["class"]
        stored = rebuild(description["network"])
        plugin = description["plugin"] and rebuild(description["plugin"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{folder / DESCRIPTION}: a field is missing or wrong ({error})"
        ) from error
    if description.get("preprocessing", _PREPROCESSING) != _PREPROCESSING:
        raise InputError(
            f"{folder / DESCRIPTION}: the only supported preprocessing is {_PREPROCESSING}"
        )
    if not (built := network or stored):
        # Importing what a file names would run its author's code.
        raise InputError(
            f"{folder}: needs your own code for its {name}; pass it as load(..., network=)"
        )
    # Built anew, an earlier release's network has the defaults of any options added since.
    held = describe(stored) if stored else description["network"]
    if held not in (describe(built), describe(built, description["format_version"])):
        raise InputError(f"{folder}: holds the network {held}, not {describe(built)}")

    variables = read_variables(folder / WEIGHTS)
    if description["format_version"] == 1:
        variables = from_version_1(variables)
    if folder != _BUNDLED_FOLDER:  # The tests check that one, which saves each user a second.
        try:
            shapes = traverse_util.flatten_dict(variable_shapes(built, plugin), sep="/")
        except Exception as error:  # A module raises whatever its senseless option leads to.
            raise InputError(f"{folder / DESCRIPTION}: its options make no network") from error
        tensors = traverse_util.flatten_dict(variables, sep="/")
        check_tensors(folder / WEIGHTS, tensors, {name: x.shape for name, x in shapes.items()})
    return TrainedModel(built, plugin, jax.device_put(variables), description.get("origin", {}))


def load(path: StrPath = BUNDLED, *, network: Network | None = None) -> Model:
    """Opens the bundled model; or a run folder, a model folder, "ip_basic" or "linear".

    Args:
        path: What to open.
        network: The module, if the model was trained with a network of your own.
    """
    if path in BASELINES:
        return ClassicalModel(BASELINES[str(path)].complete)
    return load_trained(path, network)
