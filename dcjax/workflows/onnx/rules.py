"""Applies rewriting rules to a graph whose shapes are all fixed."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common
from onnxscript import optimizer

# A constant that is computed from smaller ones, such as a pixel's position, is stored only if it
# has at most this many values. Runtimes compute the others once, as they load the file.
LARGEST_FOLDED = 1024
Shape = tuple[int, ...]
Rule = Callable[["Site"], ir.Value | None]


def shape_of(value: Any) -> Shape:
    return tuple(value.shape)


def made_by(value: Any, *operators: str) -> Any:
    """The node that computes `value`, if it is one of these operators, or None."""
    node = value.producer()
    return node if node and node.op_type in operators else None


def numbers_of(value: Any) -> Any:
    return None if value is None or value.const_value is None else value.const_value.numpy()


class Site:
    """A node that a rule looks at, and the means to put new nodes before it."""

    def __init__(self, node: Any) -> None:
        self.node, self.operator, self.inputs = node, node.op_type, [*node.inputs]
        self.output = node.outputs[0]
        self.shape = shape_of(self.output)

    def constant(self, values: Any) -> ir.Value:
        tensor = ir.tensor(np.asarray(values))
        value = self.add("Constant", [], np.shape(values), tensor.dtype, value=tensor)
        value.const_value = tensor
        return value

    def add(self, operator: str, inputs: Any, shape: Shape, dtype: Any = None, **given: Any) -> Any:
        """Adds a node. Unless told otherwise, its result has the type of this node's."""
        output = ir.Value(shape=ir.Shape(shape), type=ir.TensorType(dtype or self.output.dtype))
        self.node.prepend(ir.node(operator, inputs, given, outputs=[output]))
        return output

    def again(self, inputs: Any, shape: Shape, dtype: Any = None, **changed: Any) -> Any:
        """Adds a copy of this node with other inputs."""
        return self.add(self.operator, inputs, shape, dtype, **{**self.node.attributes, **changed})

    def expand(self, value: Any, shape: Shape) -> Any:
        return self.add(
            "Expand", [value, self.constant(np.array(shape, np.int64))], shape, value.dtype
        )

    def reshape(self, value: Any, shape: Shape) -> Any:
        while earlier := made_by(value, "Reshape"):
            value = earlier.inputs[0]
        if shape_of(value) == shape:
            return value
        if (numbers := numbers_of(value)) is not None:
            return self.constant(numbers.reshape(shape))
        return self.add(
            "Reshape", [value, self.constant(np.array(shape, np.int64))], shape, value.dtype
        )


def _sites(model: ir.Model) -> Iterator[Site]:
    for node in [*model.graph]:
        values = [x for x in (*node.inputs, *node.outputs) if x is not None]
        if node.graph and all(
            x.shape is not None and x.shape.is_static() and x.dtype for x in values
        ):
            yield Site(node)


def apply_rules(model: ir.Model, rules: Sequence[Rule]) -> bool:
    """Gives each node's result to the first rule that offers one, and says whether any did."""
    changed = False
    for site in _sites(model):
        if result := next(filter(None, (rule(site) for rule in rules)), None):
            replace(site.node, result)
            changed = True
    tidy(model)
    return changed


def replace(node: Any, result: ir.Value) -> None:
    if node.outputs[0].is_graph_output():
        result.name = node.outputs[0].name
    node.outputs[0].replace_all_uses_with(result, replace_graph_outputs=True)
    _remove_unused(node)


def _remove_unused(node: Any) -> None:
    if node and node.graph and not any(x.uses() or x.is_graph_output() for x in node.outputs):
        earlier = node.predecessors()
        node.graph.remove(node, safe=True)
        for other in earlier:
            _remove_unused(other)


def _is_small(node: ir.Node) -> bool | None:
    """False for a node whose result would enlarge the file, and otherwise no opinion."""
    sizes = [
        math.prod(x.shape.numpy()) if x and x.shape and x.shape.is_static() else 0
        for x in (*node.inputs, node.outputs[0])
    ]
    return None if sizes[-1] <= max(LARGEST_FOLDED, sum(sizes[:-1])) else False


def tidy(model: ir.Model) -> None:
    """Folds constants, merges repeated nodes and drops unused ones."""
    common.TopologicalSortPass()(model)
    common.NameFixPass()(model)
    optimizer.fold_constants(
        model,
        onnx_shape_inference=True,
        input_size_limit=2**31,
        output_size_limit=LARGEST_FOLDED,
        should_fold=_is_small,
    )
    ir.passes.Sequential(
        common.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        common.DeduplicateInitializersPass(),
        common.CommonSubexpressionEliminationPass(),
        common.RemoveUnusedNodesPass(),
        common.ClearMetadataAndDocStringPass(),
        common.NameFixPass(),
    )(model)
    # Nodes that jax2onnx has dropped still count as users, and runtimes warn of unused constants.
    used = {x for node in model.graph.all_nodes() for x in node.inputs}
    for name in [name for name, x in model.graph.initializers.items() if x not in used]:
        del model.graph.initializers[name]
