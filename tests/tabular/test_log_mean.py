"""A target that is learned by its logarithm is predicted as its mean, against the means of lognormal noise."""

import numpy as np
import pandas as pd
import pytest
from cases import straying, swept
from numpy.testing import assert_allclose
from places import needs_opencl

import encogpy as eg
from encogpy.sklearn import MLPRegressor
from encogpy.tabular.learning.log_mean import smearing_factor

pytestmark = needs_opencl
SMALL = {"effort": "quick", "transform": "log", "hidden": 8, "iterations": 20, "ensemble": 5, "verbose": False}


def costs(rows, seed=0, deviations=(1.0, 1.0)):
    """Return the table, and each row's mean. The deviation of the logarithms depends on the ward."""
    random = np.random.default_rng(seed)
    age, ward = random.uniform(-1, 1, rows), random.integers(2, size=rows)
    medians, deviation = np.exp(5 + age), np.take(deviations, ward)
    table = pd.DataFrame({"age": age, "ward": np.take(["east", "west"], ward), "noise": random.uniform(size=rows)})
    return table.assign(cost=medians * random.lognormal(0, deviation)), medians * np.exp(deviation**2 / 2)


@straying
@pytest.mark.parametrize(
    "options",
    swept([{}, {"effort": "good"}, {"ensemble": 1}, {"split": "time"}, {"validation": costs(300, 2)[0]}], 0, 2),
    ids=lambda options: "-".join(options),
)
def test_the_total_is_the_true_one(options):
    model, (fresh, means) = eg.fit(costs(3000)[0], "cost", **SMALL | options), costs(2000, 1)
    assert model.predict(fresh).sum() == pytest.approx(means.sum(), rel=0.08)


@straying
@pytest.mark.parametrize("effort", swept(["good", "quick"], 0))
def test_each_group_gets_its_own_mean_and_intervals_still_cover(effort):
    model = eg.fit(costs(3000, 0, (0.3, 1.2))[0], "cost", **SMALL | {"effort": effort})
    fresh, means = costs(4000, 1, (0.3, 1.2))
    totals = pd.DataFrame({"found": model.predict(fresh)[:, 0], "true": means}).groupby(fresh["ward"]).sum()
    assert_allclose(totals["found"], totals["true"], rtol=0.15)
    low, high = model.predict_interval(fresh, 0.9)
    assert np.mean((low[:, 0] < fresh["cost"]) & (fresh["cost"] < high[:, 0])) == pytest.approx(0.9, abs=0.03)


@straying
def test_the_absolute_loss_keeps_the_median():
    model, (fresh, means) = eg.fit(costs(3000)[0], "cost", loss="l1", **SMALL), costs(2000, 1)
    assert model.predict(fresh).sum() == pytest.approx(means.sum() * np.exp(-0.5), rel=0.08)


def test_the_estimator_predicts_the_mean():
    table, means = costs(3000)
    regressor = MLPRegressor((8,), effort="quick", max_iter=20, target_transform="log", random_state=0)
    predicted = regressor.fit(table[["age"]], table["cost"]).predict(table[["age"]])
    assert predicted.sum() == pytest.approx(means.sum(), rel=0.08)


def test_a_mistyped_target_does_not_count_but_a_heavy_tail_does():
    log_ratios, ones = np.random.default_rng(0).normal(0, 0.1, 1000), np.ones(1000)
    log_ratios[:2] = np.log(1e6)
    assert smearing_factor(log_ratios, ones, ones) == pytest.approx(1.005, abs=0.02)
    log_ratios[:10] = np.log(100)
    assert smearing_factor(log_ratios, ones, ones) == pytest.approx(np.exp(log_ratios).mean())
