"""The activation functions that only Encog or FANN has, quirks included.

Values are those of the libraries. Slopes are the true derivatives, which theirs are not always.
"""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np

from encogpy.nn.formulas import Formula, sigmoid
from encogpy.support.arrays import Flags, Floats

# FANN clips steepness · sum at this over the steepness.
FANN_CLIP = 150.0
# The knots of FANN's stepwise functions, with their values for the symmetric one.
_KNOTS = ((-2.6466527, -0.99), (-1.4722194, -0.9), (-0.5493062, -0.5))
_KNOTS_ALL = (*_KNOTS, *((-x, -y) for x, y in reversed(_KNOTS)))


def _ramp(z: Floats, threshold_high: float, threshold_low: float, high: float, low: float) -> Floats:
    """Encog's slope is upside down and its line has no offset, so the curve can jump."""
    line = z * ((threshold_high - threshold_low) / (high - low))
    return np.where(z < threshold_low, low, np.where(z > threshold_high, high, line))


def _ramp_derivative(z: Floats, threshold_high: float, threshold_low: float, high: float, low: float) -> Floats:
    return ((z >= threshold_low) & (z <= threshold_high)) * ((threshold_high - threshold_low) / (high - low))


def _step(z: Floats, center: float, low: float, high: float) -> Floats:
    """It keeps a NaN, so that divergence is seen."""
    return np.where(z < center, low, np.where(np.isnan(z), z, high))


def _winners(z: Floats, count: float) -> Flags:
    """Of equal sums, the first wins."""
    ranks: Flags = np.argsort(np.argsort(-z, axis=-1, kind="stable"), axis=-1) < count
    return ranks


def _competitive(z: Floats, winners: float) -> Floats:
    kept = z * _winners(z, winners)
    proportions: Floats = kept / kept.sum(axis=-1, keepdims=True)
    return proportions


def _competitive_pull_back(sums: Floats, outputs: Floats, by_output: Floats, winners: float) -> Floats:
    won = _winners(sums, winners)
    centred = by_output - (by_output * outputs).sum(axis=-1, keepdims=True)
    by_sum: Floats = won * centred / (sums * won).sum(axis=-1, keepdims=True)
    return by_sum


def _any_parameters(*parameters: float) -> str:
    return ""


ENCOG: Mapping[str, Formula] = {
    "encog_steepened_sigmoid": Formula(lambda z: sigmoid(4.9 * z), lambda a: 4.9 * a * (1 - a)),
    "encog_bipolar_steepened_sigmoid": Formula(lambda z: np.tanh(2.45 * z), lambda a: 2.45 * (1 - a * a)),
    "encog_clipped_linear": Formula(lambda z: np.minimum(np.maximum(z, -1), 1), lambda a: (np.abs(a) < 1) * 1.0),
    # Encog stores `low`, and never uses it.
    "encog_relu": Formula(
        lambda z, threshold, low: np.maximum(z, threshold),
        lambda z, threshold, low: (z > threshold) * 1.0,
        {"threshold": 0.0, "low": 0.0},
        needs_sum=True,
        rectifier=True,
        objection=_any_parameters,
    ),
    "encog_ramp": Formula(
        _ramp,
        _ramp_derivative,
        {"threshold_high": 1.0, "threshold_low": 0.0, "high": 1.0, "low": 0.0},
        needs_sum=True,
        objection=lambda _, __, high, low: "high and low must differ" if high == low else "",
    ),
    "encog_step": Formula(
        _step,
        lambda a, *_: np.zeros_like(a),
        {"center": 0.0, "low": 0.0, "high": 1.0},
        objection=_any_parameters,
    ),
    "encog_bipolar": Formula(lambda z: _step(-z, 0, 1, -1), np.zeros_like),
    "encog_competitive": Formula(
        _competitive,
        _competitive_pull_back,
        {"winners": 1.0},
        needs_row=True,
        objection=lambda winners: "winners must be a whole number of at least 1" if winners < 1 or winners % 1 else "",
    ),
}

# For training alone: a sigmoid whose derivative never falls below `flat_spot`.
FLAT_SPOT_SIGMOID = "flat_spot_sigmoid"
TRAINING: Mapping[str, Formula] = {
    FLAT_SPOT_SIGMOID: Formula(lambda z, _: sigmoid(z), lambda a, spot: a * (1 - a) + spot, {"flat_spot": 0.1})
}


def _fann(shape: Callable[[Floats], Floats], derivative: Callable[[Floats], Floats]) -> Formula:
    def clipped(z: Floats, steepness: float) -> Floats:
        limit = FANN_CLIP / np.where(steepness > 0, steepness, 1.0)
        x: Floats = np.minimum(np.maximum(steepness * z, -limit), limit)
        return x

    def by_sum(z: Floats, steepness: float) -> Floats:
        x = clipped(z, steepness)
        return np.where(x == steepness * z, steepness * derivative(x), 0.0)

    return Formula(lambda z, steepness: shape(clipped(z, steepness)), by_sum, {"steepness": 0.5}, needs_sum=True)


def _stepwise(x: Floats) -> Floats:
    value = _step(x, _KNOTS_ALL[0][0], -1, 1)
    for (left, low), (right, high) in pairwise(_KNOTS_ALL):
        value = np.where((x >= left) & (x < right), low + (x - left) * ((high - low) / (right - left)), value)
    return value


def _stepwise_derivative(x: Floats) -> Floats:
    derivative = np.zeros_like(x)
    for (left, low), (right, high) in pairwise(_KNOTS_ALL):
        derivative[(x >= left) & (x < right)] = (high - low) / (right - left)
    return derivative


# In the order of FANN's codes.
FANN: Mapping[str, Formula] = {
    "fann_linear": _fann(lambda x: x, np.ones_like),
    "fann_threshold": _fann(lambda x: _step(x, 0, 0, 1), np.zeros_like),
    "fann_threshold_symmetric": _fann(lambda x: _step(x, 0, -1, 1), np.zeros_like),
    "fann_sigmoid": _fann(lambda x: sigmoid(2 * x), lambda x: 2 * sigmoid(2 * x) * sigmoid(-2 * x)),
    "fann_sigmoid_stepwise": _fann(lambda x: 0.5 + 0.5 * _stepwise(x), lambda x: 0.5 * _stepwise_derivative(x)),
    "fann_sigmoid_symmetric": _fann(np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "fann_sigmoid_symmetric_stepwise": _fann(_stepwise, _stepwise_derivative),
    "fann_gaussian": _fann(lambda x: np.exp(-x * x), lambda x: -2 * x * np.exp(-x * x)),
    "fann_gaussian_symmetric": _fann(lambda x: 2 * np.exp(-x * x) - 1, lambda x: -4 * x * np.exp(-x * x)),
    # FANN has a code for it, and always gives 0.
    "fann_gaussian_stepwise": _fann(lambda x: 0 * x, np.zeros_like),
    "fann_elliot": _fann(lambda x: 0.5 + 0.5 * x / (1 + np.abs(x)), lambda x: 0.5 / (1 + np.abs(x)) ** 2),
    "fann_elliot_symmetric": _fann(lambda x: x / (1 + np.abs(x)), lambda x: 1 / (1 + np.abs(x)) ** 2),
    "fann_linear_piece": _fann(lambda x: np.minimum(np.maximum(x, 0), 1), lambda x: ((x > 0) & (x < 1)) * 1.0),
    "fann_linear_piece_symmetric": _fann(lambda x: np.minimum(np.maximum(x, -1), 1), lambda x: (np.abs(x) < 1) * 1.0),
    "fann_sin_symmetric": _fann(np.sin, np.cos),
    "fann_cos_symmetric": _fann(np.cos, lambda x: -np.sin(x)),
    "fann_sin": _fann(lambda x: 0.5 + 0.5 * np.sin(x), lambda x: 0.5 * np.cos(x)),
    "fann_cos": _fann(lambda x: 0.5 + 0.5 * np.cos(x), lambda x: -0.5 * np.sin(x)),
    "fann_linear_piece_rect": _fann(lambda x: np.maximum(x, 0), lambda x: (x > 0) * 1.0),
    "fann_linear_piece_rect_leaky": _fann(lambda x: np.where(x < 0, 0.01 * x, x), lambda x: np.where(x < 0, 0.01, 1.0)),
}
