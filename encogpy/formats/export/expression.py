"""An elementwise formula as a tree of operations, traced from its NumPy code.

The exports spell out this tree, so they cannot drift from the model, and a new activation or encoder needs no code
in them.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from encogpy.nn.activations import FORMULAS, Activation
from encogpy.nn.formulas import erfc

Operand: TypeAlias = "Term | float"


@dataclass(frozen=True, eq=False)
class Term(NDArrayOperatorsMixin):
    """`operation` is NumPy's name for it, or with no operands the name of an argument."""

    operation: str
    operands: tuple[Operand, ...] = ()

    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if ufunc is np.logaddexp and not isinstance(operands[0], Term) and operands[0] == 0:
            z = operands[1]
            return np.maximum(z, 0) + np.log1p(np.exp(-np.abs(z)))
        if ufunc is np.power and operands[1] == 2:
            return self * self
        if ufunc is np.multiply and any(not isinstance(factor, Term) and factor == 1 for factor in operands):
            return self
        return _term("erfc" if ufunc is erfc else ufunc.__name__, operands)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> "Term":
        return _term(function.__name__, operands)

    def astype(self, dtype: Any) -> "Term":
        return self


def _term(operation: str, operands: tuple[Any, ...]) -> Term:
    return Term(operation, tuple(operand if isinstance(operand, Term) else float(operand) for operand in operands))


def trace_activation(activation: Activation, weighted_sum: str) -> list[Term]:
    """Trace an elementwise activation, whose argument has this name."""
    return trace(lambda z: FORMULAS[activation.name].value(z, *activation.parameters), [weighted_sum])


def trace(formula: Callable[..., Any], arguments: Iterable[str]) -> list[Term]:
    """Return each term once, after its operands. The formula's value is the last."""
    found: dict[Term, None] = {}

    def visit(term: Any) -> None:
        if isinstance(term, Term) and term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    visit(formula(*map(Term, arguments)))
    return list(found)
