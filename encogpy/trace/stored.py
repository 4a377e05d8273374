"""A graph as plain arrays, for files. It holds names from a fixed list, and numbers: never code.

A stored graph may be a stranger's, and kernels trust it. So all of it is checked here.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.support.faults import Unreadable
from encogpy.trace.graph import ADD_AT, ARGUMENT, CONSTANT, MAX_AT, TAKE, Node, constant, ordered
from encogpy.trace.operations import FUNCTIONS, operand_count

# The width of the argument at a position, or None if there is none.
WidthAt: TypeAlias = Callable[[int], int | None]

MAX_NODES = 2000
# The most values that its nodes have together, for one row.
MAX_VALUES = 1 << 18
# A table has a row for each node: its width, how many of the numbers are its own, and its operands or else -1.
_TABLE_COLUMNS = 5


def size_objection(result: Node) -> str:
    """How a graph passes the limits, or nothing. It completes the sentence "It ..."."""
    nodes = ordered([result])
    if len(nodes) > MAX_NODES:
        return f"has {len(nodes):,} operations, and the limit is {MAX_NODES:,}"
    if (values := sum(max(node.width, len(node.numbers)) for node in nodes)) > MAX_VALUES:
        return f"computes {values:,} values for each row, and the limit is {MAX_VALUES:,}"
    return ""


def describe(result: Node) -> dict[str, NDArray[Any]]:
    """The nodes in order, with the result last."""
    nodes = ordered([result])
    places = {node: place for place, node in enumerate(nodes)}
    table = np.full((len(nodes), _TABLE_COLUMNS), -1, np.int64)
    for row, node in zip(table, nodes, strict=True):
        row[: 2 + len(node.operands)] = node.width, len(node.numbers), *(places[operand] for operand in node.operands)
    return {
        "operations": np.array([node.operation for node in nodes], np.bytes_),
        "table": table,
        "numbers": np.concatenate([node.numbers for node in nodes], dtype=np.float64),
    }


def graph_from(description: Mapping[str, Any], width_at: WidthAt) -> Node:
    """Undo `describe`, or raise Unreadable."""
    operations, table, numbers = (np.asarray(description.get(name)) for name in ("operations", "table", "numbers"))
    kinds = operations.dtype.kind, table.dtype.kind, numbers.dtype.kind
    if kinds != ("S", "i", "f") or (operations.ndim, numbers.ndim) != (1, 1):
        raise Unreadable("its traced function lacks an array, or has one of the wrong type")
    if not 0 < len(operations) <= MAX_NODES or table.shape != (len(operations), _TABLE_COLUMNS):
        raise Unreadable(f"its traced function must have from 1 to {MAX_NODES:,} operations, and a row for each")
    rows = table.tolist()
    if min(min(width - 1, count) for width, count, *_ in rows) < 0 or sum(row[1] for row in rows) != len(numbers):
        raise Unreadable("the sizes in its traced function contradict each other")
    if sum(max(row[:2]) for row in rows) > MAX_VALUES:
        raise Unreadable(f"its traced function computes over {MAX_VALUES:,} values for each row")
    nodes: list[Node] = []
    pieces = np.split(numbers.astype(np.float64), np.cumsum(table[:-1, 1]))
    for name, (width, _, *places), piece in zip(operations.tolist(), rows, pieces, strict=True):
        operation = name.decode("ascii", "replace")
        if operation not in (*FUNCTIONS, ARGUMENT, CONSTANT, TAKE, ADD_AT, MAX_AT):
            raise Unreadable(f"its traced function has the operation {operation!r:.40}, which this release lacks")
        operands = tuple(nodes[place] for place in places if 0 <= place < len(nodes))
        is_in_order = places[len(operands) :] == [-1] * (len(places) - len(operands))
        if not (is_in_order and (node := _checked(operation, operands, width, piece, width_at))):
            raise Unreadable(f"operation {len(nodes)} of its traced function, {operation}, does not suit its operands")
        nodes.append(node)
    return nodes[-1]


def _checked(
    operation: str, operands: tuple[Node, ...], width: int, numbers: NDArray[Any], width_at: WidthAt
) -> Node | None:
    """The node, if tracing could have made it."""

    def are_indices(limit: int) -> bool:
        return bool(len(numbers) and np.all((numbers >= 0) & (numbers < limit) & (numbers == np.floor(numbers))))

    if operation == CONSTANT:
        return node if not operands and len(numbers) and (node := constant(numbers)).width == width else None
    if operation == ARGUMENT:
        suits = not operands and len(numbers) == 1 and are_indices(1 << 31) and width_at(int(numbers[0])) == width
    elif all(operand.operation == CONSTANT for operand in operands):
        suits = False  # It would have been folded into a constant.
    elif operation == TAKE:
        suits = len(operands) == 1 and operands[0].width > 1 and len(numbers) == width
        suits = suits and are_indices(operands[0].width)
    elif operation in (ADD_AT, MAX_AT):
        suits = len(operands) == 1 and operands[0].width in (1, len(numbers)) and are_indices(width)
    else:
        found = {operand.width for operand in operands}
        suits = len(operands) == operand_count(operation) and not len(numbers) and {width} <= found <= {1, width}
    return Node(operation, operands, width, numbers.astype(np.int64)) if suits else None
