"""Many series: their keys, their absent rows, their common end, and holidays."""

import io
import pickle
import sys

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from laying_out import LaidOut, fit_layout
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import encogpy as eg

CAR_PARTS = ROOT.parent / "shared" / "data" / "business" / "car_parts.csv.gz"
MONTHS = pd.date_range("2020-01-01", periods=40, freq="MS")
DAYS = pd.date_range("2022-09-01", "2023-12-04")
QUIETLY = {"device": "numpy", "verbose": False}


def stores(values):
    """Three stores by two items, which do not come in the order of their names."""
    keys = pd.MultiIndex.from_product([["west", "east", "NA"], [10, 9], MONTHS], names=["store", "item", "month"])
    return keys.to_frame(index=False).assign(y=values)


def draw(name, *arguments):
    return getattr(np.random.default_rng(0), name)(*arguments, 240)


@pytest.mark.parametrize("series", [["store", "item"], "store,item"])
def test_several_columns_tell_series_apart(series):
    table = stores(np.arange(240.0))
    for written in (table, table.set_index(["store", "item", "month"])):
        found = LaidOut(written, 1, series=series)
        assert found.next[["store", "item"]].to_dict("list") == table[::40][["store", "item"]].to_dict("list")
        assert_array_equal(found.rows.history.values[found.cells - 1], table.y[39::40])
    with pytest.raises(eg.DataError, match=r"same time.*`series=`: 'store', 'item' would"):
        LaidOut(table)


@pytest.mark.parametrize("slip", ["NORTH", "North."])
def test_a_slip_in_the_name_of_a_series_makes_no_new_one(slip):
    clean = pd.DataFrame({"month": np.tile(MONTHS[:12], 2), "id": np.repeat(["North", "South"], 12), "y": range(24)})
    found = LaidOut(clean.assign(id=[slip, *clean.id[1:]]), series="id")
    assert_array_equal(found.values, clean.y)
    assert found.next.id.unique().tolist() == ["North", "South"]
    assert slip in found.rows.notes[0]


def test_one_calendar_may_be_the_future_of_many_series():
    table = stores(1.0).assign(offer=lambda rows: rows.month.dt.month * rows.store.str.len())
    history, future = table[table.month < MONTHS[-3]], table.drop(columns="y")
    expected = LaidOut(history, future=future, series="store,item", known="offer")
    by_store = future.drop(columns="item").drop_duplicates()
    assert_array_equal(LaidOut(history, future=by_store, layout=expected.layout).known, expected.known)
    with pytest.raises(eg.DataError, match=r"In the future.*same time"):
        LaidOut(history, future=future.drop(columns="item"), layout=expected.layout)


def test_a_ledger_is_the_table_with_its_zeros():
    table = stores(draw("poisson", 0.4))
    ledger = table[table.y > 0]
    found, expected = LaidOut(ledger, series="store,item", absent="zero"), LaidOut(table, series="store,item")
    assert_array_equal(found.values, expected.values)
    assert_frame_equal(found.next, expected.next)
    assert np.nanmin(LaidOut(ledger, series="store,item", absent="unknown").values) == 1


@pytest.mark.skipif(not CAR_PARTS.exists(), reason="the real series are not part of this project")
def test_so_is_a_real_one():
    table = pd.read_csv(CAR_PARTS).rename(columns={"units": "y"})
    assert_array_equal(
        LaidOut(table[table.y > 0], series="part", absent="zero").values, LaidOut(table, series="part").values
    )


def test_empty_values_stay_unknown_in_a_ledger():
    table = pd.DataFrame(
        {"month": MONTHS[[0, 1, 2, 4, 1, 3, 2]], "id": [*"aaaabbc"], "y": [1, 2, np.nan, 3, np.nan, 4, 5]}
    )
    assert_array_equal(LaidOut(table, series="id", absent="zero").values, [1, 2, np.nan, 0, 3, 4, 0, 0, 0, 5, 0, 0])


def test_the_absent_rows_of_a_ledger_get_known_inputs():
    table = stores(draw("poisson", 2)).assign(sale=lambda rows: rows.month.dt.month % 3, price=lambda rows: rows.item)
    table.loc[::40, "y"] = 1
    layout = fit_layout(table, series="store,item", known="sale,price", absent="zero")
    history, future = table[table.month < MONTHS[-3]], table.drop(columns="y")
    found, expected = (LaidOut(rows, 3, future, layout).rows.history for rows in (history[history.y > 0], history))
    assert_array_equal(found.known, expected.known)


@pytest.mark.parametrize(
    ("values", "absent", "is_asked"),
    [
        (1 + draw("poisson", 0.5), 0.7, True),
        (1 + draw("poisson", 1.5), 0.15, True),
        (draw("lognormal", 4, 1), 0.2, True),
        (12 * (1 + draw("poisson", 0.3)), 0.5, True),
        (draw("normal", 100, 5), 0.75, True),
        (draw("normal", 100, 5), 0.3, False),
        (np.tile(np.arange(1.0, 41), 6), 0.15, False),
        (draw("poisson", 1), 0.3, False),
        (draw("normal", 0, 1), 0.3, False),
        (1 + draw("poisson", 1.5), 0.01, False),
    ],
)
def test_it_asks_what_absent_rows_mean_where_that_matters_and_nothing_tells(values, absent, is_asked):
    table = stores(values)
    is_kept = np.random.default_rng(1).random(240) > absent
    LaidOut(table.assign(y=table.y.where(is_kept)), series="store,item")
    if is_asked:
        with pytest.raises(eg.DataError, match=r"has no row for \d+ of.*absent='zero'.*absent='unknown'"):
            LaidOut(table[is_kept], series="store,item")
    else:
        LaidOut(table[is_kept], series="store,item")


def test_all_series_are_forecast_from_the_end_of_the_table():
    table = stores(100 + draw("normal", 0, 1).reshape(6, 40).cumsum(axis=1).ravel())
    forecaster = eg.fit_forecaster(table, "y", 3, series="store,item", **QUIETLY)
    stopped = table.drop(range(30, 40))
    with pytest.warns(eg.EncogWarning, match="no value of 'west, 10' for over 3 steps"):
        found = forecaster.forecast(stopped, interval=0.9)
    assert set(found.month) == set(pd.date_range("2023-05-01", periods=3, freq="MS"))
    alone = forecaster.forecast(stopped[:30], interval=0.9)
    assert (found.y_high - found.y_low)[0] > 1.5 * (alone.y_high - alone.y_low)[0]


def test_a_series_that_has_stopped_needs_no_future():
    table = stores(1.0).assign(offer=draw("normal", 0, 1)).drop(range(30, 40))
    found = LaidOut(table[table.month < MONTHS[-3]], future=table, series="store,item", known="offer")
    assert len(found.next) == 15
    assert "no forecast of 'west, 10'" in found.rows.notes[0]


def test_cohorts_go_on_from_their_own_ends():
    table = pd.concat(pd.DataFrame({"month": MONTHS[: 10 + cohort], "y": 1.0, "id": cohort}) for cohort in range(30))
    assert LaidOut(table, 1, series="id").next.month.tolist() == MONTHS[10:].tolist()
    assert set(LaidOut(table, 1, series="id", absent="unknown").next.month) == {MONTHS[-1]}


@pytest.mark.parametrize(
    ("times", "place", "name", "expected"),
    [
        (pd.date_range("2022", "2024-03-28 22:00", freq="h"), "ES", "Good Friday", [0, 1, 1]),
        (pd.date_range("2022", "2024-07-02"), "us", "Independence Day", [0, 1, 0]),
        (pd.date_range("2022", "2024-05-28"), "DE-BY", "Corpus Christi", [0, 1, 0]),
        (pd.date_range("2022", "2024-11-11", freq="W-MON"), "US", "Thanksgiving Day", [0, 1, 0]),
        (pd.date_range("2022", "2024-11-17", freq="W-SUN"), "US", "Thanksgiving Day", [0, 1, 0]),
        (pd.date_range("2015", "2024-01-01", freq="MS"), "ES", "Good Friday", [0, 1, 0]),
        (pd.date_range("2015", "2025-01-31", freq="ME"), "ES", "Good Friday", [0, 0, 1]),
    ],
)
def test_holidays_are_known_inputs_for_any_step(times, place, name, expected):
    found = LaidOut({"when": times, "y": np.ones(len(times))}, holidays=place)
    assert found.known[:, 3 + found.layout.holidays.names.index(name)].tolist() == expected


def test_a_market_that_closes_for_holidays_is_not_forecast_on_them():
    holidays = pytest.importorskip("holidays").financial_holidays("NYSE", years=[2022, 2023])
    days = pd.bdate_range("2022", "2023-12-21", freq="C", holidays=list(holidays))
    assert LaidOut({"day": days, "y": np.ones(len(days))}, holidays="NYSE").texts == ["2023-12-22", "2023-12-26"]


def test_holidays_are_learned_and_kept_with_the_forecaster(tmp_path, monkeypatch):
    holidays = pytest.importorskip("holidays").country_holidays("ES", years=range(2021, 2024))
    values = 100 + 10 * (DAYS.day_of_week == 5) - 50 * DAYS.isin(pd.to_datetime(list(holidays)))
    table = pd.DataFrame({"day": DAYS, "y": values + np.random.default_rng(0).normal(size=len(DAYS))})
    forecaster = eg.fit_forecaster(table, "y", 5, holidays="ES", **QUIETLY)
    found = forecaster.forecast(table)
    assert_allclose(found.y, [100, 50, 100, 50, 110], atol=3)  # The 6th and the 8th of December.
    eg.save(forecaster, tmp_path / "model.h5")
    in_2051 = table.assign(day=table.day + pd.DateOffset(years=28))
    assert_allclose(eg.load(tmp_path / "model.h5").forecast(in_2051).y, found.y, atol=5)
    monkeypatch.setitem(sys.modules, "holidays", None)
    for restored in (eg.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(forecaster))):
        assert_frame_equal(restored.forecast(table), found)
    with pytest.raises(eg.OptionError, match="pip install holidays"):
        fit_layout(table, holidays="ES")


@pytest.mark.parametrize(
    ("times", "place", "message"),
    [
        (DAYS, "Atlantis", "a country's code"),
        (DAYS, True, "a country's code"),
        (DAYS, "US-XX", "no region 'XX'.*AK"),
        (np.arange(50), "ES", "needs dates"),
        (pd.date_range("1990", periods=30, freq="YS"), "ES", "steps of up to 3 months"),
    ],
)
def test_holidays_that_cannot_be_had_are_refused(times, place, message):
    with pytest.raises(eg.OptionError, match=message):
        fit_layout({"t": times, "y": np.ones(len(times))}, holidays=place)


def test_the_command_takes_a_ledger(command):
    table = stores(draw("poisson", 1)).assign(
        year=lambda rows: rows.month.dt.year, month=lambda rows: rows.month.dt.month
    )
    table[table.y > 0].assign(item=lambda rows: "0" + rows.item.astype(str)).to_csv("ledger.csv", index=False)
    line = "forecast ledger.csv --target y --horizon 2 --series store,item --time year --time month --device numpy"
    assert "--absent zero" in command(line, 2).err
    out = command(f"{line} --absent zero --save m.h5").out
    assert out.startswith("store,item,year,month,y\nwest,010,2023,5,")
    assert command("forecast ledger.csv --model m.h5").out == out
    means = [
        pd.read_csv(io.StringIO(text)).y.mean()
        for text in (out, command("forecast ledger.csv --model m.h5 --absent unknown").out)
    ]
    assert means[0] < means[1]
