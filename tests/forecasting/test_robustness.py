"""Spikes, events, new series and intermittent ones."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cases import swept
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import encogpy as eg
from encogpy.forecasting.history import History
from encogpy.forecasting.models.spikes import SpikeRule

WEEK = np.array([100.0, 104, 108, 112, 125, 60, 30])


def fit(table, horizon=7, **options):
    return eg.fit_forecaster(table, "y", horizon, verbose=False, device="numpy", **options)


def daily(values, **columns):
    """From a Monday on."""
    return pd.DataFrame({"day": pd.date_range("2024-01-01", periods=len(values)), "y": values, **columns})


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def history_of(values, known=None):
    nothing = np.empty((len(values), 0))
    known = nothing if known is None else known[:, None]
    return History(np.array([len(values)]), np.arange(len(values), dtype=float), values, known, nothing)


def spikes_in(values, season=7, periods=(7,), known=None, origins=None):
    cleaned = SpikeRule(season, periods).remove_spikes(history_of(values, known), origins).values
    return np.flatnonzero(np.abs(cleaned - values) > 0).tolist(), cleaned


@pytest.mark.parametrize("value", [0, 190, 1e9])
@pytest.mark.parametrize("places", [[0], [2], [50], [50, 51], [10, 71], [114], [115]])
def test_a_spike_or_a_dip_is_replaced_wherever_it_lies(places, value):
    usual = np.resize(WEEK, 116)
    values = usual + 2 * noise(116)
    values[places] = value
    values[30] = np.nan
    found, cleaned = spikes_in(values)
    assert found == places
    assert_allclose(cleaned[places], usual[places], atol=12)


@pytest.mark.parametrize("steps", [slice(60, None), slice(-2, None), slice(60, 63), slice(60, 65)])
def test_a_shift_of_level_is_no_spike(steps):
    values = 100 + noise(120)
    values[steps] += 300
    assert spikes_in(values)[0] == []


def test_what_recurs_grows_or_is_explained_is_no_spike():
    yearly = 100 + noise(800)
    yearly[[330, 694]] = 500, 700
    assert spikes_in(yearly, periods=(7, 365.25))[0] == []
    assert spikes_in(yearly)[0] == [330, 694]
    assert spikes_in(yearly, known=1.0 * (yearly > 400))[0] == []
    yearly[694] = 1e5  # An offer explains only so much.
    assert spikes_in(yearly, known=1.0 * (yearly > 400))[0] == [694]
    growth = np.exp(0.1 * np.arange(100) + 0.02 * noise(100))
    assert spikes_in(growth, origins=np.arange(40, 100))[0] == []
    prices = np.repeat([10.0, 12, 11, 13], [30, 30, 30, 1])
    assert spikes_in(prices)[0] == []


@pytest.mark.parametrize("rate", [0.01, 0.05, 0.3])
def test_rare_sales_are_no_spikes(rate):
    random = np.random.default_rng(1)
    assert spikes_in(1.0 * (random.random(400) < rate) * random.geometric(0.3, 400))[0] == []


def test_values_after_an_origin_judge_none_before_it():
    values = 100 + noise(100)
    values[80] = 500
    shifted = np.where(np.arange(100) > 80, values + 400, values)
    assert spikes_in(shifted)[0] == []
    assert_array_equal(*(spikes_in(each, origins=np.arange(70, 99))[1][:81] for each in (values, shifted)))


@pytest.mark.parametrize(("place", "value"), [(3, 5e4), (100, 0), (115, 5e4)])
def test_one_spike_spoils_neither_the_season_nor_the_band(place, value):
    clean = daily(np.resize(WEEK, 116) + 2 * noise(116))
    table = clean.assign(y=clean.y.mask(clean.index == place, value))
    with warnings.catch_warnings(record=True, action="always") as said:
        found = fit(table).forecast(table, interval=0.9)
    assert ["taken for a spike" in str(each.message) for each in said] == [True] * (place == 115)
    assert_allclose(found.y, np.roll(WEEK, -116), atol=3)
    assert (found.y_high - found.y_low).between(3, 14).all()


@pytest.mark.parametrize(
    ("closed_days", "labels", "standby"),
    [
        ([0, 1, 30, 58, 103], (0, 1), 0),
        ([40], ("open", "shut"), 0),
        ([*range(6, 105, 7), 31, 60], (8.5, 0), 0),
        ([12, 30, 47, 58, 80, 97], (1, 0), 5),
    ],
)
def test_a_closed_day_is_forecast_as_closed_and_spoils_no_other(closed_days, labels, standby, tmp_path):
    is_closed = np.isin(np.arange(112), [*closed_days, 107, 111])
    truth = np.where(is_closed, standby, np.resize(WEEK, 112))
    table = daily(truth * (1 + 0.02 * noise(112)), state=np.where(is_closed, labels[1], labels[0]))
    forecaster = fit(table[:105], known="state")
    found = forecaster.forecast(table[:105], table[105:].drop(columns="y"), 0.9)
    assert_allclose(found.y, truth[105:], rtol=0.05)
    assert (found.y_high[is_closed[105:]] <= 1.5 * standby).all()
    eg.save(forecaster, tmp_path / "model.h5")
    assert_frame_equal(eg.load(tmp_path / "model.h5").forecast(table[:105], table[105:].drop(columns="y"), 0.9), found)


@pytest.mark.parametrize(
    "on_holiday", swept([lambda usual: 0 * usual + WEEK[-1], lambda usual: usual / 2, lambda usual: usual + 40], 0)
)
def test_a_holiday_on_a_saturday_follows_the_other_holidays(on_holiday):
    is_holiday = np.isin(np.arange(287), [20, 45, 70, 96, 120, 151, 177, 205, 229, 254, 281, 285])
    usual = np.resize(WEEK, 287)
    truth = np.where(is_holiday, on_holiday(usual), usual) * np.linspace(1, 1.2, 287)
    table = daily(truth + 1.5 * noise(287), holiday=is_holiday)
    found = fit(table[:280], known="holiday").forecast(table[:280], table[280:].drop(columns="y"))
    assert_allclose(found.y, truth[280:], rtol=0.08)


def test_each_series_keeps_its_own_response_to_a_price():
    random = np.random.default_rng(0)
    price, slopes = random.uniform(-1, 1, (6, 77)), np.linspace(0, -1.5, 6)[:, None]
    truth = 100 * np.exp(slopes * price)
    sales = truth * np.exp(random.normal(0, 0.05, truth.shape))
    table = pd.concat(daily(sales[item], price=price[item], item=item) for item in range(6))
    history, future = table[table.index < 70], table[table.index >= 70].drop(columns="y")
    found = fit(history, series="item", known="price").forecast(history, future)
    assert_allclose(found.y, truth[:, 70:].ravel(), rtol=0.2)


@pytest.mark.parametrize("days", [1, 3])
def test_a_new_series_takes_the_season_of_the_others_and_a_wide_band(days):
    sizes = {"a": 1, "b": 5, "c": 20, "new": 3}
    table = pd.concat(
        daily(size * np.resize(WEEK, 75) * (1 + 0.02 * noise(75, size)), item=item) for item, size in sizes.items()
    )
    table = table[(table.item != "new") | (table.index >= 75 - days)]
    found = fit(table, series="item").forecast(table, interval=0.9)
    assert_allclose(found.y[found.item == "new"], 3 * np.roll(WEEK, -75), rtol=0.1)
    widths = ((found.y_high - found.y_low) / found.y).groupby(found.item).mean()
    assert widths["new"] > 2 * widths.drop("new").max()


# From eight series on, networks learn them too.
@pytest.mark.parametrize("parts", swept([7, 12], 0))
def test_intermittent_series_are_forecast_by_their_means(parts):
    random = np.random.default_rng(0)
    rates = random.uniform(0.05, 0.4, parts)
    table = pd.concat(daily(3.0 * (random.random(80) < rate), part=part) for part, rate in enumerate(rates))
    forecaster = fit(table, series="part")
    means = forecaster.forecast(table).groupby("part").y.mean()
    assert means.sum() == pytest.approx(3 * rates.sum(), rel=0.2)
    assert np.abs(means - 3 * rates).mean() < 0.2
    assert forecaster.scores["rmse"] < 1.04 * forecaster.scores["mean_rmse"]
