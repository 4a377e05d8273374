"""The ways in which tables write their times."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cases import swept
from laying_out import LaidOut
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import encogpy as eg

COUNT = 60
MONTHS = pd.date_range("2015-01-01", periods=COUNT + 3, freq="MS")
QUARTERS = pd.date_range("2005-01-01", periods=COUNT + 3, freq="QS")
# 2020 has a week 53.
WEEKS = pd.date_range("2020-11-09", periods=COUNT + 3, freq="W-MON")
DAYS = pd.date_range("2023-12-30", periods=COUNT + 3)
HOURS = pd.date_range("2024-02-27 10:00", periods=COUNT + 3, freq="h")
YEARS = pd.date_range("1960-01-01", periods=COUNT + 3, freq="YS")
GERMAN = np.array(["Jan", "Feb", "Mär", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"])
VALUES = 100.0 + np.arange(COUNT)


def each(times, write):
    return [write(time) for time in times]


def fiscal_year(times):
    return times.year + (times.month >= 4)


# These come back as datetimes.
AS_DATES = {
    **{
        form: (times, {"when": times.strftime(form)})
        for times, forms in [
            (MONTHS, ["%b %Y", "%B %Y", "%b-%y", "%y-%b", "%Y %b", "%m/%Y", "%Y/%m", "%Y_%m", "%b%Y", "%b '%y"]),
            (MONTHS, ["%m-%d-%Y", "%d/%m/%Y", "%d.%m.%y", "%Y年%m月"]),
            (QUARTERS, ["%m/%d/%Y", "%d-%m-%Y"]),
            (YEARS, ["%d-%b-%y"]),
            (DAYS, ["%A, %B %d, %Y", "%a %d/%m/%Y", "%d%b%Y", "%Y-%b-%d", "%d/%b/%Y", "%Y%m%d", "%Y年%m月%d日"]),
            (WEEKS, ["Week of %m/%d/%Y", "%Y-%m-%d - 2030-01-01", "%Y-%m-%d/2030-01-01"]),
            (HOURS, ["%m/%d/%Y %I %p", "%Y-%m-%d %H", "%d.%m.%Y %H:%M CET", "%d%b%Y:%H:%M:%S"]),
            (HOURS, ["%a %b %d %H:%M:%S %Y", "%d-%b-%y %I.%M.%S %p"]),
            (DAYS, ["Jan 01 - %b %d, %Y", "%d de %B de %Y", "%Y-%m-%d (%a)"]),
        ]
        for form in forms
    },
    **{
        f"number {form}": (times, {"when": times.strftime(form).astype(float)})
        for times, forms in [
            (MONTHS, ["%Y%m", "%Y.%m", "%m.%Y", "%y%m", "%m%Y", "%Y0%m"]),
            (DAYS, ["%y%m%d", "%d%m%Y", "%m%d%Y"]),
            (HOURS, ["%Y%m%d%H", "%Y%m%d%H%M%S"]),
        ]
        for form in forms
    },
    "ordinals": (DAYS, {"when": each(DAYS, lambda day: f"{day:%B} {day.day}th, {day.year}")}),
    "German": (MONTHS, {"when": each(MONTHS, lambda month: f"{GERMAN[month.month - 1]} {month.year}")}),
    "dates": (DAYS, {"when": DAYS.date}),
    "categories": (MONTHS, {"when": pd.Categorical(MONTHS.strftime("%b %Y"))}),
    "Arrow": (DAYS, {"when": pd.array(DAYS.date, pd.ArrowDtype(pa.date32()))}),
    "first of July": (YEARS + pd.DateOffset(months=6), {"when": YEARS.strftime("01/07/%Y")}),
}
AS_WRITTEN = {
    **{
        form: (times, {"when": times.strftime(form)})
        for times, forms in [
            (WEEKS, ["%G-W%V", "%GW%V", "KW %V/%G", "%G-%V", "Week %V, %G", "%g-W%V"]),
            (MONTHS, ["%YM%m"]),
        ]
        for form in forms
    },
    **{
        form: (
            QUARTERS,
            {"when": each(QUARTERS, lambda day, form=form: form.format(day.year, day.quarter, day.year % 100))},
        )
        for form in ["{0}Q{1}", "Q{1} {0}", "{0}-Q{1}", "{1}Q{2:02}", "FY{2:02} Q{1}", "Q{1}'{2:02}", "{0}-{1}"]
    },
    "year and week in digits": (WEEKS, {"week": WEEKS.strftime("%G%V").astype(int)}),
    "year and quarter in digits": (QUARTERS, {"when": 10 * QUARTERS.year + QUARTERS.quarter}),
    "periods": (MONTHS, {"when": MONTHS.to_period("M")}),
    "fiscal periods": (QUARTERS, {"when": QUARTERS.to_period("Q-MAR")}),
    "weekly periods": (WEEKS, {"when": WEEKS.to_period("W")}),
    "fiscal years": (YEARS, {"when": YEARS.strftime("FY%Y")}),
    "spans of years": (YEARS, {"when": each(YEARS.year, lambda year: f"{year}/{(year + 1) % 100:02}")}),
    "Unix": (HOURS, {"timestamp": (HOURS - pd.Timestamp(0)) // pd.Timedelta(seconds=1)}),
    "spreadsheet": (MONTHS, {"date": (MONTHS - pd.Timestamp("1899-12-30")).days}),
    "year, month": (MONTHS, {"year": MONTHS.year, "month": MONTHS.month}),
    "year, name": (MONTHS, {"Yr": MONTHS.year, "label": MONTHS.strftime("%b")}),
    "with a common stem": (MONTHS, {"order_year": MONTHS.year, "order_month": MONTHS.month}),
    "of a date": (MONTHS, {"Year of Order Date": MONTHS.year, "Month of Order Date": MONTHS.strftime("%m-%b")}),
    "day of the year": (DAYS, {"date": DAYS.strftime("%Y%j").astype(int)}),
    "date, span": (HOURS, {"date": HOURS.normalize(), "slot": HOURS.strftime("%H:00-%H:59")}),
    "date, period": (HOURS, {"date": HOURS.normalize(), "period": HOURS.hour + 1}),
    "year, quarter": (QUARTERS, {"FiscalYear": QUARTERS.strftime("FY%y"), "Qtr": "Q" + QUARTERS.quarter.astype(str)}),
    "year, period": (QUARTERS, {"year": QUARTERS.year, "period": QUARTERS.quarter}),
    "year, week": (WEEKS, {"year": WEEKS.strftime("%G").astype(int), "week_no": WEEKS.strftime("%V").astype(int)}),
    "year, month, day": (DAYS, {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day}),
    "year, day": (DAYS, {"year": DAYS.year, "day_of_year": DAYS.day_of_year}),
    "four fields": (HOURS, {"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour}),
    "date, time": (HOURS, {"Date": HOURS.normalize(), "Time": HOURS.strftime("%H:%M")}),
    "date, hhmm": (HOURS, {"date": HOURS.normalize(), "time": 100 * HOURS.hour}),
    "hour ending": (HOURS, {"date": (before := HOURS - pd.Timedelta(hours=1)).normalize(), "hour": before.hour + 1}),
}


@pytest.mark.parametrize("name", [*AS_DATES, *AS_WRITTEN])
def test_a_time_is_read_in_any_order_and_carried_on(name):
    times, columns = (AS_DATES | AS_WRITTEN)[name]
    written = pd.DataFrame(columns)
    table = written[:COUNT].assign(y=VALUES).sample(frac=1, random_state=0)
    found = LaidOut(table)
    assert_array_equal(found.values, VALUES)
    assert_array_equal(found.rows.moments_at(found.cells), times[COUNT:])
    expected = written[COUNT:] if name in AS_WRITTEN else pd.DataFrame({"when": times[COUNT:]})
    assert found.next.to_dict("list") == expected.to_dict("list")
    # A few new rows could not show by themselves how they are written.
    offers = written.assign(y=np.append(VALUES, [np.nan] * 3), offer=np.arange(COUNT + 3.0))
    planned = LaidOut(offers[:COUNT], future=offers[COUNT:][::-1], known="offer")
    assert_array_equal(planned.known, LaidOut(offers, layout=planned.layout).known)


@pytest.mark.parametrize("seed", swept(range(18), 0, 2))
def test_the_forecast_is_the_same_however_the_times_are_written_and_the_rows_ordered(seed):
    random = np.random.default_rng(seed)
    times = [MONTHS, QUARTERS, WEEKS, DAYS, HOURS, YEARS][seed % 6]
    values = 50 + random.normal(size=(2, COUNT)).cumsum(axis=1) + 5 * np.sin(np.arange(COUNT) * np.pi / 6)
    others, is_kept = random.normal(size=(2, COUNT)), random.random(2 * COUNT) > 0.03

    def forecast(columns, order):
        parts = [pd.DataFrame(columns)[:COUNT].assign(y=values[i], x=others[i], shop="ab"[i]) for i in range(2)]
        table = pd.concat(parts)[is_kept].iloc[order]
        found = eg.fit_forecaster(table, "y", 3, series="shop", device="numpy", verbose=False).forecast(
            table, None, 0.8
        )
        return found.sort_values("shop", kind="stable").filter(regex="^y(_|$)").reset_index(drop=True)

    forms = [columns for written, columns in (AS_DATES | AS_WRITTEN).values() if written is times]
    expected = forecast({"when": times}, slice(None))
    assert_frame_equal(
        forecast(forms[random.integers(len(forms))], random.permutation(is_kept.sum())), expected, rtol=1e-12
    )


@pytest.mark.parametrize("time", [["b", "a"], "b,a"])
def test_columns_with_any_name_may_be_given(time):
    found = LaidOut({"a": MONTHS.month[:COUNT], "b": MONTHS.year[:COUNT], "y": VALUES}, time=time)
    assert found.texts == ["2020 1", "2020 2", "2020 3"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (MONTHS.to_period("M"), "2020-01"),
        (pd.Index(MONTHS.strftime("%b %Y")), "2020-01-01"),
        (pd.Index(YEARS.year, name="year"), "2020"),
        (pd.MultiIndex.from_arrays([MONTHS.year, MONTHS.month], names=["year", "month"]), "2020 1"),
        (pd.to_timedelta(np.arange(63), "D"), "60 days"),
        (pd.Index(DAYS, dtype=pd.ArrowDtype(pa.timestamp("s"))), "2024-02-28"),
    ],
)
def test_an_index_is_a_time(index, expected):
    found = LaidOut(pd.Series(VALUES, index[:COUNT], name="y")[::-1])
    assert_array_equal(found.values, VALUES)
    assert found.texts[0] == expected


@pytest.mark.parametrize("step", ["100us", "1us", "20ns", "22676ns"])
@pytest.mark.parametrize(
    "write", [lambda times: times, lambda times: times.astype(str), lambda times: times - times[0]]
)
def test_steps_may_be_shorter_than_a_millisecond(step, write):
    times = pd.date_range("2024-05-01 13:00", periods=COUNT + 3, freq=step, unit="ns")
    found = LaidOut(pd.DataFrame({"at": write(times)[:COUNT], "y": VALUES})[::-1])
    assert_array_equal(found.values, VALUES)
    assert_array_equal(found.next["at"].astype(str), write(times)[COUNT:].astype(str))


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("week", np.r_[40:53, 1:40], ["40", "41", "42"]),
        ("week", np.r_[30:54, 1:52], ["52", "1", "2"]),
        ("Wk", [f"W{week:02}" for week in np.r_[40:53, 1:53]], ["W01", "W02", "W03"]),
        ("month", np.r_[7:13, 1:13, 1:12], ["12", "1", "2"]),
        ("label", MONTHS[:COUNT].strftime("%B"), ["January", "February", "March"]),
        ("hour", HOURS[:COUNT].hour, ["22", "23", "0"]),
        ("time", HOURS[:COUNT].strftime("%H:%M"), ["22:00", "23:00", "00:00"]),
        ("week", np.arange(1, 53), ["53", "54", "55"]),
        ("month", [f"{1 + month // 12}-{month % 12 + 1:02}" for month in range(36)], ["4-01", "4-02", "4-03"]),
        ("elapsed", [f"{hour}:00:00" for hour in range(40)], ["40:00:00", "41:00:00", "42:00:00"]),
        ("label", [f"Day {day}" for day in range(1, 41)], ["Day 41", "Day 42", "Day 43"]),
        ("time_s", np.arange(40) / 2, ["20.0", "20.5", "21.0"]),
        ("season", np.arange(1980, 2020), ["2020", "2021", "2022"]),
    ],
)
def test_times_with_no_year_are_counted_on(name, cells, expected, order):
    values = np.arange(len(cells), dtype=float)
    found = LaidOut(pd.DataFrame({name: cells, "y": values})[order])
    assert_array_equal(found.values, values)
    assert found.texts == expected


def test_a_future_of_weeks_that_wrap_is_matched_by_its_weeks():
    table = pd.DataFrame({"week": np.r_[30:53, 1:53, 1:4], "y": 1.0, "offer": np.arange(78.0)})
    expected = LaidOut(table[:74], future=table[["offer"]][74:], known="offer").known
    assert_array_equal(LaidOut(table[:74], future=table[70:], known="offer").known, expected)
    with pytest.raises(eg.DataError, match="not clear which rows come next"):
        LaidOut(table[:74], future=table, known="offer")


def test_a_fiscal_year_may_begin_in_any_month():
    table = pd.DataFrame({"fiscal_year": fiscal_year(MONTHS), "month": MONTHS.strftime("%b")})[3:].assign(y=VALUES)
    found = LaidOut(table[:-1])
    assert_array_equal(found.values, VALUES[:-1])
    assert found.texts == ["2020 Mar", "2021 Apr", "2021 May"]


@pytest.mark.parametrize(("form", "start"), [("%Y%U", "2016-05-01"), ("%Y%W", "2017-05-01")])
def test_weeks_may_be_numbered_by_other_rules(form, start):
    weeks = pd.date_range(start, periods=123, freq="7D").strftime(form).astype(int)
    found = LaidOut({"week": weeks[:120], "y": np.arange(120.0)})
    assert_array_equal(found.values, np.arange(120))
    assert found.next.week.tolist() == weeks[120:].tolist()


def test_thirteen_periods_make_a_year():
    found = LaidOut({"when": [f"{2018 + n // 13}-P{n % 13 + 1:02}" for n in range(64)], "y": np.arange(64.0)})
    assert (found.texts, found.layout.clock.seasons) == (["2022-P13", "2023-P01", "2023-P02"], [13])


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"date": [f"{n}-Thermidor" for n in range(COUNT)]}, "column 'date': '0-Thermidor' is not a date"),
        ({"label": [f"Leto {1960 + n}" for n in range(COUNT)]}, "column 'label'.*is not a date"),
        ({"label": DAYS[2:62].strftime("%b %d")}, "column 'label'.*with its year or with its day"),
        ({"week": np.r_[1:12, 40:53]}, "'week'.*starts again"),
        ({"week": np.tile(np.arange(1, 53), 2), "shop": np.repeat(["a", "b"], 52)}, "If 'shop' tells series apart"),
        ({"label": DAYS.strftime("run %d/%m/%y")}, "column 'label'.*is not a date"),
        ({"day": DAYS[20:45].day}, "'day'.*starts again"),
        ({"label": np.random.default_rng(0).choice(GERMAN, COUNT)}, "'label'.*starts again"),
        ({"when": [f"01/{n:02}/2024" for n in range(1, 13)]}, "day or the month first"),
        ({"when": [*QUARTERS[:59].to_period("Q").astype(str), "2019Q5"]}, "'2019Q5' is no quarter"),
        ({"month": [*MONTHS[:59].strftime("%Y%m").astype(int), 201913]}, "'201913' is no month"),
        ({"when": [*MONTHS[:30].strftime("%b %Y"), "Subtotal", *MONTHS[30:59].strftime("%b %Y")]}, "row 30.*Subtotal"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_looks_like_the_time_is_used_or_named(columns, message):
    with pytest.raises(eg.DataError, match=message):
        LaidOut(pd.DataFrame(columns).assign(y=1.0))


def test_other_columns_are_not_taken_for_the_time():
    random = np.random.default_rng(0)
    others = {"lead_time": random.integers(1, 30, COUNT), "sales_last_year": random.normal(2000, 9, COUNT).round()}
    others |= {"call": pd.to_timedelta(random.random(COUNT), "h"), "period": random.choice(["day", "night"], COUNT)}
    table = pd.DataFrame(others).assign(y=VALUES, id=np.arange(COUNT)[::-1], exported=DAYS[0])
    assert LaidOut(table).layout.time == ()
    dated = table.assign(year=DAYS.year[:COUNT], month=DAYS.month[:COUNT], day=DAYS[:COUNT])
    assert LaidOut(dated).layout.time == ("day",)
    assert LaidOut(table.assign(week_end=WEEKS[1:61], week_start=WEEKS[:60])).layout.time == ("week_start",)


@pytest.mark.parametrize("names", [MONTHS[:24], MONTHS[:24].strftime("%b-%y"), MONTHS[:24].strftime("sales_%Y_%m")])
def test_a_sheet_with_a_column_for_each_period_is_melted(names):
    values = np.arange(72.0).reshape(3, 24)
    sheet = pd.DataFrame(values, columns=names).assign(Total=values.sum(axis=1))
    sheet = pd.concat([pd.DataFrame({"region": ["n", "n", "s"], "item": [7, 8, 7]}), sheet], axis=1)
    found = LaidOut(sheet, 1)
    assert found.texts == ["n 7 2017-01-01", "n 8 2017-01-01", "s 7 2017-01-01"]
    assert_array_equal(found.values, values.ravel())
    for target in ("Total", str(names[-1])):
        with pytest.raises(eg.DataError, match=r"a column for each period.*melt"):
            LaidOut(sheet, target=target)


def test_a_sheet_of_years_by_months_is_one_series():
    sheet = pd.DataFrame(VALUES.reshape(5, 12), pd.Index(range(2015, 2020), name="Year"), MONTHS[:12].strftime("%b"))
    sheet.iloc[-1, -2:] = np.nan
    for table in (sheet, sheet.T.rename_axis("Month")):
        found = LaidOut(table)
        assert found.texts == ["2019 Nov", "2019 Dec", "2020 Jan"]
        assert_array_equal(found.values, VALUES[:-2])
