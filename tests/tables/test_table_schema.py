"""New rows are read as the model's were, each by itself, and none is lost."""

import io
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import assert_close
from conftest import DATA
from numpy.testing import assert_array_equal

import encogpy as eg
from encogpy.nn.ensemble import weights_of
from encogpy.tables import cells

openpyxl, pyarrow = pytest.importorskip("openpyxl"), pytest.importorskip("pyarrow")
pytestmark = [pytest.mark.filterwarnings("ignore::encogpy.EncogWarning"), pytest.mark.usefixtures("command")]
QUICK = {"effort": "quick", "device": "numpy", "hidden": 3, "iterations": 3, "ensemble": 1, "verbose": False}
FLAGS = "--effort quick --device numpy --hidden 3 --iterations 3 --ensemble 1 -o model.h5"


def file(text, name="new.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def fitted(table, **options):
    """Saved as model.h5, and read back. A text is a file's content."""
    table = file(table, "table.csv") if isinstance(table, str) and "\n" in table else table
    eg.save(eg.fit(table, "y", **QUICK, **options), "model.h5")
    return eg.load("model.h5")


def rows_of(header, *patterns):
    return "\n".join([header, *(patterns[n % len(patterns)].format(n=n) for n in range(1, 25))]) + "\n"


def workbook(rows, number_format="0%"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in book.active["A"][1:]:
        cell.number_format = number_format
    book.save("book.xlsx")
    return "book.xlsx"


@pytest.fixture
def answers(command):
    def run(text, options=""):
        name = file(text) if "\n" in text else text
        return pd.read_csv(io.StringIO(command(f"predict model.h5 {name} {options}").out))["y"].to_numpy()

    return run


def assert_answers(found, model, **columns):
    assert_close(found, model.predict(columns)[:, 0], 1e-9)


@pytest.mark.parametrize("separator", [";", ",", "\t"])
@pytest.mark.parametrize("whole_rows", [12, 400])
def test_a_point_that_may_group_thousands_is_asked_about(separator, whole_rows, command):
    file(("rooms;y\n" + "2;950\n3;70\n" * whole_rows + "3;1.200\n4;12.500\n" * 3).replace(";", separator))
    assert "--decimal" in command(f"fit new.csv --target y {FLAGS}", status=2).err
    assert "70 to 12500" in command(f"fit new.csv --target y --decimal , {FLAGS}").err
    assert "1.2 to 950" in command(f"fit new.csv --target y --decimal . {FLAGS}").err


def test_a_mark_that_shows_only_far_down_holds_for_all_columns():
    file("a;b\n" + "950;3\n" * 400 + "1.200;3,5\n")
    assert eg.read_table("new.csv").iloc[-1].tolist() == [1200, 3.5]


def test_a_number_is_read_as_the_model_learned_unless_the_file_plainly_differs(answers):
    model = fitted(rows_of("a;b;y", "1.{n:03};{n},5;{n},25"))
    for text, b in (("a;b\n1.200;3,5\n", 3.5), ("a;b\n1.200;3\n", 3), ("a,b\n1200.0,3.5\n", 3.5)):
        assert_answers(answers(text), model, a=[1200], b=[b])
    assert_answers(answers("a,b\n1.200,3.5\n"), model, a=[1.2], b=[3.5])
    assert_answers(answers(workbook([["a", "b"], [1.234, 3]], "General")), model, a=[1.234], b=[3])
    assert_answers(model.predict({"a": ["1.200"], "b": [3]})[:, 0], model, a=[1200], b=[3])
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict({"a": ["1.200"], "b": [3]}), model.predict([1200, 3]))


def test_the_models_mark_serves_other_columns_but_not_a_comma_between_semicolons():
    german = fitted(rows_of("a;y", "{n},5;{n},25"))
    assert eg.read_table(file("a;y\n1.200;2.000\n"), model=german).iloc[0].tolist() == [1200, 2000]
    with pytest.raises(eg.DataError, match="decimal=','"):
        eg.read_table(file("a;z\n1,200;3\n"), model=fitted(rows_of("a,y", "{n}.5,{n}.25")))


def test_a_row_of_data_is_not_taken_for_the_numbers_that_name_a_models_columns():
    model = eg.fit(file("1,2.5,a\n2,3.5,b\n" * 9), "2", header=False, **QUICK)
    with pytest.raises(eg.DataError, match="header=False"):
        eg.read_table(file("5,2.5,a\n1,3,b\n4,1,a\n"), model=model)


def test_labels_keep_their_spelling(answers):
    model = fitted(rows_of("v,y", "3.1,{n}", "3.10,{n}.5", "x,0"), categorical="v")
    assert model.predict({"v": ["3.1"]}) != model.predict({"v": ["3.10"]})
    assert_answers(answers("v\n3.10\n"), model, v=["3.10"])
    assert eg.read_table("new.csv", model=model)["v"].tolist() == ["3.10"]
    with pytest.raises(eg.DataError, match=r"fits the labels '3\.1', '3\.10'"):
        model.predict({"v": [3.1]})


def test_labels_keep_their_spelling_where_text_comes_only_far_down():
    file("v,y\n" + "3.10,1.5\n3.1,2\n" * 200_000 + "x,3\n")
    assert set(eg.read_table("new.csv")["v"]) == {"3.10", "3.1", "x"}


def test_labels_that_are_numbers_match_by_value(answers):
    model = fitted({"size": [2.5, 3.0] * 9, "y": np.arange(18.0)}, categorical="size")
    assert_answers(answers("size;z\n2,50;1\n3,0;1\n"), model, size=[2.5, 3])


@pytest.mark.parametrize("learned", ["text", "workbook"])
def test_a_percentage_means_the_same_in_text_and_in_a_workbook(learned, answers):
    rows = [["share", "y"], *([n / 1000, n + 0.5] for n in range(1, 25))]
    model = fitted(rows_of("share,y", "0.{n}%,{n}.5") if learned == "text" else workbook(rows))
    value = 2 if learned == "text" else 0.02
    for new in ("share\n2%\n", workbook([["share"], [0.02]])):
        assert_answers(answers(new), model, share=[value])


def test_another_unit_is_refused(command):
    fitted(rows_of("cost,share,y", "${n}0,0.0{n},{n}.5"))
    assert "'€5' is not a number" in command(f"predict model.h5 {file('cost,share' + chr(10) + '€5,0.1')}", 2).err
    assert "is a percentage" in command(f"predict model.h5 {file('cost,share' + chr(10) + '5,10%')}", 2).err


def test_booleans_take_zeros_and_ones(answers):
    model = fitted(rows_of("on,y", "True,{n}.5", "False,0"))
    assert_answers(answers("on\n0\n1\nTRUE\n"), model, on=[False, True, True])
    assert_answers(model.predict([0, 1])[:, 0], model, on=[False, True])
    model = fitted(rows_of("on,y", "1,{n}.5", "0,0"))
    assert_answers(answers("on\nTRUE\nFalse\n"), model, on=[1, 0])


def test_classes_that_are_one_number_stay_text():
    model = fitted(rows_of("x,y", "{n}.5,3.1", "{n}.5,3.10"), task="classification")
    assert model.encoding.classes.tolist() == ["3.1", "3.10"]


def test_na_can_be_a_label(command, answers):
    regions = ["EU", "NA", "SA"] * 8
    model = eg.fit(pd.DataFrame({"x": np.arange(24) / 7, "y": pd.Categorical(regions)}), "y", **QUICK)
    assert model.encoding.classes.tolist() == ["EU", "NA", "SA"]
    file(rows_of("x,y", "{n}.5,EU", "{n}.5,NA", "{n}.5,SA"))
    assert "--gaps ''" in command(f"fit new.csv --target y {FLAGS}").err
    assert "'EU', 'NA', 'SA'" in command(f"fit new.csv --target y --gaps '' {FLAGS}").err
    assert "rows: 24" in command("evaluate model.h5 new.csv").out


def test_the_users_own_gaps_stay_with_the_model(answers):
    model = fitted(rows_of("x,y", "{n}.5,{n}.5", "-999,2.5"), gaps=[-999])
    assert model.encoding.ranges[0][0] > 0
    assert_answers(answers("x\n-999\n"), model, x=[np.nan])
    assert model.predict([-999.0]) == model.predict([np.nan])


def test_common_spellings_stay_apart_and_rare_ones_are_merged_with_a_note(command):
    file(rows_of("unit,y", "mW,{n}.5", "MW,{n}.5") + "mw,2.5\n")
    assert "'MW', 'mW'; read 'mw' as" in command(f"fit new.csv --target y {FLAGS}").err.replace(
        "'mW', 'MW'", "'MW', 'mW'"
    )
    command(f"fit new.csv --target y --as-written {FLAGS}")
    assert eg.load("model.h5").sizes[0] == 3


def test_a_first_row_of_data_is_not_taken_for_names(command):
    file("".join(f"0.{n:03},-0.{n * 7:03},0.64{n},{['oak', 'elm'][n % 2]}\n" for n in range(30)))
    assert "--no-header" in command("cluster new.csv -k 2 --device numpy", status=2).err
    assert len(command("cluster new.csv -k 2 --device numpy --no-header").out.splitlines()) == 31
    assert eg.read_table(file("site,2019,2020\na,1,2\nb,3,4\n")).columns.tolist() == ["site", "2019", "2020"]
    assert eg.read_table(file("400,410\n1,2\n"), as_written=True).columns.tolist() == ["400", "410"]


@pytest.fixture
def graded():
    return fitted(rows_of("quality,a,y", "Good,{n},{n}.5", "Poor,{n},1", "Average,{n},2"))


def test_a_known_label_is_no_summary(graded, answers, command):
    assert len(answers("quality,a\nGood,1\nPoor,2\nAverage,3\n")) == 3
    assert len(answers("quality,a\nGood,1\nPoor,2\nTotal,3\n")) == 2
    assert "--as-written" in command("predict model.h5 new.csv").err
    assert len(answers("new.csv", "--as-written")) == 3


def test_an_empty_row_is_named_and_can_be_kept(graded, answers, command):
    file("quality,a\nGood,1\n,\nPoor,2\n\n")
    assert "Line 3: skipped as empty. --as-written" in command("predict model.h5 new.csv").err
    assert_answers(answers("new.csv", "--as-written"), graded, quality=["Good", None, "Poor"], a=[1, None, 2])
    assert (
        "Line 3: skipped" in command(f"predict model.h5 {file('quality,a' + chr(10) + 'Good,1' + chr(10) + ',')}").err
    )


def test_a_short_row_that_starts_with_a_hash(graded, answers, command):
    assert len(answers("id,quality,a\n#1,Good,1\n#2,Good\n#3,Good,2\n")) == 3
    file("id,quality,a\n1,Good,1\n#2,Good\n3,Good,2\n")
    assert "Line 3: skipped as a comment" in command("predict model.h5 new.csv").err


def test_names_are_kept():
    assert eg.read_table(file("# of rooms,y\n1,2\n")).columns.tolist() == ["# of rooms", "y"]
    assert eg.read_table(file("# rooms,y\n1,2\n"), as_written=True).columns.tolist() == ["# rooms", "y"]
    pd.DataFrame({"depth": [3, 1], "y": [1, 2]}).set_index("depth").to_parquet("table.parquet")
    assert eg.read_table("table.parquet").to_dict("list") == {"depth": [3, 1], "y": [1, 2]}


def test_columns_go_by_name_and_rows_by_index():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)), columns=["t", "T", "y"])
    model = fitted(frame)
    with pytest.raises(eg.DataError, match="no column 'T'"):
        model.predict(frame[["t"]])
    assert_array_equal(model.predict(frame.set_index("T")), model.predict(frame))
    losses = [
        eg.Trainer(model, eg.Dataset(frame[names], frame["y"]), device="numpy").evaluate()[0]
        for names in (["t", "T"], ["T", "t"])
    ]
    assert losses[0] == losses[1]
    with pytest.raises(eg.DataError, match="no column 'T'"):
        eg.Trainer(model, eg.Dataset(frame[["t", "y"]], frame["y"]), device="numpy")
    shuffled = {"t": frame["t"], "T": frame["T"].sort_values(), "y": frame["y"][::-1]}
    assert_array_equal(weights_of(fitted(shuffled)), weights_of(model))
    masked = {"t": np.ma.array([1.0, 99.0], mask=[False, True]), "T": [1, 1]}
    assert_array_equal(model.predict(masked), model.predict({"t": [1, np.nan], "T": [1, 1]}))


PLANTS = pd.read_csv(DATA / "plants.csv")


def write_zip(name):
    with zipfile.ZipFile(name, "w") as archive:
        archive.write(DATA / "plants.csv", "plants.csv")


def write_arff(name):
    kinds = {
        column: "numeric" if PLANTS[column].dtype.kind in "if" else f"{{{','.join(set(PLANTS[column]))}}}"
        for column in PLANTS
    }
    attributes = "".join(f"@attribute {column} {kind}\n" for column, kind in kinds.items())
    file(f"@relation r\n{attributes}@data\n{PLANTS.to_csv(index=False, header=False)}", name)


WRITERS = {
    "t.csv.zip": write_zip,
    "t.arff": write_arff,
    "t.feather": PLANTS.to_feather,
    "t.dta": lambda name: PLANTS.to_stata(name, write_index=False),
    "t.json": lambda name: PLANTS.to_json(name, orient="records"),
    "columns.json": PLANTS.to_json,
    "t.jsonl.gz": lambda name: PLANTS.to_json(name, orient="records", lines=True),
    "from-r.txt": lambda name: PLANTS.rename(str).to_csv(name, sep=" ", quoting=2, index_label=False),
}


@pytest.mark.parametrize("name", WRITERS)
def test_other_formats_give_the_same_model_and_damage_is_a_data_error(name):
    WRITERS[name](name)
    expected = weights_of(eg.fit(PLANTS, "grade", **QUICK))
    assert_close(weights_of(eg.fit(name, "grade", **QUICK)), expected, 1e-5)
    Path(name).write_bytes(Path(name).read_bytes()[:9])
    with pytest.raises(eg.DataError, match="Cannot read"):
        eg.read_table(name)


def test_an_arrow_table_is_read_and_a_pickle_is_not():
    assert_array_equal(*(weights_of(eg.fit(table, "grade", **QUICK)) for table in (pyarrow.table(PLANTS), PLANTS)))
    PLANTS.to_pickle("t.pkl")
    with pytest.raises(eg.DataError, match="a pickle"):
        eg.read_table("t.pkl")


def test_a_time_of_day(command, answers):
    file(rows_of("at,y", "{n:02}:00:00,{n}.5"))
    assert "a time of day" in command(f"fit new.csv --target y {FLAGS}").err
    assert_answers(answers("at\n13:30\n1:30 PM\n"), eg.load("model.h5"), at=[13.5, 13.5])


def test_dates_order_the_rows_and_serve_as_numbers(command, answers):
    file(rows_of("day,x,y", "{n:02}/01/2021,{n}.5,{n}.5"))
    assert "in the table" in command(f"fit new.csv --target y --split time --ignore day {FLAGS}").out
    assert "by 'day'" in command(f"fit new.csv --target y --split time {FLAGS}").out
    command(f"fit new.csv --target y --numeric day {FLAGS}")
    assert_answers(answers("day,x\n02/01/2021,1\n2021-01-02,1\n"), eg.load("model.h5"), day=[18629] * 2, x=[1, 1])


def test_a_name_that_the_terminal_cannot_show(python):
    fitted(rows_of("λ_nm,y", "{n}.5,{n}.5"))
    script = "import encogpy.cli; raise SystemExit(encogpy.cli.main(['info', 'model.h5']))"
    assert r"\u03bb_nm" in python(script, PYTHONIOENCODING="cp1252").stdout


def test_a_model_of_release_0_3_reads_by_what_it_has():
    shutil.copy(DATA / "format-1" / "finished-fit.h5", "model.h5")
    model = eg.load("model.h5")
    PLANTS.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert_close(model.predict(eg.read_table("new.csv", model=model)), model.predict(PLANTS), 1e-12)


def test_the_work_grows_with_the_columns_and_no_faster(monkeypatch):
    calls, cleaned = [], cells.cleaned
    monkeypatch.setattr(cells, "cleaned", lambda text: calls.append(0) or cleaned(text))
    counts = []
    for columns in (50, 500):
        frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, columns))).add_prefix("c").assign(y=range(20))
        calls.clear()
        fitted(frame, task="regression").predict(frame[:1].rename(columns=str.upper))
        counts.append(len(calls))
    assert counts[1] <= 11 * counts[0]


LABELS = [
    "3.1",
    "3.10",
    "007",
    "1e3",
    "Total",
    "#2",
    "# x",
    "a,b",
    'q"',
    "-",
    "None",
    "True",
    "1,200",
    "é",
    "a;b",
    "=1",
]
CONVENTIONS = {
    "comma.csv": {},
    "german.csv": {"sep": ";", "decimal": ","},
    "tabs.tsv": {"sep": "\t", "lineterminator": "\r\n"},
    "quoted.csv": {"decimal": ",", "quoting": 1},
    "book.xlsx": None,
    "table.parquet": None,
}


@pytest.mark.parametrize("seed", range(12))
def test_a_row_alone_among_others_or_in_a_frame_gets_one_answer(seed):
    random = np.random.default_rng(seed)
    name, options = list(CONVENTIONS.items())[seed % len(CONVENTIONS)]

    def table(rows):
        digits = random.integers(0, 4, rows)
        numbers = np.where(random.random(rows) < 0.1, np.nan, random.integers(-3000, 30_000, rows) / 10.0**digits)
        labels = random.permutation(np.resize(random.permutation(LABELS), rows))
        columns = {"label": labels, "a": numbers, "whole": random.integers(10, 9000, rows)}
        return pd.DataFrame({key: columns[key] for key in random.permutation(list(columns)).tolist()})

    def written(frame):
        if options is None:
            frame = frame.replace("=1", "'=1") if "xlsx" in name else frame
            (frame.to_excel if "xlsx" in name else frame.to_parquet)(name, index=False)
        else:
            frame.to_csv(name, index=False, **options)
        return name

    model, new = fitted(written(table(64).assign(y=random.normal(size=64))), categorical="label"), table(16)
    assert set(model.encoding.schema.labels["label"]) == set(LABELS)
    expected = model.predict(new)
    assert_close(model.predict(eg.read_table(written(new), model=model)), expected, 1e-9)
    alone = [model.predict(eg.read_table(written(new[row : row + 1]), model=model)) for row in range(len(new))]
    assert_close(np.vstack(alone), expected, 1e-9)


def test_any_jumble_gives_a_table_or_a_data_error(graded):
    random, tables = np.random.default_rng(0), 0
    pieces = [*',,,;;\t| "#\n\n\n\r', "a", "quality", "1", "1.200", "3,5", "Total", "sep=;", "NA", "12:30", "%"]
    for _ in range(500):
        Path("new.csv").write_bytes("".join(random.choice(pieces, random.integers(1, 30))).encode())
        options = {"model": graded if random.random() < 0.5 else None, "as_written": random.random() < 0.2}
        try:
            tables += bool(len(eg.read_table("new.csv", header=random.random() < 0.8, **options)))
        except eg.DataError:
            continue
    assert tables > 50
