"""Each published network, through the importer, against its authors' PyTorch model."""

import json
import zlib

import jax
import numpy as np
import pytest
import safetensors.numpy
from flax import traverse_util

from dcjax.models.folder import variable_shapes
from dcjax.models.torch_import import import_torch
from dcjax.networks import NETWORKS
from dcjax.networks.torch_weights import torch_name

PARAMETERS = {
    "msg_chn": 363_971,
    "fusionnet": 2_545_140 - 387,  # Less a head that is never called.
    "guidenet": 73_536_385,
    "guidenet_s": 62_624_641,
    "nlspn": 26_231_779,
    "nlspn18": 16_123_619,
    "nlspn_legacy": 26_231_779,
}


def state_dict(reference):
    tensors = {key[8:]: reference[key] for key in reference if key.startswith("weights/")}
    for name, drawn in json.loads(str(reference["drawn"])).items():
        normal = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(drawn["shape"])
        tensors[name] = (drawn["std"] * normal).astype(np.float32)
    return tensors


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameter_count(name):
    params = variable_shapes(NETWORKS[name], None)["network"]["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(params)) == PARAMETERS[name]


@pytest.mark.parametrize(
    "name",
    # Those two are made of the others' parts.
    [
        pytest.param(n, marks=[pytest.mark.slow] * (n in ("guidenet_s", "nlspn")))
        for n in PARAMETERS
    ],
)
def test_outputs_and_gradients(name, shared, tmp_path):
    reference = np.load(shared / "reference" / f"{name}.npz")
    checkpoint = tmp_path / "weights.safetensors"
    safetensors.numpy.save_file(state_dict(reference), checkpoint)
    model = import_torch(name, checkpoint)
    checkpoint.unlink()

    def loss(params, variables, rgb, sparse):
        prediction = model.network.apply(variables | params, rgb, sparse, train=False)
        return (prediction.depth**2).mean(), prediction

    variables = model.variables["network"]
    inputs = reference["rgb"] / np.float32(255), reference["sparse"].astype(np.float32)
    with jax.default_matmul_precision("highest"):
        gradients, prediction = jax.jit(jax.grad(loss, has_aux=True))(
            {"params": variables["params"]}, variables, *inputs
        )

    keys = [
        k
        for k in ("depth", "side_1", "side_2", "side_3", "initial", "confidence")
        if k in reference
    ]
    for key, output in zip(keys, (prediction.depth, *prediction.side), strict=True):
        assert np.linalg.norm(output - reference[key]) < 1e-4 * np.linalg.norm(reference[key]), key
    norms = {
        torch_name(path): np.linalg.norm(np.asarray(gradient, np.float64))
        for path, gradient in traverse_util.flatten_dict(gradients).items()
    }
    assert norms == pytest.approx(json.loads(str(reference["grad_norms"])), rel=1e-2)
