"""The names and the separator are found, no row is lost, and no row of data becomes the names."""

import io

import numpy as np
import pandas as pd
import pytest

import encogpy as eg

pytestmark = pytest.mark.filterwarnings("ignore::encogpy.EncogWarning")
ROWS = 24
_RANDOM = np.random.default_rng(0)
COLUMNS = {
    "l": lambda: _RANDOM.permutation(["yes", "no"] * (ROWS // 2)).tolist(),
    "w": lambda: ["".join(_RANDOM.choice(list("abcdefgh"), 8)) for _ in range(ROWS)],
    "c": lambda: [f"item{row}" for row in range(ROWS)],
    "d": lambda: [f"2021-03-{row + 1:02}" for row in range(ROWS)],
    "i": lambda: _RANDOM.integers(3000, 9000, ROWS).tolist(),
    "f": lambda: _RANDOM.normal(50, 9, ROWS).round(2).tolist(),
    "-": lambda: [None] * ROWS,
}
SOURCE = "Source,Made up\n\nUpdated,2020-01-25\n\n"
# What stands above the header, the header, and each column's kind.
TABLES = [
    ("", "red,round,soft,", "lllc"),
    ("", "first,last,town,", "wwww"),
    ("", "red,,soft,id", "lllc"),
    ("", ",round,soft,", "clll"),
    ("", "red,,", "lll"),
    ("", "red,", "ll"),
    ("", ",,,size", "lllw"),
    ("", ",,,,size", "clldf"),
    ("", "day,,site", "ddl"),
    ("", "site,1,2,3", "wfff"),
    ("", ",0", "wf"),
    ("", "2018,2019,2020", "iii"),
    ("", "400,410,420,430", "ffff"),
    ("Report\n", "red,round,soft,", "lllc"),
    ("Report,\n", ",size", "wf"),
    ("Report,,\n", "land,2019,2020", "wii"),
    ("Report,,,\n", "land,2020,2019,Total", "wiii"),
    ("Report,,\n", "land,2020-01-31,2020-02-29", "wff"),
    ("Report,,,,\n", "sample,0.5,1.5,2.5,3.5", "cffff"),
    ("Group,,Years,\n", "land,code,2019,2020", "wcff"),
    ("# Made up\n", "land,2019,2020", "wff"),
    (SOURCE, "day,size", "df"),
    (SOURCE, "land,code,2019,2020", "wcff"),
    (SOURCE, "land,code,unit,2016,2017,2018,2019,2020", "wcl----f"),
    ("Frequency,,Annual\nUnit,,Euro\n\n", "TIME,2019,2020,2021,2022", "wffff"),
]


def frame_of(kinds):
    return pd.DataFrame(dict(enumerate(COLUMNS[kind]() for kind in kinds)))


def assert_same(found, names, frame):
    assert found.columns.tolist() == names
    assert found.to_csv(header=False) == frame.to_csv(header=False)


@pytest.mark.parametrize("form", ["plain", pytest.param("trailing separator", marks=pytest.mark.sweep), "workbook"])
@pytest.mark.parametrize(("above", "header", "kinds"), TABLES)
def test_the_header_is_found(above, header, kinds, form, tmp_path):
    frame, path = frame_of(kinds), tmp_path / ("table.xlsx" if form == "workbook" else "table.csv")
    text = f"{above}{header}\n{frame.to_csv(header=False, index=False)}"
    if form == "workbook":
        book = pytest.importorskip("openpyxl").Workbook()
        for line in f"{above}{header}".splitlines():
            book.active.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
        for row in frame.itertuples(index=False):
            book.active.append(row)
        book.save(path)
    else:
        path.write_text(text if form == "plain" else text.replace("\n", ",\n"))
    assert_same(eg.read_table(path), header.split(","), frame)


@pytest.mark.parametrize("kinds", ["lll", "cl", "di", "ci", "wii", "dlf"])
def test_a_table_with_no_header_is_asked_about(kinds, tmp_path):
    frame, path = frame_of(kinds), tmp_path / "table.csv"
    frame.to_csv(path, header=False, index=False)
    with pytest.raises(eg.DataError, match=r"line 1 holds .*header=False"):
        eg.read_table(path)
    assert_same(eg.read_table(path, header=False), list("123"[: len(kinds)]), frame)


@pytest.mark.parametrize(
    "text",
    [
        "name,score,\nbob,absent,was ill\nann,3,\ncy,4,\ndi,5,\n",
        "tea,milk\ntea,\n,milk\ntea,milk\ntea,\n",
        "smoker,sex\n" + "smoker,f\nnever,m\n" * 9,
        "a,b\nx,y\nz,y\na,b\nx,w\n",
    ],
)
def test_a_header_stays_one_beside_rows_that_are_like_it(text, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    names = text.partition("\n")[0].split(",")
    assert_same(eg.read_table(tmp_path / "table.csv"), names, pd.read_csv(io.StringIO(text)))


def test_columns_with_no_name_can_be_learned_from(tmp_path):
    frame, path = frame_of("fflf"), tmp_path / "table.csv"
    path.write_text("y,a,,\n" + frame.to_csv(header=False, index=False))
    model = eg.fit(path, "y", device="numpy", hidden=2, iterations=1, ensemble=1, verbose=False)
    assert len(model.predict(eg.read_table(path, model=model))) == ROWS


@pytest.mark.parametrize("header", ["a b c", "a\tb\tc", "a b\tc", None])
@pytest.mark.parametrize(
    "patterns",
    [
        ['{n}.5   {n}1.25\t"mark {n}"'],
        ['{n} {n}1000\t"mark\t{n}" '],
        ['  {n}.5 \t {n}1.25 "a, b"', '{n}.5\t{n}1.25\t"c"'],
        ["{n}.5\t{n}1\t7"],
        ["{n}.5\t{n}1\t7", "{n}.5\t\t{n}1\t8", "{n}.5\t{n}1\t9"],
    ],
)
def test_spaces_and_tabs_together(header, patterns, tmp_path):
    rows = [patterns[n % len(patterns)].format(n=n) for n in range(ROWS)]
    (path := tmp_path / "table.txt").write_text("\n".join([header, *rows] if header else rows) + "\n")
    expected = pd.read_csv(path, sep=r"\s+", header=0 if header else None)
    for separator in (None, "space"):
        found = eg.read_table(path, header=bool(header), separator=separator)
        assert_same(found, list("abc" if header else "123"), expected)


@pytest.mark.parametrize("text", ["id\tphone number\n1\t55 12\n2\t56 13\n3\t57 14\n", "a\tb\n1\t2.5 3.5\n2\t4.5 5.5\n"])
def test_spaces_inside_a_cell_between_tabs_stay(text, tmp_path):
    (path := tmp_path / "table.tsv").write_text(text)
    assert eg.read_table(path).to_csv() == pd.read_csv(path, sep="\t").to_csv()


def test_decimal_commas_between_spaces(tmp_path):
    (path := tmp_path / "table.txt").write_text("a b\n1,5 2,25\n3,5 4,25\n")
    assert eg.read_table(path).to_dict("list") == {"a": [1.5, 3.5], "b": [2.25, 4.25]}


def test_a_frame_as_pandas_prints_it(tmp_path):
    frame = frame_of("fl").set_axis(["a", "b"], axis=1)
    (path := tmp_path / "table.txt").write_text(frame.to_string())
    assert_same(eg.read_table(path), ["", "a", "b"], frame.reset_index())


def test_long_quoted_lines(tmp_path):
    frame = pd.DataFrame({"a": ["x" * 140_000, "y"], "b": [1, 2]})
    frame.to_csv(path := tmp_path / "table.csv", index=False, quoting=1)
    assert_same(eg.read_table(path), ["a", "b"], frame)


@pytest.mark.parametrize(("name", "lines"), [("table.json", True), ("table.jsonl", False)])
def test_json_and_json_lines_under_each_others_suffix(name, lines, tmp_path):
    frame = frame_of("il").set_axis(["a", "b"], axis=1)
    frame.to_json(tmp_path / name, orient="records", lines=lines)
    assert_same(eg.read_table(tmp_path / name), ["a", "b"], frame)


def test_a_cover_sheet_is_passed_over(tmp_path):
    pytest.importorskip("openpyxl")
    frame = frame_of("il").set_axis(["a", "b"], axis=1)
    with pd.ExcelWriter(path := tmp_path / "table.xlsx") as book:
        pd.DataFrame({"About": ["Made up"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Data", index=False)
    with pytest.warns(eg.EncogWarning, match="Read the sheet 'Data'"):
        assert_same(eg.read_table(path), ["a", "b"], frame)
    assert eg.read_table(path, sheet="Notes").to_dict("list") == {"About": ["Made up"]}
