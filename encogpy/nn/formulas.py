"""The usual activation functions. The kernels and the exports are traced from these."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.trace.arrays import special

# From here on, mish is its argument to the last digit.
_MISH_LINE = 20.0


@dataclass(frozen=True)
class Formula:
    """A function of the weighted sum, and its derivative.

    `derivative` takes the function's output, or the sum if `needs_sum`. For a function that `needs_row`, it takes
    sums, outputs and derivatives by the outputs, and returns those by the sums. A rectifier gets He's starting
    weights, any other Glorot's. An elementwise function must keep to what encogpy/trace/ can follow, its
    parameters too.
    """

    value: Callable[..., Floats]
    derivative: Callable[..., Floats]
    defaults: Mapping[str, float] = field(default_factory=dict)
    needs_sum: bool = False
    needs_row: bool = False
    rectifier: bool = False
    # Says what is wrong with the parameters, or nothing. Without it, they must not be negative.
    objection: Callable[..., str] | None = None


def sigmoid(z: Floats) -> Floats:
    """The logistic function, in a form that cannot overflow."""
    outputs: Floats = special("expit", z)
    return outputs


def log_softmax(z: Floats) -> Floats:
    """The logarithm of the softmax along the last axis, which stays exact where the softmax rounds to 0."""
    shifted = z - z.max(axis=-1, keepdims=True)
    logarithms: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logarithms


def _normal_cdf(z: Floats) -> Floats:
    probability: Floats = 0.5 * special("erfc", -math.sqrt(0.5) * z)
    return probability


def _silu_derivative(z: Floats) -> Floats:
    share = sigmoid(z)
    return share * (1 + z * (1 - share))


def _mish(z: Floats) -> Floats:
    """z · tanh(softplus(z)), with one exponential."""
    power = np.exp(np.minimum(z, _MISH_LINE))
    rise = power * (power + 2)
    outputs: Floats = z * (rise / (rise + 2))
    return outputs


def _mish_derivative(z: Floats) -> Floats:
    held = np.minimum(z, _MISH_LINE)
    power = np.exp(held)
    rise = power * (power + 2)
    derivative: Floats = (rise + 4 * held * power * (power + 1) / (rise + 2)) / (rise + 2)
    return derivative


def _softmax_pull_back(sums: Floats, outputs: Floats, by_output: Floats) -> Floats:
    by_sum: Floats = outputs * (by_output - (by_output * outputs).sum(axis=-1, keepdims=True))
    return by_sum


STANDARD: Mapping[str, Formula] = {
    "linear": Formula(lambda z: z, np.ones_like),
    "sigmoid": Formula(sigmoid, lambda a: a * (1 - a)),
    "tanh": Formula(np.tanh, lambda a: 1 - a * a),
    "relu": Formula(lambda z: np.maximum(z, 0), lambda a: (a > 0) * 1.0, rectifier=True),
    "leaky_relu": Formula(
        lambda z, slope: np.where(z > 0, z, slope * z),
        lambda a, slope: np.where(a > 0, 1.0, slope),
        {"slope": 0.01},
        rectifier=True,
    ),
    "softplus": Formula(lambda z: np.logaddexp(0, z), lambda a: -np.expm1(-a), rectifier=True),
    "gelu": Formula(
        lambda z: z * _normal_cdf(z),
        lambda z: _normal_cdf(z) + math.tau**-0.5 * z * np.exp(-0.5 * z * z),
        needs_sum=True,
        rectifier=True,
    ),
    "silu": Formula(lambda z: z * sigmoid(z), _silu_derivative, needs_sum=True, rectifier=True),
    "softmax": Formula(lambda z: np.exp(log_softmax(z)), _softmax_pull_back, needs_row=True),
    "exp": Formula(np.exp, lambda a: a),
    "log": Formula(lambda z: np.sign(z) * np.log1p(np.abs(z)), lambda a: np.exp(-np.abs(a))),
    "sin": Formula(
        lambda z, frequency: np.sin(frequency * z),
        lambda z, frequency: frequency * np.cos(frequency * z),
        {"frequency": 1.0},
        needs_sum=True,
    ),
    "gaussian": Formula(
        lambda z, steepness: np.exp(-((steepness * z) ** 2)),
        lambda z, steepness: -2 * steepness**2 * z * np.exp(-((steepness * z) ** 2)),
        {"steepness": 1.0},
        needs_sum=True,
    ),
    "elliott": Formula(
        lambda z, steepness: 0.5 + 0.5 * steepness * z / (1 + np.abs(steepness * z)),
        lambda a, steepness: 2 * steepness * np.minimum(a, 1 - a) ** 2,
        {"steepness": 1.0},
    ),
    "elliott_symmetric": Formula(
        lambda z, steepness: steepness * z / (1 + np.abs(steepness * z)),
        lambda a, steepness: steepness * (1 - np.abs(a)) ** 2,
        {"steepness": 1.0},
    ),
    "elu": Formula(
        lambda z, alpha: np.where(z > 0, z, alpha * np.expm1(np.minimum(z, 0))),
        lambda a, alpha: np.where(a > 0, 1.0, a + alpha),
        {"alpha": 1.0},
        rectifier=True,
    ),
    "mish": Formula(_mish, _mish_derivative, needs_sum=True, rectifier=True),
}
