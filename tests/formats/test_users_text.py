"""Labels and names of any length and any characters, in files, on the terminal and in pictures."""

import re
from functools import partial
from xml.dom import minidom

import h5py
import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.cli import main
from encogpy.formats.csv_writer import csv_blocks
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.number import NumberColumn
from encogpy.tabular.insight import canvas, plots

LONG = "é" * 100_000
CODES = "\x1b[31m\u202e\x9b$\\nothing{$"
OPTIONS = {"effort": "quick", "iterations": 1, "ensemble": 1, "hidden": 2, "device": "numpy"}
RAW_CODE = re.compile("[\x1b\u202e\x9b]")


def network_with(labels, names):
    labelled = CategoryColumn("shop", categories=tuple(labels), proportions=(1 / len(labels),) * len(labels))
    encoding = eg.Encoding((labelled, *(NumberColumn(name) for name in names)), (NumberColumn("y"),))
    return eg.FlatNetwork([len(labels) + len(names), 1], encoding=encoding, seed=0)


@pytest.mark.parametrize(
    ("label", "name", "is_packed"),
    [(LONG, "a", True), ("a", LONG, True), ("7\0", "a", True), ("a\0b", "\ud83d", False)],
    ids=["long label", "long name", "NUL at the end", "surrogate"],
)
def test_a_text_is_stored_whole_at_about_its_own_size(label, name, is_packed, tmp_path):
    others = [str(number) for number in range(100)]
    net = network_with([*others, label, ""], [name, *others])
    eg.save(net, path := tmp_path / "model.h5")
    assert path.stat().st_size < 50_000 + len(LONG.encode())
    assert eg.load(path).encoding == net.encoding
    with h5py.File(path) as file:
        assert (b"packed_texts" in file.attrs["requires"].tolist()) == is_packed


def test_a_long_setting_of_an_encog_file_costs_its_own_size(tmp_path):
    eg.save(eg.FlatNetwork([1, 1]), path := tmp_path / "net.eg")
    params = "".join(f"\nkey{number}={value}" for number, value in enumerate([LONG, *range(100)]))
    path.write_text(path.read_text().replace("[BASIC:PARAMS]", "[BASIC:PARAMS]" + params), "utf-8")
    eg.save(eg.load(path), tmp_path / "net.h5")
    assert (tmp_path / "net.h5").stat().st_size < 50_000 + len(LONG.encode())
    eg.save(eg.load(tmp_path / "net.h5"), path)
    assert params in path.read_text("utf-8")


def test_a_long_name_does_not_pad_the_report(capsys):
    eg.fit(dict(zip([LONG, *"abcy"], np.random.default_rng(0).normal(size=(5, 40)), strict=True)), "y", **OPTIONS)
    assert len(capsys.readouterr().err) < 3000


def test_control_codes_are_spelt_out_in_the_report_and_by_commands(tmp_path, capsys):
    table = {CODES: np.arange(60.0), "kind": ["plain", "plain", CODES] * 20}
    model = eg.fit(table, "kind", **OPTIONS)
    model.scores[CODES] = 1.0
    eg.save(model, tmp_path / "model.h5")
    assert main(["info", str(tmp_path / "model.h5")]) == 0
    pd.DataFrame(table).to_csv(tmp_path / "rows.csv", index=False)
    assert main(["evaluate", str(tmp_path / "model.h5"), str(tmp_path / "rows.csv"), "--device", "numpy"]) == 0
    printed = capsys.readouterr()
    assert r"positive: \x1b[31m\u202e\x9b$" in printed.out
    assert not RAW_CODE.search(printed.out + printed.err)


def test_control_codes_in_the_name_of_an_array_are_spelt_out(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file[CODES] = [1]
    with pytest.raises(eg.DataError, match=r"only: \\x1b\[31m\\u202e"):
        eg.load_data(tmp_path / "data.h5")


def test_a_picture_draws_control_codes_as_text_even_if_tex_is_asked_for(tmp_path):
    with pytest.importorskip("matplotlib").rc_context({"text.usetex": True, "svg.fonttype": "none"}):
        panel = partial(plots.explanation, ["\x1b\u202e$\\no$ <&"], 0.0, np.ones((1, 1)), np.ones((1, 1)), "\ufffe")
        canvas.draw_panels(tmp_path / "plot.svg", [panel])
    texts = [node.firstChild.data for node in minidom.parse(str(tmp_path / "plot.svg")).getElementsByTagName("text")]
    assert {r"\x1b\u202e$\no$ <&", r"added to \ufffe, from 0"} <= set(texts)


@pytest.mark.parametrize(("for_terminal", "expected"), [(False, b"a\x07\n\x1b[2J\n"), (True, b"a\\x07\n\\x1b[2J\n")])
def test_csv_keeps_control_codes_except_on_a_terminal(for_terminal, expected):
    assert b"".join(csv_blocks(["a\x07"], [np.array(["\x1b[2J"], object)], for_terminal=for_terminal)) == expected
