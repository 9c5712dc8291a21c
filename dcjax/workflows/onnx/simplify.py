"""Removes the nodes that a conversion operation by operation leaves behind.

JAX spells out every broadcast and every change of rank, which ONNX's operators do by themselves.
onnxscript folds the constants. The rules here need what it does not assume: that shapes are fixed.
"""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from dcjax.workflows.onnx.rules import (
    LARGEST_FOLDED,
    Rule,
    Shape,
    Site,
    apply_rules,
    made_by,
    numbers_of,
    replace,
    shape_of,
    tidy,
)

_ELEMENTWISE = {
    *("Abs", "Add", "And", "Cast", "Div", "Equal", "Erf", "Exp", "Floor", "Greater"),
    *("GreaterOrEqual", "Less", "LessOrEqual", "Log", "Max", "Min", "Mul", "Neg", "Not", "Or"),
    *("Pow", "Relu", "Round", "Sigmoid", "Sign", "Sqrt", "Sub", "Sum", "Tanh", "Where"),
}


def _used_once(value: ir.Value) -> bool:
    return len(value.consumers()) == 1 and not value.is_graph_output()


def _core(shape: Shape) -> Shape:
    """A shape without its leading ones, which mean nothing to broadcasting."""
    return _core(shape[1:]) if shape[:1] == (1,) else shape


def _as_reshape(site: Site) -> ir.Value | None:
    """Turns whatever only changes a shape into one Reshape, or into nothing."""
    if site.operator == "Reshape":
        same = made_by(site.inputs[0], "Reshape") or shape_of(site.inputs[0]) == site.shape
    elif site.operator == "Transpose":
        order = site.node.attributes.get_ints("perm")
        long = [axis for axis, size in zip(order, site.shape, strict=True) if size > 1]
        same = long == sorted(long)
    else:
        same = site.operator in ("Squeeze", "Unsqueeze", "Flatten") or (
            site.operator in ("Expand", "ReduceSum", "Concat")
            and math.prod(shape_of(site.inputs[0])) == math.prod(site.shape)
        )
    return site.reshape(site.inputs[0], site.shape) if same else None


def _shrink_constants(site: Site) -> ir.Value | None:
    """Stores one line of a constant that repeats along an axis, as jax2onnx broadcasts them."""
    if site.operator not in (*_ELEMENTWISE, "Concat", "Reshape"):
        return None
    for place, value in enumerate(site.inputs):
        small = whole = numbers_of(value)
        if whole is None or whole.size <= LARGEST_FOLDED:
            continue
        for axis in range(whole.ndim):
            small = line if (small == (line := small.take([0], axis))).all() else small
        if small.size < whole.size:
            site.node.replace_input_with(place, site.expand(site.constant(small), whole.shape))
            return site.again(site.node.inputs, site.shape)
    return None


def _without_effect(site: Site) -> ir.Value | None:
    """Drops a multiplication or division by 1, and an addition of 0."""
    neutral = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}.get(site.operator)
    if neutral is None:
        return None
    for value, other in (site.inputs, site.inputs[::-1])[: 1 + (site.operator in ("Add", "Mul"))]:
        if np.all(numbers_of(other) == neutral) and _core(shape_of(value)) == _core(site.shape):
            return site.reshape(value, site.shape)
    return None


def _broadcast_implicitly(site: Site) -> ir.Value | None:
    """Moves an Expand behind an elementwise operator, where it is mostly not needed."""
    if site.operator not in _ELEMENTWISE or not any(made_by(x, "Expand") for x in site.inputs):
        return None
    inputs = [node.inputs[0] if (node := made_by(x, "Expand")) else x for x in site.inputs]
    result = site.again(inputs, np.broadcast_shapes(*map(shape_of, inputs)))
    return site.expand(result, site.shape)


def _reshape_later(site: Site) -> ir.Value | None:
    """Moves changes of the leading ones behind an elementwise operator, until they cancel."""
    if site.operator not in _ELEMENTWISE:
        return None

    def bare(value: Any) -> Any:
        node = made_by(value, "Reshape")
        same = node and _core(shape_of(node.inputs[0])) == _core(shape_of(value))
        return node.inputs[0] if same else value

    inputs = [*map(bare, site.inputs)]
    skipped = [old for old, new in zip(site.inputs, inputs, strict=True) if old is not new]
    if not skipped:
        return None
    inputs = [x if numbers_of(x) is None else site.reshape(x, _core(shape_of(x))) for x in inputs]
    shape = np.broadcast_shapes(*map(shape_of, inputs))
    if shape == site.shape or any(map(_used_once, skipped)):
        return site.reshape(site.again(inputs, shape), site.shape)
    return None


def _stack_at_once(site: Site) -> ir.Value | None:
    """Joins arrays and then reshapes them, instead of reshaping each."""
    if site.operator != "Concat" or site.node.attributes.get_int("axis") != 0:
        return None
    sources = [node.inputs[0] for x in site.inputs if (node := made_by(x, "Reshape"))]
    tails = [shape_of(x)[1:] for x in sources if shape_of(x)]
    tail = max(tails, key=tails.count, default=None)
    if tail is None or 2 * tails.count(tail) <= len(site.inputs) + 1:
        return None
    sizes = [divmod(math.prod(shape_of(x)), math.prod(tail)) for x in site.inputs]
    if any(rest for _, rest in sizes):
        return None
    parts = [
        site.reshape(x, (rows, *tail)) for x, (rows, _) in zip(site.inputs, sizes, strict=True)
    ]
    return site.reshape(site.again(parts, (sum(rows for rows, _ in sizes), *tail)), site.shape)


def _span(node: Any) -> tuple[int, int, int] | None:
    """The axis, start and end of a Slice that cuts one run out of one axis."""
    if node.op_type != "Slice" or any(numbers_of(x) is None for x in node.inputs[1:]):
        return None
    source, starts, _, axes, *steps = node.inputs
    before, after = shape_of(source), shape_of(node.outputs[0])
    cut = np.flatnonzero(np.not_equal(before, after)).tolist()
    if len(cut) != 1 or any((numbers_of(x) != 1).any() for x in steps):
        return None
    start = int(numbers_of(starts)[numbers_of(axes).tolist().index(cut[0])]) % before[cut[0]]
    return cut[0], start, start + after[cut[0]]


def _split_at_once(site: Site) -> ir.Value | None:
    """Replaces the Slices of one array that do not overlap by a Split."""
    if not (own := _span(site.node)):
        return None
    source, axis, runs = site.inputs[0], own[0], {site.node: own[1:]}
    for node in source.consumers():
        span = _span(node)
        if span and span[0] == axis and all(span[2] <= a or b <= span[1] for a, b in runs.values()):
            runs[node] = span[1:]
    if len(runs) < 2:
        return None
    shape = shape_of(source)
    cuts = sorted({0, shape[axis]}.union(*runs.values()))
    sizes = np.diff(cuts)
    if axis == 0 and len(shape) > 1 and site.output.consumers()[0].op_type == "Reshape":
        sizes, shape = (
            sizes * shape[1],
            (shape[0] * shape[1], *shape[2:]),
        )  # As in `_stack_at_once`.
    parts = [
        ir.Value(shape=ir.Shape([*shape[:axis], size, *shape[axis + 1 :]]), type=source.type)
        for size in sizes.tolist()
    ]
    inputs = [site.reshape(source, shape), site.constant(sizes)]
    site.node.prepend(ir.node("Split", inputs, {"axis": axis}, outputs=parts))
    results = [
        site.reshape(parts[cuts.index(a)], shape_of(x.outputs[0])) for x, (a, _) in runs.items()
    ]
    for node, result in [*zip(runs, results, strict=True)][1:]:
        replace(node, result)
    return results[0]


def _keep_axes(site: Site) -> ir.Value | None:
    """Lets a reduction keep the axes that a Reshape would put back."""
    reductions = "ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL1"
    node = site.operator == "Reshape" and made_by(site.inputs[0], *reductions)
    if not node or not _used_once(site.inputs[0]) or len(node.inputs) < 2:
        return None
    kept = np.array(shape_of(node.inputs[0]))
    kept[numbers_of(node.inputs[1])] = 1
    if (*kept,) != site.shape:
        return None
    return site.add(node.op_type, node.inputs, site.shape, keepdims=1)


def _fuse(site: Site) -> ir.Value | None:
    """Replaces two operators by the one that does both."""
    floats = site.output.dtype == ir.DataType.FLOAT
    if floats and site.operator == "Max" and np.array_equal(numbers_of(site.inputs[1]), 0):
        return site.add("Relu", site.inputs[:1], site.shape)
    for place, value in enumerate(site.inputs):
        node = value and _used_once(value) and value.producer()
        if not node:
            continue
        pair, others = (node.op_type, site.operator), site.inputs[:place] + site.inputs[place + 1 :]
        is_bias = pair == ("Gemm", "Add") and numbers_of(others[0]) is not None
        if is_bias and shape_of(value) == site.shape and not node.attributes.get_float("beta", 1):
            attributes = {**node.attributes, "beta": 1.0}
            return site.add("Gemm", [*node.inputs[:2], *others], site.shape, **attributes)
        if floats and {*pair} <= {"Add", "Sum"} and place == 0:
            return site.add("Sum", [*node.inputs, *others], site.shape)
        if pair == ("Abs", "ReduceSum"):
            return site.add("ReduceL1", [*node.inputs, *others], site.shape, **site.node.attributes)
        if pair == ("Div", "Mul") and np.array_equal(numbers_of(node.inputs[0]), 1):
            return site.add("Div", [*others, node.inputs[1]], site.shape)
    return None


def _sum_integers(site: Site) -> ir.Value | None:
    """A sum of integers arrives as the end of a CumSum, which TensorRT has only for floats."""
    node = site.operator == "Gather" and made_by(site.inputs[0], "CumSum")
    if not node or any(x.value for x in node.attributes.values()):
        return None
    axis = site.node.attributes.get_int("axis", 0)
    if not np.array_equal(numbers_of(site.inputs[1]), -1) or numbers_of(node.inputs[1]) != axis:
        return None
    return site.add("ReduceSum", [node.inputs[0], site.constant([axis])], site.shape, keepdims=0)


def _pool_in_three_axes(site: Site) -> ir.Value | None:
    """`nn.max_pool` arrives as a pool over N, H, W and C, but runtimes pool over at most three."""
    windows = site.node.attributes
    if site.operator != "MaxPool" or len(site.shape) != 6:
        return None
    # Every fourth value is that of N; the padding lists it twice.
    rest = {name: np.delete(x.value, np.s_[::4]).tolist() for name, x in windows.items()}
    batch, before = site.shape[2], shape_of(site.inputs[0])
    pooled = site.again(
        [site.reshape(site.inputs[0], (batch, 1, *before[3:]))], (batch, 1, *site.shape[3:]), **rest
    )
    return site.reshape(pooled, site.shape)


def simplify(model: ir.Model) -> None:
    """Rewrites the model in place, into fewer nodes with the same result."""
    tidy(model)
    # Later rules would hide the patterns that earlier ones look for.
    rules: list[Rule] = []
    for more in (
        (_pool_in_three_axes, _sum_integers),
        (_as_reshape, _shrink_constants, _without_effect, _broadcast_implicitly),
        (_split_at_once, _stack_at_once),
        (_reshape_later, _keep_axes),
        (_fuse,),
    ):
        rules += more
        while apply_rules(model, rules):
            pass
