"""Rules that choose among trained recipes, or mix them.

A rule is asked once for the model, and again for each panel that is scored in the model's place. It may look only at
the held-out losses and outputs of a panel's judges. The scores are then honest, whatever the rule is.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.tabular.learning.folds import Panel
from encogpy.tabular.learning.runner import Outcome

# How many times the winner's loss a recipe may have, and still be mixed with it.
_MOST_LOSS_RATIO = 2.0


class Pick(NamedTuple):
    """One fold's network of a recipe, and its weight. The weights of a fold's picks add up to 1."""

    outcome: Outcome
    fold: int
    weight: float = 1.0


# The picks for a panel's folds, with the leading recipe's first. A fold whose every network diverged may have none.
Rule: TypeAlias = Callable[[Sequence[Outcome], Panel], list[Pick]]


def pick_least_loss(outcomes: Sequence[Outcome], panel: Panel, *, most: int = 1) -> list[Pick]:
    """Pick the recipe with the least held-out loss, and with equal weights the close runners-up of its activations.

    Parameters
    ----------
    outcomes : sequence of Outcome
        The trained recipes. One with any network that diverged is passed over.
    panel : Panel
        The folds to pick for, and those that judge.
    most : int
        The most recipes to pick. A model of one fold is a single network, and so gets one.

    Raises
    ------
    DivergenceError
        If every recipe is passed over.
    """
    sound = [outcome for outcome in outcomes if np.isfinite(outcome.losses.sum())]
    if not sound:
        raise DivergenceError("No recipe has a finite loss on its held-out rows. Look for extreme values in them.")
    losses = {outcome: outcome.losses[panel.judges].sum() for outcome in sound}
    winner, *others = sorted(sound, key=losses.__getitem__)
    runners_up = (
        outcome
        for outcome in others
        if losses[outcome] <= _MOST_LOSS_RATIO * losses[winner]
        and outcome.nets[0].activations == winner.nets[0].activations
    )
    kept = [winner, *islice(runners_up, most - 1 if len(winner.folds) > 1 else 0)]
    return [Pick(outcome, fold, 1 / len(kept)) for outcome in kept for fold in panel.folds.tolist()]


def pick_best_starts(outcomes: Sequence[Outcome], panel: Panel) -> list[Pick]:
    """Pick each fold's best start, of the recipe that then does best over all of them.

    Parameters
    ----------
    outcomes : sequence of Outcome
        The trained recipes. Those of one name are restarts.
    panel : Panel
        The folds to pick for. Each must be one of its judges.
    """

    def loss_of(pick: Pick) -> float:
        return float(pick.outcome.losses[pick.fold])

    def pick_starts(name: str) -> list[Pick]:
        starts = [outcome for outcome in outcomes if outcome.recipe.name == name]
        best = (min((Pick(start, fold) for start in starts), key=loss_of) for fold in panel.folds.tolist())
        return [pick for pick in best if np.isfinite(loss_of(pick))]

    names = dict.fromkeys(outcome.recipe.name for outcome in outcomes)
    return min(map(pick_starts, names), key=lambda picks: (-len(picks), sum(map(loss_of, picks))))
