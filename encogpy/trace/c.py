"""An elementwise graph as statements in C99, written as a person would."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from encogpy.trace.graph import ARGUMENT, Node, expanded, ordered
from encogpy.trace.operations import takes_truth
from encogpy.trace.ufuncs import SPELT_OUT

# C's levels of precedence. A larger one binds tighter.
_CHOICE, _LOGIC, _COMPARISON, _SUM, _PRODUCT, _SIGN, _ATOM = range(7)
_OPERATORS = {
    "where": (_CHOICE, "{0} ? {1} : {2}"),
    "sign": (_CHOICE, "{0} > 0 ? 1 : {0} < 0 ? -1 : {0}"),
    "logical_and": (_LOGIC, "{0} && {1}"),
    "logical_or": (_LOGIC, "{0} || {1}"),
    "less": (_COMPARISON, "{0} < {1}"),
    "less_equal": (_COMPARISON, "{0} <= {1}"),
    "equal": (_COMPARISON, "{0} == {1}"),
    "not_equal": (_COMPARISON, "{0} != {1}"),
    "add": (_SUM, "{0} + {1}"),
    "subtract": (_SUM, "{0} - {1}"),
    "multiply": (_PRODUCT, "{0} * {1}"),
    "divide": (_PRODUCT, "{0} / {1}"),
    "negative": (_SIGN, "-{0}"),
    "logical_not": (_SIGN, "!{0}"),
}
# The functions whose names differ from NumPy's. OpenCL C has the same.
C_NAMES = {
    **{"absolute": "fabs", "power": "pow", "gammaln": "lgamma"},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
}


def statements(
    result: Node, arguments: Sequence[str], target: str, real: str, number: Callable[[float], str]
) -> Iterator[str]:
    """Assign the result to `target`, in the type `real`. A value that is used more than once gets a name."""
    nodes = ordered([expanded(result, SPELT_OUT)])
    uses: Counter[Node] = Counter()
    for node in nodes:
        for place, operand in enumerate(node.operands):
            uses[operand] += _OPERATORS.get(node.operation, (_ATOM, f"{{{place}}}"))[1].count(f"{{{place}}}")
    spelt: dict[Node, tuple[int, str]] = {}
    names = (f"t{count}" for count in range(1, len(nodes) + 1))

    def text_of(operand: Node, weakest: int, *, as_truth: bool = False) -> str:
        binding, text = spelt[operand]
        if operand.is_condition and not as_truth:
            return f"({real})(({text}) != 0)"
        if as_truth and not operand.is_condition:
            return f"(({text}) != 0)"
        return text if binding >= weakest else f"({text})"

    for node in nodes:
        if not node.operands:
            is_argument = node.operation == ARGUMENT
            spelt[node] = (_ATOM, arguments[node.numbers[0]]) if is_argument else (_SIGN, number(node.numbers[0]))
            continue
        binding, pattern = _OPERATORS.get(node.operation) or (_ATOM, _call_of(node, real))
        texts = (
            text_of(operand, _weakest(node, binding, place), as_truth=takes_truth(node.operation, place))
            for place, operand in enumerate(node.operands)
        )
        spelt[node] = binding, pattern.format(*texts)
        if uses[node] > 1:
            name = next(names)
            yield f"const {'int' if node.is_condition else real} {name} = {spelt[node][1]};"
            spelt[node] = _ATOM, name
    yield f"{target} = {text_of(nodes[-1], _CHOICE)};"


def _call_of(node: Node, real: str) -> str:
    suffix = "f" if real == "float" and node.operation != "isnan" else ""
    return f"{C_NAMES.get(node.operation, node.operation)}{suffix}({', '.join(['{}'] * len(node.operands))})"


def _weakest(node: Node, binding: int, place: int) -> int:
    """The weakest binding that an operand may have without brackets."""
    if binding == _ATOM:
        return _CHOICE
    if binding == _CHOICE:
        return _LOGIC if takes_truth(node.operation, place) else _SUM
    # Arithmetic groups from the left.
    return binding if binding in (_SUM, _PRODUCT) and not place else binding + 1
