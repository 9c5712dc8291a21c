"""Half precision for the layers that compute features.

The rule is that of `ops.precision`. A wide matrix product or convolution computes features. A
narrow one reads or writes depth, offsets or logits, and stays in float32 with everything else.
"""

import math

import onnx_ir as ir

from dcjax.ops.precision import layer_precision
from dcjax.workflows.onnx.rules import Site, apply_rules, made_by, shape_of

_HALF, _FULL = ir.DataType.FLOAT16, ir.DataType.FLOAT


def _cast(site: Site, value: ir.Value, dtype: ir.DataType) -> ir.Value:
    if (earlier := made_by(value, "Cast")) and earlier.inputs[0].dtype == dtype == _HALF:
        return earlier.inputs[0]
    return site.add("Cast", [value], shape_of(value), dtype, to=int(dtype))


def _is_wide(site: Site) -> bool:
    if site.operator in ("Gemm", "MatMul"):
        sizes = [size for x in site.inputs[:2] for size in shape_of(x)[-2:]]
    elif site.operator == "Einsum" and len(site.inputs) == 2:
        equation = site.node.attributes.get_string("equation")
        first, second, result = equation.replace("->", ",").split(",")
        lengths = dict(zip(first + second, sum(map(shape_of, site.inputs), ()), strict=True))
        axes = {*first} - {*second}, {*second} - {*first}, {*first} - {*result}
        sizes = [math.prod(lengths[axis] for axis in group) for group in axes]
    elif site.operator in ("Conv", "ConvTranspose"):
        sizes = [shape_of(site.inputs[0])[1], site.shape[1]]
    else:
        return False
    return layer_precision(*sizes) is None


def _in_half(site: Site) -> ir.Value | None:
    """Halves a wide layer, or an operator that would lose nothing by keeping its input's type."""
    if site.output.dtype != _FULL:
        return None
    first = site.inputs and made_by(site.inputs[0], "Cast")
    exact = site.operator in ("Relu", "Reshape", "Transpose")
    if not (_is_wide(site) or (exact and first and first.inputs[0].dtype == _HALF)):
        return None
    inputs = [_cast(site, x, _HALF) if x.dtype == _FULL else x for x in site.inputs]
    return _cast(site, site.again(inputs, site.shape, _HALF), _FULL)


def halve_features(model: ir.Model) -> None:
    """Stores the weights of the wide layers in float16, and makes those layers compute in it."""
    apply_rules(model, [_in_half])
