"""A few odd cells never make a column or a class disappear: it is used, or the cell is named."""

import datetime
import signal
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.nn.ensemble import weights_of
from encogpy.optim.optimizer import Optimizer
from encogpy.sklearn import MLPRegressor
from encogpy.support.arrays import in_threads
from encogpy.support.spelling import Flags, option, spelt_as
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.in_memory import as_table
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings

QUICK = {"effort": "quick", "device": "numpy", "hidden": 3, "iterations": 2, "ensemble": 1, "verbose": False}
DAYS = pd.date_range("2020-01-01", periods=200)
HOURS = np.arange(40) * 1.75 - 5
STAYS = pd.Series(pd.to_timedelta(HOURS, unit="h"))


def beside_noise(**columns):
    x, y = np.random.default_rng(0).normal(size=(2, len(next(iter(columns.values())))))
    return {"x": x, "y": y} | columns


def encoding_of(effort="good", **columns):
    settings = FitSettings(target="y", effort=effort, split="random")
    return Problem(as_table(beside_noise(**columns)), None, settings).encoding


def column_of(cells, effort="good"):
    return encoding_of(effort, cells=cells).all_columns[-1]


def with_cell(cells, row, cell):
    return [*cells[:row], cell, *cells[row + 1 :]]


def repeated(counts):
    return np.repeat(list(counts), list(counts.values())).tolist()


@pytest.mark.parametrize("row", [0, 150])
@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", None])
@pytest.mark.parametrize("odd", ["2021-02-30", "TBD", "0000-00-00", "99/99/9999", "3rd of May", 44000])
def test_a_bad_date_is_named(odd, form, row):
    with pytest.raises(eg.DataError, match=rf"row {row} .*'cells': '{odd}' is not a date"):
        column_of(with_cell(list(DAYS.strftime(form) if form else DAYS), row, odd))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (with_cell(list(DAYS.strftime("%d/%m/%Y")), 70, "03/25/2020"), "row 70 .*has the month first"),
        (with_cell(list(DAYS.strftime("%Y-%m-%d")), 70, "03/04/2020"), "row 70 .*the day or the month first"),
        ([f"01/{month:02}/2020" for month in range(1, 13)] * 2, "row 1 .*the day or the month first"),
        (["2020-01-01", "2020-02-01"] * 20 + ["TBD", "soon"], "row 40 .*is not a date"),
        (list(DAYS.strftime("%Y-%m-%d")) + ["unknown"] * 300, "row 200 .*is not a date"),
        ([None, "2020-01-01", "2020-01-02", "2020-01-03", "TBD"] + [None] * 20_000, "row 4 .*is not a date"),
        ([None, "1.5", "2.5", "3.5", "high"] + [None] * 20_000, "row 4 .*is not a number"),
        (with_cell(list(map(str, STAYS)), 7, "open"), "row 7 .*is not a number"),
    ],
    ids=range(8),
)
def test_the_cell_that_is_to_blame_is_named(cells, message):
    with pytest.raises(eg.DataError, match=message):
        column_of(cells)


@pytest.mark.parametrize("odd", ["-", "None", "9999-12-31", "1900-01-01"])
def test_a_placeholder_leaves_the_trend_of_the_other_dates(odd):
    column = column_of([*DAYS.strftime("%Y-%m-%d"), odd])
    assert (column.kind, column.center, column.scale) == ("date", 18262 + 99.5, 99.5)


@pytest.mark.parametrize(
    "others", [["1", "2", "3"], ["2020-01-01", "2020-01-02", "2020-01-03"], ["20-45-77"] * 200, ["30 days"] * 200]
)
def test_labels_stay_labels_beside_what_looks_like_numbers_or_dates(others):
    assert set(column_of(["north", "south"] * 50 + others).categories) == {"north", "south", *others}


@pytest.mark.parametrize(
    "counts",
    [
        {"AA": 490, "Aa": 55, "aa": 5, "BB": 50},
        {"mW": 280, "MW": 20},
        {"mW": 280, "MW": 2, "kW": 30},
        {"AABB": 200, "aabb": 3, "AaBb": 4},
        {"BRCA1": 200, "Brca1": 3},
        {"Polish": 200, "polish": 6},
        {"038": 200, "38": 3, "V30": 300},
    ],
    ids=str,
)
def test_labels_that_may_differ_on_purpose_stay_apart(counts):
    labels = repeated(counts)
    for column in (column_of(labels), encoding_of(y=labels).target_columns[0]):
        assert_array_equal(np.array(column.categories)[column.codes(as_table({"new": labels}), 0)], labels)


@pytest.mark.parametrize(
    "slips", [{"POOR": 1}, {"Poor": 3, "poor.": 2}, {"m": 1}, {"yes": 30, "YES": 9}], ids=lambda slips: str(slips)
)
def test_slips_join_the_usual_spelling(slips):
    labels = repeated({"poor": 50, "M": 50, "Yes": 50} | slips)
    assert column_of(labels).categories == tuple(encoding_of(y=labels).classes) == ("M", "poor", "Yes")


def test_remarks_name_flags_on_the_command_line_even_from_other_threads(monkeypatch):
    monkeypatch.setattr("encogpy.support.arrays.usable_cores", lambda: 2)
    remarks = []
    with spelt_as(Flags()):
        in_threads(lambda _: remarks.append(option("numeric")), [slice(0)] * 8)
    assert remarks == ["--numeric"] * 8


def test_a_new_symbol_is_unseen_where_case_matters_but_a_model_answers_as_it_did(tmp_path):
    eg.save(eg.fit(beside_noise(unit=["mW", "kW", "none at all"] * 9), "y", **QUICK), tmp_path / "model.h5")
    column, new = (
        eg.load(tmp_path / "model.h5").encoding.all_columns[-1],
        as_table({"unit": ["MW", "mW", "NONE AT ALL"]}),
    )
    assert column.codes(new, 0).tolist() == [-1, 1, 2]
    assert replace(column, case_matters=False).codes(new, 0).tolist() == [1, 1, 2]
    assert encoding_of(y=repeated({"AA": 30, "Aa": 9, "aa": 1})).classes.tolist() == ["AA", "Aa", "aa"]


@pytest.mark.parametrize("effort", ["quick", "good"])
@pytest.mark.parametrize(
    ("tick", "blank"), [(1.0, np.nan), ("x", ""), (True, None), (2.5, None), ("1", "-"), ("$5", None)], ids=str
)
@pytest.mark.parametrize("blanks", [2, 20])
def test_a_tick_box_is_used(blanks, tick, blank, effort):
    encoding = encoding_of(effort, box=[tick] * 20 + [blank] * blanks)
    for cells, ticked in (
        ([tick, blank], [1, 0]),
        (np.full(2, np.nan), [0, 0]),
        (np.array([0, 1]), [0, 1]),
        (np.array([False, True]), [0, 1]),
        (["No", "FALSE"], [0, 0]),
    ):
        assert_array_equal(encoding.encode_inputs({"x": [0, 0], "box": cells})[:, 1:], np.eye(2)[ticked])


def test_a_tick_box_in_the_estimators_and_in_an_export(tmp_path):
    box = np.where(np.arange(60) % 3, np.nan, 1)[:, None]
    estimator = MLPRegressor(3, effort="quick", max_iter=30, ensemble=1, device="numpy", random_state=0)
    estimator.fit(box, 3.0 * (box[:, 0] == 1))
    assert_allclose(estimator.predict([[1], [np.nan], [0]]), [3, 0, 0], atol=0.2)
    with pytest.warns(eg.EncogWarning, match="unseen value '7', taken as '1'"):
        assert estimator.predict([[7]]) == estimator.predict([[1]])
    eg.save(estimator.model_, tmp_path / "model.h5")
    assert_array_equal(eg.load(tmp_path / "model.h5").encoding.encode_inputs([[True], ["no"]]), [[0, 1], [1, 0]])
    onnxruntime, rows = pytest.importorskip("onnxruntime"), np.float32([[1], [np.nan], [0]])
    eg.save(estimator.model_, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["y"], {"x": rows})[0]
    assert_close(exported[:, 0], estimator.predict(rows), 1e-5)


def test_a_box_that_says_no_is_not_ticked_by_a_yes():
    column = column_of(["no", None] * 10)
    assert column.codes(as_table({"new": ["No", "yes", None]}), 0).tolist() == [1, 0, 0]


def test_a_column_with_one_value_and_no_blank_is_ignored():
    assert encoding_of(number=[1.0] * 20, label=["x"] * 20, empty=[None] * 20).inputs == ("x",)


@pytest.mark.parametrize(
    "stays",
    [
        STAYS.astype("m8[s]"),
        STAYS.to_numpy("m8[ns]"),
        STAYS.to_numpy("m8[m]"),
        list(STAYS.to_numpy("m8[ns]")),
        [datetime.timedelta(hours=hours) for hours in HOURS],
        STAYS.astype(str),
        [stay.isoformat() for stay in STAYS],
    ],
    ids=["seconds", "nanoseconds", "minutes", "scalars", "python", "text", "iso"],
)
def test_durations_are_hours(stays):
    model = eg.fit(beside_noise(stay=stays, y=stays), "y", **QUICK)
    in_hours = eg.fit(beside_noise(stay=HOURS, y=HOURS), "y", **QUICK)
    assert_allclose(weights_of(model), weights_of(in_hours))
    for new in (stays, STAYS, HOURS):
        assert_allclose(model.predict(beside_noise(stay=new)), in_hours.predict(beside_noise(stay=HOURS)))
    with pytest.raises(eg.DataError, match=r"row 0 .*is a duration, and the model learned 'stay' from plain numbers"):
        in_hours.predict(beside_noise(stay=stays))


@pytest.mark.parametrize("unit", ["h", "D"])
@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_durations_in_files(name, unit, tmp_path):
    stays = pd.to_timedelta([*range(200), None], unit=unit)
    table = pd.DataFrame(beside_noise(stay=stays))
    getattr(table, f"to_{name.partition('.')[2]}")(tmp_path / name, index=False)
    assert eg.fit(tmp_path / name, "y", **QUICK).encoding.ranges[1] == (0, stays.max() / pd.Timedelta(hours=1))


def test_durations_as_a_spreadsheet_shows_them():
    cells = ["125:30:00", "5:15:00", "-0:30:00", "1 day, 2:00:00"]
    assert as_table({"stay": cells}).numbers(0).tolist() == [125.5, 5.25, -0.5, 26]


@pytest.mark.parametrize("separator", [",", "\t"])
@pytest.mark.parametrize(
    ("amount", "value"),
    [
        *((f"{symbol}67,349", 67349) for symbol in ("$", "£", "¥", "€", "₹", "US$", "$ ")),
        *((amount, -1349) for amount in ("-$1,349", "$-1,349", "($1,349)", "$ (1,349)")),
    ],
)
def test_a_comma_in_money_groups_thousands(amount, value, separator, tmp_path):
    pd.DataFrame({"paid": [amount] * 3, "people": "1,200"}).to_csv(tmp_path / "t.csv", sep=separator, index=False)
    assert eg.read_table(tmp_path / "t.csv").iloc[0].tolist() == [value, 1200]


@pytest.mark.parametrize("rows", ['a,b\n"€1,789",1', 'a,b\n"12,349 €",1', "a;b\n$1,349;1", "a,b\n€1.349,1\n€950,2"])
def test_money_that_reads_two_ways_is_asked_about(rows, tmp_path):
    (tmp_path / "t.csv").write_text(rows + "\n", encoding="utf-8")
    with pytest.raises(eg.DataError, match=r"line 2.*for decimals or for thousands"):
        eg.read_table(tmp_path / "t.csv")


def test_money_in_a_frame_and_in_new_rows():
    paid, untrained = np.arange(20) * 1111, QUICK | {"iterations": 0}
    model = eg.fit(beside_noise(paid=["$ -", *(f"${amount:,}" for amount in paid[1:])]), "y", **untrained)
    expected = eg.fit(beside_noise(paid=paid), "y", **untrained).predict({"x": [0], "paid": [1200]})
    assert_allclose(model.predict({"x": [0], "paid": ["$1,200"]}), expected)


def test_bytes_are_text_unless_an_older_model_knows_them_otherwise():
    trees = np.array(["oak", "épicéa"] * 10)
    model = eg.fit(beside_noise(y=np.char.encode(trees)) | {b"tree": np.char.encode(trees)}, "y", **QUICK)
    assert model.encoding.inputs == ("x", "tree")
    assert model.encoding.classes.tolist() == ["oak", "épicéa"]
    older = CategoryColumn("b'tree'", categories=("b'elm'", "b'oak'"), proportions=(0.5, 0.5))
    encoding = replace(model.encoding, all_columns=(older,))
    assert encoding.encode_inputs({b"tree": [b"oak"]}).tolist() == [[0, 1]]


def test_an_unfinished_fit_with_every_kind_of_column_goes_on(command, monkeypatch):
    rows = np.arange(630)
    table = beside_noise(
        shop=[f"shop {row % 210}" for row in rows],
        day=pd.to_datetime(rows, unit="D"),
        unit=np.where(rows % 3, "mW", "MW"),
        box=np.where(rows % 4, np.nan, 1),
    )
    pd.DataFrame(table).to_csv("table.csv", index=False)
    line = "fit table.csv --target y --effort good --hidden 3 --ensemble 2 --iterations 3 --json --device numpy"
    scores, advance, signals = command(f"{line} -o unbroken.h5").out, Optimizer.advance, [signal.SIGINT]

    def interrupted(*arguments, **options):
        if signals:
            signal.raise_signal(signals.pop())
        return advance(*arguments, **options)

    monkeypatch.setattr(Optimizer, "advance", interrupted)
    advice = command(f"{line} -o model.h5", status=130).err.partition("To go on, run: encogpy ")[2]
    assert command(advice).out == scores
    assert [column.kind for column in eg.load("model.h5").encoding.input_columns[1:3]] == ["means", "date"]
