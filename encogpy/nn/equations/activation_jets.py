"""An activation's first three derivatives, and whether it is smooth enough to have them."""

from functools import lru_cache

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation, graph_of
from encogpy.trace.derivatives import gradient
from encogpy.trace.evaluation import Program
from encogpy.trace.graph import Node, argument, ordered

_CAN_BREAK = {"where", "maximum", "minimum", "absolute", "sign", "floor", "rint", "less", "less_equal"}
_ORDERS = ("", "first", "second")


@lru_cache(maxsize=256)
def derivatives_of(activation: Activation) -> tuple[Node, ...]:
    """The function itself, and then three derivatives. The gradient of a second derivative needs the third."""
    graphs = [graph_of(activation)]
    for _ in range(3):
        graphs.append(gradient(graphs[-1], argument(0)))
    return tuple(graphs)


@lru_cache(maxsize=256)
@np.errstate(all="ignore")
def _has_jump(activation: Activation, order: int) -> bool:
    """Whether that derivative changes, between two close sums, by far more than the next one explains."""
    function, slope = derivatives_of(activation)[order : order + 2]
    if not any(node.operation in _CAN_BREAK for node in ordered([derivatives_of(activation)[0]])):
        return False
    sums = np.sinh(np.linspace(-8, 8, 100_000))
    values, slopes = Program(function, slope).on_elements(sums)
    explained = 4 * np.diff(sums) * np.maximum(np.abs(slopes[1:]), np.abs(slopes[:-1]))
    return bool(np.any(np.abs(np.diff(values)) > explained + 1e-6 * (1 + np.abs(values[1:]))))


def require_smooth(activation: Activation, order: int) -> None:
    """Refuse an activation whose derivative of this order would miss its kinks or jumps."""
    if any(_has_jump(activation, lower) for lower in range(order)):
        raise OptionError(
            f"The activation {activation} has a kink or a jump, so its {_ORDERS[order]} derivative would be wrong. "
            "Use a smooth one, such as tanh, sin, silu or gelu."
        )
