"""Measuring how a table's targets have moved with its dates, and so how they may go on after the last."""

from typing import NamedTuple

import numpy as np

from encogpy.nn.novelty import YEAR_INPUTS, Drift, raised
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.date import DateColumn
from encogpy.tabular.learning.levels import LEAST_PERIODS, Continuation, Levels, continuation_of, season_of
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.problem import Problem

# A target's level over time is taken from so many rows at most, in so many periods.
_MOST_ROWS = 3000
_MOST_PERIODS = 40
_ROWS_PER_PERIOD = 4
# From so many years on, the networks tell a trend from a season by themselves.
_YEARS_THAT_TELL = 5
# The least mean whose logarithm is taken, in means of the target.
_LEAST_RATE = 1e-3


def measure_drift(trained: Trained, runner: Runner) -> Drift:
    """Return each target's trend along each column of dates, and how fast a forecast by it loses its worth."""
    problem = trained.problem
    dates = [(index, column) for index, column in _dates_of(problem).values() if not column.has_late_strays]
    targets = problem.encoding.widths[1]
    slopes, growth = np.zeros((len(dates), targets)), np.zeros((4, len(dates), targets))
    seasons = np.zeros((1 + YEAR_INPUTS, len(dates), targets))
    rows = np.random.default_rng(0).permutation(np.flatnonzero(~problem.split.held_out.all(axis=0)))[:_MOST_ROWS]

    def outputs_with(inputs: slice, values: Floats) -> Floats:
        x = problem.data.x[rows].astype(np.float64)
        x[:, inputs] = values
        return runner.predict(trained.assemble_networks(), x)

    for date, (index, column) in enumerate(dates):
        last = np.empty(column.width)
        column.encode(np.array([column.center + column.scale]), last[:, None])
        width = 1 + YEAR_INPUTS * (0 < column.years < _YEARS_THAT_TELL)
        # As late rows are predicted, and as if it were the last date's time of year too.
        as_late = outputs_with(slice(index, index + 1), last[:1])
        at_last = outputs_with(slice(index, index + width), last[:width]) if width > 1 else as_late
        for target in range(targets):
            periods = _Periods(problem, rows, slice(index, index + width), target)
            if len(periods.times) < LEAST_PERIODS:
                continue
            levels = periods.levels_above(as_late[:, target])
            if width == 1:
                continuation = continuation_of(levels)
            else:
                year = periods.year - last[1:width]
                factors, continuation = _with_season(levels, periods.levels_above(at_last[:, target]), year)
                seasons[:, date, target] = -last[1:width] @ factors, *factors
            slopes[date, target], growth[:, date, target] = continuation
    return Drift(np.array([index for index, _ in dates], np.intp), slopes, seasons, growth, np.zeros(targets))


def _with_season(as_late: Levels, at_last: Levels, year: Floats) -> tuple[Floats, Continuation]:
    """The factors on the time of `year` that replace the networks' season by the rows', and how the rest goes on."""
    features, learnt = np.column_stack([year, np.ones(len(year))]), at_last.values - as_late.values
    smooth = np.linalg.lstsq(features, learnt, rcond=1e-3)[0][:-1]
    season = season_of(at_last, year)
    # The finer details of the networks' season stay. They may be true, or else are errors that hide the trend.
    if_true = continuation_of(as_late._replace(values=as_late.values - year @ (season - smooth)))
    if_false = continuation_of(at_last._replace(values=at_last.values - year @ season))
    if_false.growth[0] += np.mean(np.square(learnt - year @ smooth))
    return season - smooth, min(if_true, if_false, key=lambda continuation: continuation.doubt)


class _Periods:
    """Some rows that have a date and a target, in periods of equal length. `inputs` are those of the date."""

    def __init__(self, problem: Problem, rows: Integers, inputs: slice, target: int) -> None:
        data = problem.data
        x, y = data.x[rows, inputs].astype(np.float64), data.y[rows, target].astype(np.float64)
        weights = np.ones(len(rows)) if data.sample_weight is None else data.sample_weight[rows].astype(np.float64)
        self._used = ~np.isnan(y + x[:, 0]) & (weights > 0)
        x, self._y, weights = x[self._used], y[self._used], weights[self._used]
        self._has_log_link = problem.encoding.has_log_link
        count = int(np.clip(len(x) // _ROWS_PER_PERIOD, 1, _MOST_PERIODS))
        self._periods = np.unique(np.minimum((x[:, 0] + 1) * count // 2, count - 1), return_inverse=True)[1]
        self._shares = weights / np.bincount(self._periods, weights)[self._periods]
        means = np.column_stack([self._mean(values) for values in x.T])
        self.times, self.year = means[:, 0], means[:, 1:]

    def _mean(self, values: Floats) -> Floats:
        return np.asarray(np.bincount(self._periods, self._shares * values), np.float64)

    def levels_above(self, outputs: Floats) -> Levels:
        """Return how far the target has lain above these outputs for the same rows."""
        y, outputs, periods = self._y, outputs[self._used], self._periods
        if self._has_log_link:
            means = np.maximum(self._mean(y), _LEAST_RATE)
            ratios = means / np.maximum(self._mean(outputs), _LEAST_RATE)
            levels, errors = np.log(ratios), (y - ratios[periods] * outputs) / means[periods]
        else:
            levels = self._mean(y - outputs)
            errors = y - outputs - levels[periods]
        # Each period's noise leans on that of all, since it may have one row.
        squares, spare = np.bincount(periods, errors**2), np.bincount(periods) - 1
        noise = (squares + _ROWS_PER_PERIOD * squares.sum() / max(spare.sum(), 1)) / (spare + _ROWS_PER_PERIOD)
        return Levels(self.times, levels, noise * self._mean(self._shares))


def _dates_of(problem: Problem) -> dict[str, tuple[int, DateColumn]]:
    """Each column of dates with the input of its trend, by its name."""
    pairs = zip(problem.encoding.input_columns, problem.encoding.input_places, strict=True)
    return {column.name: (place.start, column) for column, place in pairs if isinstance(column, DateColumn)}


class LaterRows(NamedTuple):
    """Rows that a model of the earlier ones has predicted, with the variances that its drift allowed for."""

    rows: Integers
    outputs: Floats
    variances: Floats


def forecast_later_rows(earlier: Trained, whole: Problem, runner: Runner) -> tuple[Floats, LaterRows]:
    """Let the trends of a split by time go on into its held-out rows.

    Parameters
    ----------
    earlier : Trained
        The networks of that split.
    whole : Problem
        The same table, encoded by all its rows. Its dates show how late each row is.
    runner : Runner
        Where the networks predict.

    Returns
    -------
    outputs : ndarray
        What takes the place of `earlier.held_out_outputs()`.
    later : LaterRows
        The same, in the order and the units of `whole`.
    """
    problem, encoding, drift = earlier.problem, earlier.problem.encoding, measure_drift(earlier, runner)
    outputs, rows = earlier.held_out_outputs()
    same_rows = np.argsort(whole.split.order)[problem.split.order[rows]]
    x, dates = problem.data.x[rows].astype(np.float64), _dates_of(whole)
    for name, (index, column) in _dates_of(problem).items():
        whole_index, whole_column = dates[name]
        days = whole_column.decode(whole.data.x[same_rows, whole_index, None].astype(np.float64))
        column.encode(days, x[:, index : index + column.width].T)
    outputs = raised(outputs, drift.rise(x), has_log_link=encoding.has_log_link)
    (center, scale), (whole_center, whole_scale) = encoding.target_scaling, whole.encoding.target_scaling
    variances = drift.variances(x) * (1 if encoding.has_log_link else np.square(scale / whole_scale))
    return outputs, LaterRows(same_rows, (outputs * scale + center - whole_center) / whole_scale, variances)
