"""The nodes of a graph, and the functions that make them.

A node is a vector of numbers for one row. One of width 1 also stands for any number of equal values. Beside the
elementwise operations there are only three that move values, and every slice, sum and product is made of those.
"""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.support.arrays import Floats
from encogpy.trace.operations import CONDITIONS, FUNCTIONS

ARGUMENT, CONSTANT = "argument", "constant"
# result[i] = operand[numbers[i]]
TAKE = "take"
# result[numbers[i]] is the sum, or the largest, of all such operand[i]
ADD_AT, MAX_AT = "add_at", "max_at"

Operand: TypeAlias = "Node | float"
_NO_NUMBERS = np.empty(0)


@dataclass(frozen=True, eq=False)
class Node:
    """`numbers` are a constant's values, an argument's position, or the indices of an operation that moves values."""

    operation: str
    operands: tuple["Node", ...]
    width: int
    numbers: NDArray[Any] = field(default_factory=lambda: _NO_NUMBERS, repr=False)
    # The same for two nodes that compute the same in the same way.
    digest: bytes = field(init=False, repr=False)

    def __post_init__(self) -> None:
        head = f"{self.operation},{self.width},{len(self.operands)},".encode()
        parts = [head, *(operand.digest for operand in self.operands), self.numbers.astype("<f8").tobytes()]
        object.__setattr__(self, "digest", hashlib.sha256(b"".join(parts)).digest())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"<Node: {self.operation} of width {self.width}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> "Node":
        return self

    @property
    def is_condition(self) -> bool:
        return self.operation in CONDITIONS

    @property
    def scalar(self) -> float | None:
        """Its value, if it is a constant with just one."""
        return float(self.numbers[0]) if self.operation == CONSTANT and self.width == 1 else None

    def __add__(self, other: Operand) -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: float) -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> "Node":
        return apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Node":
        return apply("multiply", self, other)

    def __rmul__(self, other: float) -> "Node":
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Node":
        return apply("divide", self, other)

    def __rtruediv__(self, other: float) -> "Node":
        return apply("divide", other, self)

    def __neg__(self) -> "Node":
        return apply("negative", self)


def argument(position: int, width: int = 1) -> Node:
    return Node(ARGUMENT, (), width, np.array([position]))


def constant(values: ArrayLike) -> Node:
    numbers = np.array(values, np.float64).ravel()
    numbers = numbers[:1] if (numbers.view(np.int64) == numbers[:1].view(np.int64)).all() else numbers
    return Node(CONSTANT, (), len(numbers), numbers)


def as_node(operand: Operand) -> Node:
    return operand if isinstance(operand, Node) else constant(operand)


def apply(operation: str, *given: Operand) -> Node:
    """The node of an elementwise operation, or a simpler one of the same value."""
    operands = tuple(map(as_node, given))
    if all(operand.operation == CONSTANT for operand in operands):
        with np.errstate(all="ignore"):
            return constant(FUNCTIONS[operation](*(operand.numbers for operand in operands)))
    return _simplified(operation, *operands) or Node(operation, operands, max(operand.width for operand in operands))


def _simplified(operation: str, first: Node, *others: Node) -> Node | None:
    last = others[-1] if others else first
    match operation, first.scalar, last.scalar:
        case ("add", 0, _) | ("multiply", 1, _):
            return last
        case ("add" | "subtract", _, 0) | ("multiply" | "divide" | "power", _, 1):
            return first
        case ("subtract", 0, _) | ("multiply", -1, _):
            return -last
        case "multiply", _, -1:
            return -first
        case "negative", _, _ if first.operation == "negative":
            return first.operands[0]
        case "where", float(truth), _:
            return others[0] if truth else others[1]
        case "where", _, _ if others[0] == others[1]:
            return last
    return None


def where(condition: Node, yes: Operand, no: Operand) -> Node:
    return apply("where", condition, yes, no)


def take(node: Node, indices: ArrayLike) -> Node:
    numbers = np.asarray(indices, np.int64).ravel()
    numbers = numbers[:1] if (numbers == numbers[0]).all() else numbers
    if node.width == 1 or np.array_equal(numbers, np.arange(node.width)):
        return node
    if node.operation == CONSTANT:
        return constant(node.numbers[numbers])
    if node.operation == TAKE:
        return take(node.operands[0], node.numbers[numbers])
    return Node(TAKE, (node,), len(numbers), numbers)


def gather(operation: str, node: Node, indices: ArrayLike, width: int) -> Node:
    """The node of ADD_AT or MAX_AT."""
    numbers = np.asarray(indices, np.int64).ravel()
    if np.array_equal(numbers, np.arange(width)):
        return node
    gathered = Node(operation, (node,), width, numbers)
    return constant(moved(gathered, node.numbers)) if node.operation == CONSTANT else gathered


def total(node: Node, count: int) -> Node:
    """The sum of a node that stands for this many values."""
    return node * count if node.width == 1 else gather(ADD_AT, node, np.zeros(count), 1)


def moved(node: Node, values: Floats) -> Floats:
    """Carry out TAKE, ADD_AT or MAX_AT along the first axis."""
    if node.operation == TAKE:
        return values.take(node.numbers, axis=0)
    ufunc, start = (np.add, 0.0) if node.operation == ADD_AT else (np.maximum, -np.inf)
    values = np.broadcast_to(np.asarray(values, np.float64), (len(node.numbers), *values.shape[1:]))
    order = np.argsort(node.numbers, kind="stable")
    places, starts = np.unique(node.numbers[order], return_index=True)
    result = np.full((node.width, *values.shape[1:]), start)
    result[places] = ufunc.reduceat(values[order], starts)
    return result


def ordered(results: Iterable[Node]) -> list[Node]:
    """Each node that the results need, once, and after its operands."""
    found: dict[Node, None] = {}
    waiting = list(results)[::-1]
    while waiting:
        node = waiting[-1]
        if lacking := [operand for operand in reversed(node.operands) if operand not in found]:
            waiting += lacking
        else:
            found[waiting.pop()] = None
    return list(found)


def remade(node: Node, operands: Sequence[Node]) -> Node:
    """The same operation on other operands."""
    if node.operation == TAKE:
        return take(operands[0], node.numbers)
    if node.operation in (ADD_AT, MAX_AT):
        return gather(node.operation, operands[0], node.numbers, node.width)
    return apply(node.operation, *operands) if operands else node


def substituted(result: Node, replacements: Mapping[Node, Node]) -> Node:
    """The result, with other nodes in the place of some."""
    new: dict[Node, Node] = {}
    for node in ordered([result]):
        new[node] = replacements.get(node) or remade(node, [new[operand] for operand in node.operands])
    return new[result]


def expanded(result: Node, expansions: Mapping[str, Callable[..., Node]]) -> Node:
    """The result, with the operations that a language lacks spelt out in others."""
    new: dict[Node, Node] = {}
    for node in ordered([result]):
        operands = [new[operand] for operand in node.operands]
        expansion = expansions.get(node.operation)
        new[node] = expansion(*operands) if expansion else remade(node, operands)
    return new[result]


def is_elementwise(result: Node, width: int) -> bool:
    """Whether each of its values is one and the same function of the arguments' values at that place."""
    return all(
        node.operation in FUNCTIONS or node.scalar is not None or (node.operation == ARGUMENT and node.width == width)
        for node in ordered([result])
    )


def for_one_element(result: Node) -> Node:
    """An elementwise result as a function of single numbers."""
    arguments = (node for node in ordered([result]) if node.operation == ARGUMENT)
    return substituted(result, {node: argument(node.numbers[0]) for node in arguments})
