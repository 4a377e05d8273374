"""A user's loss: how it is traced, and which kind of loss its graph is."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.features import Feature
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.faults import Unreadable
from encogpy.trace import stored
from encogpy.trace.derivatives import gradient
from encogpy.trace.evaluation import Program
from encogpy.trace.graph import ADD_AT, Node, argument, for_one_element, is_elementwise, ordered, total
from encogpy.trace.opencl import array_values
from encogpy.trace.tracing import name_of, trace_function

# A kernel keeps these in private memory, or in tables of constants.
_MOST_ARRAY_VALUES = 1 << 14


@frozen()
class TracedLoss(Loss):
    """A function of one output and its target. Every engine runs it as it does the squared error."""

    name = kernel = "traced"
    graph: Node

    @property
    def _widths(self) -> tuple[int, int]:
        return 1, 1

    @property
    def parameters(self) -> tuple[float, ...]:
        return ()

    def graphs(self) -> Sequence[Node]:
        return self._graphs

    @cached_property
    def _graphs(self) -> tuple[Node, Node]:
        return self.graph, gradient(self.graph, argument(0, self._widths[0]))

    @cached_property
    def _program(self) -> Program:
        return Program(*self._graphs)

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        loss, derivative = self._program.on_elements(values, targets)
        return loss, derivative

    def describe(self) -> dict[str, NDArray[Any]]:
        """What `stored_loss` makes it of again."""
        return stored.describe(self.graph) | ({"widths": np.array(self._widths)} if self.needs_row else {})


@frozen()
class TracedRowLoss(TracedLoss):
    """A function of a row's outputs and targets."""

    needs_row = True
    outputs: int
    targets: int

    @property
    def _widths(self) -> tuple[int, int]:
        return self.outputs, self.targets

    def target_width(self, outputs: int) -> int:
        return self.targets

    def features(self, outputs: int) -> list[Feature]:
        return [Feature.LARGE_ROW_LOSS] if self._array_values > _MOST_ARRAY_VALUES else super().features(outputs)

    @cached_property
    def _array_values(self) -> int:
        return array_values(self._graphs)

    def require_suitable(self, outputs: int, activation: Activation) -> None:
        if outputs != self.outputs:
            raise OptionError(f"This loss was traced for {self.outputs} outputs, and the network has {outputs}.")

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        loss, derivatives = self._program.on_rows(values, targets)
        return loss, np.broadcast_to(derivatives, values.shape)


def trace_loss(function: Callable[[Any, Any], Any], outputs: int, targets: int, output: Activation) -> TracedLoss:
    """The mean of what a function gives for a row's outputs and targets."""
    result = trace_function(function, [outputs, targets], "loss").node
    if argument(0, outputs) not in ordered([result]):
        raise OptionError(f"The loss {name_of(function)} does not use its first argument, the network's outputs.")
    mean = total(result, result.width) / result.width
    # Kernels pad a softmax's row with zeros, and only the built-in losses are known to ignore those.
    term = _term_of(mean, outputs) if outputs == targets and output.name != "softmax" else None
    loss = TracedLoss(for_one_element(term)) if term else TracedRowLoss(mean, outputs, targets)
    if objection := stored.size_objection(loss.graph):
        raise OptionError(f"The loss {name_of(function)} {objection}. Use trainer.step with your own cotangent.")
    return loss


def _term_of(result: Node, width: int) -> Node | None:
    """The elementwise node whose mean is the result, if there is one."""
    if is_elementwise(result, width):
        return result
    # For each node that is such a mean: a factor, and the node that it multiplies.
    terms: dict[Node, tuple[float, Node]] = {}
    for node in ordered([result]):
        numbers = [operand.scalar for operand in node.operands]
        match node.operation, [terms.get(operand) for operand in node.operands]:
            case _ if node.scalar is not None:
                terms[node] = 1, node
            case operation, _ if operation == ADD_AT and node.width == 1 and len(node.numbers) == width:
                terms |= {node: (width, node.operands[0])} if is_elementwise(node.operands[0], width) else {}
            case "negative", [(factor, term)]:
                terms[node] = -factor, term
            case "multiply", [(factor, term), _] if numbers[1] is not None:
                terms[node] = factor * numbers[1], term
            case "multiply", [_, (factor, term)] if numbers[0] is not None:
                terms[node] = factor * numbers[0], term
            case "divide", [(factor, term), _] if numbers[1]:
                terms[node] = factor / numbers[1], term
            case "add" | "subtract", [(factor, term), (other_factor, other)]:
                terms[node] = 1, factor * term + (other_factor if node.operation == "add" else -other_factor) * other
    return terms[result][0] * terms[result][1] if result in terms else None


def stored_loss(description: Mapping[str, Any]) -> TracedLoss:
    """Undo `describe`, or raise Unreadable."""
    widths = np.asarray(description.get("widths", (1, 1)))
    if widths.shape != (2,) or widths.dtype.kind != "i" or widths.min() < 1:
        raise Unreadable("the widths of its traced loss are out of range")
    graph = stored.graph_from(description, dict(enumerate(widths.tolist())).get)
    if graph.width != 1 or not ("widths" in description or is_elementwise(graph, 1)):
        raise Unreadable("its traced loss does not give one number")
    return TracedRowLoss(graph, *widths.tolist()) if "widths" in description else TracedLoss(graph)
