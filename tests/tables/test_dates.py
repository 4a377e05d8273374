"""Columns, splits by time and forecasts read dates by one grammar, which takes no number or code for a date."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.kinds import recognise
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.dates import read_dates
from encogpy.tables.in_memory import as_table
from encogpy.tables.times.digits import days_of_digits
from encogpy.tables.times.notation import read_times
from encogpy.tabular.splits import times_of

MONTHS = pd.date_range("2021-01-01", periods=30, freq="MS")


def column(cells):
    return as_table({"when": list(cells)})


def days_since_1970(*fields):
    return (datetime(*fields) - datetime(1970, 1, 1)) / timedelta(days=1)


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("2022/01", (2022, 1, 1)),
        ("2024.2.29", (2024, 2, 29)),
        ("31/12/68", (2068, 12, 31)),
        ("12-31-69", (1969, 12, 31)),
        ("5-SEPT-21", (2021, 9, 5)),
        ("Jan. 5, 2021, 12:30 AM", (2021, 1, 5, 0, 30)),
        ("5 March 2021 1:05:30.25pm", (2021, 3, 5, 13, 5, 30, 250_000)),
        ("2021-03-05T24:00:00+05:30", (2021, 3, 6)),
        ("20210305T0130Z", (2021, 3, 5, 1, 30)),
        ("2021-W01", (2021, 1, 4)),
        ("9999-12-31", (9999, 12, 31)),
        ("0001-01-01", (1, 1, 1)),
    ],
)
def test_a_date_is_read_on_its_own_clock(text, fields):
    assert_allclose(read_dates(column([text]), 0).days, [days_since_1970(*fields)], rtol=0, atol=1e-9)


@pytest.mark.parametrize("text", ["today", "now", "May", "3", "2021-13", "5 Marker 2021", "2021-03-05 25:00", "1-1-1"])
def test_what_pandas_might_guess_at_is_named(text):
    with pytest.raises(eg.DataError, match=f"row 1 .*'{text}' is not a date"):
        read_dates(column(["2021-03-05", text]), 0)


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%d %b %Y", "%B %d, %Y %H:%M"])
def test_columns_splits_and_forecasts_agree(form):
    table, days = column(MONTHS.strftime(form)), [days_since_1970(month.year, month.month, 1) for month in MONTHS]
    assert recognise(RawColumn(table, 0)).kind == "date"
    assert_array_equal(times_of(table, 0), days)
    assert_array_equal(read_times(table, [0], np.zeros(len(table), np.intp))[0].moments, MONTHS)


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (MONTHS.strftime("%Y.%m"), "number"),
        (MONTHS.strftime("%Y%m%d"), "number"),
        ([f"{year}/{(year + 1) % 100:02}" for year in range(2003, 2016)] * 3, "category"),
        (["4711/03", "4712/04", "5200-01"] * 9, "category"),
        (["1/2", "3/4", "1.2.3"] * 9, "category"),
        (["March", "May", "today"] * 9, "category"),
    ],
    ids=["decimals", "digits", "seasons", "parts", "fractions", "words"],
)
def test_numbers_and_codes_are_no_dates(cells, kind):
    assert recognise(RawColumn(column(cells), 0)).kind == kind


def test_a_split_by_time_goes_by_utc():
    texts = ["2021-10-31 02:30+02:00", "2021-10-31 02:10+01:00", "2021-10-30T20:15-0500"]
    expected = [days_since_1970(2021, 10, 31, *time) for time in ((0, 30), (1, 10), (1, 15))]
    typed = as_table({"when": pd.Series([pd.Timestamp(text).tz_convert("Europe/Paris") for text in texts])})
    for table in (column(texts), typed):
        assert_allclose(times_of(table, 0), expected, rtol=0, atol=1e-9)


def test_whole_numbers_are_days_only_if_the_calendar_has_them():
    days = days_of_digits(np.array([20210228.0, 20210230, 20211301]))
    assert days.astype("M8[D]").astype(str).tolist() == ["2021-02-28", "NaT", "NaT"]


def test_a_stored_column_of_labels_goes_on_reading_labels(tmp_path):
    months = CategoryColumn("month", ("2022/01", "2022/02"), (0.5, 0.5))
    encoding = eg.Encoding((months,), (NumberColumn("y"),))
    eg.save(eg.FlatNetwork([2, 1], weights=[3, 5, 0], encoding=encoding), tmp_path / "model.h5")
    answers = eg.load(tmp_path / "model.h5").predict({"month": ["2022/02", "2022/01"]})
    assert answers.ravel().tolist() == [5, 3]
