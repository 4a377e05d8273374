"""`fit` for scikit-learn's X and y. Columns of numbers are taken as they are."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import warn
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.rounding import ceil_div
from encogpy.tables.columns.column import IGNORED, NUMBER, Column, Decision
from encogpy.tables.columns.ignored import CONSTANT
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.fitting import FittedTable, Roles, fit_encoding
from encogpy.tables.table import Table, listed, plain_names
from encogpy.tabular.finishing import bundle_model
from encogpy.tabular.learning.efforts import EFFORTS
from encogpy.tabular.learning.log_mean import predicting_means
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.transform import settle_transform
from encogpy.tabular.model import TableModel
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import LARGE_TABLE, FitSettings
from encogpy.tabular.splits import FOLDS
from encogpy.tabular.task import Task
from encogpy.training.options import Placement
from encogpy.training.results import FitResult

# Rows that are too few to hold some out are repeated until there are this many.
_ROWS_WHEN_REPEATED = 100
# The scale of a target that never varies, which then comes back unchanged.
_NO_SCALE = 1e-30


def _fit_matrix_columns(task: Task, roles: Roles, kinds: Collection[type[Column]], seen: Flags) -> FittedTable:
    """Take numbers as numbers. Where a table would be refused for having nothing to learn, learn a constant."""
    table, inputs = task.table, task.targets[0]

    def as_constant(index: int, scale: float) -> Decision:
        value = float(np.nan_to_num(np.fmax.reduce(table.numbers(index)[seen])))
        return Decision(NumberColumn(table.names[index], value, scale), CONSTANT, (value, value))

    numeric = {index: (NUMBER, "") for index in range(inputs) if table.kind(index) in "iuf"}
    constants = {
        index: as_constant(index, _NO_SCALE)
        for index in task.targets
        if task.target_kind == NUMBER and not NumberColumn.fit(RawColumn(table, index, seen)).ends
    }
    roles = replace(roles, given={**numeric, **roles.given}, decided={**roles.decided, **constants})
    fit = partial(fit_encoding, table, kinds=kinds, training=seen, weights=task.weights)
    fitted = fit(roles)
    if len(numeric) == inputs and not fitted.encoding.input_columns:
        fitted = fit(replace(roles, decided={**roles.decided, 0: as_constant(0, 1.0)}))
    fitted.require_an_input()
    # The weights are no column of X.
    return replace(fitted, encoding=replace(fitted.encoding, all_columns=fitted.encoding.all_columns[:inputs]))


def joined(inputs: Table, y: NDArray[Any], weights: Floats | None) -> tuple[Table, list[str], str | None]:
    """One table of it all, and the names of its targets and of its weights. y is rows by targets."""
    names = [*plain_names("y", y.shape[1]), "weight"]
    while set(names) & set(inputs.names):
        names = [f"{name}_" for name in names]
    *targets, weight = names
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
    """Make the model of an estimator. It has no scores, and no intervals.

    Parameters
    ----------
    inputs : Table
        X.
    y : ndarray
        Rows by targets.
    weights : ndarray or None
        Of the rows.
    settings : FitSettings
        What decides the model. Its targets and its weights are set here.
    alpha : float or None
        The L2 penalty on scikit-learn's scale. With None, the recipe chooses.
    placement : Placement
        Where it trains.
    progress : bool
        Whether to show a bar.

    Returns
    -------
    model : TableModel
    results : list of FitResult
        How the training of the leading recipe's members ended.
    """
    if (order := _order_canonically(inputs, y, weights)) is not None:
        rows, weights = order
        inputs = Table(inputs.names, [column.take(rows) for column in inputs.columns])
        y = y[rows]
    table, targets, weight = joined(inputs, y, weights)
    settings = replace(settings, target=tuple(targets), weight=weight)
    # Rows are repeated on purpose here, so their copies are not kept together.
    problem = Problem(table, None, settings, column_fitter=_fit_matrix_columns, finds_copies=False, is_scored=False)
    unused = (decision for decision in problem.inputs if decision.column.kind == IGNORED)
    if lost := [decision.column.name for decision in unused if decision.better_kind]:
        warn(f"The dates or many labels of {listed(lost, 5)} are left out. Plain networks cannot use them.")
    runner = Runner(placement, progress=progress)
    problem = settle_transform(problem, runner)
    if alpha is not None:
        batch_rows = min(problem.settings.batch_size or len(problem), len(problem))
        problem = problem.with_penalty(penalty_of(alpha, batch_rows, y.shape[1], settings.task))
    trained = EFFORTS[settings.effort].train(problem, runner)
    trained = predicting_means(trained, runner.aside())
    trained.warn_of_baselines()
    return TableModel(bundle_model(trained)), trained.results


def _order_canonically(inputs: Table, y: NDArray[Any], weights: Floats | None) -> tuple[Integers, Floats | None] | None:
    """Rows and weights that make a small problem independent of its order, and a weight of 2 a repeated row."""
    rows = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
    if weights is not None and weights.sum() < LARGE_TABLE and not np.any(weights % 1):
        rows = np.repeat(np.arange(len(y)), weights.astype(np.intp))
        weights = None
    if len(rows) >= LARGE_TABLE:
        return None
    numeric = (column[rows] for column in inputs.columns if isinstance(column, np.ndarray) and column.dtype.kind == "f")
    rows = rows[np.lexsort([*numeric, *y[rows].T])]
    if len(rows) < 2 * FOLDS:
        rows = np.repeat(rows, ceil_div(_ROWS_WHEN_REPEATED, len(rows)))
    return rows, None if weights is None else weights[rows]
