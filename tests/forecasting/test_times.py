"""Finding a table's times and their step, and carrying them on."""

import numpy as np
import pandas as pd
import pytest
from cases import swept
from laying_out import LaidOut, fit_layout
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg

VALUES = 10 + np.sin(np.arange(40)) + np.random.default_rng(0).random(40)
DAYS = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40), "y": VALUES})


def forecast(table, horizon=3, **options):
    return eg.fit_forecaster(table, "y", horizon, verbose=False, **options).forecast(table)


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(
    "step",
    [
        *("250ms", "15min", "h", "3h", "5h", "D", "B", "2D", "W-WED", "2W", "4W", "30D", "SMS", "SME"),
        *("MS", "ME", "BMS", "BME", "WOM-2TUE", pd.offsets.LastWeekOfMonth(weekday=4), "QS", "QE", "BQE", "YS", "YE"),
    ],
    ids=str,
)
def test_the_step_is_found_through_gaps_and_any_order(step, zone):
    # Summer time ends within the first hours.
    times = pd.date_range("2020-10-24 08:00", periods=43, freq=step, tz=zone)
    table = pd.DataFrame({"when": times[:40], "y": VALUES})
    found = LaidOut(table.drop([5, 6, 20]).sample(frac=1, random_state=0))
    assert found.next.when.tolist() == times[40:].tolist()
    masked = LaidOut(table.assign(y=table.y.mask(table.index.isin([5, 6, 20]))))
    assert_array_equal(found.values, masked.values)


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
    assert_allclose(LaidOut({**times, "y": VALUES}).next.iloc[:, 0], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (pd.concat([DAYS, DAYS[7:8]]), {}, "row 40.*same time as at row 7.*`series=`"),
        (
            DAYS.assign(day=DAYS.day + pd.to_timedelta(31 * (DAYS.index == 9), "h")),
            {},
            "row 9.*steps of 1 day after row 10",
        ),
        (DAYS.assign(day=DAYS.day.mask(DAYS.index == 3)), {}, "row 3.*every row needs one"),
        (DAYS.assign(day=DAYS.day.mask(DAYS.index == 39, pd.Timestamp("2204-01-01"))), {}, "row 39.*after the other"),
        (DAYS.assign(day=DAYS.day + pd.to_timedelta(999 * (DAYS.index > 30), "D")), {}, "Nine in ten steps"),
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


HOURS = pd.date_range("2024-01-08", periods=24 * 7 * 5, freq="h")
YEAR = pd.date_range("2023-01-02", periods=364)
MONTHS = pd.date_range("2010-01-01", periods=96, freq="MS")
IS_DAYTIME = (HOURS.hour >= 9) & (HOURS.hour < 17)


def series_at(times):
    return pd.DataFrame({"when": times, "y": 100.0 + np.arange(len(times))})


@pytest.mark.parametrize(
    ("times", "seasons"),
    [
        (HOURS[IS_DAYTIME], [8, 56]),
        (HOURS[IS_DAYTIME & (HOURS.day_of_week < 5) & (HOURS.hour != 12)] + pd.Timedelta(minutes=30), [7, 35]),
        (HOURS[IS_DAYTIME & ((HOURS.day_of_week < 5) | ((HOURS.day_of_week == 5) & (HOURS.hour < 13)))], [44]),
        (HOURS[IS_DAYTIME].tz_localize("America/Chicago") + pd.DateOffset(weeks=6), [8, 56]),
        (YEAR[YEAR.day_of_week != 5], [6]),
        (YEAR[YEAR.day_of_week.isin([0, 2, 4])], [3]),
        (YEAR[YEAR.day_of_week.isin([0, 3])], [2]),
        (MONTHS[MONTHS.month != 8], [11]),
    ],
)
def test_times_that_a_series_never_has_are_not_forecast(times, seasons):
    table = series_at(times[:-12])
    found = LaidOut(table.drop([17, 30]), 12)
    assert found.next.when.tolist() == times[-12:].tolist()
    assert found.layout.clock.seasons == seasons
    assert_array_equal(found.values, table.y.mask(table.index.isin([17, 30])))


@pytest.mark.parametrize("seed", range(8))
def test_rows_that_lack_at_random_close_no_time(seed):
    times = HOURS[: 24 * 7 * (2 + seed % 3)]
    found = LaidOut(series_at(times)[np.random.default_rng(seed).random(len(times)) > 0.05 * (1 + seed % 4)], 168)
    assert (found.layout.clock.slots, len(found.next)) == ((), 168)


def test_each_series_has_its_own_closed_days():
    table = pd.concat([series_at(YEAR).assign(shop="mall"), series_at(YEAR[YEAR.day_of_week < 6]).assign(shop="town")])
    days = LaidOut(table, 7, series="shop").next.groupby("shop").when
    assert days.count().tolist() == [7, 6]
    assert days.max().dt.day_name().tolist() == ["Sunday", "Saturday"]


def test_a_stray_row_does_not_change_the_step():
    days = YEAR[YEAR.day_of_week < 5]
    found = LaidOut(series_at(days.insert(len(days), YEAR[-2])))
    assert found.texts == ["2024-01-01", "2024-01-02", "2024-01-03"]
    assert "row 260" in found.rows.notes[0]
    for times, step in ((YEAR[::7], "1 week"), (MONTHS, "1 month"), (YEAR, "1 day")):
        with pytest.raises(eg.DataError, match=f"row 9 .*steps of {step} after row 8"):
            LaidOut(series_at(times.insert(9, times[8] + (times[9] - times[8]) / 2)))


def test_times_that_are_a_little_off_count_for_their_step():
    fridays, random = YEAR[4::7], np.random.default_rng(0)
    moved = fridays - pd.to_timedelta(np.isin(np.arange(52), [13, 30, 51]) * 1, "D")
    assert LaidOut(series_at(moved)).texts[0] == "2024-01-05"
    minutes = pd.date_range("2024-01-01", periods=200, freq="min") + pd.to_timedelta(random.integers(-4, 5, 200), "s")
    at_any_hour = YEAR + pd.to_timedelta(random.integers(6, 20, 364), "h")
    # Months of four, four and five weeks.
    retail = pd.Timestamp("2019-01-05") + pd.to_timedelta(np.tile([28, 28, 35], 12).cumsum(), "D")
    for times, step in ((minutes, "1 minute"), (at_any_hour, "1 day"), (retail, "1 month")):
        found = LaidOut(table := series_at(times))
        assert str(found.layout.clock) == step
        assert_array_equal(found.values, table.y)


@pytest.mark.parametrize(
    ("times", "row", "stray"),
    [(YEAR, 40, "2025-02-11"), (YEAR, 40, "1900-01-01"), (MONTHS, 86, "2018-03-01"), (HOURS, 5, "2024-08-01 05:00")],
)
def test_a_mistyped_date_does_not_move_the_end(times, row, stray):
    with pytest.raises(eg.DataError, match=f"row {row} .*'{stray}"):
        LaidOut(series_at(times.delete(row).insert(row, pd.Timestamp(stray))))
    assert len(LaidOut(series_at(times.delete(range(len(times) - 8, len(times) - 1)))).next) == 3


@pytest.mark.parametrize("write", [lambda times: times, lambda times: times.map(pd.Timestamp.isoformat)])
@pytest.mark.parametrize("change", ["2024-03-31", "2024-10-27"])
def test_seasons_follow_the_local_clock(change, write):
    end = pd.Timestamp(change, tz="Europe/Berlin")
    hours = pd.date_range(end - pd.DateOffset(days=212), end + pd.DateOffset(days=2), freq="h")
    table = pd.DataFrame({"when": write(hours), "y": 1.0 * hours.hour})
    for stop in (-60, -46):
        found = LaidOut(table[:stop], 24)
        history = found.rows.history
        assert_array_equal(history.values[history.is_present], history.times[history.is_present] % 24)
        assert found.next.when.tolist() == hours[stop:][:24].tolist()
        assert_array_equal(history.times[found.cells] % 24, hours[stop:][:24].hour)


def test_a_forecast_runs_through_a_change_of_the_clocks():
    hours = pd.date_range("2024-03-18", "2024-03-31 08:00", freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"when": hours, "y": 100 + 50.0 * (hours.hour == 8) + np.resize(VALUES, len(hours))})
    found = eg.fit_forecaster(table[:-12], "y", 12, device="numpy", verbose=False).forecast(table[:-12], interval=0.9)
    assert found.when.tolist() == hours[-12:].tolist()
    assert_allclose(found.y, table.y[-12:], atol=5)


def test_local_times_with_no_zone_may_repeat_the_hour_that_the_clocks_do():
    hours = pd.date_range("2023-11-01", periods=200, freq="h", tz="America/New_York").tz_localize(None)
    assert_array_equal(LaidOut(series_at(hours)).values[96:99], [196, 197.5, 199])
    with pytest.raises(eg.DataError, match="is the same time"):
        LaidOut(series_at(hours + pd.Timedelta(days=1)))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (YEAR[::7], "steps of 1 week, and the forecaster has learned steps of 1 business day"),
        (MONTHS, "steps of 1 month"),
        (HOURS, "steps of 1 hour"),
        (YEAR, "row 5.*a time that the series do not have"),
        (np.arange(50), "is a number, and the forecaster has learned its time as dates"),
    ],
)
def test_a_history_must_have_the_step_of_the_forecaster(times, message):
    with pytest.raises(eg.DataError, match=message):
        LaidOut(series_at(times), layout=fit_layout(series_at(YEAR[YEAR.day_of_week < 5])))


def test_new_rows_are_taken_to_the_zone_of_the_forecaster():
    hours = HOURS.tz_localize("Asia/Tokyo")
    table = series_at(hours).assign(offer=np.arange(len(hours)) % 11)
    history, future = table[:-5], table[-9:].drop(columns="y")
    expected = LaidOut(history, future=future, known="offer")

    def in_utc(rows):
        return rows.assign(when=rows.when.dt.tz_convert("UTC"))

    def as_text(rows):
        return rows.assign(when=rows.when.map(pd.Timestamp.isoformat))

    for write, write_future in ((in_utc, as_text), (as_text, in_utc)):
        found = LaidOut(write(history), future=write_future(future), layout=expected.layout)
        assert_array_equal(found.rows.history.times, expected.rows.history.times)
        assert_array_equal(found.known, expected.known)
        assert found.next.when.tolist() == hours[-5:-2].tolist()
    with pytest.raises(eg.DataError, match="has no time zone, unlike the history"):
        LaidOut(history, future=future.assign(when=HOURS[-9:]), layout=expected.layout)


def test_a_future_goes_by_its_time_whatever_that_is_called():
    table = series_at(YEAR).assign(offer=np.arange(364) % 11)
    history, future = table[:-5], table[-9:].drop(columns="y")
    expected = LaidOut(history, future=future, known="offer")
    for other in (
        future.rename(columns={"when": "date"}),
        future.set_index("when").rename_axis(None),
        future.assign(year=2023, month=12, day=future.when.dt.day).drop(columns="when"),
        future[4:].drop(columns="when"),
    ):
        assert_array_equal(LaidOut(history, future=other, layout=expected.layout).known, expected.known)
    with pytest.raises(eg.OptionError, match="this forecaster has none"):
        LaidOut(history, future=future)
    with pytest.raises(eg.DataError, match="no column 'when'"):
        LaidOut(history.drop(columns="when"), layout=expected.layout)


def test_a_forecaster_with_no_time_does_not_pass_over_that_of_new_rows():
    assert_array_equal(LaidOut(DAYS[::-1], layout=fit_layout(DAYS[["y"]])).values, VALUES)


def test_a_history_may_turn_negative():
    values = np.maximum(0, 3 + 2 * np.random.default_rng(0).normal(size=80))
    table = pd.concat([pd.DataFrame({"y": values, "id": "a"}), pd.DataFrame({"y": values - 50, "id": "b"})])
    options = {"series": "id", "device": "numpy", "verbose": False}
    found = eg.fit_forecaster(table[:80], "y", 1, **options).forecast(table, interval=0.95)
    assert_allclose(found.y, [3, -47], atol=1.5)
    assert found.y_low[0] == 0
    assert found.y_low[1] < -49
    growing = table[:80].assign(y=np.exp(0.1 * np.arange(80) + 0.01 * values))
    with pytest.raises(eg.DataError, match="values of 'b' are negative"):
        eg.fit_forecaster(growing, "y", 1, **options).forecast(table)


@pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
@pytest.mark.parametrize("seed", swept(range(25), 0, 1, 2, 3))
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
