"""The held-out residuals that a model's intervals rest on, and the networks that learn their size at each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.nn.calibration import MOST_RESIDUALS, Calibration
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of, weights_of
from encogpy.nn.losses import LogDeviation
from encogpy.nn.predictor import host_outputs
from encogpy.nn.spread import Spread
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.learning.side_networks import SideRecipe
from encogpy.tabular.problem import Problem

_HEAD = SideRecipe((16,), LogDeviation(), steps=500, learning_rate=0.02, l1=3e-4)
# Fewer residuals cannot show where the errors are large.
_LEAST_ROWS = 50
_MOST_FOLDS, _COMPARED_ROWS = 6, 400
# In mean sizes of the residuals. Neither an outlier nor an exact fit may take over the head's loss.
_LEAST_SIZE, _GREATEST_SIZE = 0.01, 10.0


def calibration_of(
    model: Model, problem: Problem, rows: Integers, held_out: Predictions, parts: Integers, placement: dict[str, Any]
) -> Calibration:
    """`held_out` has the predictions for these `rows` of the model's problem, and `parts` their folds."""
    encoding, weights = problem.encoding, weights_of(model)
    predicted, scales = encoding.scale_targets(held_out.outputs), encoding.target_scaling[1]
    residuals = encoding.scale_targets(held_out.truth) - predicted
    if problem.settings.effort == "quick":
        return Calibration.of(residuals * scales, held_out.weights, weights)

    some = np.random.default_rng(0).permutation(len(rows))[:MOST_RESIDUALS]
    some = some if held_out.weights is None else some[held_out.weights[some] > 0]
    residuals, row_weights = residuals[some], None if held_out.weights is None else held_out.weights[some]
    sizes = np.maximum(np.ma.masked_invalid(np.abs(residuals)).mean(axis=0).filled(1), 1e-12)
    y = np.clip(np.abs(residuals) / sizes, _LEAST_SIZE, _GREATEST_SIZE)
    data = Dataset(
        np.hstack([problem.data.x[rows[some]], predicted[some]]), y, sample_weight=row_weights, allow_gaps=True
    )
    folds = np.unique(parts[some], return_inverse=True)[1] % _MOST_FOLDS
    recipe = _HEAD if len(data) >= _LEAST_ROWS and folds.any() else replace(_HEAD, steps=0)
    indicators = np.append(problem.indicators, np.zeros(len(sizes), np.bool_))
    heads, logarithms = recipe.train(data, indicators, folds, int(folds.max()) + 1, problem.settings.seed, placement)
    spread = Spread(heads.topology, weights_of(heads), np.hstack([_ends(problem.data.x), _ends(predicted)]), sizes)
    deviations, few = sizes * np.exp(logarithms), slice(_COMPARED_ROWS)
    residuals /= deviations
    if problem.settings.split_kind != "time":
        residuals *= _gain_of_averaging(model, problem, rows[some[few]], residuals[few], deviations[few])
    return Calibration.of(residuals * scales, row_weights, weights, spread)


def _gain_of_averaging(
    model: Model, problem: Problem, rows: Integers, residuals: Floats, deviations: Floats
) -> Floats | float:
    """The residuals are single members', and their mean errs less by the variance between them.

    That is measured among the members that trained on a row. They agree more than on new rows, so this errs wide.
    """
    folds, trained = len(problem.split.held_out), ~problem.split.held_out[:, rows]
    if trained.sum(axis=0).min() < 2:
        return 1.0
    outputs = np.array([host_outputs(net, problem.data.x[rows])[0] for net in members_of(model)])
    outputs = outputs.reshape(-1, folds, *deviations.shape).mean(axis=0) / deviations
    between = np.var(outputs, axis=0, ddof=1, where=trained[..., None]) * (1 - 1 / folds)
    # Rows with outliers would decide both means alone.
    between, total = (np.minimum(own, _GREATEST_SIZE) for own in (between, np.square(residuals)))
    share = between.mean(axis=0) / np.maximum(np.ma.masked_invalid(total).mean(axis=0).filled(np.inf), 1e-12)
    return np.asarray(np.sqrt(1 - np.minimum(share, 0.5)))


def _ends(values: Floats) -> Floats:
    return np.nan_to_num(np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64))
