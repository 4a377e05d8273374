"""What `fit` makes of dates and of labels with many levels, at the efforts that use them."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.column import IGNORED, Column
from encogpy.tables.columns.derived_columns import CYCLES, DATE, DateColumn, MeansColumn
from encogpy.tables.dates import days_of, order_of
from encogpy.tables.table import Table

# A label gets the means of at most this many targets or classes.
_MOST_MEANS = 8
# A date is a stray if it lies beyond the middle nine tenths by this many times their span.
_STRAY = 5


def date_column(table: Table, index: int, training: Flags | slice, advice: str = "") -> tuple[Column, str]:
    name = table.names[index]
    order = "" if table.kind(index) == "M" else order_of(table.labels(index).texts)
    days = days_of(table, index, order, advice)[training]
    distinct = np.unique(days[~np.isnan(days)])
    if len(distinct) < 2:
        return Column(name, IGNORED), "constant" if len(distinct) else "empty"
    # One 9999-12-31 would squeeze the trend of all other rows into a point.
    low, high = np.quantile(distinct, [0.05, 0.95], method="nearest")
    distinct = distinct[(distinct >= low - _STRAY * (high - low)) & (distinct <= high + _STRAY * (high - low))]
    span, step = float(distinct[-1] - distinct[0]), float(np.median(np.diff(distinct)))

    def is_seen(period: float) -> bool:
        """Monthly rows fall on any day of the week, but those say nothing. Sparse times of day still do."""
        is_fine = step < period / 2 or (period == 1 and len(np.unique(np.round(distinct % 1, 4))) > 2)
        return span >= period and is_fine

    cycles = {own: period for own, period in CYCLES.items() if is_seen(period)}
    ends = " to ".join(str(np.datetime64(int(np.floor(end)), "D")) for end in distinct[[0, -1]])
    remark = f"{ends}{f', {order}' if order else ''}; as a trend{''.join(f', the time of {own}' for own in cycles)}"
    return DateColumn(
        name, DATE, float(distinct[0]) + span / 2, span / 2, periods=tuple(cycles.values()), order=order
    ), remark


def mean_targets(y: NDArray[Any], target: Column) -> Floats:
    """Rows by what a label gets the means of: scaled targets, or the commonest classes less their shares."""
    if not target.categories:
        return np.nan_to_num(np.asarray(y[:, :_MOST_MEANS], np.float64))  # A missing one counts as its mean.
    shares = np.array(target.shares)
    classes = np.argsort(-shares, kind="stable")[: 1 if len(shares) == 2 else _MOST_MEANS]
    return np.asarray((y[:, None] == classes) - shares[classes])


def _label_values(codes: Integers, levels: int, y: Floats, weights: Floats) -> Floats:
    """Means shrunk towards 0 by empirical Bayes: the more so, the less the labels differ beyond chance."""
    weights, codes = weights * (codes >= 0), np.maximum(codes, 0)
    counts, values = np.bincount(codes, weights, levels), []
    total, seen = counts.sum(), np.count_nonzero(counts)
    for target in y.T:
        sums = np.bincount(codes, weights * target, levels)
        between = np.sum(sums[counts > 0] ** 2 / counts[counts > 0])
        noise = max(weights @ target**2 - between, 1e-12) / max(total - seen, 1)
        signal = (between - seen * noise) / max(total, 1e-12)
        values.append(sums / (counts + np.clip(noise / max(signal, 1e-12), 0.1, 100)))
    return np.column_stack([*values, np.log1p(counts)])


def with_means(column: Column, codes: Integers, y: Floats, weights: Floats) -> MeansColumn:
    """Rows that must not count have the weight 0."""
    assert isinstance(column, MeansColumn)
    return replace(column, values=tuple(_label_values(codes, len(column.categories), y, weights).ravel().tolist()))


def cross_fit(column: MeansColumn, codes: Integers, y: Floats, weights: Floats, folds: Integers, out: Floats) -> None:
    """Give each fold's rows the values that the other folds make, so that no row's inputs know its target."""
    for fold in np.unique(folds[weights > 0]):
        own = (folds == fold) & (weights > 0) & (codes >= 0)
        others = weights * (folds != fold)
        values = _label_values(codes, len(column.categories), y, others)
        # The counts are scaled back up to those that new rows will meet.
        values[:, -1] = np.log1p(np.expm1(values[:, -1]) * weights.sum() / max(others.sum(), 1e-12))
        out[own] = values[codes[own]]
