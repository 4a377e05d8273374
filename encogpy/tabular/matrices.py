"""`fit` for scikit-learn's X and y. Columns of numbers are taken as they are."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import warn
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.column import IGNORED, NUMBER, Column, Decision
from encogpy.tables.columns.ignored import CONSTANT
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.fitting import FittedTable, Roles, fit_encoding
from encogpy.tables.table import Table, listed, plain_names
from encogpy.tabular.fitting import model_of, transformed
from encogpy.tabular.learning.efforts import EFFORTS
from encogpy.tabular.learning.log_mean import predicting_means
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.model import TableModel
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import LARGE_TABLE, FitSettings
from encogpy.tabular.splits import FOLDS
from encogpy.training.options import Placement
from encogpy.training.results import FitResult

# Rows that are too few to hold some out are repeated until there are this many.
_ROWS_WHEN_REPEATED = 100
# The scale of a target that never varies, which then comes back unchanged.
_NO_SCALE = 1e-30


class _MatrixProblem(Problem):
    """Where a table would be refused for having nothing to learn, this learns a constant."""

    def _find_originals(self) -> None:
        """Rows are repeated on purpose here."""

    def _constant(self, index: int, scale: float) -> Decision:
        value = float(np.nan_to_num(np.fmax.reduce(self._table.numbers(index)[self._training])))
        return Decision(NumberColumn(self._table.names[index], value, scale), CONSTANT, (value, value))

    def _fit_by_roles(self, roles: Roles, kinds: Collection[type[Column]], weights: Floats | None) -> FittedTable:
        table, inputs = self._table, self._targets[0]
        numeric = {index: (NUMBER, "") for index in range(inputs) if table.kind(index) in "iuf"}
        constants = {
            index: self._constant(index, _NO_SCALE)
            for index in self._targets
            if self._kind == NUMBER and not NumberColumn.fit(RawColumn(table, index, self._training)).ends
        }
        roles = replace(roles, given={**numeric, **roles.given}, decided={**roles.decided, **constants})
        fit = partial(fit_encoding, table, kinds=kinds, training=self._training, weights=weights)
        fitted = fit(roles)
        if len(numeric) == inputs and not fitted.encoding.input_columns:
            fitted = fit(replace(roles, decided={**roles.decided, 0: self._constant(0, 1.0)}))
        fitted.require_an_input()
        # The weights are no column of X.
        return replace(fitted, encoding=replace(fitted.encoding, all_columns=fitted.encoding.all_columns[:inputs]))


def joined(inputs: Table, y: NDArray[Any], weights: Floats | None) -> tuple[Table, list[str], str | None]:
    """One table of it all, and the names of its targets and of its weights. y is rows by targets."""
    own = [*plain_names("y", y.shape[1]), "weight"]
    while set(own) & set(inputs.names):
        own = [f"{name}_" for name in own]
    *targets, weight = own
    more = {} if weights is None else {weight: weights}
    table = Table([*inputs.names, *targets, *more], [*inputs.columns, *y.T, *more.values()], "X")
    return table, targets, weight if more else None


def penalty_of(alpha: float, batch_rows: int, targets: int, task: str | None) -> float:
    """scikit-learn halves its squared error, sums it over the targets, and spreads the penalty over a batch."""
    return alpha / batch_rows * (2 / targets if task == "regression" else 1)


def fit_matrix(
    inputs: Table,
    y: NDArray[Any],
    weights: Floats | None,
    settings: FitSettings,
    alpha: float | None,
    placement: Placement,
    *,
    progress: bool,
) -> tuple[TableModel, list[FitResult]]:
    """`alpha` is the L2 penalty on scikit-learn's scale."""
    if (order := _canonical(inputs, y, weights)) is not None:
        rows, weights = order
        inputs, y = Table(inputs.names, [column.take(rows) for column in inputs.columns]), y[rows]
    table, targets, weight = joined(inputs, y, weights)
    problem: Problem = _MatrixProblem(table, None, replace(settings, target=tuple(targets), weight=weight))
    if lost := [own.column.name for own in problem.inputs if own.column.kind == IGNORED and own.better_kind]:
        warn(f"The dates or many labels of {listed(lost, 5)} are left out. effort='good' would use them.")
    runner = Runner(placement, progress=progress)
    problem = transformed(problem, runner)
    problem.score_nothing()
    if alpha is not None:
        batch_rows = min(problem.settings.batch_size or len(problem), len(problem))
        problem.settings = replace(problem.settings, l2=penalty_of(alpha, batch_rows, y.shape[1], settings.task))
    trained = EFFORTS[settings.effort].train(problem, runner)
    trained = predicting_means(trained, runner.aside())
    trained.warn_of_baselines()
    return TableModel(model_of(trained, None)), trained.results


def _canonical(inputs: Table, y: NDArray[Any], weights: Floats | None) -> tuple[Integers, Floats | None] | None:
    """Rows and weights that make a small problem independent of its order, and a weight of 2 a repeated row."""
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if weights is not None and weights.sum() < LARGE_TABLE and not np.any(weights % 1):
        rows, weights = np.repeat(np.arange(len(y)), weights.astype(np.intp)), None
    if len(rows) >= LARGE_TABLE:
        return None
    numeric = (np.asarray(own)[rows] for own in inputs.columns if isinstance(own, np.ndarray) and own.dtype.kind == "f")
    rows = rows[np.lexsort([*numeric, *y[rows].T])]
    if len(rows) < 2 * FOLDS:
        rows = np.repeat(rows, -(-_ROWS_WHEN_REPEATED // len(rows)))
    return rows, None if weights is None else weights[rows]
