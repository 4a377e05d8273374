"""A graph's values, by NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from encogpy.support.arrays import Floats, row_blocks
from encogpy.trace.graph import ARGUMENT, CONSTANT, Node, moved, ordered
from encogpy.trace.operations import FUNCTIONS, takes_truth


def _as_numbers(values: Any) -> Any:
    return values.astype(np.float64) if getattr(values, "dtype", None) == np.bool_ else values


class Program:
    """The nodes of some results, in the order in which they are computed."""

    def __init__(self, *results: Node) -> None:
        self._nodes = ordered(results)
        places = {node: place for place, node in enumerate(self._nodes)}
        self._operands = [[places[operand] for operand in node.operands] for node in self._nodes]
        self._results = [places[result] for result in results]
        self._last_use = {operand: place for place, operands in enumerate(self._operands) for operand in operands}

    @np.errstate(all="ignore")  # The branch that `where` drops may overflow.
    def run(
        self,
        arguments: Sequence[Any],
        functions: Mapping[str, Callable[..., Any]] = FUNCTIONS,
        as_numbers: Callable[[Any], Any] = _as_numbers,
    ) -> list[Any]:
        """Arguments are values by rows, or of any shape if all is elementwise. A result may need broadcasting.

        Another library than NumPy gives its `functions`, and how it turns truths and plain floats into its numbers.
        """
        values: dict[int, Any] = {}
        for place, (node, sources) in enumerate(zip(self._nodes, self._operands, strict=True)):
            operands = [as_numbers(values[source]) for source in sources]
            if node.operation == ARGUMENT:
                values[place] = arguments[node.numbers[0]]
            elif node.operation == CONSTANT:
                values[place] = node.numbers[:, None] if node.width > 1 else node.scalar
            elif node.operation in functions:
                typed = (x != 0 if takes_truth(node.operation, index) else x for index, x in enumerate(operands))
                values[place] = functions[node.operation](*typed)
            else:
                values[place] = moved(node, operands[0])
            for source in set(sources).difference(self._results):
                if self._last_use[source] == place:
                    del values[source]
        return [as_numbers(values[place]) for place in self._results]

    def on_elements(self, *arguments: Floats) -> list[Floats]:
        """The results of an elementwise graph, in the shape of the first argument."""
        shape = np.shape(arguments[0])
        results = self.run([np.asarray(values, np.float64) for values in arguments])
        return [result if np.shape(result) == shape else np.full(shape, result) for result in results]

    def on_rows(self, *arguments: Floats) -> list[Floats]:
        """Arguments and results are rows by values."""
        rows = len(arguments[0])
        results: list[Floats] = [np.empty((rows, self._nodes[place].width)) for place in self._results]
        for block in row_blocks(0, rows, max(max(node.width, len(node.numbers)) for node in self._nodes)):
            columns = [np.ascontiguousarray(values[block].T, np.float64) for values in arguments]
            for result, values in zip(results, self.run(columns), strict=True):
                result[block] = np.transpose(values)
        return results
