"""Losses. Each has a twin in cl/nn/losses.cl, named by its `kernel`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import ClassVar

import numpy as np

from encogpy.errors import OptionError
from encogpy.model.activations import Activation
from encogpy.model.features import Feature
from encogpy.model.twins.formulas import log_softmax, sigmoid
from encogpy.support.arrays import Floats
from encogpy.support.checks import one_of, real_number

# A probability that has rounded to 0 counts as this.
LEAST_PROBABILITY = float(np.finfo(np.float64).eps)
# A kernel holds a whole row's outputs, targets and derivatives in private memory.
_MOST_ROW_OUTPUTS = 1024


@dataclass(frozen=True)
class Loss(ABC):
    name: ClassVar[str]
    kernel: ClassVar[str]
    # It takes the output layer's sums, not its outputs.
    from_sums: ClassVar[bool] = False
    # It takes whole rows, and a row is one term of the mean. Otherwise each output is.
    needs_row: ClassVar[bool] = False

    @abstractmethod
    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Return each element's share of the loss, and the derivative of their sum by `values`."""

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        """Return each element's share of the loss where there are no sums, as for the mean of several networks."""
        return self.measure(outputs, targets)[0]

    @property
    def parameters(self) -> tuple[float, ...]:
        return astuple(self)

    @property
    def constants(self) -> Mapping[str, int | Sequence[float]]:
        """Further defines for its kernel."""
        return {}

    def target_width(self, outputs: int) -> int:
        """The columns of y. Only a loss that `needs_row` may have others than the outputs."""
        return outputs

    def features(self, outputs: int) -> list[Feature]:
        """What it needs of an engine."""
        if not self.needs_row and self.target_width(outputs) == outputs:
            return []
        fits = self.needs_row and self.target_width(outputs) <= outputs <= _MOST_ROW_OUTPUTS
        return [Feature.ROW_LOSS if fits else Feature.LARGE_ROW_LOSS]

    def require_suitable(self, outputs: int, activation: Activation) -> None:  # noqa: B027
        """Refuse an output layer that this loss cannot measure."""

    def terms_per_row(self, outputs: int) -> int:
        return 1 if self.needs_row else outputs


@dataclass(frozen=True)
class SquaredError(Loss):
    name = kernel = "mse"

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return error * error, 2 * error


@dataclass(frozen=True)
class OutputError(SquaredError):
    """Encog's `output` error function: mse, with the flat-spot term on the output layer too."""

    name = "output"


@dataclass(frozen=True)
class AtanError(Loss):
    """The loss whose derivative is Encog's `atan` error function, scaled to equal mse for small errors."""

    name = "atan"
    kernel = "arctangent"  # Some drivers define atan as a macro.

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return 2 * error * np.arctan(error) - np.log1p(error * error), 2 * np.arctan(error)


@dataclass(frozen=True)
class AbsoluteError(Loss):
    name = kernel = "l1"

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        return np.abs(error), np.sign(error)


@dataclass(frozen=True)
class Huber(Loss):
    """Huber's loss: e²/2 for an error e within `delta`, and delta·(abs(e) - delta/2) beyond it."""

    name = kernel = "huber"
    delta: float = 1.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "delta", real_number("delta", self.delta, above=0))

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        error = values - targets
        derivative = np.clip(error, -self.delta, self.delta)
        return derivative * (error - 0.5 * derivative), derivative


@dataclass(frozen=True)
class CrossEntropy(Loss):
    """Its targets are probabilities. Taken from the sums, it stays exact where the outputs round to 0 or 1."""

    name = "cross_entropy"
    from_sums = True

    def of_outputs(self, outputs: Floats, targets: Floats) -> Floats:
        loss: Floats = -targets * np.log(np.maximum(outputs, LEAST_PROBABILITY))
        return loss if self.needs_row else loss - (1 - targets) * np.log(np.maximum(1 - outputs, LEAST_PROBABILITY))

    def features(self, outputs: int) -> list[Feature]:
        return []  # Every engine has a softmax's row whole.


@dataclass(frozen=True)
class BinaryCrossEntropy(CrossEntropy):
    kernel = "binary_cross_entropy"

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        loss = np.maximum(values, 0) - targets * values + np.log1p(np.exp(-np.abs(values)))
        return loss, sigmoid(values) - targets


@dataclass(frozen=True)
class CategoricalCrossEntropy(CrossEntropy):
    kernel = "categorical_cross_entropy"
    needs_row = True

    def measure(self, values: Floats, targets: Floats) -> tuple[Floats, Floats]:
        logarithms = log_softmax(values)
        return -targets * logarithms, np.exp(logarithms) * targets.sum(axis=-1, keepdims=True) - targets


_OF_OUTPUTS: dict[str, type[Loss]] = {
    loss.name: loss for loss in (SquaredError, AbsoluteError, Huber, AtanError, OutputError)
}
_CROSS_ENTROPIES: dict[str, type[Loss]] = {"softmax": CategoricalCrossEntropy, "sigmoid": BinaryCrossEntropy}
LOSS_NAMES = (*_OF_OUTPUTS, "cross_entropy")


def as_loss(loss: str | Loss | None, output: Activation, **settings: float) -> Loss:
    """Return the loss that `loss` means for a network with this output activation."""
    if isinstance(loss, Loss):
        if not isinstance(loss, CrossEntropy):
            return loss
        loss = loss.name
    if loss is None:
        loss = "cross_entropy" if output.name == "softmax" else "mse"
    if one_of("loss", loss, LOSS_NAMES) in _OF_OUTPUTS:
        return _OF_OUTPUTS[loss](**settings)
    if output.name not in _CROSS_ENTROPIES:
        raise OptionError(
            f"cross_entropy needs a softmax or sigmoid output, and this network's is {output.name}. "
            "Change the output activation or the loss."
        )
    return _CROSS_ENTROPIES[output.name]()
