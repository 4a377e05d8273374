"""Rules that choose among trained recipes, or mix them.

A rule is asked once for the model, and again for each panel that is scored in the model's place. It may look only at
the held-out losses and outputs of a panel's judges. The scores are then honest, whatever the rule is.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.support.arrays import Floats
from encogpy.tabular.learning.folds import Panel
from encogpy.tabular.learning.mixing import find_weights
from encogpy.tabular.learning.outcome import Outcome


class Pick(NamedTuple):
    """One fold's network of a recipe, and its weight. The weights of a fold's picks add up to 1."""

    outcome: Outcome
    fold: int
    weight: float = 1.0


# The picks for a panel's folds, with the leading recipe's first. A fold whose every network diverged may have none.
Rule: TypeAlias = Callable[[Sequence[Outcome], Panel], list[Pick]]


def pick_mixture(outcomes: Sequence[Outcome], panel: Panel) -> list[Pick]:
    """Pick the recipes that do best together, with their weights. A model of one fold is one network, and so unmixed.

    Parameters
    ----------
    outcomes : sequence of Outcome
        The trained recipes. One with any network that diverged is passed over.
    panel : Panel
        The folds to pick for, and those that judge.

    Raises
    ------
    DivergenceError
        If every recipe is passed over.
    """
    sound = _sound_ones(outcomes)
    if len(sound[0].folds) == 1:
        return pick_least_loss(sound, panel)
    return _weighted_picks(sound, find_weights(sound, panel.judges), panel)


def pick_as_before(weights: Mapping[str, float], outcomes: Sequence[Outcome], panel: Panel) -> list[Pick]:
    """Pick each recipe with the weight that its name had in an earlier mixture."""
    sound = _sound_ones(outcomes)
    return _weighted_picks(sound, np.array([weights[outcome.recipe.name] for outcome in sound]), panel)


def pick_least_loss(outcomes: Sequence[Outcome], panel: Panel) -> list[Pick]:
    """Pick the one recipe with the least held-out loss."""
    winner = min(_sound_ones(outcomes), key=lambda outcome: outcome.losses[panel.judges].sum())
    return _weighted_picks([winner], np.ones(1), panel)


def weights_by_name(picks: Sequence[Pick]) -> dict[str, float]:
    """Return each picked recipe's proportion of the model, the leading one first."""
    weights: dict[str, float] = defaultdict(float)
    for pick in picks:
        weights[pick.outcome.recipe.name] += pick.weight
    total = sum(weights.values())
    return {name: weight / total for name, weight in weights.items()}


def _sound_ones(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """The recipes of which no network diverged."""
    if sound := [outcome for outcome in outcomes if outcome.is_sound]:
        return sound
    raise DivergenceError("No recipe has a finite loss on its held-out rows. Look for extreme values in them.")


def _weighted_picks(outcomes: Sequence[Outcome], weights: Floats, panel: Panel) -> list[Pick]:
    """The panel's networks of each recipe that has a weight, the heaviest first."""
    return [
        Pick(outcomes[place], fold, float(weights[place] / weights.sum()))
        for place in np.argsort(-weights, kind="stable").tolist()
        if weights[place]
        for fold in panel.folds.tolist()
    ]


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
