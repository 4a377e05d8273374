"""The transform "auto": whether targets are better learned as they are, by their logarithms, or with a log link.

Small networks try the ways that the values suit, and their held-out errors are compared in the table's units.
"""

from dataclasses import dataclass, replace

import numpy as np

from encogpy.methods.catalog import LevenbergMarquardt
from encogpy.nn.dataset import Dataset
from encogpy.nn.losses.deviances import Deviance
from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats, Integers
from encogpy.tables.encoding import encoding_of
from encogpy.tabular.deviances import suited_deviance, why_log_link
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
# A deviance describes noise. With less, as a proportion of the variance, it has nothing to add.
_LEAST_NOISE = 0.05
# Values that suit a log link get it unless it raises the squared error by this proportion.
_TOLERATED_LOSS = 0.025


@dataclass(frozen=True)
class _Pilot:
    """Some of a problem's rows in folds. `truth` is over each target's largest size, and `weights` add up to 1."""

    problem: Problem
    runner: Runner
    rows: Integers
    folds: Integers
    truth: Floats
    weights: Floats

    def predict(self, y: Floats, loss: Loss) -> Floats:
        """Each row's outputs, by a network that learned these targets from the other folds."""
        problem = self.problem
        weights = None if problem.weights is None else self.weights
        data = Dataset(problem.data.x[self.rows], y, sample_weight=weights, allow_gaps=True)
        rows = TrainingSet(data, problem.encoding.indicators, problem.settings.seed)
        return train_side_networks(replace(_PILOT, loss=loss), rows, self.folds, self.folds.max() + 1, self.runner)[1]

    def mean_of(self, values: Floats) -> Floats:
        """Each column's weighted mean over the rows that have a value, or 0 if none has."""
        return np.asarray(np.ma.filled(np.ma.average(np.ma.masked_invalid(values), axis=0, weights=self.weights), 0))


def settle_transform(problem: Problem, runner: Runner) -> Problem:
    """Return the problem with the logarithms or the loss that "auto" chooses. A resumed fit has chosen already."""
    settings, truth = problem.settings, problem.truth
    if settings.transform_kind != "auto" or settings.has_log_link or problem.encoding.classes is not None:
        return problem
    resumed = runner.journal.checkpoints.resumed if runner.journal else None
    if resumed and (encoding := encoding_of(resumed[0])):
        if encoding.has_log_link:
            return problem.with_deviance(suited_deviance(truth), "")
        logged = [column.name for column in encoding.target_columns if column.is_logarithmic]
        return problem.with_logarithms(logged) if logged else problem

    least, greatest = np.nanmin(truth, axis=0), np.nanmax(truth, axis=0)
    positive = np.flatnonzero((least > 0) & (greatest / _LEAST_RATIO > least))
    is_loss_free = settings.loss is None and not isinstance(settings.method, LevenbergMarquardt)
    suitability = why_log_link(truth) if is_loss_free else ""
    # The targets share a loss, so a log link is judged on all of them.
    tried = np.arange(truth.shape[1]) if suitability else positive
    if not (pilot := _make_pilot(problem, runner.aside(), tried)):
        return problem
    means, logged_places = _try_logarithms(pilot, np.flatnonzero(np.isin(tried, positive)))
    if suitability and _is_link_better(pilot, deviance := suited_deviance(truth), means):
        return problem.with_deviance(deviance, f", since {suitability} and held-out rows agree")
    logged = [problem.encoding.targets[index] for index in tried[logged_places]]
    return problem.with_logarithms(logged) if logged else problem


def _make_pilot(problem: Problem, runner: Runner, targets: Integers) -> _Pilot | None:
    """A pilot for these targets, if there are any and enough rows have them."""
    truth = problem.truth[:, targets]
    seen = np.flatnonzero(~problem.split.held_out.all(axis=0) & ~np.isnan(truth).all(axis=1))
    if len(seen) < 2 * _FOLDS:
        return None
    rows = np.random.default_rng([problem.settings.seed, 4]).permutation(seen)[:_MOST_ROWS]
    if not (folds := problem.number_groups(rows) % _FOLDS).any():
        return None
    weights = problem.relative_weights(rows)
    return _Pilot(problem, runner, rows, folds, truth[rows] / np.nanmax(truth, axis=0), weights / weights.sum())


def _try_logarithms(pilot: _Pilot, positive: Integers) -> tuple[Floats, Integers]:
    """Learn the targets as they are, and the `positive` ones by their logarithms too, in one network.

    Returns
    -------
    means : ndarray
        The held-out predictions, in the better way for each target.
    logged : ndarray
        The targets for which that is the logarithm.
    """
    truth = pilot.truth[:, positive]
    logarithms = np.log(np.maximum(truth, np.finfo(np.float64).tiny))
    both = np.ma.masked_invalid(np.hstack([pilot.truth, logarithms]))
    centers, scales = both.mean(axis=0).filled(0), np.maximum(both.std(axis=0).filled(1), 1e-300)
    outputs = pilot.predict((both.filled(np.nan) - centers) / scales, SquaredError()) * scales + centers
    means, logged = np.hsplit(outputs, [pilot.truth.shape[1]])
    plain, logged = means[:, positive], np.minimum(logged, 100)
    pairs = zip((logarithms - logged).T, logged.T, strict=True)
    medians = np.exp(logged)
    log_means = medians * [smearing_factor(*columns, pilot.weights) for columns in pairs]
    # Each error is taken of the prediction that suits it: the median, and the mean.
    mae, plain_mae = (pilot.mean_of(np.abs(predicted - truth)) for predicted in (medians, plain))
    squares, plain_squares = (pilot.mean_of(np.square(predicted - truth)) for predicted in (log_means, plain))
    # A few large values can decide the squares alone, so a clear gain in the absolute error overrules them.
    is_better = (mae < plain_mae) & ((squares < plain_squares) | (mae < _CLEAR_GAIN * plain_mae))
    means[:, positive[is_better]] = log_means[:, is_better]
    return np.maximum(means, 0), positive[is_better]


def _is_link_better(pilot: _Pilot, deviance: Deviance, rival: Floats) -> bool:
    """Whether a log link has about the squared error of the `rival` predictions, and for the gamma less deviance."""
    means = pilot.mean_of(pilot.truth)
    if not means.all():
        return False
    truth, rival = pilot.truth / means, rival / means
    variances = np.maximum(pilot.mean_of(np.square(truth - 1)), np.finfo(np.float32).tiny)

    def squared_error(predicted: Floats) -> float:
        return float(np.mean(pilot.mean_of(np.square(predicted - truth)) / variances))

    def mean_deviance(predicted: Floats) -> float:
        return float(np.mean(pilot.mean_of(deviance.of_outputs(predicted, truth))))

    if squared_error(rival) < _LEAST_NOISE:
        return False
    linked = pilot.predict(truth, deviance)
    # The model's totals will be balanced too.
    linked /= pilot.mean_of(np.where(np.isnan(truth), np.nan, linked))
    is_close = squared_error(linked) < (1 + _TOLERATED_LOSS) * squared_error(rival)
    # Where the noise is lognormal, a logarithm has the merits of the gamma and learns from fewer rows.
    return is_close and (deviance.takes_zeros or mean_deviance(linked) < mean_deviance(rival))
