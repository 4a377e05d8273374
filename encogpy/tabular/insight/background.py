"""A few weighted rows that stand for a whole table, for explanations to compare with. None is a row of the table.

Most of them hold each column's quantiles, in an order of its own. A rare flag would be lost among those, so the rows
whose predictions lie far from the others' get light rows of their own. What the mean prediction still lacks then, as
it does where correlated columns interact, is made up by calibrating the weights (Deville and Särndal, 1992).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.predictor import predict_encoded
from encogpy.support.arrays import Floats, Integers
from encogpy.support.rounding import ceil_div
from encogpy.tables.encoding import encoding_of
from encogpy.tabular.privacy import round_inputs

_ROWS = 32
# At each end, up to this proportion of the predictions are outlying, and make up to so many strata.
_TAIL, _STRATA = 1 / 16, 4
# They lie this many of the others' standard deviations from the others' mean.
_FAR = 4
# Every number is a mean of at least this many rows.
_LEAST_AVERAGED = 5
_MOST_ROWS = 8192
# All networks predict as many rows as so many products allow, and this many at least. One network predicts the rest.
_PRODUCTS, _LEAST_PREDICTED = 5e8, 256


class Background(NamedTuple):
    """Encoded rows that explanations compare with.

    Attributes
    ----------
    rows
        Rows by inputs.
    weights
        They add up to 1. With None, all rows weigh the same.
    mean_prediction
        For each output, that of the table which the rows stand for. With None, it is that of the rows themselves.
    """

    rows: Floats
    weights: Floats | None = None
    mean_prediction: Floats | None = None


def background_of(
    model: Model, x: Floats, weights: Floats | None, places: Sequence[slice], keys: Floats | None = None
) -> Background:
    """Summarise encoded rows for a model.

    Parameters
    ----------
    model : Model
        Whose predictions the summary must keep.
    x, weights : ndarray
        The rows, and their weights or None.
    places : sequence of slice
        Each column's place among the inputs.
    keys : ndarray, optional
        For each row, a number that goes with its prediction, such as its target. A sample is spread evenly along it.
    """
    weights = np.ones(len(x)) if weights is None else weights / weights.max()
    if len(x) > _MOST_ROWS:
        if keys is None:
            keys = _leading_output(predict_encoded(members_of(model)[0], x))
        order = np.argsort(keys, kind="stable")
        x, weights = x[order[_spread_evenly(weights[order], _MOST_ROWS)]], np.ones(_MOST_ROWS)
    x = np.asarray(x, np.float64)
    places = _with_texts_taken_apart(model, places)
    predicted, mean = _predict_cheaply(model, x, weights)

    keys = _leading_output(predicted)
    order = np.argsort(keys, kind="stable")
    low, high = _count_outlying(keys[order])
    strata = [
        stratum for tail in (order[:low], order[len(x) - high :]) if len(tail) for stratum in _stratify(tail, keys)
    ]
    middle = order[low : len(x) - high]
    quantiles = _quantile_rows(x[middle], weights[middle], places, _ROWS - len(strata))
    rows = np.vstack([quantiles, *(_typical_row(x[stratum], places) for stratum in strata)])
    masses = [weights[middle].sum() / len(quantiles)] * len(quantiles) + [weights[stratum].sum() for stratum in strata]
    return Background(rows, np.array(masses) / sum(masses), mean)


def _with_texts_taken_apart(model: Model, places: Sequence[slice]) -> list[slice]:
    """A column's inputs come from one row together, unless they would give that row away. Then each is a mean."""
    encoding = encoding_of(model)
    pairs = zip(encoding.input_columns, encoding.input_places, strict=True) if encoding else ()
    private = [place for column, place in pairs if column.tells_rows_apart]
    apart = [slice(start, start + 1) for place in private for start in range(place.start, place.stop)]
    return [place for place in places if place not in private] + apart


def calibrate_weights(background: Background, predicted: Floats, output: int) -> Floats:
    """Return the weights nearest to the background's own that give its rows' predictions the table's mean."""
    weights = np.full(len(predicted), 1 / len(predicted)) if background.weights is None else background.weights
    if background.mean_prediction is None:
        return weights
    mean = weights @ predicted
    size = np.abs(predicted - mean).max()
    if size <= 1e-9 * abs(mean):
        return weights
    centred = (predicted - mean) / size
    shortfall = (background.mean_prediction[output] - mean) / size
    return np.asarray(weights * (1 + shortfall * centred / (weights @ centred**2)))


def _predict_cheaply(model: Model, x: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Predictions that are good enough to order the rows, and the model's mean prediction."""
    members = members_of(model)
    count = max(_LEAST_PREDICTED, int(_PRODUCTS / sum(net.topology.weight_count for net in members)))
    is_affordable = len(x) <= count or len(members) == 1
    predicted = predict_encoded(model if is_affordable else members[0], x)
    mean = weights / weights.sum() @ predicted
    if is_affordable:
        return predicted, mean
    # The model differs little from its first member, so a sample shows by how much.
    order = np.argsort(_leading_output(predicted), kind="stable")
    rows = order[_spread_evenly(weights[order], count)]
    return predicted, mean + np.mean(predict_encoded(model, x[rows]) - predicted[rows], axis=0)


def _leading_output(predicted: Floats) -> Floats:
    """The output that varies most, at a size whose squares fit."""
    predicted = predicted / (np.abs(predicted).max() or 1)
    return np.asarray(predicted[:, predicted.std(axis=0).argmax()])


def _spread_evenly(weights: Floats, count: int) -> Integers:
    """So many places, at equal steps of the summed weights."""
    covered = np.cumsum(weights)
    return np.asarray(np.searchsorted(covered, (np.arange(count) + 0.5) * covered[-1] / count))


def _count_outlying(keys: Floats) -> tuple[int, int]:
    """How many of the first and of the last of these sorted keys get strata of their own."""
    if len(keys) < 10 * _LEAST_AVERAGED:
        return 0, 0
    most = max(_LEAST_AVERAGED, int(_TAIL * len(keys)))
    others = keys[most:-most]
    is_far = np.abs(keys - others.mean()) > _FAR * others.std()
    low, high = (max(int(end.sum()), _LEAST_AVERAGED) if end.any() else 0 for end in (is_far[:most], is_far[-most:]))
    return low, high


def _stratify(rows: Integers, keys: Floats) -> list[Integers]:
    """Cut rows that are in order of their keys, each time where that lowers the keys' variance most."""

    def best_cut(stratum: Integers) -> tuple[float, int]:
        below = np.arange(_LEAST_AVERAGED, len(stratum) - _LEAST_AVERAGED + 1)
        sums = np.cumsum(keys[stratum] - keys[stratum].mean())[below - 1]
        gains = sums**2 * len(stratum) / (below * (len(stratum) - below))
        return (float(gains.max()), int(below[gains.argmax()])) if len(below) else (0.0, 0)

    strata = [rows]
    for _ in range(_STRATA - 1):
        (gain, cut), place = max((best_cut(stratum), place) for place, stratum in enumerate(strata))
        if gain > 0:
            strata[place : place + 1] = np.split(strata[place], [cut])
    return strata


def _average(x: Floats) -> Floats:
    """The mean of some rows, which is missing where most of them are."""
    counts = np.count_nonzero(~np.isnan(x), axis=0)
    return np.where(2 * counts >= len(x), np.nansum(x, axis=0) / np.maximum(counts, 1), np.nan)


def _typical_row(x: Floats, places: Sequence[slice]) -> Floats:
    """Each column's mean over its middle values. That of all could lie between two modes, where no row does."""
    first = (len(x) - _LEAST_AVERAGED) // 2
    middles = (x[np.lexsort(x[:, place].T[::-1])[first : first + _LEAST_AVERAGED], place] for place in places)
    return _average(np.hstack(list(middles)))


def _quantile_rows(x: Floats, weights: Floats, places: Sequence[slice], most: int) -> Floats:
    """Rows of equal weight. A number has the means of equal slices of its values, and a label its quantiles."""
    random = np.random.default_rng(0)
    count = min(most, max(1, len(x) // _LEAST_AVERAGED))
    rounded = round_inputs(x)
    # Each slice is averaged over a fixed number of points, so that all weigh the same.
    points = ceil_div(len(x), count)
    rows = np.empty((count, x.shape[1]))
    for place in places:
        order = np.lexsort(x[:, place].T[::-1])
        if place.stop - place.start > 1:
            values = rounded[order[_spread_evenly(weights[order], count)], place]
        else:
            slices = x[order[_spread_evenly(weights[order], count * points)], place.start].reshape(count, points)
            values = _average(slices.T)[:, None]
        rows[:, place] = random.permutation(values)
    return rows
