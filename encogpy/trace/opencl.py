"""A graph as statements in OpenCL C, on the type `vreal`. Only numbers and fixed words reach the text.

Cheap elementwise nodes are computed inside each loop that needs them, and the others are kept in arrays.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from encogpy.support.arrays import Integers
from encogpy.trace.c import C_NAMES
from encogpy.trace.graph import ADD_AT, ARGUMENT, CONSTANT, MAX_AT, TAKE, Node, expanded, ordered
from encogpy.trace.operations import takes_truth
from encogpy.trace.ufuncs import SPELT_OUT

# Any other operation is the built-in function of its name. cl/nn/formulas.cl has those that OpenCL lacks.
_PATTERNS = {
    **{"add": "{0} + {1}", "subtract": "{0} - {1}", "multiply": "{0} * {1}", "divide": "{0} / {1}", "negative": "-{0}"},
    **{"less": "{0} < {1}", "less_equal": "{0} <= {1}", "equal": "{0} == {1}", "not_equal": "{0} != {1}"},
    **{"logical_and": "{0} & {1}", "logical_or": "{0} | {1}", "logical_not": "!{0}", "isnan": "{0} != {0}"},
    "where": "{0} ? {1} : {2}",
}
_CALLS = C_NAMES | {"sign": "sign_of", "tanh": "quick_tanh", "expit": "logistic"}
_EXPANSIONS = {name: expansion for name, expansion in SPELT_OUT.items() if name not in _CALLS}
# Loops up to this length are unrolled, so that their arrays can lie in registers.
_MOST_UNROLLED = 16


def literal(value: float) -> str:
    """A `real` in hexadecimal, which keeps every bit."""
    if math.isfinite(value):
        return f"R({value.hex()})"
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def array_values(results: Sequence[Node]) -> int:
    """How many values of a row the statements keep in arrays and tables."""
    nodes = ordered(expanded(result, _EXPANSIONS) for result in results)
    return sum(node.width for node in _arrays_among(nodes)) + sum(
        len(node.numbers) for node in nodes if _has_table(node)
    )


def _arrays_among(nodes: Sequence[Node]) -> set[Node]:
    # A maximum is later compared with its operand, which might round otherwise if it were computed again.
    read = {node.operands[0] for node in nodes if node.operation in (TAKE, MAX_AT)}
    gathered = {node for node in nodes if node.operation in (ADD_AT, MAX_AT)}
    costly = {node for node in nodes if node.width > 1 and node.operation not in (*_PATTERNS, TAKE, "absolute", "sign")}
    return {node for node in read | gathered | costly if node.operands}


def _stride_of(indices: Integers) -> int | None:
    steps = np.unique(np.diff(indices))
    return None if len(steps) > 1 else int(steps.sum())


def _has_table(node: Node) -> bool:
    return node.width > 1 if node.operation == CONSTANT else _stride_of(node.numbers) is None


def _loop(count: int, body: Sequence[str]) -> str:
    pragma = "UNROLL" if count <= _MOST_UNROLLED else "KEEP_LOOP"
    return f"{pragma} for (int i = 0; i < {count}; i++) {{ {' '.join(body)} }}"


class Printer:
    """`arguments` has the text of each, in which {} stands for an index. `prefix` begins the names of its tables."""

    def __init__(self, arguments: Sequence[str], prefix: str) -> None:
        self._arguments, self._prefix = arguments, prefix
        self._places: dict[Node, int] = {}
        self._arrays: set[Node] = set()
        # Declarations that must stand outside the function.
        self.tables: list[str] = []

    def statements(self, targets: Mapping[str, tuple[Node, int]]) -> Iterator[str]:
        """Assign each result to its target, which has this many values and {} for their index."""
        results = [expanded(result, _EXPANSIONS) for result, _ in targets.values()]
        nodes = ordered(results)
        self._places = {node: place for place, node in enumerate(nodes)}
        self._arrays = _arrays_among(nodes)
        for node in nodes:
            self._declare_table(node)
            if node in self._arrays:
                yield from self._filled(node)
            elif node.operands and node.width == 1:
                yield self._definition(node)
        for (target, (_, count)), result in zip(targets.items(), results, strict=True):
            if count == 1:
                yield f"{target.format(0)} = {self._number(result)};"
            else:
                yield _loop(count, [*self._within_loop(result), f"{target.format('i')} = {self._number(result)};"])

    def _declare_table(self, node: Node) -> None:
        if _has_table(node):
            kind, spell = ("real", literal) if node.operation == CONSTANT else ("int", str)
            values = ", ".join(map(spell, node.numbers.tolist()))
            self.tables.append(f"__constant {kind} {self._prefix}_{self._places[node]}[] = {{{values}}};")

    def _index(self, node: Node) -> str:
        """The index that a node which moves values has for the loop's i."""
        if _has_table(node):
            return f"{self._prefix}_{self._places[node]}[i]"
        stride = _stride_of(node.numbers)
        return f"{node.numbers[0]} + {stride} * i" if stride else str(node.numbers[0])

    def _filled(self, node: Node) -> Iterator[str]:
        name = f"a{self._places[node]}"
        yield f"vreal {name}[{node.width}];"
        if node.operation not in (ADD_AT, MAX_AT):
            body = [*self._within_loop(*node.operands), self._definition(node)]
            yield _loop(node.width, [*body, f"{name}[i] = {self._converted(node, f't{self._places[node]}')};"])
            return
        yield _loop(node.width, [f"{name}[i] = {'0' if node.operation == ADD_AT else '-INFINITY'};"])
        place, value = f"{name}[{self._index(node)}]", self._number(node.operands[0])
        step = f"{place} += {value};" if node.operation == ADD_AT else f"{place} = larger({place}, {value});"
        yield _loop(len(node.numbers), [*self._within_loop(*node.operands), step])

    def _within_loop(self, *results: Node) -> list[str]:
        """The definitions that give these nodes' values at the index i."""
        found, waiting = set[Node](), list(results)
        while waiting:
            node = waiting.pop()
            if node.operands and node.width > 1 and node not in self._arrays and node not in found:
                found.add(node)
                waiting += node.operands
        return [self._definition(node) for node in sorted(found, key=self._places.__getitem__)]

    def _definition(self, node: Node) -> str:
        if node.operation == TAKE:
            value = self._number(node.operands[0], self._index(node))
        else:
            spelt = [
                self._truth(operand) if takes_truth(node.operation, place) else self._number(operand)
                for place, operand in enumerate(node.operands)
            ]
            call = f"{_CALLS.get(node.operation, node.operation)}({', '.join(spelt)})"
            value = _PATTERNS[node.operation].format(*spelt) if node.operation in _PATTERNS else call
        return f"const {'Truth' if node.is_condition else 'vreal'} t{self._places[node]} = {value};"

    @staticmethod
    def _converted(node: Node, text: str) -> str:
        return f"({text} ? (vreal)1 : (vreal)0)" if node.is_condition else text

    def _number(self, node: Node, index: str = "i") -> str:
        index, place = index if node.width > 1 else "0", self._places[node]
        if node.operation == ARGUMENT:
            return self._arguments[int(node.numbers[0])].format(index)
        if node.operation == CONSTANT:
            return f"(vreal)({f'{self._prefix}_{place}[{index}]' if node.scalar is None else literal(node.scalar)})"
        return f"a{place}[{index}]" if node in self._arrays else self._converted(node, f"t{place}")

    def _truth(self, node: Node) -> str:
        if node.is_condition and node not in self._arrays:
            return f"t{self._places[node]}"
        return f"({self._number(node)} != R(0.0))"
