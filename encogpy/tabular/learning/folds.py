"""Which rows each network of a recipe is kept from, which stop it, and which score it.

One rule holds throughout: rows that score a network choose neither its iteration nor its recipe.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Integers
from encogpy.tabular.problem import Problem
from encogpy.tabular.splits import half_of


class Panel(NamedTuple):
    """One choice among recipes: networks are taken from the `folds`, by the held-out losses of the `judges`."""

    folds: Integers
    judges: Integers


@dataclass(frozen=True)
class Folds:
    """The rows of each network of a recipe. Every array is folds by rows.

    Parameters
    ----------
    held_out : array of bool
        The rows that a network does not train on.
    stopping : array of bool
        Those of them that give its held-out loss.
    scored : array of bool
        Those of them that its held-out outputs are for.
    first : int
        The number of the first fold, if these are a part of a larger plan.
    """

    held_out: Flags
    stopping: Flags
    scored: Flags
    first: int = 0

    def __len__(self) -> int:
        return len(self.held_out)

    def take(self, start: int, stop: int) -> "Folds":
        """Return a range of the folds, whose networks start from the same weights as in the whole plan."""
        part = slice(start, stop)
        return Folds(self.held_out[part], self.stopping[part], self.scored[part], self.first + start)


class Plan(NamedTuple):
    """The folds of a table, the panel that makes the model, and those whose choices are scored in its place."""

    folds: Folds
    model: Panel
    scoring: list[Panel]


def can_stop_by_others(problem: Problem) -> bool:
    """Return whether the other folds can choose each network's iteration.

    They cannot if all hold out the same rows, or if a network may stop early and so drop out of the others' choice.
    """
    stops_early = problem.settings.patience is not None or problem.settings.target_loss is not None
    return not (problem.split.held_out.all(axis=0).any() or stops_early)


def plan_cross_judging(problem: Problem) -> Plan:
    """Plan one network for each member of the model. Each is scored too, as the other folds would have chosen it.

    If the others cannot choose its iteration, a network stops by half of its held-out rows and is scored on the rest.
    """
    held_out = stopping = scored = problem.split.held_out
    if not can_stop_by_others(problem):
        stopping = np.array([half_of(rows, problem.strata, problem.groups) for rows in held_out])
        stopping[1::2] = held_out[1::2] & ~stopping[1::2]
        scored = held_out & ~stopping
        is_too_small = ~(stopping.any(axis=1) & scored.any(axis=1))
        stopping[is_too_small] = scored[is_too_small] = held_out[is_too_small]
    if problem.split.unscored is not None:
        scored = scored & ~problem.split.unscored

    everyone = np.arange(len(held_out))
    scoring = []
    for fold in everyone[: problem.settings.folds]:
        unrelated = np.flatnonzero(~(stopping & scored[fold]).any(axis=1))
        scoring.append(Panel(np.array([fold]), unrelated if len(unrelated) else everyone))
    return Plan(Folds(held_out, stopping, scored), Panel(everyone, everyone), scoring)


def plan_scoring_networks(problem: Problem) -> Plan:
    """Plan members that each stop by all their held-out rows, and further networks that exist only to be scored.

    Large folds do not flatter, so their members are scored themselves.
    """
    held_out, extra = problem.split.held_out, problem.scoring_folds
    folds = Folds(
        held_out=np.vstack([held_out, extra.stopping | extra.scored]),
        stopping=np.vstack([held_out, extra.stopping]),
        scored=np.vstack([held_out, extra.scored]),
    )
    members = np.arange(len(held_out))
    model = Panel(members, members)
    if len(folds) == len(members):
        return Plan(folds, model, [model])
    # The networks of one half choose without those of the other, whose stopping rows they are scored on.
    halves = (np.arange(len(members) + half, len(folds), 2) for half in (0, 1))
    return Plan(folds, model, [Panel(half, half) for half in halves])
