"""Partial dependence: the mean prediction over a table's rows, as all of them take one value of a column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import decode_outputs
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.derived_columns import DATE
from encogpy.training.prediction import device_for, raw_outputs

_STEPS, _MOST_LABELS, _MOST_ROWS = 20, 200, 5000
_SECONDS_A_DAY = 86_400


def usual_values(column: Column, read: NDArray[Any]) -> NDArray[Any]:
    """`read` is what the column has read of the table. The values are as a table would have them."""
    if column.categories:
        commonest = np.sort(np.argsort(np.negative(column.shares), kind="stable")[:_MOST_LABELS])
        return np.array(column.categories, dtype=object)[commonest]
    if not len(values := np.unique(present := read[~np.isnan(read)])):
        raise DataError(f"The table has no value of {column.name!r} to take steps between. Give the values.")
    if len(values) > _STEPS:
        low, high = np.quantile(present, [0.05, 0.95])
        values = np.linspace(low, high, _STEPS) if low < high else np.linspace(values[0], values[-1], _STEPS)
    return np.rint(values * _SECONDS_A_DAY).astype("datetime64[s]") if column.kind == DATE else values


def mean_predictions(
    model: Model, x: Floats, weights: Floats | None, place: slice, values: Floats, device: str | Device
) -> Floats:
    """`values` are encoded, and go to `place` among the inputs. Return values by outputs, in the table's units."""
    rows = np.arange(len(x)) if weights is None else np.flatnonzero(weights)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    x, weights = x[rows].astype(np.float64), None if weights is None else weights[rows] / weights.max()
    means = []
    device = device_for(model, len(x) * len(values), device, "auto")
    for value in values:
        x[:, place] = value
        predicted = decode_outputs(model, raw_outputs(model, x, device, "float32", "auto")[0])
        means.append(np.average(predicted, axis=0, weights=weights))
    return np.array(means)
