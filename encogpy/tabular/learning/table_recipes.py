"""The recipes that an effort trains on one table, with what the user has given in place of their own parts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.errors import OptionError
from encogpy.methods.catalog import rate_for_sines, suited_to_sines
from encogpy.methods.rules import Method, RateRule
from encogpy.nn.first_weights import highest_frequency
from encogpy.nn.network import FlatNetwork
from encogpy.nn.topology import RISING_ACTIVATIONS
from encogpy.support.spelling import option
from encogpy.tabular.learning.folds import can_stop_by_others
from encogpy.tabular.learning.portfolio import TableSize, Template
from encogpy.tabular.learning.recipe import Keep, Recipe, Stop, Training
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import HIDDEN, LARGE_TABLE, FitSettings

# A plain network's L2 penalty is one of these over the training rows. The weak one suits data with little noise.
STRONG_PENALTY, _WEAK_PENALTY = 2.0, 0.02
# Early stopping usually ends a run within this many iterations, so a small table is not worth compiling a kernel for.
_EXPECTED_ITERATIONS = 500
_STREAM = 1


def plain_recipes(problem: Problem) -> list[Recipe]:
    """Return the recipes of "quick": plain networks with each penalty that is worth a try, from each start."""
    settings = problem.settings
    hidden = HIDDEN if settings.hidden is None else settings.hidden
    activation = settings.activation or "tanh"
    method: Method | tuple[Method, ...] | None = settings.method
    if method and problem.given.method is None:
        method = suited_to_sines(method, _find_frequency(hidden, activation))
    assert isinstance(method, Method)
    training = Training(
        method, settings.loss, settings.batch_size, settings.l1, shuffle=settings.shuffle, precision=settings.precision
    )
    stop = Stop(settings.iterations or 0, Keep.BEST, settings.patience, settings.target_loss, _EXPECTED_ITERATIONS)
    return [
        Recipe(name, hidden, activation, None, replace(training, l2=l2), stop, stream=(_STREAM, start))
        for name, l2 in _choose_penalties(problem).items()
        for start in range(settings.restarts)
    ]


def _find_frequency(hidden: tuple[int, ...], activation: Any) -> float:
    """That of the fastest sine, or 0. Only a network knows the activation of each layer, whatever their widths."""
    return highest_frequency(FlatNetwork([2] * (len(hidden) + 2), activation=activation, seed=0).topology)


def _choose_penalties(problem: Problem) -> dict[str, float]:
    """The L2 penalties to try, by the names of their recipes."""
    settings = problem.settings
    if settings.l2 is not None or getattr(settings.method, "bayesian", False):
        return {"plain": settings.l2 or 0.0}
    rows = len(problem.data) - problem.split.held_out.sum(axis=1).mean()
    strong, weak = {"strong penalty": STRONG_PENALTY / rows}, {"weak penalty": _WEAK_PENALTY / rows}
    if settings.batch_size and len(problem) >= LARGE_TABLE:
        return weak
    return strong | weak if problem.encoding.classes is None else strong


def portfolio_recipes(templates: Sequence[Template], problem: Problem) -> list[Recipe]:
    """Return each template's recipe for this table, once for each start.

    Raises
    ------
    OptionError
        If the user's method has no learning rate for the schedule to act on.
    """
    settings = problem.settings
    if not isinstance(settings.method, RateRule | None):
        needed = "a method with a learning rate, such as adam"
        raise OptionError(f"{option('effort', settings.effort)} needs {needed}, not {settings.method.name}.")
    size = TableSize(len(problem.data), int(np.sum(~problem.encoding.indicators)))
    keep = Keep.BEST_OF_OTHERS if can_stop_by_others(problem) else Keep.BEST
    recipes = [
        _apply_settings(template.recipe_for(size, settings.iterations), settings, keep) for template in templates
    ]
    return number_streams([recipe for recipe in recipes for _ in range(settings.restarts)])


def number_streams(recipes: Sequence[Recipe]) -> list[Recipe]:
    """Give each recipe random numbers of its own, by its place in the list."""
    return [replace(recipe, stream=(_STREAM, place)) for place, recipe in enumerate(recipes)]


def _apply_settings(recipe: Recipe, settings: FitSettings, keep: Keep) -> Recipe:
    """What the user has given takes the place of the recipe's own."""
    method, activation = recipe.training.method, recipe.activation
    hidden = recipe.hidden if settings.hidden is None else settings.hidden
    if isinstance(given := settings.method, RateRule) and isinstance(method, RateRule):
        method = replace(
            given, weight_decay=given.weight_decay or method.weight_decay, schedule=given.schedule or method.schedule
        )
    elif settings.activation is not None and isinstance(method, RateRule):
        frequency = _find_frequency(hidden, settings.activation)
        method = replace(method, learning_rate=rate_for_sines(method.learning_rate, frequency))
    if settings.monotonic and str(activation) not in RISING_ACTIVATIONS:
        activation = "relu"
    training = Training(
        method,
        loss=settings.loss,
        batch_size=recipe.training.batch_size if settings.batch_size is None else settings.batch_size,
        l1=settings.l1 or recipe.training.l1,
        l2=settings.l2 or recipe.training.l2,
        dropout=recipe.training.dropout,
        shuffle=settings.shuffle,
        precision=settings.precision,
    )
    return replace(
        recipe,
        hidden=hidden,
        activation=activation if settings.activation is None else settings.activation,
        training=training,
        stop=Stop(recipe.stop.iterations, keep, settings.patience, settings.target_loss),
    )
