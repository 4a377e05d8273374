"""What `fit` reports, while it runs and at its end."""

from dataclasses import dataclass, field

from encogpy.model.arrays import Floats


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each iteration. `iteration` counts from 1 over the trainer's whole life."""

    iteration: int
    loss: float
    validation_loss: float | None


@dataclass(frozen=True)
class FitResult:
    """How a call of `fit` ended. Both losses are those of the weights that it left in the network.

    `reason` is "iterations", "target_loss", "patience" or "callback". `history` has an array for
    "loss", met before each update, and with validation one for "validation_loss", measured after it.
    """

    loss: float
    validation_loss: float | None
    iterations: int
    reason: str
    history: dict[str, Floats] = field(repr=False)
