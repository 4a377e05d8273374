"""A trained recipe: its network for each fold, and what those say of their held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.nn.dataset import Dataset
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats, Integers
from encogpy.support.rounding import ceil_div
from encogpy.tabular.learning.folds import Folds
from encogpy.tabular.learning.recipe import Recipe
from encogpy.training.results import FitResult

# A recipe is weighed by about this many outputs over all its folds, and by this many rows at least.
_JUDGING_OUTPUTS = 400_000
_LEAST_JUDGING_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Outcome:
    """A trained recipe. Each list and array has an entry for each fold.

    Parameters
    ----------
    recipe : Recipe
        What was trained.
    data : Dataset
        All the rows, held-out ones included.
    folds : Folds
        Those of each network.
    nets : list of FlatNetwork
        One that training never improved has given way to the baseline: its first weights are a random function.
    losses : ndarray
        On the stopping rows. It is infinite for a network that diverged.
    iterations : ndarray
        The iteration whose weights each network kept.
    l2 : ndarray
        The recipe's penalty, or the one that Bayesian regularisation found.
    results : list of FitResult
        Empty if the recipe ended before an interruption, or if all its networks diverged.
    failure : DivergenceError or None
        What the trainer said, if they all diverged.
    predict : callable
        Gives a network's outputs for encoded inputs.
    """

    recipe: Recipe
    data: Dataset
    folds: Folds
    nets: list[FlatNetwork]
    losses: Floats
    iterations: Integers
    l2: Floats
    results: list[FitResult]
    failure: DivergenceError | None
    predict: Callable[[FlatNetwork, Floats], Floats]
    _outputs: dict[tuple[int, bytes], Floats] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_sound(self) -> bool:
        """Whether none of its networks diverged."""
        return bool(np.isfinite(self.losses).all())

    def held_out_outputs(self, fold: int) -> Floats:
        """Return a fold's outputs for the rows that score it, in encoded units."""
        return self._outputs_for(fold, np.flatnonzero(self.folds.scored[fold]))

    def judging_rows(self, fold: int) -> Integers:
        """Return the rows by which a fold weighs the recipes: its stopping rows, or a sample of very many."""
        rows = np.flatnonzero(self.folds.stopping[fold])
        most = max(_LEAST_JUDGING_ROWS, _JUDGING_OUTPUTS // self.nets[0].sizes[-1])
        return rows[:: max(1, ceil_div(len(rows) * len(self.folds), most))]

    def judging_outputs(self, fold: int) -> Floats:
        """Return a fold's outputs for its `judging_rows`, in encoded units."""
        return self._outputs_for(fold, self.judging_rows(fold))

    def _outputs_for(self, fold: int, rows: Integers) -> Floats:
        """They are computed once. The rows that judge are usually those that score."""
        if (key := (fold, rows.tobytes())) not in self._outputs:
            self._outputs[key] = self.predict(self.nets[fold], self.data.x[rows])
        return self._outputs[key]

    def join(self, rest: "Outcome", folds: Folds) -> "Outcome":
        """Return the outcome for all the `folds`, given that of the same recipe for the `rest` of them."""
        return replace(
            self,
            folds=folds,
            nets=self.nets + rest.nets,
            losses=np.append(self.losses, rest.losses),
            iterations=np.append(self.iterations, rest.iterations),
            l2=np.append(self.l2, rest.l2),
            results=self.results + rest.results if self.results and rest.results else [],
        )
