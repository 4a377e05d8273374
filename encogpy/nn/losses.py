"""The built-in losses. A kernel is traced from `measure`, or is the function in cl/nn/losses.cl that `kernel` names."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import astuple
from typing import Any, ClassVar, Self

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.features import Feature
from encogpy.nn.formulas import log_softmax, sigmoid
from encogpy.support.arrays import Flags, Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import one_of, real_number
from encogpy.support.subclasses import require_preset
from encogpy.trace.graph import Node
from encogpy.trace.tracing import trace_formula

# A probability that has rounded to 0 counts as this.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
# A kernel holds a whole row's outputs, targets and derivatives in private memory.
_MOST_ROW_OUTPUTS = 1024
# How far the logarithm of a mean may lie from its target's before a deviance goes on as a line.
_REACH = 20.0


@frozen()
class Loss(ABC):
    """What training minimises. Its fields are the user's settings, and its methods are for the engines."""

    name: ClassVar[str]
    kernel: ClassVar[str]
    # It takes the output layer's sums, not its outputs.
    from_sums: ClassVar[bool] = False
    # It takes whole rows, and a row is one term of the mean. Otherwise each output is.
    needs_row: ClassVar[bool] = False
    # Its kernel is traced from `measure`, which is elementwise.
    is_traced: ClassVar[bool] = False

    @abstractmethod
    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return each element's part of the loss, and the derivative of their sum by `values`."""

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        """Return each element's part of the loss where there are no sums, as for the mean of several networks."""
        return self.measure(outputs, targets)[0]

    @property
    def takes_gaps(self) -> bool:
        """Whether a target may be missing, as NaN."""
        return not self.needs_row

    def where_present(self, values: Floats, targets: Floats) -> Floats:
        """Losses or derivatives with 0 for each missing target. A loss of whole rows sees to that itself."""
        return values if self.needs_row else np.where(np.isnan(targets), 0.0, values)

    def estimates(self, outputs: Floats) -> Floats:
        """What the outputs say of each target."""
        return outputs

    @property
    def parameters(self) -> tuple[float, ...]:
        """The numbers that its kernel reads."""
        return astuple(self)

    @property
    def constants(self) -> Mapping[str, int | Sequence[float]]:
        """Further defines for its kernel."""
        return {}

    def graphs(self) -> Sequence[Node]:
        """The loss and its derivative as functions of the values and the targets, or none if its kernel is a file's."""
        return trace_formula(self.measure, 2) if self.is_traced else ()

    def target_width(self, outputs: int) -> int:
        """The columns of y. Only a loss that `needs_row` may have others than the outputs."""
        return outputs

    def features(self, outputs: int) -> list[Feature]:
        """What it needs of an engine."""
        if not self.needs_row:
            return []
        if max(outputs, targets := self.target_width(outputs)) > _MOST_ROW_OUTPUTS:
            return [Feature.LARGE_ROW_LOSS]
        return [Feature.ROW_LOSS, *[Feature.EXTRA_TARGETS] * (targets > outputs)]

    def require_suitable(self, outputs: int, activation: Activation) -> None:  # noqa: B027
        """Refuse an output layer that this loss cannot measure."""

    def terms_per_row(self, outputs: int) -> int:
        """How many terms of the mean loss one row is."""
        return 1 if self.needs_row else outputs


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
class CrossEntropy(Loss):
    """Its targets are probabilities. Taken from the sums, it stays exact where the outputs round to 0 or 1."""

    name = "cross_entropy"
    from_sums = True

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        loss: Floats = -targets * np.log(np.maximum(outputs, LEAST_PROBABILITY))
        return loss if self.needs_row else loss - (1 - targets) * np.log(np.maximum(1 - outputs, LEAST_PROBABILITY))

    def features(self, outputs: int) -> list[Feature]:
        return []  # Every engine has a softmax's row whole.


@frozen()
class BinaryCrossEntropy(CrossEntropy):
    """For sigmoid outputs, each of which is a probability of its own."""

    kernel = "binary_cross_entropy"

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        loss = np.maximum(values, 0) - targets * values + np.log1p(np.exp(-np.abs(values)))
        return loss, sigmoid(values) - targets


@frozen()
class CategoricalCrossEntropy(CrossEntropy):
    """For a softmax output, whose row is one distribution."""

    kernel = "categorical_cross_entropy"
    needs_row = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        logarithms = log_softmax(values)
        return -targets * logarithms, np.exp(logarithms) * targets.sum(axis=-1, keepdims=True) - targets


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


@frozen()
class Deviance(Loss):
    """A deviance of Tweedie's family, which is 0 at a perfect fit and whose best prediction is the mean.

    The output layer's sums are the logarithms of the means. So an exp output gives the means, and a linear one their
    logarithms. The variance is taken to grow as the mean to the `power`.
    """

    kernel = "deviance"
    from_sums = True
    _outputs_are_logarithms = False

    @property
    def variance_power(self) -> float:
        """The power of the mean that the variance is proportional to."""
        return self.parameters[0]

    @property
    def takes_zeros(self) -> bool:
        """Whether a target may be 0. None may be less."""
        return self.variance_power < 2

    def outside_range(self, targets: Floats) -> Flags:
        """Which targets it cannot measure. Missing ones are not among them."""
        return targets < 0 if self.takes_zeros else targets <= 0

    @property
    def range_text(self) -> str:
        """What a target must be, for a message."""
        return f"{'0 or more' if self.takes_zeros else 'above 0'}, as the loss {self.name} needs"

    def for_output(self, activation: Activation) -> Self:
        """The same loss, which knows whether the outputs are means or their logarithms."""
        suited = copy(self)
        object.__setattr__(suited, "_outputs_are_logarithms", activation.name == "linear")
        return suited

    def require_suitable(self, outputs: int, activation: Activation) -> None:
        if activation.name not in ("exp", "linear"):
            raise OptionError(
                f"The loss {self.name} needs an exp output, which gives the mean, or a linear one, which gives its "
                f"logarithm. This network's is {activation}."
            )

    @np.errstate(invalid="ignore")
    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        above, below = 2 - self.variance_power, 1 - self.variance_power
        is_zero = targets == 0
        center = np.log(np.where(is_zero, 1.0, targets.astype(np.float64)))
        held = np.clip(values, np.where(is_zero, -np.inf, center - _REACH), np.maximum(center, 0) + _REACH)
        size = np.where(is_zero, 0.0, np.exp(above * center))
        push = np.exp(above * held)
        pull = np.exp(np.where(is_zero, -np.inf, center + below * held))
        derivative = 2 * (push - pull)
        rise = _rise_over(above, held - center, size, push) - _rise_over(below, held - center, size, pull)
        return 2 * rise + derivative * (values - held), derivative

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        if not self._outputs_are_logarithms:
            outputs = np.log(np.maximum(outputs, np.finfo(np.float32).tiny), dtype=np.float64)
        return self.measure(outputs, targets)[0]

    def estimates(self, outputs: Floats) -> Floats:
        """The means."""
        return np.exp(outputs) if self._outputs_are_logarithms else outputs


def _rise_over(k: float, distance: Floats, start: Floats, end: Floats) -> Floats:
    """(end - start) / k, where end is start·exp(k·distance). It neither cancels near the start, nor fails at k = 0."""
    if k == 0:
        return start * distance
    return np.where(end > 2 * start, end - start, start * np.expm1(np.minimum(k * distance, 1))) / k


@frozen()
class Poisson(Deviance):
    """For counts, whose variance is proportional to their mean."""

    name = "poisson"

    @property
    def parameters(self) -> tuple[float, ...]:
        return (1.0,)


@frozen()
class Gamma(Deviance):
    """For positive amounts, whose deviation is proportional to their mean."""

    name = "gamma"

    @property
    def parameters(self) -> tuple[float, ...]:
        return (2.0,)


@frozen()
class Tweedie(Deviance):
    """Tweedie's deviance, for amounts that are often 0 and never less, such as the cost of claims.

    It has a log link: a network with `output="exp"` gives the mean, and one with a linear output its logarithm.

    Parameters
    ----------
    power : float, default 1.5
        The variance is taken to grow as the mean to this power. 1 is the loss "poisson", and 2 is "gamma".

    Raises
    ------
    OptionError
        If `power` is not from 1 to 2.

    Examples
    --------
    >>> net = eg.FlatNetwork([1, 1], output="exp", seed=0)
    >>> data = eg.Dataset(np.zeros((4, 1)), [0.0, 0.0, 0.0, 12.0])
    >>> result = eg.Trainer(net, data, loss=eg.Tweedie(power=1.3), device="numpy").fit(100)
    >>> net.predict([[0.0]]).round(2)
    array([[3.]])
    """

    name = "tweedie"
    power: float = 1.5

    def __post_init__(self) -> None:
        object.__setattr__(self, "power", real_number("power", self.power, at_least=1, at_most=2))


@frozen()
class _Distribution(Loss, ABC):
    """Each target has several outputs, side by side. A row's loss is the mean over its targets."""

    needs_row = True

    @property
    @abstractmethod
    def _outputs_per_target(self) -> int: ...

    @abstractmethod
    def _of_groups(self, groups: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Take rows by targets by their outputs, and return the losses and their derivatives."""

    @property
    def takes_gaps(self) -> bool:
        return True

    def target_width(self, outputs: int) -> int:
        return outputs // self._outputs_per_target

    def require_suitable(self, outputs: int, activation: Activation) -> None:
        if outputs % self._outputs_per_target or activation.name == "softmax":
            raise OptionError(
                f"The loss {self.name} needs {self._outputs_per_target} outputs for each target, with no softmax. "
                f"This network has {outputs} of {activation}."
            )

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        groups = values.reshape(*targets.shape, self._outputs_per_target)
        losses, derivatives = self._of_groups(groups, targets[..., None])
        is_missing = np.isnan(targets[..., None])
        losses = np.where(is_missing, 0.0, losses) / targets.shape[1]
        derivatives = np.where(is_missing, 0.0, derivatives) / targets.shape[1]
        return losses.sum(axis=2), derivatives.reshape(values.shape)


@frozen()
class Gaussian(_Distribution):
    """The negative log-likelihood of a normal distribution, given as its mean and the logarithm of its deviation."""

    name = kernel = "gaussian"
    _outputs_per_target = 2

    def _of_groups(self, groups: Floats, targets: Floats) -> tuple[Floats, Floats]:
        mean, logarithm = np.split(groups, 2, axis=2)
        precision = np.exp(-logarithm)
        z = (mean - targets) * precision
        return logarithm + z * z / 2 + math.log(math.tau) / 2, np.dstack([z * precision, 1 - z * z])

    def estimates(self, outputs: Floats) -> Floats:
        return outputs[:, ::2]


@frozen(init=False)
class Quantile(_Distribution):
    """The pinball loss, averaged over the `levels`. Each target has an output for each, which learns that quantile.

    Parameters
    ----------
    levels : float or iterable of float, default (0.05, 0.5, 0.95)
        Each between 0 and 1. A target's outputs lie side by side, in this order.

    Raises
    ------
    OptionError
        If there is no level, or one is repeated or out of range.

    Examples
    --------
    >>> data = eg.Dataset(np.zeros((101, 1)), np.linspace(0, 1, 101))
    >>> net = eg.FlatNetwork([1, 2], seed=0)
    >>> result = eg.Trainer(net, data, loss=eg.Quantile([0.1, 0.9]), device="numpy").fit(100)
    >>> net.predict([[0.0]]).round(1)
    array([[0.1, 0.9]])
    """

    name = kernel = "quantile"
    levels: tuple[float, ...]

    def __init__(self, levels: float | Iterable[float] = (0.05, 0.5, 0.95)) -> None:
        listed = levels if isinstance(levels, Iterable) and not isinstance(levels, str) else [levels]
        checked = tuple(real_number("A quantile's level", level, above=0, below=1) for level in listed)
        if not 0 < len(checked) == len(set(checked)):
            raise OptionError(f"Quantile needs one level at least, and each only once, not {list(checked)}.")
        object.__setattr__(self, "levels", checked)

    @property
    def _outputs_per_target(self) -> int:
        return len(self.levels)

    @property
    def parameters(self) -> tuple[float, ...]:
        return ()

    @property
    def constants(self) -> Mapping[str, int | Sequence[float]]:
        return {"LEVEL_COUNT": len(self.levels), "LEVELS": self.levels}

    def _of_groups(self, groups: Floats, targets: Floats) -> tuple[Floats, Floats]:
        slopes = ((groups > targets) - np.array(self.levels)) / len(self.levels)
        return slopes * (groups - targets), slopes

    def estimates(self, outputs: Floats) -> Floats:
        """Those of the level nearest to the median."""
        return outputs[:, np.argmin(np.abs(np.array(self.levels) - 0.5)) :: len(self.levels)]


_DEVIANCES: dict[str, type[Deviance]] = {loss.name: loss for loss in (Poisson, Tweedie, Gamma)}
_OF_OUTPUTS: dict[str, type[Loss]] = {
    loss.name: loss for loss in (SquaredError, AbsoluteError, Huber, AtanError, OutputError, Gaussian, Quantile)
}
_CROSS_ENTROPIES: dict[str, type[Loss]] = {"softmax": CategoricalCrossEntropy, "sigmoid": BinaryCrossEntropy}
LOSS_NAMES = (*_OF_OUTPUTS, *_DEVIANCES, "cross_entropy")


def deviance_of(loss: str | Loss | None) -> Deviance | None:
    """Return the deviance that `loss` is or names, for outputs that are means. None for any other loss."""
    if isinstance(loss, str) and loss in _DEVIANCES:
        return _DEVIANCES[loss]()
    return loss.for_output(Activation("exp")) if isinstance(loss, Deviance) else None


def as_loss(loss: str | Loss | None, output: Activation, **settings: Any) -> Loss:
    """Return the loss that `loss` means for a network with this output activation."""
    if isinstance(loss, Loss):
        require_preset(loss, "loss", "Give your own as a plain function of one row's outputs and targets.")
        if isinstance(loss, Deviance):
            return loss.for_output(output)
        if not isinstance(loss, CrossEntropy):
            return loss
        loss = loss.name
    if loss is None:
        loss = "cross_entropy" if output.name == "softmax" else "mse"
    if one_of("loss", loss, LOSS_NAMES) in _OF_OUTPUTS:
        return _OF_OUTPUTS[loss](**settings)
    if loss in _DEVIANCES:
        return _DEVIANCES[loss](**settings).for_output(output)
    if output.name not in _CROSS_ENTROPIES:
        raise OptionError(
            f"cross_entropy needs a softmax or sigmoid output, and this network's is {output.name}. "
            "Change the output activation or the loss."
        )
    return _CROSS_ENTROPIES[output.name]()
