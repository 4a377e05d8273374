"""The derivatives of a graph, as further nodes."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

from encogpy.trace.graph import (
    ADD_AT,
    MAX_AT,
    TAKE,
    Node,
    Operand,
    apply,
    constant,
    gather,
    ordered,
    take,
    total,
    where,
)

_exp, _log, _sqrt = (partial(apply, name) for name in ("exp", "log", "sqrt"))
# The series for the digamma function is exact to rounding from here on. These are its terms in 1/x², the last first.
_DIGAMMA_START = 10
_DIGAMMA_TERMS = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)


def _digamma(x: Node) -> Node:
    mirrored = where(apply("less", x, 0), 1 - x, x)
    far = mirrored + _DIGAMMA_START
    series = reduce(lambda rest, term: (rest + term) / (far * far), _DIGAMMA_TERMS, constant(0))
    value = _log(far) - 0.5 / far - series - reduce(add, (1 / (mirrored + step) for step in range(_DIGAMMA_START)))
    return where(apply("less", x, 0), value - math.pi / apply("tan", math.pi * x), value)


def _share_of_sum(result: Node, term: Node, other: Node) -> Node:
    """The derivative of logaddexp. Beside a constant, the result alone tells it."""
    return _exp(term - result) if other.scalar is None else -apply("expm1", other - result)


# The derivative by each operand, from the result and the operands. Where the result alone tells it, it is used: an
# activation then need not keep its sums. The derivative of an operation that is not listed is 0.
_PARTIALS: Mapping[str, Callable[..., tuple[Operand, ...]]] = {
    "add": lambda r, a, b: (1, 1),
    "subtract": lambda r, a, b: (1, -1),
    "multiply": lambda r, a, b: (b, a),
    "divide": lambda r, a, b: (1 / b, -r / b),
    "negative": lambda r, a: (-1,),
    "power": lambda r, a, b: (b * apply("power", a, b - 1), where(apply("equal", a, 0), 0, r * _log(a))),
    "sqrt": lambda r, a: (0.5 / r,),
    "absolute": lambda r, a: (apply("sign", a),),
    "exp": lambda r, a: (r,),
    "expm1": lambda r, a: (r + 1,),
    "log": lambda r, a: (1 / a,),
    "log1p": lambda r, a: (1 / (1 + a),),
    "logaddexp": lambda r, a, b: (_share_of_sum(r, a, b), _share_of_sum(r, b, a)),
    "sin": lambda r, a: (apply("cos", a),),
    "cos": lambda r, a: (-apply("sin", a),),
    "tan": lambda r, a: (1 + r * r,),
    "arcsin": lambda r, a: (1 / _sqrt(1 - a * a),),
    "arccos": lambda r, a: (-1 / _sqrt(1 - a * a),),
    "arctan": lambda r, a: (1 / (1 + a * a),),
    "arctan2": lambda r, a, b: (b / (a * a + b * b), -a / (a * a + b * b)),
    "sinh": lambda r, a: (apply("cosh", a),),
    "cosh": lambda r, a: (apply("sinh", a),),
    "tanh": lambda r, a: (1 - r * r,),
    "arcsinh": lambda r, a: (1 / _sqrt(a * a + 1),),
    "arccosh": lambda r, a: (1 / _sqrt(a * a - 1),),
    "arctanh": lambda r, a: (1 / (1 - a * a),),
    "erf": lambda r, a: (2 / math.sqrt(math.pi) * _exp(-a * a),),
    "erfc": lambda r, a: (-2 / math.sqrt(math.pi) * _exp(-a * a),),
    "gammaln": lambda r, a: (_digamma(a),),
    "expit": lambda r, a: (r * (1 - r),),
}


class _Cotangent(NamedTuple):
    """The derivative of the result by a node. It counts only where `reached` holds, and may be NaN elsewhere.

    So the branch that a `where` drops cannot spoil the derivative, as 0 times infinity would.
    """

    value: Node
    reached: Node | None = None

    @property
    def masked(self) -> Node:
        return where(self.reached, self.value, 0) if self.reached else self.value

    def only_if(self, condition: Node) -> "_Cotangent":
        return _Cotangent(self.value, apply("logical_and", self.reached, condition) if self.reached else condition)

    def times(self, factor: Operand) -> "_Cotangent":
        return _Cotangent(self.value * factor, self.reached)

    def summed(self, add_up: Callable[[Node], Node]) -> "_Cotangent":
        counts = add_up(where(self.reached, 1, 0) if self.reached else constant(1))
        is_all_reached = not counts.operands and counts.numbers.all()
        return _Cotangent(add_up(self.masked), None if is_all_reached else counts)


def _joined(parts: Sequence[_Cotangent]) -> _Cotangent:
    masks = {part.reached: None for part in parts}
    if len(masks) == 1:
        return _Cotangent(reduce(add, (part.value for part in parts)), parts[0].reached)
    reached = None if None in masks else reduce(partial(apply, "logical_or"), filter(None, masks))
    return _Cotangent(reduce(add, (part.masked for part in parts)), reached)


def _through_extreme(node: Node, above: _Cotangent, *, is_last: bool) -> Iterator[tuple[Node, _Cotangent]]:
    """Equal operands share the derivative, which makes that of max(x, 0) + log1p(exp(-abs(x))) right at 0."""
    first, second = node.operands
    if is_last and second.scalar is not None:
        # As for relu: the result alone tells the derivative, which is 0 at the bound.
        low, high = (second, node) if node.operation == "maximum" else (node, second)
        yield first, above.only_if(apply("less", low, high))
        return
    shared = above.times(where(apply("equal", first, second), 0.5, 1))
    larger, smaller = node.operands if node.operation == "maximum" else node.operands[::-1]
    yield larger, shared.only_if(apply("less_equal", second, first))
    yield smaller, shared.only_if(apply("less_equal", first, second))


def _through_elementwise(node: Node, above: _Cotangent, *, is_last: bool) -> Iterator[tuple[Node, _Cotangent]]:
    if node.operation == "where":
        condition, yes, no = node.operands
        yield yes, above.only_if(condition)
        yield no, above.only_if(apply("logical_not", condition))
    elif node.operation in ("maximum", "minimum"):
        yield from _through_extreme(node, above, is_last=is_last)
    elif node.operation == "multiply" and node.operands[0] == node.operands[1]:
        yield node.operands[0], above.times(2 * node.operands[0])
    elif partials := _PARTIALS.get(node.operation):
        yield from zip(node.operands, map(above.times, partials(node, *node.operands)), strict=True)


def _through_gathering(node: Node, above: _Cotangent) -> _Cotangent:
    indices = node.numbers
    spread = _Cotangent(take(above.value, indices), above.reached and take(above.reached, indices))
    if node.operation == ADD_AT:
        return spread
    is_largest = apply("equal", node.operands[0], take(node, indices))
    ties = gather(ADD_AT, where(is_largest, 1, 0), indices, node.width)
    return spread.times(take(1 / ties, indices)).only_if(is_largest)


def _pulled_back(node: Node, above: _Cotangent, *, is_last: bool) -> Iterator[tuple[Node, _Cotangent]]:
    """Yield operands, each with its share of the derivative."""
    if node.operation == TAKE:
        (source,) = node.operands
        yield source, above.summed(partial(gather, ADD_AT, indices=node.numbers, width=source.width))
        return
    if node.operation in (ADD_AT, MAX_AT):
        count, shares = len(node.numbers), [(node.operands[0], _through_gathering(node, above))]
    else:
        count, shares = node.width, list(_through_elementwise(node, above, is_last=is_last))
    for operand, share in shares:
        yield operand, share if operand.width == count else share.summed(partial(total, count=count))


def gradient(result: Node, by: Node) -> Node:
    """The derivative of the sum of the result's values by each value of the node `by`."""
    varying = {by}
    for node in (nodes := ordered([result])):
        if varying.intersection(node.operands):
            varying.add(node)
    shares: dict[Node, list[_Cotangent]] = {result: [_Cotangent(constant(1))]}
    for node in reversed(nodes):
        if node in shares and node in varying and node != by:
            for operand, share in _pulled_back(node, _joined(shares[node]), is_last=node == result):
                shares.setdefault(operand, []).append(share)
    return _joined(shares[by]).masked if by in shares else constant(0)
