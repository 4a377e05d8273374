"""Activation functions. Each entry of FORMULAS has a twin of the same name in cl/activations.cl."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from encogpy.model.arrays import Floats
from encogpy.model.options import one_of, real_number

MAX_PARAMETERS = 4


@dataclass(frozen=True)
class Formula:
    """A function of the weighted sum, and its derivative.

    `slope` takes the function's output, or the sum if `needs_sum`. A function of the whole row
    has no elementwise slope. A rectifier gets He's starting weights, any other Glorot's.
    """

    value: Callable[..., Floats]
    slope: Callable[..., Floats] | None
    defaults: Mapping[str, float] = field(default_factory=dict)
    needs_sum: bool = False
    rectifier: bool = False


def sigmoid(z: Floats) -> Floats:
    small = np.exp(-np.abs(z))
    shares: Floats = np.where(z < 0, small, 1.0) / (1 + small)
    return shares


def log_softmax(z: Floats) -> Floats:
    shifted = z - z.max(axis=-1, keepdims=True)
    logarithms: Floats = shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return logarithms


def _normal_cdf(z: Floats) -> Floats:
    return 0.5 * np.asarray(np.frompyfunc(math.erfc, 1, 1)(-z / math.sqrt(2)), dtype=np.float64)


FORMULAS: Mapping[str, Formula] = {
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
        lambda z: _normal_cdf(z) + z * np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi),
        needs_sum=True,
        rectifier=True,
    ),
    "silu": Formula(
        lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z)), needs_sum=True, rectifier=True
    ),
    "softmax": Formula(lambda z: np.exp(log_softmax(z)), None),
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
}


@dataclass(frozen=True, init=False, repr=False)
class Activation:
    """An activation function with its parameters, as in `Activation("leaky_relu", slope=0.2)`."""

    name: str
    parameters: tuple[float, ...]

    def __init__(self, name: str, **parameters: float) -> None:
        values = dict(FORMULAS[one_of("activation", name, FORMULAS)].defaults)
        for key, value in parameters.items():
            one_of(f"{name} parameter", key, values or ["(it has none)"])
            values[key] = real_number(f"The {key} of {name}", value, at_least=0)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "parameters", tuple(values.values()))

    def __repr__(self) -> str:
        named = zip(FORMULAS[self.name].defaults, self.parameters, strict=True)
        return f"Activation({self.name!r}{''.join(f', {key}={value!r}' for key, value in named)})"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(f'{p:g}' for p in self.parameters)})" if self.parameters else self.name


def as_activation(activation: str | Activation) -> Activation:
    return activation if isinstance(activation, Activation) else Activation(activation)


def needs_sum(activation: Activation) -> bool:
    return FORMULAS[activation.name].needs_sum


def needs_row(activation: Activation) -> bool:
    return FORMULAS[activation.name].slope is None


def activate(activation: Activation, sums: Floats) -> Floats:
    return FORMULAS[activation.name].value(sums, *activation.parameters)


def pull_back(activation: Activation, sums: Floats, outputs: Floats, by_output: Floats) -> Floats:
    """Turn derivatives by a layer's outputs into derivatives by its sums."""
    formula = FORMULAS[activation.name]
    if formula.slope is None:
        by_sum: Floats = outputs * (by_output - (by_output * outputs).sum(axis=-1, keepdims=True))
        return by_sum
    return by_output * formula.slope(sums if formula.needs_sum else outputs, *activation.parameters)
