"""The elementwise operations that a graph may have. Their names are NumPy's and SciPy's, and files store them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from encogpy.support.arrays import Floats


def _for_arrays(function: Callable[[float], float]) -> Callable[[Floats], Floats]:
    each = np.frompyfunc(function, 1, 1)
    return lambda x: np.asarray(each(x), np.float64)


def _gammaln(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def _expit(x: Floats) -> Floats:
    small = np.exp(-np.abs(x))  # It cannot overflow.
    values: Floats = np.where(x < 0, small, 1.0) / (1 + small)
    return values


_UFUNCS = (
    *("add", "subtract", "multiply", "divide", "negative", "power", "sqrt"),
    *("maximum", "minimum", "absolute", "sign", "floor", "rint"),
    *("exp", "expm1", "log", "log1p", "logaddexp"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
)
# Their values are truths. As a number a truth is 0 or 1, and as a truth a number is whether it differs from 0.
LOGICAL = ("logical_and", "logical_or", "logical_not")
CONDITIONS = ("less", "less_equal", "equal", "not_equal", "isnan", *LOGICAL)

FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*_UFUNCS, *CONDITIONS)},
    "where": np.where,
    "erf": _for_arrays(math.erf),
    "erfc": _for_arrays(math.erfc),
    "gammaln": _for_arrays(_gammaln),
    "expit": _expit,
}


def operand_count(operation: str) -> int:
    """That of an operation, or of any other ufunc of NumPy's."""
    return 3 if operation == "where" else int(getattr(getattr(np, operation, None), "nin", 1))


def takes_truth(operation: str, place: int) -> bool:
    """Whether the operand at this place is read as a truth, and not as a number."""
    return operation in LOGICAL or (operation == "where" and place == 0)
