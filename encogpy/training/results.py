"""What `fit` reports, while it runs and at its end."""

from dataclasses import dataclass, field

from encogpy.support.arrays import Floats


@dataclass(frozen=True)
class Progress:
    """What a `Trainer`'s callback gets after each iteration.

    Attributes
    ----------
    iteration : int
        Counts from 1 over the trainer's whole life.
    loss : float
        The training loss, as `iterate` would return it.
    validation_loss : float or None
        The loss on the validation rows after the update, if there are any.
    """

    iteration: int
    loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class EnsembleProgress:
    """What an `EnsembleTrainer`'s callback gets after each iteration.

    Attributes
    ----------
    iteration : int
        Counts from 1 over the trainer's whole life.
    loss : ndarray
        Each network's training loss, or NaN once it has stopped.
    validation_loss : ndarray or None
        Likewise on the validation rows, if there are any.
    """

    iteration: int
    loss: Floats
    validation_loss: Floats | None


@dataclass(frozen=True)
class FitResult:
    """How a call of a trainer's `fit` ended.

    Attributes
    ----------
    loss : float
        The training loss of the weights that the call left in the network.
    validation_loss : float or None
        Their loss on the validation rows, if there were any.
    iterations : int
        How many iterations this call ran.
    reason : str
        "iterations", "target_loss", "patience", "converged", "callback" or, for a member of an ensemble, "diverged".
    history : dict of str to ndarray
        "loss" for each iteration, as `iterate` would return it, and with validation "validation_loss" after each.
    """

    loss: float
    validation_loss: float | None
    iterations: int
    reason: str
    history: dict[str, Floats] = field(repr=False)
