"""From a Python function to a graph."""

import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.trace import array_functions  # noqa: F401  It tells traced arrays what NumPy's functions do.
from encogpy.trace.arrays import Traced, Untraceable, as_traced
from encogpy.trace.evaluation import Program
from encogpy.trace.graph import Node, argument


def trace_formula(formula: Callable[..., Any], count: int) -> list[Node]:
    """The values of one of our own elementwise formulas, as functions of this many numbers."""
    values = formula(*(Traced(argument(position), ()) for position in range(count)))
    return [as_traced(value).node for value in (values if isinstance(values, tuple) else [values])]


def trace_function(function: Callable[..., Any], widths: Sequence[int], what: str) -> Traced:
    """Trace a user's function of vectors of these widths. `what` names it in messages, as in "loss".

    Raises
    ------
    OptionError
        If it cannot be traced, fails, or gives other values on real arrays.
    """
    with explaining(function, widths, what):
        values = function(*(Traced(argument(position, width), (width,)) for position, width in enumerate(widths)))
        if values is None:
            raise Untraceable("returns nothing")
        _require_same_values(function, widths, result := as_traced(values))
    return result


@contextmanager
def explaining(function: Callable[..., Any], widths: Sequence[int], what: str) -> Iterator[None]:
    """Turn whatever goes wrong in a user's function into an `OptionError` that shows the line."""
    try:
        yield
    except Exception as error:
        # NumPy wraps some errors in others.
        if reason := next((each for each in (error, error.__cause__) if isinstance(each, Untraceable)), None):
            raise OptionError(f"The {what} {name_of(function)} {reason}.{_line_of(error)}") from error
        shapes = " and ".join(str((width,)) for width in widths)
        raise OptionError(
            f"The {what} {name_of(function)} fails on one row, which it gets as {shapes}: "
            f"{type(error).__name__}: {str(error).rstrip('. ')}.{_line_of(error)} Write it in plain NumPy, for one row."
        ) from error


def name_of(function: Callable[..., Any]) -> str:
    return repr(getattr(function, "__name__", type(function).__name__))


def _line_of(error: BaseException) -> str:
    """The user's own line at which it happened."""
    frames = [
        traceback.FrameSummary(frame.f_code.co_filename, line, "")
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("encogpy", "numpy", "scipy", "contextlib")
    ]
    return f" That is in line {frames[-1].lineno}: `{frames[-1].line}`." if frames and frames[-1].line else ""


def _require_same_values(function: Callable[..., Any], widths: Sequence[int], result: Traced) -> None:
    """A trace cannot see random numbers, a test of an argument's type, or a write through a view."""
    random, program = np.random.default_rng(0), Program(result.node)
    for low, high in ((0.1, 0.9), (-3, 3)):
        rows = [random.uniform(low, high, (1, width)) for width in widths]
        with warnings.catch_warnings(action="ignore"):
            real = np.asarray(function(*(row[0].copy() for row in rows)), np.float64).ravel()
        traced = program.on_rows(*rows)[0][0]
        if real.size != result.size or np.any(~np.isclose(traced, real, 1e-4, 1e-6) & np.isfinite(real)):
            raise Untraceable(
                "gives other values on real arrays than its trace does. It must compute the same at every call, "
                "with no random numbers, and must not write into a slice that it has taken"
            )
