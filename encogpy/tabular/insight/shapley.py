"""Shapley values, from paths that turn a background row into the row to explain, one column at a time.

Each path's steps add up to the difference of its two ends. Every order is also walked backwards, which makes the
values exact for effects of single columns and of pairs. Štrumbelj and Kononenko (2010); Mitchell and others (2022).
"""

from collections.abc import Sequence

import numpy as np

from encogpy.errors import DataError
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import decode_outputs, predict_encoded
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tabular.insight.background import Background, calibrate_weights
from encogpy.training.prediction import device_for, raw_outputs

# The work grows with the square of the columns.
MAX_COLUMNS = 1000
_ORDERS = 32
_VALUES_AT_ONCE = 1 << 22


def shapley_values(
    model: Model, x: Floats, background: Background, places: Sequence[slice], output: int, device: str | Device
) -> tuple[float, Floats]:
    """Return the mean prediction for the background, and the values as rows by columns, in the table's units."""
    if (count := len(places)) > MAX_COLUMNS:
        raise DataError(f"Explanations take at most {MAX_COLUMNS:,} columns, not {count:,}. Use the importance.")
    # The ends are taken in float64, so that the sum is `predict` to the last digits.
    firsts, lasts = (predict_encoded(model, rows)[:, output] for rows in (background.rows, x))
    weights = calibrate_weights(background, firsts, output)
    walks = 2 * max(1, round(_ORDERS / len(firsts)))
    starts = np.tile(np.arange(len(firsts)), walks)
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(count), (len(starts) // 2, 1)), axis=1)
    turns = np.vstack([turns, count - 1 - turns])
    input_turns = np.repeat(turns, [place.stop - place.start for place in places], axis=1)

    values = np.zeros((len(x), count))
    paths = len(x) * len(starts)
    device = device_for(model, paths * count, device, "auto")
    at_once = max(1, _VALUES_AT_ONCE // (count * x.shape[1]))
    for first in range(0, paths, at_once):
        rows, path = np.divmod(np.arange(first, min(first + at_once, paths)), len(starts))
        is_turned = input_turns[path, None] < np.arange(1, count)[:, None]
        stations = np.where(is_turned, x[rows, None], background.rows[starts[path], None]).reshape(-1, x.shape[1])
        between: Floats = np.empty(0)
        if len(stations):
            between = decode_outputs(model, raw_outputs(model, stations, device, "float32", "auto")[0])[:, output]
        steps = np.diff(np.column_stack([firsts[starts[path]], between.reshape(len(rows), count - 1), lasts[rows]]))
        np.add.at(values, rows, weights[starts[path], None] * np.take_along_axis(steps, turns[path], axis=1))
    return float(weights @ firsts), values / walks
