"""The short cut for a few rows gives the inputs, the warnings and the errors of the usual way."""

import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import encogpy as eg
from encogpy.tables.few_rows import FewRows

ROWS = np.arange(1200)
TABLE = pd.DataFrame(
    {
        "size": np.sin(ROWS) * 50,
        "count": ROWS % 37,
        "wood": np.array(["oak", "elm", "None", None], object)[ROWS % 4],
        "grade": np.array(["7", "07", "x"])[ROWS % 3],
        "floor": ROWS % 5,
        "sold": ROWS % 7 < 3,
        "shop": [f"shop {row % 299}" for row in ROWS],
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(ROWS * 37 % 500, "D"),
        "y": np.cos(ROWS),
    }
)
CELLS = [
    *(1, 7, 2.0, 2.5, -999, True, np.float32(0.1), np.uint8(3), 2**63 + 1, Decimal("1.5"), 1j, 1e308),
    *(None, np.nan, np.inf, pd.NA, pd.NaT, pd.Timestamp("2020-03-01"), pd.Timedelta(1, "h")),
    *("", "oak", " oak ", "OAK", "ash", "None", "NA", "7", "07", "1,5", "True", "shop 3", b"oak", [1]),
]


@pytest.fixture(scope="module", params=[None, ["-999", "NA"]])
def encoding(request):
    options = {"ensemble": 2, "iterations": 1, "hidden": [2], "device": "numpy", "verbose": False}
    with warnings.catch_warnings(action="ignore"):
        model = eg.fit(TABLE, "y", effort="good", categorical=["grade", "floor", "shop"], gaps=request.param, **options)
    assert len(model.encoding.inputs) == 8
    return model.encoding


def outcome(encoding, table):
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return encoding.encode_inputs(table).tobytes(), [str(warning.message) for warning in caught]
        except eg.DataError as error:
            return str(error)


def assert_as_usual(encoding, frame):
    # A mapping of the columns never takes the short cut.
    assert outcome(encoding, frame) == outcome(encoding, dict(frame.items())), frame.to_dict("list")


@pytest.mark.parametrize("column", ["size", "wood", "grade", "floor", "sold", "shop"])
def test_any_cell_in_any_column(encoding, column):
    for cell in CELLS:
        assert_as_usual(encoding, TABLE[:1].assign(**{column: [cell]}))
    for cell in CELLS[::3]:
        assert_as_usual(encoding, TABLE[:2].assign(**{column: [TABLE[column][0], cell]}))


@pytest.mark.parametrize("rows", [1, 64])
def test_other_types_and_names(encoding, rows):
    frame = TABLE[3 : 3 + rows]
    for changed in (
        frame,
        frame.iloc[:, ::-1],
        frame.astype(object),
        frame.astype("category"),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.rename(columns={"wood": "Wood "}),
        frame.assign(size=pd.Series([10**400] * rows, frame.index, object).astype(str)),
    ):
        assert_as_usual(encoding, changed)
    assert "no column 'wood'" in outcome(encoding, frame.drop(columns="wood"))
    assert "2 columns named 'size'" in outcome(encoding, frame.rename(columns={"y": "size"}))


def test_plain_cells_take_the_short_cut(encoding, monkeypatch):
    names = []
    monkeypatch.setattr(FewRows, "_encode_as_usual", lambda self, rest, x, are_numbers: names.extend(rest) or [])
    encoding.encode_inputs(TABLE[:1])
    expected = {"day", "size", "count"} if encoding.missing_texts else {"day"}
    assert {encoding.inputs[index] for index in names} == expected
