"""From a model of a target's logarithm to one of its mean.

The exponential of a mean logarithm falls short of the mean, and the more so the larger the noise. The shortfall is the
mean ratio of the target to that prediction (Duan's smearing estimate, 1983). Where it differs between rows, the
networks are trained again on targets that are raised by it. What is left is one factor, which the encoding keeps.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from encogpy.nn.dataset import Dataset
from encogpy.nn.losses.elementwise import AbsoluteError, LogDeviation
from encogpy.nn.network import FlatNetwork, current_weights, network_of
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.commentary import Say, say_nothing
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.side_networks import SideTemplate, train_side_networks
from encogpy.tabular.learning.totals import balance_totals
from encogpy.tabular.learning.trained import Trained

# On the roots of the ratios, this loss is the gamma deviance, whose minimum is their mean.
_SHORTFALL = SideTemplate((16,), LogDeviation(), steps=500, learning_rate=0.02, l1=1e-3)
_FOLDS = 5
_LEAST_ROWS = 100
_MOST_ROWS = 50_000
# A second training must move the predictions by this proportion.
_LEAST_VARIATION = 0.03
# Its gain must be this many standard errors.
_LEAST_EVIDENCE = 1.5
# In scales of the tail. The largest of an exponential tail is 1.5 above the third largest, on average.
_FARTHEST_RATIO = 4


class _Sample(NamedTuple):
    """Rows of a problem with their encoded outputs, and the logarithms of target over prediction."""

    rows: Integers
    outputs: Floats
    log_ratios: Floats


def predicting_means(trained: Trained, runner: Runner, say: Say = say_nothing) -> Trained:
    """Make each target come out as its mean, unless the loss asks for the median.

    Parameters
    ----------
    trained : Trained
        Networks that give the mean of a logarithm, or whose totals may be off.
    runner : Runner
        Trains the side networks.
    say : callable
        Is told if the recipes are trained again.
    """
    return balance_totals(_correct_logarithms(trained, runner, say), runner)


def _correct_logarithms(trained: Trained, runner: Runner, say: Say) -> Trained:
    """Raise the predictions of the targets that are learned by their logarithms."""
    problem, loss = trained.problem, trained.problem.settings.loss
    if not problem.encoding.logarithmic_targets or getattr(loss, "name", loss) == AbsoluteError.name:
        return trained
    sample = _sample_of(trained, runner)
    if (offsets := _varying_shortfall(trained, sample, runner)).any():
        say("The noise differs between rows. Training again, so that each gets its mean.")
        trained = trained.again(problem.with_target_offsets(offsets))
        sample = _sample_of(trained, runner)

    problem = trained.problem
    logarithms = sample.outputs * problem.encoding.target_scaling[1]
    weights = problem.relative_weights(sample.rows)
    factors = {
        target: smearing_factor(sample.log_ratios[:, target], logarithms[:, target], weights)
        for target in problem.encoding.logarithmic_targets
    }
    problem = problem.with_mean_factors(factors)

    def with_factors(net: FlatNetwork) -> FlatNetwork:
        return network_of(net.topology, current_weights(net), problem.encoding)

    return replace(trained, problem=problem, nets=[with_factors(net) for net in trained.nets])


def smearing_factor(log_ratios: Floats, log_predictions: Floats, weights: Floats) -> float:
    """The mean ratio, moved towards the ratio of the totals as far as that differs by more than chance."""
    present = np.isfinite(log_ratios) & (weights > 0)
    if not present.any():
        return 1.0
    ratios = np.exp(_without_outliers(log_ratios[present]))
    weights = weights[present] / weights[present].sum()
    sizes = weights * np.exp(log_predictions[present] - log_predictions[present].max())
    mean = float(weights @ ratios)
    contrast = sizes / sizes.sum() - weights
    excess, variance = float(contrast @ ratios), float(np.sum(np.square(contrast * (ratios - mean))))
    return mean + excess * (1 - variance / excess**2) if excess**2 > variance else mean


def _without_outliers(log_ratios: Floats) -> Floats:
    """One or two mistyped targets must not raise every prediction. More than that are a heavy tail, and count."""
    descending = np.sort(log_ratios[np.isfinite(log_ratios)])[::-1]
    if len(descending) < 4:
        return log_ratios
    tail = descending[2 : 4 + math.isqrt(len(descending))]
    return np.asarray(np.minimum(log_ratios, tail[0] + _FARTHEST_RATIO * np.mean(tail[:-1] - tail[-1])))


def _sample_of(trained: Trained, runner: Runner) -> _Sample:
    """The held-out rows, if most rows are. A single held-out set is small, and must still score the model fairly."""
    problem, encoding = trained.problem, trained.problem.encoding

    def log_ratios(rows: Integers, outputs: Floats) -> Floats:
        return np.asarray((encoding.scale_targets(problem.truth[rows]) - outputs) * encoding.target_scaling[1])

    outputs, rows = trained.held_out_outputs()
    held_out = _Sample(rows, outputs, log_ratios(rows, outputs))
    if not (is_unseen := problem.split.held_out.all(axis=0)).any():
        return held_out
    rows = np.flatnonzero(~is_unseen)
    outputs = runner.predict(trained.assemble_networks(), problem.data.x[rows])
    # Training rows are fitted too closely, so their errors are widened to the size of the held-out ones.
    seen, unseen = (np.ma.masked_invalid(errors) for errors in (log_ratios(rows, outputs), held_out.log_ratios))
    seen_size, unseen_size = (np.abs(errors - errors.mean(axis=0)).mean(axis=0) for errors in (seen, unseen))
    widening = np.maximum(np.ma.filled(unseen_size / seen_size, 1), 1)
    return _Sample(rows, outputs, (seen.mean(axis=0) + widening * (seen - seen.mean(axis=0))).filled(np.nan))


def _varying_shortfall(trained: Trained, sample: _Sample, runner: Runner) -> Floats:
    """Rows by targets: how much each encoded target must rise beyond the average. 0 unless the rows show it clearly."""
    problem, encoding = trained.problem, trained.problem.encoding
    offsets = np.zeros(problem.truth.shape)
    some = np.random.default_rng([problem.settings.seed, 5]).permutation(len(sample.rows))[:_MOST_ROWS]
    rows = sample.rows[some]
    outputs = sample.outputs[some]
    log_ratios = sample.log_ratios[some]
    groups = problem.number_groups(rows)
    targets = [
        target
        for target in encoding.logarithmic_targets
        if np.isfinite(log_ratios[:, target]).sum() >= _LEAST_ROWS
        and np.nanvar(log_ratios[:, target]) / 2 > _LEAST_VARIATION
    ]
    if not targets or groups.max() + 1 < _FOLDS:
        return offsets

    weights = problem.relative_weights(rows)
    ratios = np.column_stack([np.exp(_without_outliers(log_ratios[:, target])) for target in targets])
    ratios /= np.ma.filled(np.ma.average(np.ma.masked_invalid(ratios), axis=0, weights=weights), 1)
    data = Dataset(np.hstack([problem.data.x[rows], outputs]), np.sqrt(ratios), sample_weight=weights, allow_gaps=True)
    indicators = np.append(problem.encoding.indicators, np.zeros(outputs.shape[1], np.bool_))
    side_rows = TrainingSet(data, indicators, problem.settings.seed)
    nets, half_logarithms = train_side_networks(_SHORTFALL, side_rows, groups % _FOLDS, _FOLDS, runner)
    is_clear = [
        _is_clear_gain(ratios[:, place], 2 * half_logarithms[:, place], weights) for place in range(len(targets))
    ]
    if any(is_clear):
        x = np.hstack([problem.data.x, runner.predict(trained.assemble_networks(), problem.data.x)])
        shortfall = 2 * runner.predict(nets, x)
        shortfall = np.clip(shortfall, 2 * half_logarithms.min(axis=0), 2 * half_logarithms.max(axis=0))
        offsets[:, targets] = (shortfall - shortfall.mean(axis=0)) * is_clear / encoding.target_scaling[1][targets]
    return offsets


def _is_clear_gain(ratios: Floats, log_means: Floats, weights: Floats) -> bool:
    """Whether the held-out `log_means` vary enough to matter, and fit the ratios better than their mean of 1 does."""
    present = np.isfinite(ratios)
    ratios = ratios[present]
    log_means = log_means[present]
    weights = weights[present] / weights[present].sum()
    gains = ratios - (ratios * np.exp(-log_means) + log_means)
    gain = weights @ gains
    standard_error = np.linalg.norm(weights * (gains - gain))
    return bool(np.std(log_means) > _LEAST_VARIATION and gain > _LEAST_EVIDENCE * standard_error)
