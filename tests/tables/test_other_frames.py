"""Tables of polars and Arrow, and pandas' Arrow-backed columns, give the answers that plain pandas gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.cluster import KMeans
from encogpy.sklearn import MLPClassifier, MLPRegressor
from encogpy.tables.in_memory import as_table
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
ROWS = 60
WHEN = pd.date_range("2024-01-01", periods=ROWS, freq="5h", tz="Asia/Tokyo")
PLAIN = pd.DataFrame(
    {
        "when": WHEN,
        "day": WHEN.tz_localize(None).normalize(),
        "long_day": WHEN.tz_localize(None).normalize(),
        "site": ["north", "south", "east"] * 20,
        "kind": pd.Categorical(["p", "q"] * 30),
        "price": np.arange(ROWS) % 7 * 1.25,
        "stay": pd.to_timedelta(np.arange(ROWS) % 11, unit="h"),
        "box": [True, None, None, None] * 15,
        "y": np.sin(WHEN.hour * np.pi / 12),
    }
)
ARROW = pa.table(
    {name: pa.array(column) for name, column in PLAIN.items()}
    | {
        "day": pa.array(WHEN.date, pa.date32()),
        "long_day": pa.array(WHEN.date, pa.date64()),
        "site": pa.array(PLAIN.site.str.encode("ascii")),
        "price": pa.array([Decimal(f"{price:.3f}") for price in PLAIN.price]),
    }
)
FORMS = {
    "arrow": lambda table: table,
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "arrow columns": lambda table: dict(zip(table.column_names, table.columns, strict=True)),
    "polars": pl.from_arrow,
    "lazy": lambda table: pl.from_arrow(table).lazy(),
    "polars columns": lambda table: pl.from_arrow(table).to_dict(),
}
FRAMES = [name for name in FORMS if "columns" not in name]


def problem_of(table):
    return Problem(as_table(table), None, FitSettings(target="y", effort="good"))


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_column_is_encoded_alike(form):
    expected, table = problem_of(PLAIN), FORMS[form](ARROW)
    assert expected.encoding.inputs == tuple(PLAIN)[:-1]
    assert problem_of(table).encoding == expected.encoding
    assert_array_equal(expected.encoding.encode_inputs(table), expected.encoding.encode_inputs(PLAIN))
    assert_array_equal(expected.encoding.dataset(table).y, expected.encoding.dataset(PLAIN).y)


def test_an_index_of_zoned_times_as_a_column_keeps_its_clock():
    encoding = problem_of(PLAIN[["when", "y"]]).encoding
    assert_array_equal(encoding.encode_inputs({"when": WHEN}), encoding.encode_inputs({"when": WHEN.tz_localize(None)}))


@pytest.mark.parametrize("form", FRAMES)
def test_the_estimators_take_text(form):
    names, labels = ["site", "kind", "price", "stay", "box"], np.where(PLAIN.y > 0, "day", "night")
    estimator = MLPClassifier(3, max_iter=0, ensemble=1, device="numpy", random_state=0)
    expected, table = estimator.fit(PLAIN[names], labels).predict_proba(PLAIN[names]), FORMS[form](ARROW.select(names))
    assert_allclose(estimator.fit(table, pl.Series(labels)).predict_proba(table), expected)


def test_a_forecast_keeps_the_zone_and_finds_the_index():
    history = PLAIN[["when", "y"]]
    forecaster = eg.fit_forecaster(pl.from_pandas(history).lazy(), "y", 2, device="numpy", verbose=False)
    expected, indexed = forecaster.forecast(history), history.set_index("when")
    assert expected["when"].iloc[0] == WHEN[-1] + pd.Timedelta(hours=5)
    backed = FORMS["arrow-backed"](ARROW).set_index("when")[["y"]].rename_axis(None)
    for table in (
        pl.from_pandas(history),
        pa.table(indexed),
        backed.rename_axis("when"),
        backed["y"].rename_axis("when"),
    ):
        assert forecaster.forecast(table).to_dict("list") == expected.to_dict("list")


@pytest.mark.parametrize("form", FRAMES)
def test_frames_of_numbers_keep_their_names(form):
    table = FORMS[form](ARROW.select(["price", "y"]))
    data = eg.Dataset(table, ARROW["y"])
    assert data.column_names[0] == ("price", "y")
    assert_array_equal(data.x, PLAIN[["price", "y"]])
    assert KMeans(2, device="numpy").fit(table).feature_names_in_.tolist() == ["price", "y"]


def test_a_lone_column_of_zoned_times_keeps_its_clock():
    encoding = problem_of(PLAIN[["when", "y"]]).encoding
    for column in (ARROW["when"], pl.from_arrow(ARROW)["when"]):
        assert_array_equal(encoding.encode_inputs(column), encoding.encode_inputs(PLAIN))


def test_partial_fit_takes_durations():
    estimator = MLPRegressor(3, device="numpy").partial_fit(PLAIN[["stay"]], PLAIN.y)
    in_hours = PLAIN[["stay"]] / pd.Timedelta(hours=1)
    assert_array_equal(estimator.predict(PLAIN[["stay"]]), estimator.predict(in_hours))
