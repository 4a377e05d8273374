"""A table as people save it gives what the clean one does, or a message that names the cause."""

import gzip
import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import DATA, ROOT
from numpy.testing import assert_array_equal

import encogpy as eg

CLEAN = (DATA / "plants.csv").read_text()
HEADER, FIRST, *REST = CLEAN.splitlines()
QUICK = "--effort quick --device numpy --hidden 3 --iterations 3 --ensemble 1"


def lines(*top, end=()):
    return "\n".join([*top, *REST, *end]) + "\n"


def cells(change, separator=",", text=CLEAN):
    return "".join(separator.join(map(change, line.split(","))) + "\n" for line in text.splitlines())


def numbers(change, separator=","):
    return cells(lambda cell: change(cell) if cell[0].isdigit() else cell, separator)


def german(cell):
    return f"{float(cell):,}".translate(str.maketrans(",.", ".,"))


SAME = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "bom": "\ufeff" + CLEAN,
    "no last line end": CLEAN.rstrip(),
    **{f"separator {mark!r}": cells(str, mark) for mark in ("\t", ";", "|", ", ", "   ")},
    "all quoted": cells('"{}"'.format),
    "spaces": cells(" {} ".format),
    "no-break spaces": cells("{}\xa0".format),
    "header case": lines(HEADER.upper(), FIRST),
    "value case": lines(HEADER, FIRST.upper()),
    "a final point": lines(HEADER, FIRST + "."),
    "full width": lines(HEADER, "".join(c if c == "," else chr(ord(c) + 0xFEE0) for c in FIRST)),
    "empty rows": lines("", HEADER, "", FIRST, "   ", ",,,,", end=[",,,,", ""]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "exponents": numbers(lambda cell: f"{float(cell):.6E}"),
    "whole numbers with a point": numbers(lambda cell: str(float(cell))),
    "decimal comma": numbers(lambda cell: cell.replace(".", ","), ";"),
    "quoted decimal comma": numbers(lambda cell: f'"{cell.replace(".", ",")}"'),
    "thousands": numbers(lambda cell: f'"{float(cell):,}"'),
    "thousands points": numbers(german, ";"),
    "currency": numbers("${}".format),
    "sep line": "sep=;\n" + cells(str, ";"),
    "title": lines("Report,,,,", ",,,,", HEADER, FIRST),
    "bare title": lines('Report, on 5" pipes', HEADER, FIRST),
    "metadata": lines("Exported,2025-11-07", "Rows,40", "", HEADER, FIRST),
    "comments": lines("# Exported: 2025-11-07", "# a, b", HEADER, FIRST, "# checked", end=["# end"]),
    "header as a comment": lines("# " + HEADER, FIRST),
    "code fence": lines("```csv", HEADER, FIRST, end=["```"]),
    "two header rows": lines("Values,,,Labels,", HEADER, FIRST),
    "units": lines(HEADER, "°C,hPa,m3/s,,", FIRST),
    "dashes for units": lines(HEADER, "-,-,-,,", FIRST),
    "total": lines(HEADER, FIRST, end=["Total,1,2,,"]),
    "index": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
}


@pytest.fixture
def outcome(command):
    """Fit a file, and return the weights and what the clean table's model predicts from it."""
    Path("clean.csv").write_text(CLEAN)
    command(f"fit clean.csv --target grade -o clean.h5 {QUICK}")

    def run(name, options="", before=lambda: None):
        before()
        command(f"fit {name} --target grade -o model.h5 {QUICK} {options}")
        before()
        return eg.load("model.h5").weights.tolist(), command(f"predict clean.h5 {name} --proba {options}").out

    return run


@pytest.mark.parametrize("name", SAME)
def test_the_same_with_no_option(name, outcome):
    Path("table.csv").write_bytes(SAME[name].encode())
    assert outcome("table.csv") == outcome("clean.csv")


@pytest.mark.parametrize("suffix", ["tsv.gz", "xlsx", "parquet"])
def test_other_containers(suffix, outcome):
    frame, name = pd.read_csv("clean.csv"), f"table.{suffix}"
    if suffix == "xlsx":
        pytest.importorskip("openpyxl")
        frame.to_excel(name, index=False, startrow=2, startcol=1)
    elif suffix == "parquet":
        pytest.importorskip("pyarrow")
        frame.to_parquet(name)
    else:
        Path(name).write_bytes(gzip.compress(cells(str, "\t").encode()))
    assert outcome(name) == outcome("clean.csv")


def test_standard_input(outcome, monkeypatch):
    def pipe():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))

    assert outcome("-", before=pipe) == outcome("clean.csv")


@pytest.mark.parametrize(
    ("content", "option"),
    [
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (lines("Maße", HEADER, FIRST).encode("cp1252"), "--encoding cp1252"),
        (lines("a,b,c,d,e", "1,2,3,4,5", HEADER, FIRST).encode(), "--skip-rows 2"),
    ],
)
def test_the_same_with_an_option(content, option, outcome, command):
    Path("table.csv").write_bytes(content)
    message = command("fit table.csv --target grade -o model.h5", status=2).err
    assert option.split()[0] in message
    assert outcome("table.csv", option) == outcome("clean.csv")


@pytest.mark.parametrize("gap", ["", "n/a", "NA", " nan ", "-", "?"])
def test_a_gap_is_imputed_and_counted(gap, outcome, command):
    Path("table.csv").write_text(lines(HEADER, gap + FIRST[FIRST.index(",") :]))
    assert "a missing value in 1 row" in command(f"fit table.csv --target grade -o model.h5 {QUICK}").err
    out, err = command("predict clean.h5 table.csv")
    assert "'temperature' has a missing value in 1 row" in err
    assert len(out.splitlines()) == 41


def dirty(value):
    return lines("Title", HEADER, '1,2,3,"two\nlines",poor', "", f"20,{value},4,north,poor")


BAD = {
    "dirty cell": (dirty("about 7"), "line 6, column 'pressure': 'about 7' is not a number"),
    "spreadsheet error": (dirty("#DIV/0!"), "line 6, column 'pressure': '#DIV/0!'"),
    "infinity": (dirty("inf"), "line 6, column 'pressure': 'inf' is not a finite"),
    "lone percent": (dirty("5%"), "line 6, column 'pressure': '5%'"),
    "lone decimal comma": (dirty('"7,5"'), "line 6, column 'pressure': '7,5'"),
    "dirty first cell": (lines(HEADER, "<5,2,3,north,poor"), "line 2, column 'temperature': '<5'"),
    "units in the cells": (re.sub(r"^([\d.]+)", r"\1 C", CLEAN, flags=re.MULTILINE), "line 2.*with a unit"),
    "mostly below a limit": (re.sub(r"^(1|2[0-2])[\d.]+", "<LOD", CLEAN, flags=re.MULTILINE), "'<LOD' is not a"),
    "ambiguous comma": ("a;grade\n" + "1,234;x\n2,345;y\n" * 6, "line 2, column 'a': '1,234'.*--decimal"),
    "too many cells": (lines(HEADER, FIRST + ",7"), "line 2 has 6 cells"),
    "too many cells far down": (CLEAN + (FIRST + "\n") * 300 + FIRST + ",7\n", "line 342 has 6 cells"),
    "open quote": (CLEAN + (FIRST + "\n") * 300 + '1,2,3,"north,poor\n', "line 342 is never closed"),
    "twin columns": (lines(HEADER.replace("flow", "site"), FIRST), "2 columns named 'site'"),
    "no target": (
        cells(str, text=re.sub(",[a-z]+$", "", CLEAN, flags=re.MULTILINE)),
        "no column 'grade'.*'flow', 'site'",
    ),
    "no header": ("1.5,2\n3,4\n", "--no-header"),
    "header only": (HEADER + "\n", "no rows"),
    "empty": ("", "no rows"),
    "binary": ("\0\1\2", "not text"),
    "few rows": (f"{HEADER}\n{FIRST}\n", "needs 10"),
    "one class": (CLEAN.replace("good", "poor"), "same value"),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_table_gets_one_message_and_loses_nothing(name, command):
    content, message = BAD[name]
    Path("table.csv").write_text(content)
    Path("model.h5").write_bytes((DATA / "format-1" / "finished-fit.h5").read_bytes())
    earlier = Path("model.h5").read_bytes()
    out, err = command(f"fit table.csv --target grade -o model.h5 {QUICK}", status=2)
    assert re.search(message, err)
    assert (out, err.count("\n"), Path("model.h5").read_bytes()) == ("", 1, earlier)


@pytest.mark.parametrize("name", ["table.csv.gz", "table.xlsx", "table.parquet", "absent.csv", "."])
def test_a_file_that_is_not_what_its_name_says(name, command):
    if name.startswith("table"):
        Path(name).write_text(CLEAN)
    assert "Cannot read" in command(f"fit {name} --target grade -o model.h5", status=2).err


def test_a_dirty_cell_far_down_a_long_file(command):
    Path("table.csv").write_text(CLEAN + (FIRST + "\n") * 300_000 + "20,oops,4,north,poor\n")
    assert "line 300042, column 'pressure': 'oops'" in command("fit table.csv --target grade -o m.h5", status=2).err


def test_no_header(outcome, command):
    Path("table.csv").write_text(lines(FIRST))
    assert "--no-header" in command("fit table.csv --target grade -o model.h5", status=2).err
    command(f"fit table.csv --no-header --target 5 -o model.h5 {QUICK}")
    assert_array_equal(eg.load("model.h5").weights, eg.load("clean.h5").weights)


def test_prediction_matches_columns_by_name(outcome, command):
    frame, expected = pd.read_csv("clean.csv"), outcome("clean.csv")[1]
    for changed in (frame.iloc[:, ::-1], frame.assign(remarks="checked"), frame.drop(columns="grade")):
        changed.to_csv("table.csv", index=False)
        assert command("predict clean.h5 table.csv --proba").out == expected
    frame.drop(columns="site").to_csv("table.csv", index=False)
    assert "no column 'site'" in command("predict clean.h5 table.csv", status=2).err


def test_read_table_gives_numbers(tmp_path):
    (tmp_path / "table.csv").write_text(SAME["thousands points"])
    actual, expected = eg.read_table(tmp_path / "table.csv"), pd.read_csv(io.StringIO(CLEAN))
    assert_array_equal(actual.iloc[:, :3], expected.iloc[:, :3])
    assert actual["site"].tolist() == expected["site"].tolist()


def test_seeded_damage_gives_a_table_or_a_data_error(tmp_path):
    random, pieces = np.random.default_rng(0), [",", '"', "\n", "\r", "#", " ", ";", "\t", "", "e", "\n\n", "-"]
    path, read = tmp_path / "table.csv", 0
    for _ in range(300):
        text = list(CLEAN[: random.integers(1, 400)])
        for place in random.integers(len(text), size=random.integers(1, 6)):
            text[place] = random.choice(pieces)
        path.write_bytes("".join(text).encode())
        try:
            eg.fit(path, "grade", device="numpy", hidden=2, iterations=1, ensemble=1, verbose=False)
            read += 1
        except eg.DataError:
            pass
    assert read


SHARED = ROOT.parent / "shared" / "data" / "tables"


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the folder of saved variations beside the checkout")
def test_saved_variations(outcome, command):
    refused = {"dirty-cell", "infinity-value", "error-cell", "header-only", "empty-file", "utf16", "windows-1252"}
    changed = {"empty-cell", "na-value", "missing-column", "column-order"}
    expected = outcome("clean.csv")
    for path in SHARED.glob("*.csv"):
        if path.stem in refused:
            command(f"fit {path} --target grade -o model.h5", status=2)
        elif path.stem not in changed:
            assert outcome(path) == expected, path.stem
