"""`fit` and its models as people call them: arrays, Series, lists of dicts, Parquet, notebooks and their axes."""

import pickle

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import encogpy as eg

QUICK = {"effort": "quick", "iterations": 25, "hidden": 6, "ensemble": 2, "device": "numpy", "verbose": False}


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    size, age = random.normal(size=(2, 300))
    # The commonest towns come last in the alphabet.
    towns = np.array([f"town {letter}" for letter in "abcdefghijklmnopqrstuvwxyz"])[
        25 - random.geometric(0.08, 300) % 26
    ]
    price = np.exp(5 + 1.5 * size + random.normal(0, 0.1, 300))
    return pd.DataFrame({"size": size, "age": age, "town": towns, "price": price}, random.permutation(300) + 1000)


@pytest.fixture(scope="module")
def model(table):
    return eg.fit(table, "price", transform="log", **QUICK)


def test_every_way_to_give_x_and_y_gives_the_same_model(table):
    x, y = table[["size", "age"]], table["price"]
    expected = eg.fit(x.join(y), "price", **QUICK).predict(x)
    for inputs, targets, name in (
        (x, y, "price"),
        (x, y.to_frame(), "price"),
        (x.join(y), y, "price"),
        (x, y.reset_index(drop=True).rename("age"), "age_"),
        (x, y.tolist(), "y"),
        (x.to_numpy(), y.to_numpy(), "y"),
        (x.to_numpy().tolist(), y.to_numpy()[:, None], "y"),
        (x.join(y).to_dict("records"), "price", "price"),
    ):
        fitted = eg.fit(inputs, targets, **QUICK)
        assert fitted.encoding.targets == (name,)
        assert_array_equal(fitted.predict(x.to_numpy()), expected)
    labels = eg.fit(x.to_numpy(), np.where(y > 150, "dear", "cheap"), **QUICK)
    assert set(labels.predict_labels(x.to_numpy())) == {"cheap", "dear"}
    assert_array_equal(labels.predict_proba(x.to_numpy()), labels.predict(x.to_numpy()))


def test_x_and_y_that_do_not_pair_are_refused(table, model):
    x, y = table[["size", "age"]], table["price"]
    for inputs, targets, message in (
        (x, y[:-1], "y has 299"),
        (x, y.sort_index(), "another order"),
        (np.ones((3, 2, 2)), [1, 2, 3], "shape"),
    ):
        with pytest.raises(eg.DataError, match=message):
            eg.fit(inputs, targets, **QUICK)
    with pytest.raises(eg.OptionError, match="predicts numbers"):
        model.predict_proba(table)


def test_rows_as_dicts_may_lack_cells(model, table):
    rows = table[:3].to_dict("records")
    assert_array_equal(model.predict(rows), model.predict(table[:3]))
    del rows[1]["age"]
    with pytest.warns(eg.EncogWarning, match="'age' has a missing value in 1 row"):
        assert_array_equal(model.predict(rows), model.predict(pd.DataFrame(rows)))


def test_only_unexpected_missing_values_are_warned_of(table, tmp_path):
    holed = table.assign(age=table["age"].mask(table["size"] > 1))
    eg.save(eg.fit(holed, "price", **QUICK), tmp_path / "model.h5")
    stored = eg.load(tmp_path / "model.h5")
    stored.predict(holed), stored.predict(holed[holed["age"].isna()][:2])
    with pytest.warns(eg.EncogWarning, match="^'size' has a missing value in 300 rows, imputed with its mean.$"):
        stored.predict(holed.assign(size=np.nan))


@pytest.mark.parametrize("options", [{}, {"split": "time"}, {"validation": slice(200, None)}], ids=str)
def test_held_out_predictions_give_the_scores_and_line_up_with_the_table(options, table):
    rows = table.assign(price=np.log(table["price"]).mask(np.arange(300) == 7))
    given = {"validation": rows[200:]} if "validation" in options else options
    fitted = eg.fit(rows[:200] if "validation" in options else rows, "price", **given, **QUICK)
    held_out = fitted.held_out_predictions
    assert held_out.index.equals(rows.index[rows.index.isin(held_out.index)])
    assert len(held_out) == fitted.scores["rows"]
    assert (held_out["price"] - rows["price"]).abs().mean() == pytest.approx(fitted.scores["mae"])
    assert pickle.loads(pickle.dumps(fitted)).held_out_predictions is None
    fitted[0].weights[0] += 1
    assert fitted.held_out_predictions is None


def test_fit_prints_its_scores_and_a_notebook_shows_a_summary(table, capsys):
    fitted = eg.fit(table.rename(columns={"age": "<b>age</b>"}), "price", **QUICK | {"verbose": True})
    assert capsys.readouterr().err.count(f"Scores on {fitted.scores['rows']} held-out rows") == 1
    assert "&lt;b&gt;age" in fitted._repr_html_()
    assert "Average error" in fitted._repr_html_()
    assert "FlatNetwork" in eg.TableModel(eg.FlatNetwork([1, 1]))._repr_html_()


def test_results_as_parquet(table, model, command):
    eg.save(model, "model.h5")
    table.assign(note=[None, *range(299)]).to_parquet("rows.parquet")
    command("predict model.h5 rows.parquet --keep town,note,town --interval 0.8 -o out.parquet")
    command("predict model.h5 rows.parquet --interval 0.8 -o out.csv")
    written, text = pd.read_parquet("out.parquet"), pd.read_csv("out.csv")
    assert list(written) == ["town", "note", "town_", *text]
    pd.testing.assert_frame_equal(written[list(text)], text, check_dtype=False)
    assert written["note"].isna().tolist() == [True] + [False] * 299
    pd.DataFrame({"day": pd.date_range("2024-01-01", periods=40), "sales": np.arange(40.0)}).to_csv(
        "days.csv", index=False
    )
    command("forecast days.csv --target sales --horizon 2 --device numpy -o ahead.parquet")
    assert pd.read_parquet("ahead.parquet")["day"].tolist() == list(pd.date_range("2024-02-10", periods=2))


def new_axis():
    return Figure().add_subplot()


def test_a_skewed_target_gets_logarithmic_axes(model, table):
    model.score(table, plot=(axis := new_axis()))
    assert (axis.get_xscale(), axis.get_yscale()) == ("log", "log")
    eg.fit(table, "size", ignore="price", plot=(axes := Figure().subplots(1, 2)), **QUICK)
    assert axes[0].get_xscale() == "linear"
    axes[1].figure.draw_without_rendering()
    assert not axes[1].get_legend().get_window_extent().overlaps(axes[1].get_window_extent())


def test_shapley_dots_have_the_colour_of_their_values(model, table):
    model.explain(table[:40], plot=(axis := new_axis()))
    dots = axis.collections[-1]
    on_top = dots.get_offsets()[:, 1] < 0.5
    assert axis.get_yticklabels()[0].get_text() == "size"
    assert_array_equal(np.argsort(dots.get_array()[on_top]), np.argsort(table["size"][:40].to_numpy()))


def test_a_dependence_plot_shows_the_commonest_labels(model, table):
    model.partial_dependence(table, "town", plot=(axis := new_axis()))
    counts = table["town"].value_counts()
    assert counts[[label.get_text() for label in axis.get_yticklabels()]].tolist() == counts[:20].tolist()


def test_a_picture_goes_inline_and_dollar_signs_stay_text(table):
    matplotlib.use("Agg")
    fitted = eg.fit(renamed := table.rename(columns={"age": r"$\oops$"}), "price", **QUICK)
    fitted.importance(renamed, plot=True)
    assert pyplot.gca().get_title() == "Importance"
    pyplot.close("all")
    fitted.importance(renamed, plot=(axis := new_axis()))
    axis.figure.draw_without_rendering()
    with pytest.raises(eg.OptionError, match="plot takes"):
        fitted.importance(renamed, plot=3)
