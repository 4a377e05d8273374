"""What `fit` reports, while it runs and at its end."""

from dataclasses import dataclass, field

from encogpy.support.arrays import Floats


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each iteration. `iteration` counts from 1 over the trainer's whole life."""

    iteration: int
    loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class EnsembleProgress:
    """What an `EnsembleTrainer`'s callback gets. The losses have an entry for each member, NaN once it has stopped."""

    iteration: int
    loss: Floats
    validation_loss: Floats | None


@dataclass(frozen=True)
class FitResult:
    """How a call of `fit` ended. Both losses are those of the weights that it left in the network.

    `reason` is "iterations", "target_loss", "patience", "converged", "callback" or, for a member of an
    ensemble, "diverged". `history` has an array for "loss", as `iterate` would return it, and with
    validation one for "validation_loss", measured after each update.
    """

    loss: float
    validation_loss: float | None
    iterations: int
    reason: str
    history: dict[str, Floats] = field(repr=False)
