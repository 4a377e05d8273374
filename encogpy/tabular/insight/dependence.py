"""Partial dependence: the mean prediction over a table's rows, as all of them take one value of a column."""

import numpy as np

from encogpy.nn.ensemble import Model
from encogpy.nn.exposures import at_exposures
from encogpy.nn.predictor import decode_outputs
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.training.prediction import device_for, raw_outputs

_MOST_ROWS = 5000


def mean_predictions(
    model: Model,
    x: Floats,
    weights: Floats | None,
    exposures: Floats | None,
    place: slice,
    values: Floats,
    device: str | Device,
) -> Floats:
    """`values` are encoded, and go to `place` among the inputs. Return values by outputs, in the table's units."""
    rows = np.arange(len(x)) if weights is None else np.flatnonzero(weights)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    x = x[rows].astype(np.float64)
    weights = None if weights is None else weights[rows] / weights.max()
    exposures = None if exposures is None else exposures[rows]
    means = []
    device = device_for(model, len(x) * len(values), device, "auto")
    for value in values:
        x[:, place] = value
        predicted = decode_outputs(model, raw_outputs(model, x, device, "float32", "auto")[0])
        means.append(np.average(at_exposures(predicted, exposures), axis=0, weights=weights))
    return np.array(means)
