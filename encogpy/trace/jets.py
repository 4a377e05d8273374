"""`.d`, the derivative of a traced value by a network's inputs.

An equation's arguments are the point, the unknown parameters, and a **channel** for each derivative of the outputs. A
channel is the sorted tuple of the inputs that it is by, and the empty one stands for the outputs themselves.
"""

import math
from functools import reduce
from operator import index
from typing import Any, TypeAlias

from encogpy.trace.arrays import Traced, Untraceable, as_traced
from encogpy.trace.derivatives import gradient
from encogpy.trace.graph import ARGUMENT, TAKE, Node, argument, constant, ordered, take, total

Channel: TypeAlias = tuple[int, ...]

POINT, UNKNOWNS, _OUTPUTS = range(3)


def position_of(channel: Channel) -> int:
    """Among the arguments, as files store it. After the outputs, first derivatives have the odd places."""
    if len(channel) < 2:
        return _OUTPUTS + sum(2 * by + 1 for by in channel)
    return _OUTPUTS + 2 * (channel[1] * (channel[1] + 1) // 2 + channel[0] + 1)


def channel_of(node: Node) -> Channel | None:
    """That of an argument, unless it is the point or the unknowns."""
    if node.operation != ARGUMENT or (place := int(node.numbers[0]) - _OUTPUTS) < 0:
        return None
    if place % 2 or not place:
        return (place // 2,) if place else ()
    last = (math.isqrt(4 * place - 7) - 1) // 2
    return place // 2 - 1 - last * (last + 1) // 2, last


def _derived_argument(node: Node, by: int) -> Node:
    channel = channel_of(node)
    assert channel is not None
    if len(channel) == 2:
        raise Untraceable("takes a third derivative, and there are only two. Make the second an output of its own")
    return argument(position_of(tuple(sorted((*channel, by)))), node.width)


def _derived_number(number: Node, by: int) -> Node:
    """By the chain rule, through the point and through each channel."""
    result = constant(0)
    for node in ordered([number]):
        if node.operation != ARGUMENT or (partials := gradient(number, node)).scalar == 0:
            continue
        if channel_of(node) is not None:
            result += total(partials * _derived_argument(node, by), node.width)
        elif node.numbers[0] == POINT:
            result += take(partials, [range(node.width)[by]])
    return result


def _derived(values: Traced, by: int) -> Traced:
    node = values.node
    if channel_of(node) is not None:
        return Traced(_derived_argument(node, by), values.shape)
    if node.operation == TAKE and channel_of(node.operands[0]) is not None:
        return Traced(take(_derived_argument(node.operands[0], by), node.numbers), values.shape)
    numbers = [Traced(_derived_number(number.node, by), ()) for number in values.flatten()]
    return as_traced(numbers).reshape(values.shape)


def derivative(values: Traced, *inputs: Any) -> Traced:
    """By each of these inputs in turn."""
    if not inputs or not all(hasattr(by, "__index__") and index(by) >= 0 for by in inputs):
        raise Untraceable("calls .d with no index of an input. Write u.d(0) or u.d(0, 1), counting from 0")
    return reduce(_derived, map(index, inputs), values)
