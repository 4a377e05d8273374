"""The built-in losses by name."""

from typing import Any

from encogpy.errors import OptionError
from encogpy.nn.activations import Activation
from encogpy.nn.losses.cross_entropy import BinaryCrossEntropy, CategoricalCrossEntropy, CrossEntropy
from encogpy.nn.losses.deviances import Deviance, Gamma, Poisson, Tweedie
from encogpy.nn.losses.distributions import Gaussian, Quantile
from encogpy.nn.losses.elementwise import AbsoluteError, AtanError, Huber, OutputError, SquaredError
from encogpy.nn.losses.loss import Loss
from encogpy.support.checks import one_of
from encogpy.support.subclasses import require_preset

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
