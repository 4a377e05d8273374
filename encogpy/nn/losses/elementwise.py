"""Losses that are one formula of an output and its target."""

import numpy as np

from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number


@frozen()
class SquaredError(Loss):
    """The squared error, whose best prediction is the mean."""

    name = kernel = "mse"
    is_traced = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return error * error, 2 * error


@frozen()
class OutputError(SquaredError):
    """Encog's `output` error function: mse, with the flat-spot term on the output layer too."""

    name = "output"


@frozen()
class AtanError(Loss):
    """The loss whose derivative is Encog's `atan` error function, scaled to equal mse for small errors."""

    name = "atan"
    kernel = "arctangent"  # Some drivers define atan as a macro.
    is_traced = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return 2 * error * np.arctan(error) - np.log1p(error * error), 2 * np.arctan(error)


@frozen()
class AbsoluteError(Loss):
    """The absolute error, whose best prediction is the median."""

    name = kernel = "l1"
    is_traced = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return np.abs(error), np.sign(error)


@frozen()
class Huber(Loss):
    """Huber's loss: e²/2 for an error e within `delta`, and delta·(abs(e) - delta/2) beyond it.

    It is the squared error for most rows, but far outliers pull no harder than near ones.

    Parameters
    ----------
    delta : float, default 1.0
        The error at which it turns from a parabola into a line.

    Raises
    ------
    OptionError
        If `delta` is not above 0.

    Examples
    --------
    >>> net = eg.FlatNetwork([1, 1], seed=0)
    >>> net.weights[:] = 0
    >>> eg.Trainer(net, eg.Dataset([[0.0]], [[3.0]]), loss=eg.Huber(delta=1), device="numpy").evaluate()[0]
    2.5
    """

    name = kernel = "huber"
    is_traced = True
    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", real_number("delta", self.delta, above=0))

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        derivative = np.clip(error, -self.delta, self.delta)
        return derivative * (error - 0.5 * derivative), derivative


@frozen()
class LogDeviation(Loss):
    """The Gaussian loss of residuals, whose mean is 0. An output is the logarithm of their deviation."""

    name = kernel = "log_deviation"
    is_traced = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        squares = np.square(targets * np.exp(-values))
        return values + squares / 2, 1 - squares


@frozen()
class Cotangent(Loss):
    """Its targets are the derivatives of a loss that only the user knows. Its value is 0 for finite outputs."""

    name = kernel = "cotangent"
    is_traced = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        return 0 * values, targets
