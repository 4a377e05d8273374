"""The efforts of `fit`. Each is a list of recipes, a plan of folds, and a rule that chooses or mixes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from encogpy.errors import OptionError
from encogpy.support.spelling import option
from encogpy.tabular.learning import commentary, marquardt, portfolio
from encogpy.tabular.learning.commentary import Say, say_nothing
from encogpy.tabular.learning.folds import Plan, plan_cross_judging, plan_scoring_networks
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.recipe import Recipe
from encogpy.tabular.learning.rules import Rule, pick_best_starts, pick_least_loss
from encogpy.tabular.learning.runner import Outcome, Runner
from encogpy.tabular.learning.table_recipes import number_streams, plain_recipes, portfolio_recipes
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.problem import Problem


@dataclass(frozen=True)
class Effort:
    """What `fit` trains on a table, and what it keeps.

    Parameters
    ----------
    recipes : callable
        Gives the recipes for a problem.
    plan : callable
        Gives the folds that all of them train on, and the panels that choose.
    rule : Rule
        Picks the networks for a panel.
    in_one_launch : bool
        Whether the recipes are so alike that they train together. Otherwise they take turns.
    tries_marquardt : bool
        Whether Levenberg-Marquardt may take the place of what the rule has picked.
    """

    recipes: Callable[[Problem], list[Recipe]]
    plan: Callable[[Problem], Plan]
    rule: Rule
    in_one_launch: bool = False
    tries_marquardt: bool = False

    def train(self, problem: Problem, runner: Runner, say: Say = say_nothing) -> Trained:
        """Train the recipes on a problem, and pick the networks of its model.

        Parameters
        ----------
        problem : Problem
            The table, split and encoded.
        runner : Runner
            Where the work runs, and how it is kept.
        say : callable
            Gets each line of the report.

        Raises
        ------
        OptionError
            If the settings do not suit the recipes.
        DivergenceError
            If no recipe has a finite held-out loss.
        """
        plan = self.plan(problem)
        outcomes = self._run(self.recipes(problem), problem, plan, runner, say)
        trained = Trained.by_rule(self.rule, outcomes, problem, plan, partial(self._train_again, runner.quietly()))
        if self.tries_marquardt:
            trained = marquardt.challenge(trained, plan, say)
        say(commentary.describe_kept(trained) if self.in_one_launch else commentary.describe_winner(trained))
        return trained

    def _train_again(self, runner: Runner, problem: Problem, names: Collection[str]) -> Trained:
        """Train only the named recipes, which an earlier problem has chosen."""
        plan = self.plan(problem)
        recipes = [recipe for recipe in self.recipes(problem) if recipe.name in names]
        outcomes = self._run(number_streams(recipes), problem, plan, runner, say_nothing)
        return Trained.by_rule(self.rule, outcomes, problem, plan, partial(self._train_again, runner))

    def _run(self, recipes: list[Recipe], problem: Problem, plan: Plan, runner: Runner, say: Say) -> list[Outcome]:
        rows = TrainingSet.of(problem)
        if self.in_one_launch:
            describe = partial(commentary.describe_launch, recipes[0], len(plan.model.folds))
            return runner.train(recipes, rows, plan.folds, announce=lambda trainer: say(describe(trainer)))

        if runner.journal and runner.journal.checkpoints.further_iterations is not None:
            effort = option("effort", problem.settings.effort)
            raise OptionError(f"A fit at {effort} has its iterations planned. Leave {option('iterations')} out.")
        say(commentary.describe_turns(recipes, len(plan.folds)))
        outcomes = []
        for recipe in recipes:
            outcomes += runner.train([recipe], rows, plan.folds)
            say(commentary.describe_outcome(outcomes[-1]))
        return outcomes


EFFORTS = {
    "quick": Effort(plain_recipes, plan_scoring_networks, pick_best_starts, in_one_launch=True),
    "good": Effort(
        partial(portfolio_recipes, portfolio.GOOD), plan_cross_judging, pick_least_loss, tries_marquardt=True
    ),
    "best": Effort(
        partial(portfolio_recipes, portfolio.BEST),
        plan_cross_judging,
        partial(pick_least_loss, most=4),
        tries_marquardt=True,
    ),
}
