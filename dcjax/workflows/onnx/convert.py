"""From a JAX function to an ONNX graph."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import onnx_ir as ir
from jax.extend.core import jaxpr_as_fun
from jax.numpy import cumsum
from jax2onnx import to_onnx
from jax2onnx.plugins.plugin_system import PrimitiveLeafPlugin, register_primitive

from dcjax.ops.onnx_forms import OPERATOR, writing_onnx
from dcjax.ops.platforms import plain_operations

OPSET = 18  # TensorRT 10 reads opsets 9 to 20.


@register_primitive(jaxpr_primitive=OPERATOR.name)
class _Operator(PrimitiveLeafPlugin):
    """Writes the node that `onnx_forms.operator` asked for."""

    def lower(self, ctx: Any, eqn: Any) -> None:
        inputs = [ctx.require_value_for_var(x) for x in eqn.invars]
        output = ctx.allocate_value_for_var(eqn.outvars[0])
        ctx.builder.op(eqn.params["name"], inputs, dict(eqn.params["attributes"]), output=output)
        ctx.bind_value_for_var(eqn.outvars[0], output)


def convert(complete: Callable[..., Any], shapes: Sequence[jax.ShapeDtypeStruct]) -> ir.Model:
    """Converts a function from rgb and sparse to depth and confidence, operation by operation."""
    # While it traces, jax2onnx swaps jax.numpy for stand-ins that lack options which we use.
    with plain_operations(True), writing_onnx(True):
        traced = jaxpr_as_fun(jax.make_jaxpr(complete)(*shapes))
    try:
        return to_onnx(
            lambda rgb, sparse: traced(rgb, sparse),
            list(shapes),
            model_name="dcjax",
            opset=OPSET,
            input_names=["rgb", "sparse"],
            output_names=["depth", "confidence"],
            return_mode="ir",
        )
    finally:
        jax.numpy.cumsum = cumsum  # jax2onnx leaves a stand-in there, which refuses ordinary calls.
