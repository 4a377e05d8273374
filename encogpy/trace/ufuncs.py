"""NumPy's and SciPy's elementwise functions, in terms of a graph's operations."""

import math
from collections.abc import Callable, Mapping
from functools import partial

from encogpy.trace.graph import Node, apply, constant, where
from encogpy.trace.operations import FUNCTIONS

# Whole powers up to this are products, which are many times faster than `pow`.
_MOST_FACTORS = 16


def _power(base: Node, exponent: Node) -> Node:
    power = exponent.scalar
    if power is None or abs(power) > _MOST_FACTORS or not (2 * power).is_integer():
        return apply("power", base, exponent)
    if power < 0:
        return 1 / _power(base, -exponent)
    if not power.is_integer():
        return apply("sqrt", base) if power == 0.5 else apply("power", base, exponent)
    if power < 2:
        return base if power else constant(1)
    root = _power(base, constant(power // 2))
    return root * root * base if power % 2 else root * root


def _exponent_in(node: Node) -> Node | None:
    """x, if the node is 1 + exp(x)."""
    if node.operation != "add":
        return None
    pairs = (node.operands, node.operands[::-1])
    return next((term.operands[0] for one, term in pairs if one.scalar == 1 and term.operation == "exp"), None)


def _divide(above: Node, below: Node) -> Node:
    """Written out, the logistic function's derivative would be infinity over infinity far from 0."""
    if not (exponent := _exponent_in(below)):
        return above / below
    return apply("expit", exponent) if above == apply("exp", exponent) else above * apply("expit", -exponent)


def _log(x: Node) -> Node:
    """Written out, softplus would overflow."""
    return apply("logaddexp", exponent, 0) if (exponent := _exponent_in(x)) else apply("log", x)


def _log1p(x: Node) -> Node:
    return apply("logaddexp", x.operands[0], 0) if x.operation == "exp" else apply("log1p", x)


def _extreme(operation: str, first: Node, second: Node) -> Node:
    """A constant goes second."""
    if first.scalar is not None:
        first, second = second, first
    is_no_bound = second.scalar == (-math.inf if operation == "maximum" else math.inf)
    return first if is_no_bound else apply(operation, first, second)


def _ignoring_nan(operation: str, first: Node, second: Node) -> Node:
    either = where(apply("isnan", second), first, _extreme(operation, first, second))
    return where(apply("isnan", first), second, either)


def _trunc(x: Node) -> Node:
    return apply("sign", x) * apply("floor", _absolute(x))


def _either(first: Node, second: Node) -> Node:
    return apply("not_equal", apply("logical_not", first), apply("logical_not", second))


def _x_times(logarithm: Callable[[Node], Node], x: Node, y: Node) -> Node:
    return where(apply("equal", x, 0), 0, x * logarithm(y))


_absolute = partial(apply, "absolute")

# Those whose values are truths.
TESTS: Mapping[str, Callable[..., Node]] = {
    **{name: partial(apply, name) for name in ("less", "less_equal", "equal", "not_equal", "isnan")},
    **{name: partial(apply, name) for name in ("logical_and", "logical_or", "logical_not")},
    "greater": lambda a, b: apply("less", b, a),
    "greater_equal": lambda a, b: apply("less_equal", b, a),
    "logical_xor": _either,
    "isfinite": lambda x: apply("less", _absolute(x), math.inf),
    "isinf": lambda x: apply("equal", _absolute(x), math.inf),
}
# What these mean if all their operands are truths.
ON_TRUTHS = {
    **dict.fromkeys(("bitwise_and", "multiply", "minimum"), "logical_and"),
    **dict.fromkeys(("bitwise_or", "add", "maximum"), "logical_or"),
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}

UFUNCS: Mapping[str, Callable[..., Node]] = {
    **{name: partial(apply, name) for name in FUNCTIONS},
    **TESTS,
    "positive": lambda x: x,
    "conjugate": lambda x: x,
    "divide": _divide,
    "reciprocal": lambda x: _divide(constant(1), x),
    "power": _power,
    "float_power": _power,
    "square": lambda x: x * x,
    "cbrt": lambda x: apply("sign", x) * apply("power", _absolute(x), 1 / 3),
    "hypot": lambda a, b: apply("sqrt", a * a + b * b),
    "fabs": _absolute,
    "copysign": lambda a, b: where(apply("less", b, 0), -_absolute(a), _absolute(a)),
    "heaviside": lambda x, middle: where(apply("equal", x, 0), middle, 0.5 + 0.5 * apply("sign", x)),
    "maximum": partial(_extreme, "maximum"),
    "minimum": partial(_extreme, "minimum"),
    "fmax": partial(_ignoring_nan, "maximum"),
    "fmin": partial(_ignoring_nan, "minimum"),
    "ceil": lambda x: -apply("floor", -x),
    "trunc": _trunc,
    "floor_divide": lambda a, b: apply("floor", a / b),
    "remainder": lambda a, b: a - b * apply("floor", a / b),
    "fmod": lambda a, b: a - b * _trunc(a / b),
    "log": _log,
    "log1p": _log1p,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": lambda x: _log(x) / math.log(10),
    "exp2": lambda x: apply("exp", x * math.log(2)),
    "logaddexp": lambda a, b: apply("logaddexp", *((a, b) if a.scalar is None else (b, a))),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: x * (math.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: x * (180 / math.pi)),
    "logit": lambda x: apply("log", x / (1 - x)),
    "log_expit": lambda x: -apply("logaddexp", -x, 0),
    "ndtr": lambda x: 0.5 * apply("erfc", x * -math.sqrt(0.5)),
    "xlogy": partial(_x_times, _log),
    "xlog1py": partial(_x_times, _log1p),
}


def _spelt_expit(x: Node) -> Node:
    small = apply("exp", -_absolute(x))
    return where(apply("less", x, 0), small, 1) / (1 + small)


def _spelt_logaddexp(a: Node, b: Node) -> Node:
    return _spelt_extreme("maximum", a, b) + apply("log1p", apply("exp", -_absolute(a - b)))


def _spelt_extreme(operation: str, a: Node, b: Node) -> Node:
    """Unlike fmax and fmin, and ONNX's Max and Min, it keeps a NaN."""
    takes_second = apply("less", a, b) if operation == "maximum" else apply("less", b, a)
    return where(apply("logical_or", takes_second, apply("isnan", b)) if b.scalar is None else takes_second, b, a)


# For `graph.expanded`: the operations that the languages lack, in forms that cannot overflow.
SPELT_OUT: Mapping[str, Callable[..., Node]] = {
    "expit": _spelt_expit,
    "logaddexp": _spelt_logaddexp,
    **{name: partial(_spelt_extreme, name) for name in ("maximum", "minimum")},
}
