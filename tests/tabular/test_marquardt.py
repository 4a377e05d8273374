"""Levenberg-Marquardt by variable projection, and its challenge to the recipes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.optim.lm.projection import fit_shallow
from encogpy.tables.in_memory import as_table
from encogpy.tabular.finishing import finish_model
from encogpy.tabular.learning import marquardt
from encogpy.tabular.learning.commentary import say_nothing
from encogpy.tabular.learning.efforts import Effort
from encogpy.tabular.learning.folds import plan_cross_judging
from encogpy.tabular.learning.rules import pick_best_starts
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.table_recipes import plain_recipes
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.training.options import Placement


def oscillations(rows, outputs, seed=0):
    x, t = np.random.default_rng(seed).uniform(-1, 1, (rows, 2)), np.linspace(0.1, 1, outputs)
    return x, np.exp(-(1.5 + x[:, :1]) * t) * np.cos((8 + 2 * x[:, 1:]) * t + 0.5)


def predicted(fit, x):
    return np.tanh(x @ fit.hidden[:, :-1].T + fit.hidden[:, -1]) @ fit.output[:, :-1].T + fit.output[:, -1]


def shallow(x, y, weights=None, width=20):
    weights = np.ones(len(x)) if weights is None else weights
    return fit_shallow(x, y, weights, width=width, steps=100, random=np.random.default_rng(0))


@pytest.mark.parametrize("missing", [0, 0.2])
def test_projection_fits_a_family_of_curves(missing):
    (x, y), (new_x, new_y) = oscillations(120, 50), oscillations(300, 50, seed=1)
    y[np.random.default_rng(0).random(y.shape) < missing] = np.nan
    error = np.sqrt(np.mean((predicted(shallow(x, y), new_x) - new_y) ** 2))
    assert error < 0.01 * new_y.std()


def test_projection_heeds_weights_and_does_not_fit_noise():
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (300, 1))
    is_raised = np.arange(300) % 2
    y = np.sin(2 * x) + 0.4 * is_raised[:, None] + random.normal(0, 0.05, x.shape)
    grid, weights = np.linspace(-0.9, 0.9, 20)[:, None], 1 + 2.0 * is_raised
    fit = shallow(x, y, weights)
    assert_allclose(predicted(fit, grid), np.sin(2 * grid) + 0.3, atol=0.06)
    assert fit.losses[-1] == pytest.approx(np.average((predicted(fit, x) - y)[:, 0] ** 2, weights=weights), rel=0.05)


def challenged(table, targets, ensemble=3, **settings):
    """Plain networks after a short training, with the plan of their folds."""
    given = FitSettings(target=tuple(targets), effort="good", ensemble=ensemble, **settings)
    problem = Problem(as_table(table), None, given)
    plain = Problem(as_table(table), None, replace(given, effort="quick", hidden=(6,), iterations=60, l2=0.0))
    effort = Effort(lambda _: plain_recipes(plain), plan_cross_judging, pick_best_starts)
    return effort.train(problem, Runner(Placement(device="numpy"))), plan_cross_judging(problem)


def curves(rows, outputs, seed=0):
    table = pd.DataFrame(np.hstack(oscillations(rows, outputs, seed))).add_prefix("c")
    return table, list(table.columns[2:])


def test_many_outputs_make_an_ordinary_network_whose_scores_hold(tmp_path):
    table, targets = curves(120, 120)
    rival, plan = challenged(table, targets)
    winner = marquardt.challenge(rival, plan, say_nothing)
    eg.save(winner.assemble_networks(), tmp_path / "curves.h5")
    model, new = eg.load(tmp_path / "curves.h5"), 0.9 * curves(300, 120, seed=1)[0].to_numpy()[:, :2]
    t = np.linspace(0.1, 1, 120)
    truth = np.exp(-(1.5 + new[:, :1]) * t) * np.cos((8 + 2 * new[:, 1:]) * t + 0.5)
    error = np.mean(((model.predict(new) - truth) / truth.std(axis=0)) ** 2)
    outputs, rows = winner.held_out_outputs()
    assert error < np.mean((outputs - winner.problem.data.y[rows]) ** 2) < 0.005**2
    method = winner.further_options()["method"]
    eg.Trainer(model.members[0], model.encoding.dataset(table), method=method, device="numpy").iterate()


def test_a_fold_is_scored_by_what_the_others_chose(monkeypatch):
    rival, plan = challenged(*curves(120, 4))
    outputs, rows = rival.held_out_outputs()
    # The rival is exact in all folds but the first, which alone makes it lose.
    exact = np.where(plan.folds.scored[0][rows, None], outputs, rival.problem.data.y[rows])
    monkeypatch.setattr(type(rival), "held_out_outputs", lambda _: (exact, rows))
    winner = marquardt.challenge(rival, plan, say_nothing)
    assert ["Marquardt" in pick.outcome.recipe.name for pick in winner.scored] == [False, True, True]


def test_noise_is_not_tried(monkeypatch):
    table, targets = curves(120, 1)
    rival, plan = challenged(table.assign(c2=np.random.default_rng(0).normal(size=120)), targets)
    monkeypatch.setattr(marquardt, "fit_shallow", partial(pytest.fail, "It was tried."))
    assert marquardt.challenge(rival, plan, say_nothing) is rival


def test_a_second_training_is_scored_on_its_own_folds():
    rival, plan = challenged(*curves(100, 3), split="time")
    winner = marquardt.challenge(rival, plan, say_nothing)
    assert winner is not rival
    again = winner.again(rival.problem.on_all_rows())
    assert_array_equal(again.held_out_outputs()[1], np.flatnonzero(again.problem.split.held_out.any(axis=0)))


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
def test_intervals_of_a_few_exact_rows_cover_about_their_level():
    covered = []
    for seed in range(5):
        x = np.random.default_rng(seed).uniform(1, 2, (1060, 2))
        table = pd.DataFrame(x).add_prefix("x").assign(y=np.cos(3 * x[:, 0]) / x[:, 1])
        rival, plan = challenged(table[:60], ["y"], ensemble=6)
        winner = marquardt.challenge(rival, plan, say_nothing)
        model, _ = finish_model(winner, Runner(Placement(device="numpy")), say_nothing, {})
        low, high = model.predict_interval(table[60:], 0.8)
        covered.append(table["y"][60:].between(low[:, 0], high[:, 0]).mean())
    assert np.mean(covered) == pytest.approx(0.8, abs=0.1)
