"""A kind of column is one class and one entry in a list. Nothing else in the package needs to know of it."""

import pickle
import re
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.tables.columns.column import Column, Decision, require_sound
from encogpy.tables.columns.forms import Lookup, Stored
from encogpy.tables.columns.kinds import KINDS

HEX = re.compile(r"#[0-9a-f]{6}")
FIT = {"device": "numpy", "hidden": 8, "ensemble": 1, "iterations": 60}


@dataclass(frozen=True)
class ColourColumn(Column):
    """A colour such as #ff8000 becomes its red, green and blue, less their means in the training rows."""

    means: tuple[float, ...] = (0.0, 0.0, 0.0)

    kind = "colour"
    purpose = "its colours"
    width = 3

    @classmethod
    def recognises(cls, raw):
        return raw.table.kind(raw.index) == "O" and all(HEX.fullmatch(text) for text in raw.sample.texts if text)

    @classmethod
    def fit(cls, raw):
        means = cls(raw.name).read(raw.table, raw.index, [])[raw.training].mean(axis=0)
        return Decision(cls(raw.name, tuple(means.tolist())), "as red, green and blue")

    def read(self, table, index, notes):
        codes, texts = table.labels(index)
        return np.array([np.divide([*bytes.fromhex(text[1:])], 255) if text else self.means for text in texts])[codes]

    def encode(self, values, out):
        out[:] = (values - self.means).T

    def stored(self):
        return Stored(self.name, self.kind, numbers=self.means)

    @classmethod
    def from_stored(cls, stored):
        require_sound(stored, len(stored.numbers) == 3)
        return cls(stored.name, stored.numbers)


@contextmanager
def knowing_colours():
    KINDS.insert(0, ColourColumn)
    try:
        yield
    finally:
        KINDS.remove(ColourColumn)


@pytest.fixture(scope="module")
def table():
    """Every colour occurs once, so the kinds that the package has would take them for identifiers."""
    random = np.random.default_rng(0)
    channels = random.integers(256, size=(120, 3))
    paints = [f"#{bytes(row).hex()}" for row in channels.tolist()]
    return pd.DataFrame({"noise": random.normal(size=120), "paint": paints, "warmth": channels @ [1.0, 0, -1]})


@pytest.fixture(scope="module")
def model(table):
    with knowing_colours():
        return eg.fit(table, "warmth", effort="good", verbose=False, **FIT)


def test_fit_finds_it_and_learns_from_it(model, table):
    assert model.encoding.inputs == ("noise", "paint")
    assert model.scores["r2"] > 0.9
    channels = np.array([[int(paint[place : place + 2], 16) for place in (1, 3, 5)] for paint in table.paint]) / 255
    inputs = model.encoding.encode_inputs(table)[:, 1:]
    assert_allclose(inputs - inputs[0], channels - channels[0], atol=1e-12)


@pytest.mark.parametrize(
    ("effort", "line"),
    [("good", r"paint +colour +as red, green and blue"), ("quick", r"paint +ignored +colour(?s:.*)for its colours")],
)
def test_the_report_describes_it_or_says_why_it_is_left_out(effort, line, table, capsys):
    with knowing_colours():
        eg.fit(table, "warmth", effort=effort, progress=False, **FIT | {"iterations": 1})
    assert re.search(line, capsys.readouterr().err)


def test_it_is_saved_and_loaded_and_a_reader_without_it_names_it(model, table, tmp_path):
    eg.save(model, tmp_path / "model.h5")
    with knowing_colours():
        copies = eg.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))
    for copy in copies:
        assert copy.encoding.digest == model.encoding.digest
        assert_array_equal(copy.predict(table), model.predict(table))
    with pytest.raises(eg.ModelFileError, match="kind of column 'colour'"):
        eg.load(tmp_path / "model.h5")


def test_it_is_explained_as_one_column(model, table):
    assert model.importance(table, device="numpy").index.tolist() == ["paint", "noise"]
    parts = model.explain(table[:3], device="numpy")
    assert parts.columns.tolist() == ["base", "noise", "paint"]
    assert_allclose(parts.sum(axis=1), model.predict(table[:3]).ravel(), atol=0.01)
    red, blue = model.partial_dependence(table, "paint", ["#e08020", "#2080e0"], device="numpy").warmth
    assert red > 100 > -100 > blue


@pytest.mark.parametrize("name", ["model.c", "model.onnx"])
def test_the_exports_refuse_it_by_name(name, model, tmp_path):
    if name.endswith(".onnx"):
        pytest.importorskip("onnx")
    with pytest.raises(eg.ModelFileError, match="no column of the kind 'colour', and 'paint' is one"):
        eg.save(model, tmp_path / name)


def test_it_is_exported_once_it_has_a_form(model, tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    red_blue_and_unknown = np.vstack([np.eye(3)[[0, 2]] - model.encoding.input_columns[1].means, np.zeros(3)])
    monkeypatch.setattr(ColourColumn, "exported", lambda column: Lookup(red_blue_and_unknown))
    eg.save(model, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["y"], {"x": np.float32([[0, 0], [0, 1]])})[0]
    expected = model.predict({"noise": [0, 0], "paint": ["#ff0000", "#0000ff"]})
    assert_allclose(exported.ravel(), expected.ravel(), atol=0.01)
