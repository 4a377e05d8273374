"""The efforts of `fit`. Each is a list of recipes, a plan of folds, and a rule that chooses or mixes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

from encogpy.errors import OptionError
from encogpy.support.spelling import option
from encogpy.tabular.learning import commentary, marquardt, portfolio
from encogpy.tabular.learning.commentary import Say, say_nothing
from encogpy.tabular.learning.folds import Plan, plan_cross_judging, plan_scoring_networks
from encogpy.tabular.learning.look_ahead import LookAhead
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.outcome import Outcome
from encogpy.tabular.learning.recipe import Recipe
from encogpy.tabular.learning.rules import Rule, pick_as_before, pick_best_starts, pick_mixture, weights_by_name
from encogpy.tabular.learning.runner import Runner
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
    lean_recipes : callable
        Gives those that take the recipes' place on NumPy, if there are any.
    weight_to_follow : float
        A costly recipe is trained only if the cheap ones that it follows have more than this weight between them.
    in_one_launch : bool
        Whether the recipes are so alike that they train together. Otherwise they take turns.
    tries_marquardt : bool
        Whether Levenberg-Marquardt may take the place of what the rule has picked.
    """

    recipes: Callable[[Problem], list[Recipe]]
    plan: Callable[[Problem], Plan]
    rule: Rule
    lean_recipes: Callable[[Problem], list[Recipe]] = lambda _: []
    weight_to_follow: float = 0.0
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
        outcomes = (self._train_together if self.in_one_launch else self._train_in_turns)(problem, plan, runner, say)
        trained = Trained.by_rule(self.rule, outcomes, problem, plan, partial(self._train_again, runner.quietly()))
        if self.tries_marquardt:
            trained = marquardt.challenge(trained, plan, say)
        say(commentary.describe_kept(trained) if self.in_one_launch else commentary.describe_mixture(trained))
        return trained

    def _train_again(self, runner: Runner, problem: Problem, weights: Mapping[str, float]) -> Trained:
        """Train only the recipes that an earlier problem has chosen. A mixture keeps their weights too."""
        plan, rows = self.plan(problem), TrainingSet.of(problem)
        recipes = [recipe for recipe in self.recipes(problem) + self.lean_recipes(problem) if recipe.name in weights]
        rule = self.rule
        if self.in_one_launch:
            outcomes = runner.train(number_streams(recipes), rows, plan.folds)
        else:
            one_start_each = {recipe.name: recipe for recipe in recipes}.values()
            outcomes = [runner.train([recipe], rows, plan.folds)[0] for recipe in one_start_each]
            rule = partial(pick_as_before, weights)
        return Trained.by_rule(rule, outcomes, problem, plan, partial(self._train_again, runner))

    def _train_together(self, problem: Problem, plan: Plan, runner: Runner, say: Say) -> list[Outcome]:
        recipes = self.recipes(problem)
        describe = partial(commentary.describe_launch, recipes[0], len(plan.model.folds))
        return runner.train(recipes, TrainingSet.of(problem), plan.folds, lambda trainer: say(describe(trainer)))

    def _train_in_turns(self, problem: Problem, plan: Plan, runner: Runner, say: Say) -> list[Outcome]:
        """Train one recipe after another, and drop those that the earlier ones show to be not worth their time."""
        journal = runner.journal
        if journal and journal.checkpoints.further_iterations is not None:
            effort = option("effort", problem.settings.effort)
            raise OptionError(f"A fit at {effort} has its iterations planned. Leave {option('iterations')} out.")
        recipes, lean = self.recipes(problem), self.lean_recipes(problem)
        # A resumed fit keeps to its earlier decisions, which another device might not make.
        begun = journal.recipes_begun([recipe.name for recipe in recipes + lean], len(problem.data)) if journal else []
        if lean and (begun[0] == lean[0].name if begun else runner.is_on_host):
            recipes = lean
            say("NumPy is about ten times slower than an OpenCL driver, so it gets fewer and smaller recipes.")
        say(commentary.describe_turns(recipes, len(plan.folds)))
        rows = TrainingSet.of(problem)
        outcomes: list[Outcome] = []
        dropped = []

        @cache
        def weigh_first_recipes() -> dict[str, float]:
            """Followers are left out, since they take the weight of those that they follow."""
            return weights_by_name(self.rule([done for done in outcomes if not done.recipe.follows], plan.model))

        def has_turn(recipe: Recipe) -> bool:
            if len(outcomes) < len(begun):
                return recipe.name == begun[len(outcomes)]
            earned = sum(weigh_first_recipes().get(name, 0.0) for name in recipe.follows)
            return not recipe.follows or earned > self.weight_to_follow

        with LookAhead(rows, recipes) as look_ahead:
            for recipe in recipes:
                if has_turn(recipe):
                    outcomes += runner.train([recipe], rows, plan.folds)
                    say(commentary.describe_outcome(outcomes[-1]))
                    if runner.leaves_host_idle:
                        look_ahead.go_on_from(outcomes[-1])
                else:
                    dropped.append(recipe)
        if dropped:
            say(commentary.describe_dropped(dropped))
        return outcomes


def _mixing_effort(templates: Sequence[portfolio.Template], weight_to_follow: float) -> Effort:
    return Effort(
        partial(portfolio_recipes, templates),
        plan_cross_judging,
        pick_mixture,
        lean_recipes=partial(portfolio_recipes, portfolio.LEAN),
        weight_to_follow=weight_to_follow,
        tries_marquardt=True,
    )


EFFORTS = {
    "quick": Effort(plain_recipes, plan_scoring_networks, pick_best_starts, in_one_launch=True),
    "good": _mixing_effort(portfolio.GOOD, weight_to_follow=0.38),
    "best": _mixing_effort(portfolio.BEST, weight_to_follow=0.12),
}
