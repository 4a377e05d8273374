"""`fit` for scikit-learn's X and y. Columns of numbers are taken as they are."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import warn
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.column import IGNORED, NUMBER, Column
from encogpy.tables.table import Table, listed, plain_names
from encogpy.tabular import columns
from encogpy.tabular.columns import Decision
from encogpy.tabular.fitting import model_of, transformed
from encogpy.tabular.learning.efforts import EFFORTS
from encogpy.tabular.learning.log_mean import predicting_means
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.model import TableModel
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import LARGE_TABLE, FitSettings
from encogpy.tabular.splits import FOLDS
from encogpy.training.results import FitResult

# Rows that are too few to hold some out are repeated until there are this many.
_ROWS_WHEN_REPEATED = 100
# The scale of a target that never varies, which then comes back unchanged.
_NO_SCALE = 1e-30


class _MatrixProblem(Problem):
    """Where a table would be refused for having nothing to learn, this learns a constant."""

    def _find_originals(self) -> None:
        """Rows are repeated on purpose here."""

    def _constant(self, index: int, training: Flags | slice, scale: float) -> Decision:
        value = float(np.nan_to_num(np.fmax.reduce(self._table.numbers(index)[training])))
        return Decision(Column(self._table.names[index], NUMBER, value, scale), "constant", (value, value))

    def _input_decisions(self, training: Flags | slice, weights: Floats | None, is_rich: bool) -> list[Decision]:
        table, indices = self._table, range(self._targets[0])
        numeric = {index: (NUMBER, "") for index in indices if table.kind(index) in "iuf"}
        if len(numeric) < len(indices):
            decisions = columns.decide_inputs(table, numeric | self._kinds, self._targets, training, weights, is_rich)
            return decisions[: len(indices)]

        def number(index: int) -> Decision:
            name, values = table.names[index], table.numbers(index)[training]
            return columns.robust_column(name, values) if is_rich else columns.number_column(name, values, weights)

        inputs = [columns.or_tick_box(number(index), table, index, training) for index in indices]
        if all(decision.column.kind == IGNORED for decision in inputs):
            inputs[0] = self._constant(0, training, 1.0)
        return inputs

    def _target_decision(self, index: int, training: Flags | slice, weights: Floats | None) -> Decision:
        if self._kind == NUMBER and not columns.number_column("", self._table.numbers(index)[training], weights).ends:
            return self._constant(index, training, _NO_SCALE)
        return super()._target_decision(index, training, weights)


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
    progress: bool,
    **placement: Any,
) -> tuple[TableModel, list[FitResult]]:
    """`alpha` is the L2 penalty on scikit-learn's scale."""
    if (order := _canonical(inputs, y, weights)) is not None:
        rows, weights = order
        inputs, y = Table(inputs.names, [column.take(rows) for column in inputs.columns]), y[rows]
    table, targets, weight = joined(inputs, y, weights)
    problem: Problem = _MatrixProblem(table, None, replace(settings, target=tuple(targets), weight=weight))
    if lost := [own.column.name for own in problem.inputs if own.column.kind == IGNORED and own.needs_effort]:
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
