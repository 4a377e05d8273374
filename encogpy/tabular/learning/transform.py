"""The transform "auto": whether a positive target is better learned by its logarithm.

A small network learns the targets both ways at once, and its held-out errors are compared in the table's units.
"""

import numpy as np

from encogpy.nn.dataset import Dataset
from encogpy.nn.losses import SquaredError
from encogpy.support.arrays import Floats
from encogpy.tables.encoding import encoding_of
from encogpy.tabular.learning.log_mean import smearing_factor
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.side_networks import SideTemplate, train_side_networks
from encogpy.tabular.problem import Problem

_PILOT = SideTemplate((32, 32), SquaredError(), steps=600, learning_rate=0.02, l1=1e-4)
_MOST_ROWS = 4096
_FOLDS = 4
# Over a smaller ratio, the logarithm is nearly a straight line.
_LEAST_RATIO = 4
_CLEAR_GAIN = 0.9


def settle_transform(problem: Problem, runner: Runner) -> Problem:
    """Return the problem with the logarithms that "auto" chooses. A fit that is resumed has chosen already."""
    if problem.settings.transform_kind != "auto":
        return problem
    resumed = runner.journal.checkpoints.resumed if runner.journal else None
    if resumed and (encoding := encoding_of(resumed[0])):
        logged = [column.name for column in encoding.target_columns if column.is_logarithmic]
    else:
        logged = _find_better_as_logarithms(problem, runner.aside())
    return problem.with_logarithms(logged) if logged else problem


def _find_better_as_logarithms(problem: Problem, runner: Runner) -> list[str]:
    """The names of the targets that a small network predicts better through their logarithms."""
    encoding, seed = problem.encoding, problem.settings.seed
    if encoding.classes is not None:
        return []
    least = np.nanmin(problem.truth, axis=0)
    greatest = np.nanmax(problem.truth, axis=0)
    tried = np.flatnonzero((least > 0) & (greatest / _LEAST_RATIO > least))
    seen = np.flatnonzero(~problem.split.held_out.all(axis=0) & ~np.isnan(problem.truth[:, tried]).all(axis=1))
    if len(seen) < 2 * _FOLDS:
        return []
    rows = np.random.default_rng([seed, 4]).permutation(seen)[:_MOST_ROWS]
    truth = problem.truth[rows][:, tried] / greatest[tried]
    both = np.ma.masked_invalid(np.hstack([truth, np.log(np.maximum(truth, np.finfo(np.float64).tiny))]))
    centers = both.mean(axis=0).filled(0)
    scales = np.maximum(both.std(axis=0).filled(1), 1e-300)
    weights = None if problem.weights is None else problem.weights[rows]
    data = Dataset(
        problem.data.x[rows], (both.filled(np.nan) - centers) / scales, sample_weight=weights, allow_gaps=True
    )
    groups = problem.number_groups(rows)
    if (members := min(_FOLDS, int(groups.max()) + 1)) < 2:
        return []
    pilot_rows = TrainingSet(data, problem.encoding.indicators, seed)
    _, outputs = train_side_networks(_PILOT, pilot_rows, groups % members, members, runner)
    plain, logged = np.hsplit(outputs * scales + centers, 2)
    logged = np.minimum(logged, 100)
    row_weights = problem.relative_weights(rows)
    log_ratios = both[:, len(tried) :].filled(np.nan) - logged
    factors = [smearing_factor(*columns, row_weights) for columns in zip(log_ratios.T, logged.T, strict=True)]
    # Each error is taken of the prediction that suits it: the median, and the mean.
    mae = _errors(np.exp(logged), truth, weights)[0]
    squares = _errors(np.exp(logged) * factors, truth, weights)[1]
    plain_mae, plain_squares = _errors(plain, truth, weights)
    # A few large values can decide the squares alone, so a clear gain in the absolute error overrules them.
    is_better = (mae < plain_mae) & ((squares < plain_squares) | (mae < _CLEAR_GAIN * plain_mae))
    return [encoding.targets[index] for index in tried[is_better]]


def _errors(predicted: Floats, truth: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Each target's mean absolute and mean squared error. A missing target counts as no error."""
    errors = np.nan_to_num(np.abs(predicted - truth))
    weights = None if weights is None else weights / weights.max()
    return np.average(errors, 0, weights), np.average(errors**2, 0, weights)
