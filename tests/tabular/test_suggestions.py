"""`suggest`: the runs to make next."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from scipy.spatial.distance import pdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import encogpy as eg
from encogpy.tabular.search.gaussian_process import GaussianProcess
from encogpy.tabular.search.suggestions import expected_improvement

BOUNDS = {"heat": (100, 300), "time": (0, 1), "metal": ["iron", "tin"]}


def cost(runs):
    return ((runs["heat"] - 240) / 100) ** 2 + (runs["time"] - 0.3) ** 2 + 0.5 * (runs["metal"] == "iron")


@pytest.fixture(scope="module")
def runs():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"heat": random.uniform(100, 300, 30), "time": random.random(30), "metal": ["iron", "tin"] * 15}
    )
    return table.assign(cost=cost(table), gain=-cost(table))


@pytest.fixture(scope="module")
def model(runs):
    return eg.fit(runs, ["cost", "gain"], effort="quick", iterations=50, device="numpy", verbose=False)


def test_the_process_is_scikit_learns():
    random = np.random.default_rng(0)
    x, new = random.normal(size=(40, 2)), random.normal(size=(9, 2))
    y = np.sin(2 * x[:, 0]) + 0.1 * x[:, 1] + random.normal(0, 0.1, 40)
    ours = GaussianProcess(x, y, np.arange(2))
    kernel = ConstantKernel(ours.signal) * Matern(ours._lengths, nu=2.5)
    mean, covariance = (
        GaussianProcessRegressor(kernel, alpha=ours.noise, optimizer=None).fit(x, y).predict(new, return_cov=True)
    )
    assert_close(ours.mean(new, y), mean, 1e-6)
    assert_close(ours.variance(new), covariance.diagonal(), 1e-6)
    assert_close(ours.covariance(new, new[3]), covariance[3], 1e-5)
    others = GaussianProcessRegressor(kernel, alpha=ours.noise, optimizer=None).fit(x[1:], y[1:])
    assert ours.held_out_errors(y)[0] == pytest.approx(y[0] - others.predict(x[:1])[0], rel=1e-5)
    tuned = GaussianProcessRegressor(kernel + WhiteKernel(ours.noise)).fit(x, y)
    assert tuned.log_marginal_likelihood(tuned.kernel.theta) > tuned.log_marginal_likelihood_value_ - 1.5


def test_expected_improvement_is_that_of_draws():
    mean, deviation = np.array([0.0, 1, -2]), np.array([1.0, 0.7, 0])
    draws = np.random.default_rng(0).normal(mean, deviation, (400_000, 3))
    assert_close(expected_improvement(0.2, mean, deviation**2), np.maximum(0.2 - draws, 0).mean(axis=0), 2e-3)


@pytest.mark.parametrize(("target", "goal"), [("cost", "min"), ("gain", "max")])
def test_a_batch_finds_the_best_and_does_not_bunch(target, goal, model, runs):
    batch = model.suggest(BOUNDS, 6, goal, target=target)
    assert list(batch) == list(BOUNDS)
    assert cost(batch).min() < min(0.003, runs["cost"].min())
    assert batch["heat"].between(100, 300).all()
    places = np.column_stack([batch["heat"] / 200, batch["time"], batch["metal"] == "tin"])
    assert len(batch) == 6
    assert pdist(places, "chebyshev").min() >= 0.02


def test_choices_and_held_values_give_no_run_twice(model):
    batch = model.suggest({"heat": {200, 250}, "time": 0.3, "metal": "tin"}, target="cost")
    assert batch.to_numpy().tolist() == [[250, 0.3, "tin"], [200, 0.3, "tin"]]


def test_a_stored_model_has_no_runs_but_takes_them(model, runs):
    stored = pickle.loads(pickle.dumps(model))
    with pytest.raises(eg.OptionError, match="table="):
        stored.suggest(BOUNDS, target="cost")
    assert stored.suggest(BOUNDS, target="cost", table=runs).equals(model.suggest(BOUNDS, target="cost"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": {"heat": (1, 2)}}, "no bounds for 'time', 'metal'"),
        ({"bounds": BOUNDS | {"haet": (1, 2)}}, "no input 'haet'"),
        ({"bounds": BOUNDS | {"time": (1, 0)}}, "high bound of 'time'"),
        ({"bounds": BOUNDS | {"time": (0, np.inf)}}, "high bound of 'time'"),
        ({"bounds": BOUNDS | {"metal": []}}, "no value"),
        ({"bounds": [(0, 1)]}, "dict"),
        ({"goal": "best"}, "goal"),
        ({"n": 0}, "n must"),
        ({"target": None}, "Name the target"),
    ],
)
def test_what_makes_no_search_is_refused(options, message, model):
    with pytest.raises(eg.OptionError, match=message):
        model.suggest(**{"bounds": BOUNDS, "target": "cost", **options})
