"""Reads and writes model folders: a JSON description and safetensors, with no pickle."""

import dataclasses
import json
import os
import zlib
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
from dcjax.io.weights import HUB, check_tensors, read_safetensors
from dcjax.models.baselines import BASELINES
from dcjax.models.migration import from_version_1
from dcjax.models.model import ClassicalModel, Model, TrainedModel
from dcjax.networks import NETWORKS, DCPlugin, Network
from dcjax.networks.base import Tree

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
RUN_RECORD = "run.json"
BUNDLED = "bundled"
# The models in the package. Each name is also that of its folder there.
SHIPPED = {name: Path(__file__).parents[1] / name for name in (BUNDLED, "large")}
_PRETRAINED_VARIABLE = "DCJAX_PRETRAINED"
# Format 1 stated this, which every model expects. A network does anything further itself.
_PREPROCESSING = {"rgb": "RGB / 255", "sparse": "metres along the optical axis, 0 missing"}
_MAX_LEVELS, _MAX_LAYERS = 10, 100
_COUNTS_OF_LAYERS = "layers", "times", "rounds", "taps"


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


def _registered_name(network: Network | None) -> str:
    return next((repr(name) for name, known in NETWORKS.items() if known == network), "")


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
        too_many = name in _COUNTS_OF_LAYERS and isinstance(value, int) and value > _MAX_LAYERS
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


def checksum(variables: Tree) -> int:
    """The CRC-32 of the arrays' bytes, in the order of their names."""
    total = 0
    for leaf in jax.tree.leaves(variables):
        total = zlib.crc32(np.asarray(leaf).tobytes(), total)
    return total


def save_model(model: TrainedModel, folder: Path, *, with_frozen: bool = True) -> None:
    """Writes a model folder. If it leaves out the frozen parts, loading fetches their weights."""
    variables = jax.tree.map(lambda x: x, model.variables)  # A copy of the dictionaries.
    left_out = () if with_frozen else model.network.frozen_parts()
    description = {
        "format_version": FORMAT_VERSION,
        "network": describe(model.network),
        "plugin": model.plugin and describe(model.plugin),
        "origin": model.origin,
    }
    if left_out:
        parameters = variables["network"]["params"]
        description["pretrained"] = {name: checksum(parameters.pop(name)) for name in left_out}
    folder.mkdir(parents=True, exist_ok=True)
    write_variables(folder / WEIGHTS, variables)
    write_json(folder / DESCRIPTION, description)  # Last: it marks the folder as whole.


def _pretrained_parts(network: Network, checksums: Any, source: StrPath) -> Tree:
    """The parameters that a model folder left out, which must be the ones that it was made with."""
    source = str(source or os.environ.get(_PRETRAINED_VARIABLE) or HUB)
    parts = network.pretrained_variables(source).get("params", {})
    if {name: checksum(part) for name, part in parts.items()} != checksums:
        raise InputError(f"{source}: these weights are not those that the model was trained with")
    return parts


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
    return str(path) in SHIPPED or _holds_model_or_run(path)


def load_trained(
    path: StrPath, network: Network | None = None, pretrained: StrPath = ""
) -> TrainedModel:
    """Opens a model folder, the final model of a run folder, or a model of the package."""
    folder = Path(path).expanduser()
    if str(path) in SHIPPED and not _holds_model_or_run(folder):
        folder = SHIPPED[str(path)]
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
        found, wanted = _registered_name(stored) or held, _registered_name(built) or describe(built)
        raise InputError(f"{folder}: holds the network {found}, not {wanted}")

    variables = read_variables(folder / WEIGHTS)
    if description["format_version"] == 1:
        variables = from_version_1(variables)
    if checksums := description.get("pretrained"):
        parts = _pretrained_parts(built, checksums, pretrained)
        variables.setdefault("network", {}).setdefault("params", {}).update(parts)
    elif pretrained:
        raise InputError(f"{folder}: holds all its weights, so it takes no pretrained ones")
    if folder not in SHIPPED.values():  # The tests check those, which saves each user a second.
        try:
            shapes = traverse_util.flatten_dict(variable_shapes(built, plugin), sep="/")
        except Exception as error:  # A module raises whatever its senseless option leads to.
            raise InputError(f"{folder / DESCRIPTION}: its options make no network") from error
        tensors = traverse_util.flatten_dict(variables, sep="/")
        check_tensors(folder / WEIGHTS, tensors, {name: x.shape for name, x in shapes.items()})
    return TrainedModel(built, plugin, jax.device_put(variables), description.get("origin", {}))


def load(
    path: StrPath = BUNDLED, *, network: Network | None = None, pretrained: StrPath = ""
) -> Model:
    """Opens a model, by default the bundled one.

    Args:
        path: A run folder, a model folder, "bundled", "large", "ip_basic" or "linear".
        network: The module, if the model was trained with a network of your own.
        pretrained: For "large", a folder or file with its encoder's weights. The default is the
            environment variable DCJAX_PRETRAINED, and without that the Hugging Face Hub.
    """
    if path in BASELINES:
        return ClassicalModel(BASELINES[str(path)].complete)
    return load_trained(path, network, pretrained)
