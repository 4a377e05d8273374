"""A recipe: a network, its encoders, a method and a way to stop. It is plain data, which the runner trains."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from encogpy.methods.rules import Method, RateRule
from encogpy.nn.activations import Activation
from encogpy.nn.losses.loss import Loss

# Further training has no schedule, and goes on at this proportion of a scheduled learning rate.
_LATER_RATE = 0.1
# Its patience if the recipe has none: in epochs of mini-batches, and in steps on all the rows.
_LATER_EPOCHS, _LATER_STEPS = 10, 20


class Start(Enum):
    """How a network's first weights are drawn."""

    # As `FlatNetwork` draws them.
    USUAL = auto()
    # Smaller than He's, and blind to the piecewise-linear encoding, so that the network starts as a smooth function.
    SMOOTH = auto()
    # The same, with an output layer that gives the baseline. A short run then has no random start to undo.
    BASELINE = auto()
    # With an output layer of zeros.
    ZERO_OUTPUT = auto()


class Keep(Enum):
    """Which iteration's weights a network ends with."""

    # The one with the least loss on the network's stopping rows.
    BEST = auto()
    # The one at which the other folds' networks did best. A network's held-out rows can then still score it.
    BEST_OF_OTHERS = auto()
    # The last. The network's held-out loss is then its squared error.
    LAST = auto()


@dataclass(frozen=True)
class Encoders:
    """What a network's inputs pass through, beside robust scaling, flags for missing values and a learned gate.

    Parameters
    ----------
    ramps : int
        The most pieces in each numeric column's piecewise-linear encoding.
    waves : int
        The cosines in each numeric column's periodic embedding.
    frequency : float
        The deviation of their first frequencies.
    """

    ramps: int = 0
    waves: int = 0
    frequency: float = 1.0


@dataclass(frozen=True)
class Training:
    """A recipe's method, and the other keywords of a trainer that decide the weights."""

    method: Method
    loss: str | Loss | None = None
    batch_size: int | None = None
    l1: float = 0.0
    l2: float = 0.0
    dropout: float = 0.0
    shuffle: bool = True
    precision: str = "float32"


@dataclass(frozen=True)
class Stop:
    """When a recipe's training ends, and which weights it keeps.

    Parameters
    ----------
    iterations : int
        The most iterations.
    keep : Keep
        Which iteration's weights each network ends with.
    patience, target_loss : optional
        As `Trainer.fit` takes them.
    expected_iterations : int, optional
        About how many there will be, if the run usually stops early. It decides whether compiling will pay.
    """

    iterations: int
    keep: Keep
    patience: int | None = None
    target_loss: float | None = None
    expected_iterations: int | None = None


@dataclass(frozen=True)
class Recipe:
    """All that decides a network, apart from its rows and the seed.

    Parameters
    ----------
    name : str
        What the report calls it. Restarts of a recipe share its name.
    hidden, activation
        The hidden layers, as `fit` takes them. The table decides the inputs and the outputs.
    encoders : Encoders or None
        None gives a plain network.
    training : Training
        The method and its options.
    stop : Stop
        The way to stop.
    start : Start
        How the first weights are drawn.
    stream : tuple of int
        With the seed, it names the random numbers of the first weights. Recipes that share both start alike.
    follows : tuple of str
        The names of cheaper recipes of its kind. It is trained only if those earn weight in the mixture.
    """

    name: str
    hidden: tuple[int, ...]
    activation: str | Activation | Iterable[str | Activation]
    encoders: Encoders | None
    training: Training
    stop: Stop
    start: Start = Start.USUAL
    stream: tuple[int, ...] = ()
    follows: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({'-'.join(map(str, self.hidden)) or 'no hidden layer'})"

    def further_options(self) -> dict[str, Any]:
        """Return the keywords of a trainer, and the patience, that suit further training of the finished networks."""
        training, method = self.training, self.training.method
        if isinstance(method, RateRule) and method.schedule:
            method = replace(method, learning_rate=_LATER_RATE * method.learning_rate, schedule=None)
        return {
            "method": method,
            "loss": training.loss,
            "batch_size": training.batch_size,
            "l1": training.l1,
            "l2": 0.0 if getattr(method, "bayesian", False) else training.l2,
            "dropout": training.dropout,
            "patience": self.stop.patience or (_LATER_EPOCHS if training.batch_size else _LATER_STEPS),
        }
