"""Losses for outputs that describe a target's distribution."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number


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
