"""An elementwise graph as ONNX nodes, of the operators that old runtimes have in both precisions."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from encogpy.formats.export.onnx_nodes import Graph
from encogpy.support.faults import Unwritable
from encogpy.trace.graph import ARGUMENT, Node, apply, expanded, ordered, where
from encogpy.trace.operations import takes_truth
from encogpy.trace.ufuncs import SPELT_OUT

# The operator for each operation of a graph. The reader of ONNX files uses them too.
OPERATORS = {
    **{name: name.title() for name in ("where", "less", "equal", "add", "sign", "floor", "sqrt", "exp", "log", "erf")},
    **{name: name.title() for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{"subtract": "Sub", "multiply": "Mul", "divide": "Div", "negative": "Neg", "absolute": "Abs", "power": "Pow"},
    **{"rint": "Round", "isnan": "IsNaN", "less_equal": "LessOrEqual"},
    **{"logical_and": "And", "logical_or": "Or", "logical_not": "Not"},
}
# onnxruntime has these in float32 alone.
_NARROW = ("erf", "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh")


def _log1p(x: Node) -> Node:
    """The quotient undoes the rounding of 1 + x."""
    total = x + 1
    is_tiny = apply("equal", total, 1)
    return where(is_tiny, x, apply("log", total) * (x / where(is_tiny, 1, total - 1)))


def _expm1(x: Node) -> Node:
    """Near 0, where exp(x) - 1 would cancel, it is tanh(x / 2) · (exp(x) + 1)."""
    power = apply("exp", x)
    return where(apply("less", apply("absolute", x), 1), apply("tanh", 0.5 * x) * (power + 1), power - 1)


_EXPANSIONS: Mapping[str, Callable[..., Node]] = {
    "log1p": _log1p,
    "expm1": _expm1,
    "erfc": lambda x: 1 - apply("erf", x),
    "not_equal": lambda a, b: apply("logical_not", apply("equal", a, b)),
}
# onnxruntime 1.20 has Sin in float64, but not Cos.
_IN_FLOAT64 = {**_EXPANSIONS, "cos": lambda x: apply("sin", x + math.pi / 2)}


def add_formula(graph: Graph, formula: Node, arguments: Sequence[str]) -> str:
    """Add the nodes of a formula of these values, and return the name of its own."""
    formula = expanded(expanded(formula, SPELT_OUT), _EXPANSIONS if graph.dtype == np.float32 else _IN_FLOAT64)
    names: dict[Node, str] = {}

    def name_of(node: Node, *, as_truth: bool = False) -> str:
        name = names.get(node) or graph.constant(node.numbers[0])
        if node.is_condition == as_truth:
            return name
        return graph.node("Not", graph.node("Equal", name, 0)) if as_truth else graph.cast(name, graph.dtype)

    for node in ordered([formula]):
        if node.operation == ARGUMENT:
            names[node] = arguments[node.numbers[0]]
        elif node.operands:
            operands = [name_of(x, as_truth=takes_truth(node.operation, i)) for i, x in enumerate(node.operands)]
            names[node] = _add_operation(graph, node.operation, operands)
    return name_of(formula)


def _add_operation(graph: Graph, operation: str, operands: list[str]) -> str:
    if operation not in OPERATORS:
        raise Unwritable(f"ONNX has no operator for {operation}, which a traced activation uses")
    if operation in _NARROW and graph.dtype != np.float32:
        return graph.cast(graph.node(OPERATORS[operation], graph.cast(operands[0], np.float32)), graph.dtype)
    return graph.node(OPERATORS[operation], *operands)
