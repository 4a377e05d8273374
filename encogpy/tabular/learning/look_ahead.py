"""The host's share of a portfolio, done in another thread while a GPU trains the next recipe."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Recipe
from encogpy.training.prediction import device_for


class LookAhead:
    """A thread that fills a fit's caches. Whatever it has not reached, or fails at, the fit computes itself."""

    def __init__(self, rows: TrainingSet, recipes: Sequence[Recipe]) -> None:
        self._rows, self._recipes = rows, list(recipes)
        self._helper = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._helper.shutdown(cancel_futures=True)

    def go_on_from(self, outcome: Outcome) -> None:
        """Fit the encoders of the recipe after the next, and compute the outputs that will weigh this one."""
        if (after_next := self._recipes.index(outcome.recipe) + 2) < len(self._recipes):
            self._helper.submit(self._rows.fit_embedding, self._recipes[after_next].encoders)
        for fold, net in enumerate(outcome.nets if outcome.is_sound else ()):
            # A job that is large enough for the device would hold up the training there.
            if device_for(net, len(outcome.judging_rows(fold)), "auto", "auto") == "numpy":
                self._helper.submit(outcome.judging_outputs, fold)
