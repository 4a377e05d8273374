"""Finding a table's times and their step, and carrying them on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import encogpy as eg

VALUES = 10 + np.sin(np.arange(40)) + np.random.default_rng(0).random(40)
DAYS = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40), "y": VALUES})


def forecast(table, horizon=3, **options):
    return eg.fit_forecaster(table, "y", horizon, verbose=False, **options).forecast(table)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "step", ["250ms", "15min", "h", "D", "B", "2D", "W-WED", "4W", "30D", "MS", "ME", "BMS", "QS", "QE", "YS", "YE"]
)
def test_the_step_is_found_through_gaps_and_any_order(step, zone):
    # Summer time ends within the first hours.
    times = pd.date_range("2020-10-24 08:00", periods=43, freq=step, tz=zone)
    table = pd.DataFrame({"when": times[:40], "y": VALUES})
    found = forecast(table.drop([5, 6, 20]).sample(frac=1, random_state=0))
    if step == "BMS":
        assert found.when.dt.month.tolist() == times[40:].month.tolist()
    else:
        assert found.when.tolist() == times[40:].tolist()
    assert_frame_equal(found, forecast(table.assign(y=table.y.mask(table.index.isin([5, 6, 20])))))


@pytest.mark.parametrize(
    "written",
    [
        lambda table: table.assign(day=table.day.dt.strftime("%d.%m.%Y")),
        lambda table: table.assign(day=table.day.dt.strftime("%b %d, %Y")),
        lambda table: table.assign(day=table.day.dt.strftime("%Y%m%d").astype(int)),
        lambda table: table.assign(day=table.day.dt.to_period("D")),
        lambda table: table.set_index("day"),
        lambda table: table.set_index("day").y,
        lambda table: {name: column.to_numpy() for name, column in table.items()},
    ],
)
def test_every_way_to_write_the_dates_gives_the_same(written):
    assert_frame_equal(forecast(written(DAYS)), forecast(DAYS))


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({"year": 1950 + np.arange(40)}, [1990, 1991, 1992]),
        ({"t": np.arange(40) * 0.1}, [4.0, 4.1, 4.2]),
        ({"time": np.round(2000 + np.arange(40) / 12, 4)}, 2000 + np.arange(40, 43) / 12),
        ({}, [40, 41, 42]),
    ],
)
def test_times_that_are_numbers_or_the_order_of_the_rows(times, expected):
    assert_allclose(forecast({**times, "y": VALUES}).iloc[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([DAYS, DAYS[7:8]]), {}, "row 40.*same time as at row 7.*`series=`"),
        (DAYS.assign(day=DAYS.day + pd.to_timedelta(7 * (DAYS.index == 9), "h")), {}, "row 9.*steps of 1 day"),
        (DAYS.assign(day=DAYS.day.mask(DAYS.index == 3)), {}, "row 3.*every row needs one"),
        (DAYS.assign(day=DAYS.day.mask(DAYS.index == 39, pd.Timestamp("2204-01-01"))), {}, "Nine in ten steps"),
        (DAYS.assign(other=DAYS.day), {}, "could be any of 'day', 'other'"),
        (DAYS[:11], {}, "too little history"),
        (DAYS[:1], {}, "too little history"),
        (DAYS[:0], {}, "no rows"),
        (DAYS, {"horizon": 21}, "needs a series of 42 values"),
        (DAYS, {"horizon": 0}, "horizon must be"),
        (DAYS, {"horizon": 10**9}, "horizon must be"),
        (DAYS, {"known": "y"}, "two uses"),
        (DAYS.assign(y="high"), {}, "holds labels"),
        (DAYS.assign(y=np.nan), {}, "no value of 'y'"),
        (DAYS.assign(site=["a"] * 39 + [None]), {"series": "site"}, "names no series"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_series_gets_a_clear_error(table, options, message):
    with pytest.raises((eg.DataError, eg.OptionError), match=message):
        forecast(table, **options)


@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
@pytest.mark.parametrize("seed", range(25))
def test_ragged_and_gappy_series_get_a_finite_forecast_or_a_data_error(seed):
    random, parts = np.random.default_rng(seed), []
    for site in range(random.integers(1, 4)):
        count, first = random.integers(12, 70), random.integers(0, 60)
        values = np.round(random.normal(size=count).cumsum() * random.choice([0, 1, 30]) + random.choice([0, 100]))
        values[random.random(count) < random.choice([0, 0.1, 0.5])] = np.nan
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(first + np.arange(count), "D")
        parts.append(pd.DataFrame({"day": days, "y": values, "site": site, "x": np.resize([1, np.nan, 0, 5], count)}))
    table, horizon = pd.concat(parts), int(random.integers(1, 9))
    if table.groupby("site").y.count().max() < max(12, 2 * horizon):
        with pytest.raises(eg.DataError, match="too little history"):
            forecast(table, horizon, series="site")
        return
    found = eg.fit_forecaster(table, "y", horizon, series="site", verbose=False).forecast(table, interval=0.5)
    assert len(found) == horizon * len(parts)
    assert found.y.between(found.y_low, found.y_high).all()
