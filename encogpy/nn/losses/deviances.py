"""Losses for counts and amounts, with a log link."""

from copy import copy
from typing import Self

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.losses.loss import Loss
from encogpy.support.arrays import Flags, Floats
from encogpy.support.attributes import frozen
from encogpy.support.checks import real_number

# How far the logarithm of a mean may lie from its target's before a deviance goes on as a line.
_REACH = 20.0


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
