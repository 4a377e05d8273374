"""Small tables with little noise, which Levenberg-Marquardt fits far more closely than any recipe with batches.

Physical laws are often products of powers, so it is also tried on the logarithms of the positive inputs.
"""

from collections.abc import Collection
from functools import partial

import numpy as np

from encogpy.methods.catalog import LevenbergMarquardt
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import CATEGORY, NUMBER
from encogpy.tabular.learning.commentary import Say
from encogpy.tabular.learning.folds import Folds, Plan, plan_cross_judging
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.recipe import Keep, Recipe, Stop, Training
from encogpy.tabular.learning.rules import pick_least_loss
from encogpy.tabular.learning.runner import Outcome, Runner
from encogpy.tabular.learning.trained import Trained
from encogpy.tabular.problem import Problem

_HIDDEN = 16
_MOST_INPUTS = 16
_MOST_OUTPUTS = 8
_MOST_CELLS = 5000
# As a proportion of the targets' variance.
_MOST_NOISE = 0.05
# Rows times iterations, within the bounds below.
_WORK = 300_000
_LEAST_ITERATIONS = 60
_MOST_ITERATIONS = 150
# Float32 holds the inputs no closer than this.
_EXACT = 1e-12
_STREAM = 2
# The settings that this recipe cannot heed.
_FIXING = ("hidden", "activation", "method", "loss", "batch_size", "iterations", "patience", "target_loss", "l2")


def challenge(trained: Trained, plan: Plan, runner: Runner, say: Say) -> Trained:
    """Return Levenberg-Marquardt's networks if they beat the leading recipe on its own folds, or else `trained`.

    One fold tries each form of the inputs. Only the best form, if it wins there, gets the other folds.
    """
    problem, folds, losses = trained.problem, plan.folds, trained.picks[0].outcome.losses
    if not _suits(problem, losses):
        return trained
    positive = _positive_inputs(problem)
    tries = []
    for logged in ([], positive) if positive else ([],):
        variant = problem.with_plain_inputs(logged)
        outcome = _train(variant, logged, folds.take(0, 1), runner)
        say(f"  {outcome.recipe.name}: held-out loss {outcome.losses[0]:.4g} in one fold, against {losses[0]:.4g}")
        tries.append((outcome, logged, variant))
    outcome, logged, variant = min(tries, key=lambda attempt: attempt[0].losses[0])
    if not outcome.losses[0] < losses[0]:
        return trained
    if len(folds) > 1:
        outcome = outcome.join(_train(variant, logged, folds.take(1, len(folds)), runner), folds)
    say(f"  {outcome.recipe.name}: held-out loss {outcome.losses.mean():.4g}")
    if not outcome.losses.sum() < losses.sum():
        return trained
    return Trained.by_rule(pick_least_loss, [outcome], variant, plan, partial(_train_again, runner, logged))


def _suits(problem: Problem, losses: Floats) -> bool:
    """Whether a table is small and has little noise, by the leading recipe's `losses`, and the user fixed nothing."""
    settings, encoding = problem.settings, problem.encoding
    inputs, outputs = encoding.widths
    return bool(
        encoding.classes is None
        and losses.mean() < _MOST_NOISE
        and (inputs <= _MOST_INPUTS and outputs <= _MOST_OUTPUTS and len(problem.data) * outputs <= _MOST_CELLS)
        and all(column.kind in (NUMBER, CATEGORY) for column in encoding.input_columns)
        and not (settings.monotonic or settings.l1 or np.isnan(problem.data.x).any())
        and all(getattr(settings, name) is None for name in _FIXING)
    )


def _positive_inputs(problem: Problem) -> list[str]:
    """The names of the numeric inputs that have a logarithm."""
    return [decision.column.name for decision in problem.inputs if decision.ends and decision.ends[0] > 0]


def _train(problem: Problem, logged: Collection[str], folds: Folds, runner: Runner) -> Outcome:
    """Train on a problem whose inputs are plain, and the `logged` ones taken by their logarithms."""
    iterations = int(np.clip(_WORK // len(problem.data), _LEAST_ITERATIONS, _MOST_ITERATIONS))
    recipe = Recipe(
        "Levenberg-Marquardt" + (" on logarithms" if logged else ""),
        hidden=(_HIDDEN,),
        activation="tanh",
        encoders=None,
        training=Training(LevenbergMarquardt(bayesian=True)),
        stop=Stop(iterations, Keep.LAST, target_loss=_EXACT),
        stream=(_STREAM,),
        prefers_host=True,
    )
    return runner.train([recipe], TrainingSet.of(problem), folds)[0]


def _train_again(runner: Runner, logged: Collection[str], problem: Problem, names: Collection[str]) -> Trained:
    """Train the winning form on another problem, in which some of its logged inputs may not be positive."""
    logged = [name for name in _positive_inputs(problem) if name in logged]
    variant = problem.with_plain_inputs(logged)
    plan = plan_cross_judging(variant)
    outcome = _train(variant, logged, plan.folds, runner)
    return Trained.by_rule(pick_least_loss, [outcome], variant, plan, partial(_train_again, runner, logged))
