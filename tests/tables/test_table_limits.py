"""A small file that stands for a huge table is refused at a stated limit, and a large table that fits is read."""

import bz2
import gzip
import io
import itertools
import lzma
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.tables.read import limits

openpyxl, pyarrow = pytest.importorskip("openpyxl"), pytest.importorskip("pyarrow")
pytestmark = [pytest.mark.filterwarnings("ignore::encogpy.EncogWarning"), pytest.mark.usefixtures("command")]
TOP = b"a,y\n1,2\n3,5\n"
MEMORY = "needs more than the limit of 0.1 GiB"


@pytest.fixture(autouse=True)
def _little_memory(monkeypatch):
    monkeypatch.setattr(limits, "host_memory", lambda: 1 << 27)


def assert_refused(name, message):
    with pytest.raises(eg.DataError, match=message):
        eg.read_table(name)


def packed(name, top, unit, mebibytes=64):
    """Each of these formats reads joined streams as one."""
    compress = {".gz": gzip, ".bz2": bz2, ".xz": lzma}[Path(name).suffix].compress
    Path(name).write_bytes(compress(top) + compress(unit * max((1 << 18) // len(unit), 1)) * 4 * mebibytes)
    return name


ARFF = b"@relation r\n@attribute a numeric\n@attribute y numeric\n@data\n"
ENDLESS = {
    "line.csv.gz": (TOP, b"1", "a line of more than 16 MiB"),
    "late-line.csv.xz": (TOP * 300, b",", "a line of more than 16 MiB"),
    "rows.csv.bz2": (TOP, b"1\n", MEMORY),
    "empty.csv.gz": (TOP, b"\r\n", "2,097,152 empty lines"),
    "commas.csv.gz": (TOP, b",\n", "2,097,152 empty lines"),
    "columns.csv.gz": (b"", b"1," * 200_000 + b"\n", "100,000 columns"),
    "text.json.gz": (b'["', b"a", "a value of more than 16 MiB"),
    "rows.json.gz": (b"[", b'{"a":1},', MEMORY),
    "rows.arff.gz": (ARFF, b"1.2500000000000000000000000000,2\n", MEMORY),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_an_archive_with_no_end(name):
    top, unit, message = ENDLESS[name]
    assert_refused(packed(name, top, unit), message)


def test_too_many_rows_for_any_memory(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with zipfile.ZipFile("table.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("table.csv", TOP + b"1,2\n" * 998)
    assert len(eg.read_table("table.zip")) == 1000
    assert_refused(packed("table.csv.gz", TOP, b"1,2\n", 1), "more than 1,000 rows")


@pytest.mark.parametrize(("unit", "message"), [(b"1", "16 MiB"), (b"1,2\n", MEMORY), (b"\n", "empty lines")])
def test_standard_input_with_no_end(unit, message, monkeypatch, command):
    blocks = itertools.repeat(unit * 65536, 4000)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=SimpleNamespace(read=lambda size: next(blocks))))
    assert message in command("fit - --target y -o model.h5", status=2).err


def test_a_table_that_packs_well_is_read_whole():
    row = b"1.5," + b"a long label " * 80 + b"\n"
    name = packed("table.csv.xz", b"a,y\n", row, 20)
    assert eg.read_table(name)["a"].tolist() == [1.5] * ((1 << 18) // len(row) * 80)


def test_the_lines_of_a_quoted_text_are_not_counted_as_rows():
    row = '"' + "a\n" * 40 + '"' + ",1" * 199 + "\n"
    Path("table.csv").write_text(",".join(f"c{n}" for n in range(200)) + "\n" + row * 1100)
    assert eg.read_table("table.csv").shape == (1100, 200)


SPARSE = {
    "short-rows.csv": ",".join(f"c{n}" for n in range(5000)) + "\n" + "1," * 4999 + "1\n" + "1\n" * 30_000,
    "keys.jsonl": "".join(f'{{"k{n}":1}}\n' for n in range(4000)),
}


@pytest.mark.parametrize("name", SPARSE)
def test_cells_that_are_left_out(name):
    Path(name).write_text(SPARSE[name])
    assert_refused(name, "the limit is 1,000 for each that is written")


def test_a_long_label_that_every_row_would_hold():
    Path("table.arff").write_text(f"@relation r\n@attribute a {{b,{'x' * 20_000}}}\n@data\n" + "b\n" * 20_000)
    assert_refused("table.arff", MEMORY)
    from pyarrow import parquet

    for name, code in (("long.parquet", 1), ("short.parquet", 0)):
        labels = pyarrow.DictionaryArray.from_arrays([1] + [code] * 9999, ["b", "x" * 20_000])
        parquet.write_table(pyarrow.table({"a": labels}), name, store_schema=False)
    assert_refused("long.parquet", MEMORY)
    assert eg.read_table("short.parquet")["a"].tolist() == ["x" * 20_000] + ["b"] * 9999


def test_columns_that_declare_their_size():
    from pyarrow import parquet

    table = pyarrow.table({"a": pyarrow.nulls(1 << 24)})
    parquet.write_table(table, "table.parquet")
    assert_refused("table.parquet", MEMORY)
    with pyarrow.ipc.new_file("table.feather", table.schema) as file:
        for _ in range(128):
            file.write_table(table)
    assert_refused("table.feather", "more than 1,073,741,824 rows")


def workbook(change=lambda sheet: None, old=b"", new=b""):
    book = openpyxl.Workbook()
    for row in (["a", "y"], [1, 2.5], [3, 4.5]):
        book.active.append(row)
    change(book.active)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile("book.xlsx", "w", zipfile.ZIP_DEFLATED) as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return "book.xlsx"


def test_a_workbook_that_would_fill_the_memory():
    assert_refused(workbook(lambda sheet: sheet.cell(1_048_576, 16_384, "x")), "1,048,576 rows and 16,384 columns")
    assert_refused(workbook(old=b"<t>a</t>", new=b"<t>" + b"a" * (1 << 24) + b"</t>"), "16 MiB and 200 times")


def test_what_a_workbook_only_declares_or_formats_is_not_read():
    def format_far_cell(sheet):
        sheet["XFD100000"].number_format = "0%"

    for options in ({"change": format_far_cell}, *({"old": b"A1:B3", "new": new} for new in (b"A1:XFD99999", b"A1"))):
        assert eg.read_table(workbook(**options)).to_dict("list") == {"a": [1, 3], "y": [2.5, 4.5]}


def test_memory_that_runs_out_all_the_same(monkeypatch):
    Path("table.csv").write_bytes(TOP)
    monkeypatch.setattr(pd, "read_csv", lambda *_, **__: np.empty(1 << 62, np.uint8))
    assert_refused("table.csv", MEMORY)
