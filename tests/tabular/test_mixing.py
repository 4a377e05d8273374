"""The weights of a mixture of recipes, and which recipes are trained at all."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from places import needs_opencl
from sklearn.metrics import log_loss, mean_absolute_error, mean_squared_error

import encogpy as eg
from encogpy.runtime import placing
from encogpy.runtime.devices import NUMPY
from encogpy.tables.in_memory import as_table
from encogpy.tabular.learning import outcome as outcomes
from encogpy.tabular.learning import portfolio
from encogpy.tabular.learning.efforts import Effort
from encogpy.tabular.learning.folds import Folds, Panel, plan_cross_judging
from encogpy.tabular.learning.mixing import find_weights
from encogpy.tabular.learning.portfolio import TableSize, Template
from encogpy.tabular.learning.rules import pick_mixture, weights_by_name
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.table_recipes import portfolio_recipes
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement

ROWS, FOLDS = 600, 3
EVERYONE = np.arange(FOLDS)
HELD_OUT = np.arange(ROWS) % FOLDS == EVERYONE[:, None]


def recipes_that_predict(predictions, y, sample_weight=None, loss=None):
    """Trained recipes with these held-out outputs. A row's only input is its number."""
    data = eg.Dataset(np.arange(ROWS), y, sample_weight=sample_weight, allow_gaps=True)
    net = eg.FlatNetwork([1, predictions[0].shape[1]], output="softmax" if y.ndim == 1 else "linear")
    recipe = Template("", ()).recipe_for(TableSize(ROWS, 1))
    return [
        outcomes.Outcome(
            replace(recipe, name=str(place), training=replace(recipe.training, loss=loss)),
            data,
            Folds(HELD_OUT, HELD_OUT, HELD_OUT),
            [net] * FOLDS,
            *np.ones((3, FOLDS)),
            results=[],
            failure=None,
            predict=lambda _, x, outputs=outputs: outputs[x[:, 0].astype(int)],
        )
        for place, outputs in enumerate(predictions)
    ]


def least_loss(predictions, measure):
    """Of all mixtures of three recipes, in twentieths."""
    shares = (pair for pair in itertools.product(range(21), repeat=2) if sum(pair) <= 20)
    return min(measure(np.average(predictions, 0, [*pair, 20 - sum(pair)])) for pair in shares)


@pytest.mark.parametrize(("loss", "metric"), [(None, mean_squared_error), ("l1", mean_absolute_error)])
def test_a_regression_gets_the_weights_of_least_loss_on_the_cells_that_are_present(loss, metric):
    random = np.random.default_rng(0)
    y, weights = random.normal(size=(ROWS, 2)), np.where(np.arange(ROWS) < 100, 30.0, 1.0)
    predictions = y + random.standard_t(3, (3, ROWS, 2)) * np.reshape([1, 1.5, 2], (3, 1, 1))
    predictions[0, :100] += 2
    y[random.random(y.shape) < 0.2] = np.nan
    present = ~np.isnan(y)

    def measure(mixed):
        return metric(y[present], mixed[present], sample_weight=np.c_[weights, weights][present])

    found = find_weights(recipes_that_predict(predictions, y, weights, loss), EVERYONE)
    assert measure(np.average(predictions, 0, found)) < 1.003 * least_loss(predictions, measure)


def test_a_classifier_gets_the_weights_of_least_log_loss():
    random = np.random.default_rng(0)
    y = random.integers(3, size=ROWS)
    scores = np.exp(np.eye(3)[y] * np.reshape([3, 2, 0], (3, 1, 1)) + random.normal(0, 2, (3, ROWS, 3)))
    predictions = scores / scores.sum(axis=2, keepdims=True)
    found = find_weights(recipes_that_predict(predictions, y), EVERYONE)
    assert log_loss(y, np.average(predictions, 0, found)) < 1.003 * least_loss(predictions, partial(log_loss, y))


def test_a_poor_recipe_with_unlike_errors_gets_weight_and_a_better_one_with_like_errors_none():
    y, first, second = np.random.default_rng(0).normal(size=(3, ROWS, 1))
    picks = pick_mixture(
        recipes_that_predict([y + 1.2 * first, y + 2 * second, y + first], y), Panel(EVERYONE, EVERYONE)
    )
    assert weights_by_name(picks) == pytest.approx({"2": 0.8, "1": 0.2})


def test_a_fold_is_scored_by_weights_that_its_own_rows_have_no_part_in():
    y = np.zeros((ROWS, 1))
    lucky = np.where(HELD_OUT[0], 0.0, 1.1)[:, None]
    recipes = recipes_that_predict([y + 1, lucky], y)
    assert find_weights(recipes, EVERYONE)[1] > 0.5
    assert weights_by_name(pick_mixture(recipes, Panel(np.array([0]), np.array([1, 2])))) == {"0": 1}


def test_a_recipe_that_diverged_is_passed_over():
    y = np.zeros((ROWS, 1))
    exact, poor = recipes_that_predict([y, y + 1], y)
    exact.losses[1] = np.inf
    assert weights_by_name(pick_mixture([exact, poor], Panel(EVERYONE, EVERYONE))) == {"1": 1}


def test_very_many_rows_are_judged_by_a_sample(monkeypatch):
    monkeypatch.setattr(outcomes, "_JUDGING_OUTPUTS", 1)
    monkeypatch.setattr(outcomes, "_LEAST_JUDGING_ROWS", 150)
    y = np.zeros((ROWS, 1))
    recipes = recipes_that_predict([y + 1, y - 3], y)
    assert sum(len(recipes[0].judging_rows(fold)) for fold in EVERYONE) == 150
    assert_allclose(find_weights(recipes, EVERYONE), [0.75, 0.25])


def parabola(rows=120):
    x = np.random.default_rng(0).normal(size=rows)
    return pd.DataFrame({"x": x, "y": x**2})


@pytest.fixture(scope="module")
def followed():
    """A fit in which one first recipe can learn the table and the other cannot, with its report."""
    line = Template("line", (), ramps=0, waves=0, epochs=1, least_steps=1)
    curve = replace(line, name="curve", hidden=(16,), learning_rate=0.05, least_steps=160)
    followers = [replace(first, name=f"long {first.name}", follows=(first.name,)) for first in (line, curve)]
    problem = Problem(as_table(parabola()), None, FitSettings(target=("y",), effort="good", ensemble=2, split="time"))
    effort, lines = Effort(partial(portfolio_recipes, [line, curve, *followers]), plan_cross_judging, pick_mixture), []
    return effort.train(problem, Runner(Placement(device="numpy")), lines.append), lines


def test_a_costly_recipe_is_trained_only_if_the_one_that_it_follows_earns_weight(followed):
    _, lines = followed
    assert [line.split(" (")[0].strip() for line in lines if "held-out loss" in line] == ["line", "curve", "long curve"]
    assert any("Dropped 'long line'" in line for line in lines)


def test_training_again_on_all_rows_keeps_the_weights_that_later_rows_chose(followed):
    trained, _ = followed
    again = trained.again(trained.problem.on_all_rows())
    assert weights_by_name(again.picks) == pytest.approx(weights_by_name(trained.picks))


@pytest.mark.parametrize("templates", [portfolio.GOOD, portfolio.BEST, portfolio.LEAN])
def test_a_portfolio_has_distinct_names_and_follows_only_its_first_recipes(templates):
    names = [template.name for template in templates]
    first = [template.name for template in templates if not template.follows]
    assert len(set(names)) == len(names)
    assert names[: len(first)] == first
    assert all(set(template.follows) <= set(first) for template in templates)


@pytest.mark.parametrize("has_driver", [False, pytest.param(True, marks=needs_opencl)])
def test_only_a_machine_with_no_driver_gets_the_lean_recipes(has_driver, monkeypatch, capsys):
    if not has_driver:
        monkeypatch.setattr(placing, "devices", lambda: [NUMPY])
        monkeypatch.setattr(placing, "why_no_driver", lambda: "There is no driver.")
    with pytest.warns(eg.EncogWarning, match="no driver") if not has_driver else nullcontext():
        eg.fit(parabola(), "y", iterations=2, ensemble=2, transform="none")
    assert (portfolio.LEAN[0].name in capsys.readouterr().err) != has_driver
