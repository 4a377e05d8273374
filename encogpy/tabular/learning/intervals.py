"""The held-out residuals that a model's intervals rest on, and the networks that learn their size at each row."""

from dataclasses import replace

import numpy as np

from encogpy.nn.calibration import MOST_RESIDUALS, Calibration
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, weights_of
from encogpy.nn.exposures import noise_growth
from encogpy.nn.losses import LogDeviation
from encogpy.nn.predictor import host_outputs
from encogpy.nn.spread import Spread
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.side_networks import SideTemplate, train_side_networks
from encogpy.tabular.learning.trained import Trained

_HEAD = SideTemplate((16,), LogDeviation(), steps=500, learning_rate=0.02, l1=3e-4)
# Fewer residuals cannot show where the errors are large.
_LEAST_ROWS = 50
_MOST_FOLDS = 6
_COMPARED_ROWS = 400
# In mean sizes of the residuals. Neither an outlier nor an exact fit may take over the head's loss.
_LEAST_SIZE, _GREATEST_SIZE = 0.01, 10.0


def calibration_of(
    model: Model, trained: Trained, rows: Integers, held_out: Predictions, parts: Integers, runner: Runner
) -> Calibration:
    """Return the residuals that a model's intervals rest on, and above "quick" the networks that scale them.

    Parameters
    ----------
    model : Model
        The networks that `trained` has assembled.
    trained : Trained
        Their problem, and their folds.
    rows : array of int
        The rows of that problem that were scored.
    held_out : Predictions
        The held-out predictions for those rows.
    parts : array of int
        The fold of each.
    runner : Runner
        Trains the side networks.
    """
    problem = trained.problem
    encoding = problem.encoding
    weights = weights_of(model)
    predicted = encoding.scale_targets(held_out.outputs)
    scales = encoding.target_scaling[1]
    residuals = (encoding.scale_targets(held_out.truth) - predicted) / noise_growth(held_out.exposures)
    if problem.settings.effort == "quick":
        return Calibration.of(residuals * scales, held_out.weights, weights)

    some = np.random.default_rng(0).permutation(len(rows))[:MOST_RESIDUALS]
    some = some if held_out.weights is None else some[held_out.weights[some] > 0]
    residuals = residuals[some]
    row_weights = None if held_out.weights is None else held_out.weights[some]
    sizes = np.maximum(np.ma.masked_invalid(np.abs(residuals)).mean(axis=0).filled(1), 1e-12)
    y = np.clip(np.abs(residuals) / sizes, _LEAST_SIZE, _GREATEST_SIZE)
    data = Dataset(
        np.hstack([problem.data.x[rows[some]], predicted[some]]), y, sample_weight=row_weights, allow_gaps=True
    )
    folds = np.unique(parts[some], return_inverse=True)[1] % _MOST_FOLDS
    template = _HEAD if len(data) >= _LEAST_ROWS and folds.any() else replace(_HEAD, steps=0)
    indicators = np.append(problem.encoding.indicators, np.zeros(len(sizes), np.bool_))
    head_rows = TrainingSet(data, indicators, problem.settings.seed)
    heads, logarithms = train_side_networks(template, head_rows, folds, int(folds.max()) + 1, runner)
    spread = Spread(heads.topology, weights_of(heads), np.hstack([_ends(problem.data.x), _ends(predicted)]), sizes)
    deviations = sizes * np.exp(logarithms)
    few = slice(_COMPARED_ROWS)
    residuals /= deviations
    if problem.settings.split_kind != "time":
        residuals *= _gain_of_averaging(trained, rows[some[few]], residuals[few], deviations[few])
    return Calibration.of(residuals * scales, row_weights, weights, spread)


def _gain_of_averaging(trained: Trained, rows: Integers, residuals: Floats, deviations: Floats) -> Floats | float:
    """The residuals are single members', and their mean errs less by the variance between them.

    That is measured among the members that trained on a row. They agree more than on new rows, so this errs wide.
    """
    problem = trained.problem
    has_trained = ~problem.split.held_out[:, rows]
    if has_trained.sum(axis=0).min() < 2:
        return 1.0
    outputs = np.zeros((len(has_trained), *deviations.shape))
    for net, pick in zip(trained.nets, trained.picks, strict=True):
        outputs[pick.fold] += pick.weight * host_outputs(net, problem.data.x[rows])[0]
    between = np.var(outputs / deviations, axis=0, ddof=1, where=has_trained[..., None]) * (1 - 1 / len(outputs))
    # Rows with outliers would decide both means alone.
    between, total = (np.minimum(squares, _GREATEST_SIZE) for squares in (between, np.square(residuals)))
    proportion = between.mean(axis=0) / np.maximum(np.ma.masked_invalid(total).mean(axis=0).filled(np.inf), 1e-12)
    return np.asarray(np.sqrt(1 - np.minimum(proportion, 0.5)))


def _ends(values: Floats) -> Floats:
    """The least and the greatest value of each column."""
    return np.nan_to_num(np.array([np.fmin.reduce(values), np.fmax.reduce(values)], np.float64))
