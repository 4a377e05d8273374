"""The recipe runner, the rules that pick from its outcomes, and the journal that lets a fit go on."""

from dataclasses import replace
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import needs_opencl

import encogpy as eg
from encogpy.nn.ensemble import weights_of
from encogpy.nn.predictor import host_outputs
from encogpy.tables.in_memory import as_table
from encogpy.tabular import finishing
from encogpy.tabular.learning import portfolio
from encogpy.tabular.learning.efforts import Effort
from encogpy.tabular.learning.folds import plan_cross_judging, plan_scoring_networks
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.rules import Pick
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.table_recipes import plain_recipes, portfolio_recipes
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.options import Placement

ON_HOST = Placement(device="numpy")


def small_table(rows=60):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return table.assign(y=np.exp(table["a"] / 2 + random.normal(0, 0.2, rows)))


def small_problem(**settings):
    return Problem(
        as_table(small_table()),
        None,
        FitSettings(target=("y",), hidden=(3,), iterations=4, **{"effort": "quick"} | settings),
    )


def test_recipes_in_one_launch_end_as_they_do_alone():
    problem = small_problem(restarts=2, ensemble=2)
    recipes, rows, folds = plain_recipes(problem), TrainingSet.of(problem), plan_scoring_networks(problem).folds
    together = Runner(ON_HOST).train(recipes, rows, folds)
    assert len({outcome.losses.tobytes() for outcome in together}) == 4
    for outcome in together:
        (alone,) = Runner(ON_HOST).train([outcome.recipe], rows, folds)
        assert_close(outcome.losses, alone.losses, 1e-9)
        for fold, net in enumerate(alone.nets):
            x, y, stopping = problem.data.x, problem.data.y, folds.stopping[fold]
            assert_close(outcome.held_out_outputs(fold), host_outputs(net, x[folds.scored[fold]])[0], 1e-6)
            assert outcome.losses[fold] == pytest.approx(np.mean((host_outputs(net, x)[0] - y)[stopping] ** 2))


@pytest.mark.parametrize("plan_for", [plan_cross_judging, plan_scoring_networks])
@pytest.mark.parametrize(
    "settings", [{}, {"split": "time"}, {"patience": 3}, {"ensemble": 1}, {"ensemble": 20}], ids=str
)
def test_rows_that_score_a_network_neither_train_it_nor_judge_it(plan_for, settings):
    folds, _, scoring = plan_for(
        small_problem(effort="quick" if plan_for is plan_scoring_networks else "good", **settings)
    )
    assert not ((folds.stopping | folds.scored) & ~folds.held_out).any()
    for panel in scoring:
        assert not (folds.scored[panel.folds].any(axis=0) & folds.stopping[panel.judges].any(axis=0)).any()


def test_an_effort_of_unlike_recipes_with_a_rule_of_its_own_makes_a_weighted_mixture():
    def unlike_recipes(problem):
        smooth, sharp = portfolio_recipes(portfolio.GOOD[:2], problem)
        return [smooth, replace(sharp, name="plain", hidden=(4, 2), activation="tanh", encoders=None)]

    def mix(outcomes, panel):
        return [
            Pick(outcome, fold, weight)
            for outcome, weight in zip(outcomes, (0.75, 0.25), strict=True)
            for fold in panel.folds
        ]

    problem = small_problem(effort="good", ensemble=5)
    trained = Effort(unlike_recipes, plan_cross_judging, mix).train(problem, Runner(ON_HOST))
    mixture, x = trained.assemble_networks(), problem.data.x
    assert [(len(part), part.sizes) for part in mixture.parts] == [(5, (2, 3, 1)), (5, (2, 4, 2, 1))]
    each = np.array([[host_outputs(net, x)[0] for net in part] for part in mixture.parts])
    by_fold = 0.75 * each[0] + 0.25 * each[1]
    assert_close(host_outputs(mixture, x)[0], by_fold.mean(axis=0), 1e-12)
    outputs, rows = trained.held_out_outputs()
    assert_array_equal(rows, np.arange(len(x)))
    assert_close(outputs, by_fold[problem.split.parts, rows], 1e-6)


def interrupt(monkeypatch, owner, name, calls_before=0):
    """Let a function work some times, and then once raise what Ctrl-C does."""
    function, calls = getattr(owner, name), iter(range(1000))

    def interrupted(*arguments, **options):
        if next(calls) == calls_before:
            raise KeyboardInterrupt
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, interrupted)


@pytest.fixture
def fit_line(command):
    small_table().to_csv("table.csv", index=False)
    return "fit table.csv --target y --hidden 3 --iterations 4 --ensemble 2 --transform log --json --device numpy"


@pytest.mark.parametrize(
    ("effort", "moment"),
    [
        ("quick", partial(interrupt, owner=EnsembleTrainer, name="fit")),
        ("quick", partial(interrupt, owner=finishing, name="predicting_means")),
        ("good", partial(interrupt, owner=finishing, name="predicting_means")),
        ("best", partial(interrupt, owner=EnsembleTrainer, name="fit", calls_before=1)),
    ],
    ids=["quick-before", "quick-after", "good-after", "best-between"],
)
def test_a_fit_that_is_interrupted_outside_a_launch_goes_on_to_the_same_bits(
    effort, moment, fit_line, command, monkeypatch
):
    scores = command(f"{fit_line} --effort {effort} -o unbroken.h5").out
    moment(monkeypatch)
    command(f"{fit_line} --effort {effort} -o model.h5", status=130)
    assert command("train model.h5 table.csv --device numpy").out == scores
    for resumed, unbroken in zip(eg.load("model.h5"), eg.load("unbroken.h5"), strict=True):
        assert_array_equal(resumed.weights, unbroken.weights)


@pytest.fixture
def between_recipes(fit_line, command, monkeypatch, tmp_path):
    """The checkpoint of a fit that has finished the first of two recipes."""
    interrupt(monkeypatch, EnsembleTrainer, "fit", calls_before=1)
    command(f"{fit_line} --effort good -o model.h5", status=130)
    return next(tmp_path.glob("model.unfinished-*.h5"))


def test_finished_recipes_are_not_trained_again(between_recipes, fit_line, command, monkeypatch):
    command(f"{fit_line} --effort good -o unbroken.h5")
    # The second recipe and the intervals' networks train, and a third launch would end the command.
    interrupt(monkeypatch, EnsembleTrainer, "fit", calls_before=2)
    command("train model.h5 table.csv --device numpy")
    assert_array_equal(weights_of(eg.load("model.h5")), weights_of(eg.load("unbroken.h5")))


@needs_opencl
def test_a_fit_that_began_on_numpy_keeps_its_recipes_on_a_device(between_recipes, command):
    notes = command("train model.h5 table.csv").err
    assert [line.split(" (")[0].strip() for line in notes.splitlines() if "held-out loss" in line][:2] == [
        template.name for template in portfolio.LEAN
    ]


@pytest.mark.parametrize(("name", "values"), [("losses_0", [np.nan, 1.0]), ("weights_0", np.ones((2, 5)))])
def test_damaged_recipes_of_an_unfinished_fit_are_refused(name, values, between_recipes, command):
    with h5py.File(between_recipes, "r+") as file:
        del file[f"trainer/attachment/arrays/{name}"]
        file[f"trainer/attachment/arrays/{name}"] = values
    assert "`encogpy fit` anew" in command("train model.h5 table.csv --device numpy", status=2).err


@pytest.mark.parametrize("options", [{"validation_weight": None}, {"patience": 2}, {"target_loss": 0.1}], ids=str)
def test_the_others_cannot_choose_without_rows_or_once_one_may_stop(options):
    data = eg.Dataset([[0.0], [1.0]], [0.0, 1.0])
    trainer = eg.EnsembleTrainer([eg.FlatNetwork([1, 1], seed=seed) for seed in range(2)], data, device="numpy")
    with pytest.raises(eg.OptionError, match="best_by_others"):
        trainer.fit(1, best_by_others=True, **{"validation_weight": np.eye(2), **options})
