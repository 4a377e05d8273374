"""What an effort has made of a table: the networks of its model, and their held-out outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from encogpy.errors import DivergenceError, warn
from encogpy.nn.ensemble import Ensemble, Model
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.folds import Plan
from encogpy.tabular.learning.networks import is_baseline
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Keep
from encogpy.tabular.learning.rules import Pick, Rule, weights_by_name
from encogpy.tabular.problem import Problem
from encogpy.training.results import FitResult


@dataclass(frozen=True)
class Trained:
    """The networks that a rule has picked for a problem.

    Parameters
    ----------
    problem : Problem
        What they learnt. Levenberg-Marquardt encodes the inputs in its own way.
    nets : list of FlatNetwork
        The model's members.
    picks : list of Pick
        Where each of them comes from, and its weight.
    scored : list of Pick
        The networks that are scored in the model's place.
    again : callable
        Trains the picked recipes on another problem.
    output_shifts : ndarray, optional
        What the `nets` have had added to their output biases since they were picked.
    """

    problem: Problem
    nets: list[FlatNetwork]
    picks: list[Pick]
    scored: list[Pick]
    again: Callable[[Problem], "Trained"]
    output_shifts: Floats | None = None

    @classmethod
    def by_rule(
        cls,
        rule: Rule,
        outcomes: Sequence[Outcome],
        problem: Problem,
        plan: Plan,
        again: Callable[[Problem, dict[str, float]], "Trained"],
    ) -> Self:
        """Let a rule pick for each panel of a plan. `again` gets a problem and the picked recipes' weights by name.

        Raises
        ------
        DivergenceError
            If no network is left for the model, or none to score it.
        """
        picks = rule(outcomes, plan.model)
        scored = [pick for panel in plan.scoring for pick in rule(outcomes, panel)]
        if not (picks and scored):
            raise outcomes[0].failure or DivergenceError(
                "No network has a finite loss on its held-out rows. Look for extreme values in them."
            )
        nets = [pick.outcome.nets[pick.fold] for pick in picks]
        return cls(problem, nets, picks, scored, lambda other: again(other, weights_by_name(picks)))

    @property
    def results(self) -> list[FitResult]:
        """How the training of the leading recipe's members ended. Empty if that was before an interruption."""
        leading = (self.picks[member] for member in self._group_members()[0])
        return [pick.outcome.results[pick.fold] for pick in leading if pick.outcome.results]

    @property
    def fits_closely(self) -> bool:
        """Whether the members were trained to the end, as Levenberg-Marquardt's are, and not stopped by other rows."""
        return self.picks[0].outcome.recipe.stop.keep is Keep.LAST

    def assemble_networks(self) -> Model:
        """Return the members as a mixture of their recipes, as an ensemble of one recipe, or as the only network."""
        if self.problem.given.ensemble == 1:
            return self.nets[0]
        parts = self._group_members()
        if len(parts) == 1:
            return Ensemble(self.nets)
        ensembles = [Ensemble(self.nets[member] for member in part) for part in parts]
        return Mixture(ensembles, [sum(self.picks[member].weight for member in part) for part in parts])

    def further_options(self) -> dict[str, Any]:
        """Return the keywords that suit further training. Those of a mixture are listed by its "parts"."""
        each = [self.picks[part[0]].outcome.recipe.further_options() for part in self._group_members()]
        return each[0] if len(each) == 1 else {"parts": each}

    def recipe_names(self) -> tuple[str, ...]:
        """Return the name of each part's recipe."""
        return tuple(self.picks[part[0]].outcome.recipe.name for part in self._group_members())

    def _group_members(self) -> list[list[int]]:
        """The members of each part of the model: those of one recipe that weigh the same."""
        parts: dict[tuple[str, float], list[int]] = {}
        for member, pick in enumerate(self.picks):
            parts.setdefault((pick.outcome.recipe.name, pick.weight), []).append(member)
        return list(parts.values())

    def held_out_outputs(self) -> tuple[Floats, Integers]:
        """Return the scored networks' outputs in encoded units, and the problem's rows that they are for."""
        count = len(self.problem.data)
        sums, weights = np.zeros((count, self.nets[0].sizes[-1])), np.zeros(count)
        for outcome, fold, weight in self.scored:
            rows = outcome.folds.scored[fold]
            sums[rows] += weight * outcome.held_out_outputs(fold)
            weights[rows] += weight
        scored = np.flatnonzero(weights)
        outputs, shifts = sums[scored] / weights[scored, None], self.output_shifts
        if shifts is not None:
            outputs = outputs * np.exp(shifts) if self.problem.encoding.has_log_link else outputs + shifts
        return outputs, scored

    def warn_of_baselines(self) -> None:
        """Warn if half of the members, or more, ignore the inputs."""
        constant = sum(map(is_baseline, self.nets))
        members = len(self.nets)
        if 2 * constant >= members:
            whose = "The model predicts" if constant == members else f"{constant} of {members} networks predict"
            warn(
                f"{whose} the same for every row, because training never lowered the loss on held-out rows. "
                "The inputs may say nothing of the target, the held-out rows may follow another rule than the others, "
                "or the iterations may be too few."
            )
