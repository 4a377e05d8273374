"""Networks whose predictions add up to the total of their training rows, as a converged fit's would.

Under a heavy tail, held-out rows usually have a lower mean than the training rows, so they favour an early iteration
whose predictions fall short. A deviance with dropout is off too, and so are predictions that are held at 0.
"""

from dataclasses import replace

import numpy as np

from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats
from encogpy.tabular.deviances import skew_of
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.trained import Trained

_LEAST_SKEW = 1.0
# A total is right if it is off by less than this proportion of the targets' sizes.
_TOLERANCE = 0.005
_STEPS = 30


def balance_totals(trained: Trained, runner: Runner) -> Trained:
    """Move the output biases of the targets that are skewed or have a log link, so that their totals are right."""
    problem, encoding = trained.problem, trained.problem.encoding
    loss = problem.settings.loss
    seeks_means = encoding.has_log_link or getattr(loss, "name", loss) in (None, SquaredError.name)
    if not seeks_means or problem.settings.iterations == 0 or encoding.is_multilabel:
        return trained
    targets = [
        index
        for index, column in enumerate(encoding.numeric_targets)
        if encoding.has_log_link or (not column.is_logarithmic and abs(skew_of(problem.truth[:, index])) > _LEAST_SKEW)
    ]
    if not targets:
        return trained

    is_seen = ~problem.split.held_out.all(axis=0)
    data = problem.data if is_seen.all() else problem.data.take(is_seen)
    outputs = runner.predict(trained.assemble_networks(), data.x).astype(np.float64)
    weights = np.ones(len(data)) if data.sample_weight is None else data.sample_weight / data.sample_weight.max()
    centers, scales = encoding.target_scaling
    shifts = np.zeros(outputs.shape[1])
    for index in targets:
        is_present = ~np.isnan(data.y[:, index])
        # In units of the scale, from the target's own 0.
        predicted, truth = (values[is_present, index] + centers[index] / scales[index] for values in (outputs, data.y))
        floor = 0 if index in encoding.never_negative else -np.inf
        shifts[index] = _find_shift(predicted, truth, weights[is_present], floor, has_log_link=encoding.has_log_link)
    if not shifts.any():
        return trained
    return replace(trained, nets=[_shift_biases(net, shifts) for net in trained.nets], output_shifts=shifts)


def _find_shift(predicted: Floats, truth: Floats, weights: Floats, floor: float, *, has_log_link: bool) -> float:
    """What to add to the output's sum, so that the predictions add up once they are held at the floor."""
    total = weights @ truth
    if not abs(total - weights @ np.maximum(predicted, floor)) > _TOLERANCE * (weights @ np.abs(truth)):
        return 0.0
    if has_log_link:
        return float(np.log(total / (weights @ predicted)))
    shift = 0.0
    for _ in range(_STEPS):
        shift += (total - weights @ np.maximum(predicted + shift, floor)) / weights.sum()
    return shift


def _shift_biases(net: FlatNetwork, shifts: Floats) -> FlatNetwork:
    shifted = net.copy()
    shifted.topology.layers[-1].matrix(shifted.weights)[:, -1] += shifts
    return shifted
