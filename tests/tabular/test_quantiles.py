"""Quantiles and intervals against the distributions that made the rows, for new rows that are like them or not."""

import io

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl
from scipy import stats

import encogpy as eg

pytestmark = needs_opencl

OPTIONS = {"hidden": (16,), "ensemble": 5, "iterations": 20, "verbose": False}
LEVELS = np.array([0.1, 0.5, 0.9])
# The distribution of each target, given the input a.
TRUTHS = {
    "widening": lambda a: stats.norm(3 * a, 0.2 + 0.3 * (a + 1)),
    "skewed": lambda a: stats.lognorm(0.7, scale=50 * np.exp(a)),
    "counts": lambda a: stats.poisson(np.exp(1 + a)),
}


def rows_of(kind, count, seed):
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1, 1, (2, count))
    return pd.DataFrame({"a": a, "b": b, "y": TRUTHS[kind](a).rvs(random_state=random)})


def covered(model, rows, level=0.9):
    low, high = model.predict_interval(rows, level)
    return rows["y"].between(low[:, 0], high[:, 0]).mean()


def widths(model, rows):
    return np.diff(model.predict_interval(rows), axis=0).ravel()


@pytest.mark.parametrize("kind", TRUTHS)
def test_quantiles_are_those_of_the_true_distribution(kind, tmp_path):
    model, new = eg.fit(rows_of(kind, 2000, 0), "y", task="regression", **OPTIONS), rows_of(kind, 500, 1)
    found, truth = model.predict_quantiles(new, LEVELS), TRUTHS[kind](new[["a"]].to_numpy())
    assert np.all(np.mean(np.abs(found - truth.ppf(LEVELS)) / truth.std(), axis=0) < 0.25)
    assert np.all(np.diff(found) >= 0)
    assert np.array_equal(found, np.rint(found)) == (kind == "counts")
    eg.save(model, tmp_path / "model.h5")
    assert_array_equal(eg.load(tmp_path / "model.h5").predict_quantiles(new, LEVELS), found)


def spending(count, seed):
    random = np.random.default_rng(seed)
    a = random.uniform(-1, 1, count)
    return pd.DataFrame({"a": a, "y": (random.random(count) < 0.45 + 0.4 * a) * random.gamma(4, 10, count)})


@pytest.fixture(scope="module")
def spending_model():
    return eg.fit(spending(2000, 0), "y", **OPTIONS)


def test_a_target_that_is_often_zero_has_that_as_its_lower_quantiles(spending_model):
    seldom, often = spending_model.predict_quantiles(pd.DataFrame({"a": [-0.6, 0.8]}), LEVELS)
    assert_array_equal([*seldom[:2], often[0]], 0)
    # Above the chance of 0, a level is one of the amounts' own distribution.
    assert_allclose(often[1:], stats.gamma(4, scale=10).ppf((LEVELS[1:] - 0.23) / 0.77), rtol=0.15)
    assert 0.87 < covered(spending_model, spending(3000, 1)) < 0.93


@pytest.mark.parametrize("levels", [[], [0], [0.5, 1], [[0.5]], ["median"], [1e-6]], ids=str)
def test_levels_that_are_no_levels_or_that_the_rows_cannot_show_are_refused(levels, spending_model):
    with pytest.raises(eg.OptionError, match=r"level|needs"):
        spending_model.predict_quantiles(spending(3, 1), levels)


def test_the_command_adds_quantiles(spending_model, command, tmp_path):
    eg.save(spending_model, tmp_path / "model.h5")
    (new := spending(20, 1)).to_csv(tmp_path / "new.csv", index=False)
    printed = pd.read_csv(io.StringIO(command("predict model.h5 new.csv --quantiles 0.5,0.9").out))
    assert list(printed) == ["y", "y_q0.5", "y_q0.9"]
    assert_allclose(printed.iloc[:, 1:], spending_model.predict_quantiles(new, [0.5, 0.9]), rtol=1e-5)


@pytest.mark.parametrize(
    ("array", "value"), [("shape/units", 0), ("shape/exponents", 2), ("atom_chances", 2), ("unknowns/variances", -1)]
)
def test_a_calibration_out_of_range_is_refused(array, value, spending_model, tmp_path):
    eg.save(spending_model, tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file["calibration"][array][...] = value
        del file["calibration"][array].attrs["encogpy_crc32"]
    with pytest.raises(eg.ModelFileError, match="of its intervals"):
        eg.load(tmp_path / "model.h5")


@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
@pytest.mark.parametrize("effort", ["quick", "good"])
def test_an_unseen_label_or_a_missing_value_widens_the_interval_by_its_columns_effect(effort):
    random = np.random.default_rng(0)

    def shops(effects, count):
        label, (a, useless) = random.choice(list(effects), count), random.normal(size=(2, count))
        y = pd.Series(label).map(effects) + 3 * a + random.normal(0, 0.5, count)
        return pd.DataFrame({"shop": label, "a": a, "useless": useless, "y": y})

    known = dict(zip("abcdefghijkl", 5 * stats.norm.ppf(np.linspace(0.04, 0.96, 12)), strict=True))
    model = eg.fit(shops(known, 900), "y", effort=effort, **OPTIONS | {"iterations": 20 if effort == "good" else 200})
    usual = shops(known, 1000)
    new_shops = shops({f"new {number}": random.normal(0, 5) for number in range(300)}, 1000)
    assert 0.8 < covered(model, new_shops) < 0.97
    assert 0.8 < covered(model, usual.assign(a=np.nan)) < 0.97
    assert widths(model, usual.assign(useless=np.nan)).mean() < 1.2 * widths(model, usual).mean()


def days(slope, count=600):
    random = np.random.default_rng(0)
    x = random.normal(size=count)
    y = 100 + slope * np.arange(count) + x + random.normal(size=count)
    return pd.DataFrame({"day": pd.date_range("2020-01-01", periods=count), "x": x, "y": y})


@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
@pytest.mark.parametrize("slope", [0, 0.1])
def test_a_clear_trend_goes_on_after_the_last_date_and_no_other(slope, tmp_path):
    table = days(slope)
    eg.save(eg.fit(table[:450], "y", **OPTIONS), tmp_path / "model.h5")
    model, later = eg.load(tmp_path / "model.h5"), table[450:]
    assert model.score(later)["rmse"] < 2
    assert covered(model, later) > 0.8
    assert widths(model, later).mean() < 10
    far = model.predict(later.assign(day=later["day"] + pd.Timedelta(days=365)))
    assert_allclose(np.mean(far - model.predict(later)), 365 * slope, atol=0.5, rtol=0.15)


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
def test_the_interval_of_a_wandering_level_grows_with_the_time_since_the_last_date():
    table, ahead = days(0), np.array([20, 100, 400])
    later = pd.DataFrame({"day": table["day"].max() + pd.to_timedelta(ahead, "D"), "x": 0.0})
    # One walk may look like a trend, which rightly widens its interval.
    walks = np.random.default_rng(0).normal(0, 0.5, (5, len(table))).cumsum(axis=1)
    found = np.array([widths(eg.fit(table.assign(y=table["y"] + walk), "y", **OPTIONS), later) for walk in walks])
    assert np.all(np.diff(found) > 0)
    assert np.all(np.abs(np.log(np.median(found, axis=0) / (3.29 * np.sqrt(1 + 0.25 * ahead)))) < np.log(2))
