"""`fit` for a matrix of numbers, whose columns are taken as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.model.data.table import Table, plain_names
from encogpy.model.encoding import IGNORED, NUMBER, Column
from encogpy.support.arrays import Flags, Floats
from encogpy.tabular import columns
from encogpy.tabular.columns import Decision
from encogpy.tabular.fit import training_for
from encogpy.tabular.learning.table_training import Trained
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import LARGE_TABLE, FitSettings
from encogpy.tabular.splits import FOLDS, ScoringFolds

# Rows that are too few to hold some out are repeated until there are this many.
_ROWS_WHEN_REPEATED = 100
# The scale of a target that never varies, which then comes back unchanged.
_NO_SCALE = 1e-30


class _MatrixProblem(Problem):
    """Where a table would be refused for having nothing to learn, this learns a constant."""

    def _find_originals(self) -> None:
        """Rows are repeated on purpose here."""

    def _decisions(self, training: Flags | slice, weights: Floats | None) -> tuple[list[Decision], list[Decision]]:
        table = self._table

        def number(index: int) -> Decision:
            name, values = table.names[index], table.numbers(index)[training]
            is_robust = self.settings.effort != "quick" and index not in self._targets
            return columns.robust_column(name, values) if is_robust else columns.number_column(name, values, weights)

        def constant(index: int, scale: float) -> Decision:
            value = float(table.numbers(index)[training][0])
            return Decision(Column(table.names[index], NUMBER, value, scale), "constant", (value, value))

        inputs = [number(index) for index in range(self._targets[0])]
        if all(decision.column.kind == IGNORED for decision in inputs):
            inputs[0] = constant(0, 1.0)
        if self._kind != NUMBER:
            return inputs, [columns.decide_target(table, self._targets[0], self._kind, training, weights)]
        targets = {index: number(index) for index in self._targets}
        return inputs, [own if own.ends else constant(index, _NO_SCALE) for index, own in targets.items()]


def fit_matrix(
    x: NDArray[Any],
    y: NDArray[Any],
    weights: Floats | None,
    names: Sequence[str],
    settings: FitSettings,
    alpha: float | None,
    progress: bool,
    **placement: Any,
) -> Trained:
    """y is rows by targets. `alpha` is the L2 penalty on scikit-learn's scale."""
    x, y, weights = _canonical(x, y, weights)
    own = [*plain_names("y", y.shape[1]), "weight"]
    while set(own) & set(names):
        own = [f"{name}_" for name in own]
    *targets, weight = own
    more = {} if weights is None else {weight: weights}
    table = Table([*names, *targets, *more], [*x.T, *y.T, *more.values()], "X")
    problem = _MatrixProblem(table, None, replace(settings, target=tuple(targets), weight=weight if more else None))
    problem.scoring_folds = ScoringFolds(*(rows[:0] for rows in problem.scoring_folds))  # Nothing is scored.
    if alpha is not None:
        # scikit-learn halves its squared error, sums it over the targets, and spreads the penalty over a batch.
        rows = min(problem.settings.batch_size or len(problem), len(problem))
        problem.settings = replace(
            problem.settings, l2=alpha / rows * (2 / y.shape[1] if settings.task == "regression" else 1)
        )
    return training_for(problem, **placement).run(progress, lambda _: None)


def _canonical(x: NDArray[Any], y: NDArray[Any], weights: Floats | None) -> tuple[Any, Any, Floats | None]:
    """Make a small problem independent of the order of its rows, and a weight of 2 the very same as a repeated row."""
    rows = np.arange(len(x)) if weights is None else np.flatnonzero(weights)
    if weights is not None and weights.sum() < LARGE_TABLE and not np.any(weights % 1):
        rows, weights = np.repeat(np.arange(len(x)), weights.astype(np.intp)), None
    if len(rows) >= LARGE_TABLE:
        return x, y, weights
    rows = rows[np.lexsort([*x[rows].T, *y[rows].T])]
    if len(rows) < 2 * FOLDS:
        rows = np.repeat(rows, -(-_ROWS_WHEN_REPEATED // len(rows)))
    return x[rows], y[rows], None if weights is None else weights[rows]
