"""A traced function as a plain list of operations, for an exporter that knows only those."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.extend.core import Literal

# Calls that only group operations or change their gradient, and the parameter that holds those.
_CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def _apply(equation: Any, inputs: list[Any], platform: str) -> Sequence[Any]:
    name, params = equation.primitive.name, equation.params
    # Padding by nothing makes empty arrays, and ONNX reads a 0 in a shape as "unchanged".
    if equation.outvars and not any(variable.aval.size for variable in equation.outvars):
        return [np.zeros(variable.aval.shape, variable.aval.dtype) for variable in equation.outvars]
    if name == "concatenate":
        inputs = [array for array in inputs if array.size]
    if params.get("name") == "_forward":  # Runtimes have their own fast forms of a convolution.
        platform = "any"
    if name in _CALLS:
        return _evaluate(params[_CALLS[name]], inputs, platform)
    if name in ("optimization_barrier", "name"):
        return inputs
    if name == "platform_index":
        return [None]
    if platforms := params.get("branches_platforms"):
        index = next(i for i, names in enumerate(platforms) if names is None or platform in names)
        return _evaluate(params["branches"][index], inputs[1:], platform)
    if name == "reduce_window_max" and params["window_dimensions"][::3] == (1, 1):
        # Pooling NHWC counts as four-dimensional, and onnxruntime stops at three.
        batch, height, width, channels = inputs[0].shape
        planes = lax.reshape(
            lax.transpose(inputs[0], (0, 3, 1, 2)), (batch * channels, height, width)
        )
        pooled = equation.primitive.bind(planes, **{key: axes[:3] for key, axes in params.items()})
        pooled = lax.reshape(pooled, (batch, channels, *pooled.shape[1:]))
        return [lax.transpose(pooled, (0, 2, 3, 1))]
    outputs = equation.primitive.bind(*inputs, **params)
    return outputs if equation.primitive.multiple_results else [outputs]


def _evaluate(program: Any, inputs: Sequence[Any], platform: str) -> list[Any]:
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *inputs], strict=True))

    def read(variable: Any) -> Any:
        return variable.val if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        outputs = _apply(equation, [read(variable) for variable in equation.invars], platform)
        values.update(zip(equation.outvars, outputs, strict=True))
    return [read(variable) for variable in jaxpr.outvars]


def flatten(
    function: Callable[..., Any], *shapes: jax.ShapeDtypeStruct
) -> Callable[..., list[Any]]:
    """`function` for these shapes, without nested calls, platform choices or `jax.numpy`."""
    program = jax.make_jaxpr(function)(*shapes)
    # The CPU's transposed convolutions are made of ordinary ones, which every runtime has.
    return lambda *inputs: _evaluate(program, inputs, "cpu")
