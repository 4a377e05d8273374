"""A user's activation function: how it is traced, and the formula that follows from its graph."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.formulas import Formula
from encogpy.support.arrays import Floats
from encogpy.trace.arrays import Traced
from encogpy.trace.derivatives import gradient
from encogpy.trace.evaluation import Program
from encogpy.trace.graph import Node, argument, for_one_element, is_elementwise, ordered, substituted
from encogpy.trace.stored import size_objection
from encogpy.trace.tracing import name_of, trace_function

# Two widths show a function that depends on the width.
_TRIAL_WIDTHS = (2, 3)
# A rectifier is near its argument this far above 0, and flat as far below.
_FAR = 8.0


def trace_activation(function: Callable[[Any], Any]) -> Node:
    """The graph of a function of a layer's sums, as that of one sum."""
    graphs = set[Node | None]()
    for width in _TRIAL_WIDTHS:
        result = trace_function(function, [width], "activation")
        treats_alike = result.shape == (width,) and is_elementwise(result.node, width)
        graphs.add(for_one_element(result.node) if treats_alike else None)
    if (graph := graphs.pop()) is None or graphs:
        raise OptionError(
            f"The activation {name_of(function)} must treat each neuron alike and by itself, with no index, sum or "
            "array of constants. Use 'softmax' for that function of a whole layer, or put the step into the loss."
        )
    if objection := size_objection(graph):
        raise OptionError(f"The activation {name_of(function)} {objection}.")
    return graph


def _as_function(graph: Node) -> Callable[[Floats], Floats]:
    program = Program(graph)

    def function(values: Any) -> Any:
        if isinstance(values, Traced):
            return Traced(substituted(graph, {argument(0): values.node}), values.shape)
        return program.on_elements(values)[0]

    return function


@lru_cache(maxsize=256)
def formula_from(graph: Node) -> Formula:
    """With the derivative, which is taken from the output if that tells it."""
    z, output = argument(0), argument(1)
    derivative = gradient(graph, z)
    below, at_zero, above = _as_function(graph)(np.array([-_FAR, 0, _FAR]))
    slope_at_zero = _as_function(derivative)(np.zeros(1))[0]
    # Biases start at 0, and the kernels pad each layer with neurons whose sum is 0.
    if not np.all(np.abs([at_zero, slope_at_zero]) <= np.finfo(np.float16).max):
        raise OptionError(
            f"An activation must have a moderate value and derivative at 0, and this one has {at_zero:g} and "
            f"{slope_at_zero:g}. Give it others there with np.where(z == 0, ...), or shift its argument."
        )
    from_output = substituted(derivative, {graph: output})
    needs_sum = z in ordered([from_output])
    return Formula(
        _as_function(graph),
        _as_function(derivative if needs_sum else substituted(from_output, {output: z})),
        needs_sum=needs_sum,
        rectifier=bool(_FAR / 2 < above < 2 * _FAR and abs(below) < above / 2),
    )
