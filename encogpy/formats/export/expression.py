"""An elementwise activation as a tree of operations, traced from its NumPy formula.

The exports spell out this tree, so they cannot drift from the model, and a new activation needs no code in them.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from encogpy.nn.activations import FORMULAS, Activation
from encogpy.nn.formulas import erfc

Operand: TypeAlias = "Term | float"


@dataclass(frozen=True, eq=False)
class Term(NDArrayOperatorsMixin):
    """`operation` is NumPy's name for it, or `sum` for the neuron's weighted sum."""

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


def in_order(activation: Activation) -> list[Term]:
    """Each term once, after its operands: the sum comes first, and the activation's value last."""
    found: dict[Term, None] = {}

    def visit(term: Any) -> None:
        if isinstance(term, Term) and term not in found:
            for operand in term.operands:
                visit(operand)
            found[term] = None

    visit(FORMULAS[activation.name].value(Term("sum"), *activation.parameters))
    return list(found)
