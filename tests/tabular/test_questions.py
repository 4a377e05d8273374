"""Asking a model why, and giving it new rows."""

import io
import itertools
import json
import math

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import straying
from conftest import DATA
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl

import encogpy as eg
from encogpy.nn.bundle import provenance_of
from encogpy.nn.ensemble import weights_of
from encogpy.nn.predictor import encode_inputs

QUICK = {"effort": "quick", "hidden": 12, "iterations": 150, "device": "numpy", "verbose": False}


def terms_of(table):
    return pd.DataFrame(
        {"a": 2 * table.a, "b": np.cos(3 * table.b), "unused": 0.0, "site": 1.5 * (table.site == "north")}
    )


def additive(rows=400, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["a", "b", "unused"])
    table["site"] = random.choice(["north", "south", "west"], rows)
    return table.assign(y=terms_of(table).sum(axis=1) + random.normal(0, 0.02, rows))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    eg.save(eg.fit(additive(), "y", **QUICK), path := tmp_path_factory.mktemp("model") / "model.h5")
    return eg.load(path)


@pytest.mark.parametrize("device", ["numpy", pytest.param("cpu", marks=needs_opencl)])
def test_explanations_add_up_and_recover_additive_terms(model, device, tmp_path):
    rows = additive(40, 1).set_axis(range(100, 140))
    found = model.explain(rows, device=device, plot=tmp_path / "rows.png")
    assert (list(found), list(found.index)) == (["base", "a", "b", "unused", "site"], list(rows.index))
    assert_allclose(found.sum(axis=1), model.predict(rows)[:, 0], atol=1e-12)
    assert_allclose(found.drop(columns="base"), terms_of(rows) - terms_of(additive()).mean(), atol=0.1)
    assert_allclose(model.explain(rows[3:4], plot=tmp_path / "row.png"), found[3:4], atol=1e-5)
    assert model.explain(rows[:0]).shape == (0, 5)


def test_they_are_near_the_exact_shapley_values_of_a_network():
    random = np.random.default_rng(0)
    net, (row, *background) = eg.FlatNetwork([4, 9, 2], seed=0), random.normal(size=(4, 4))

    def worth(known):
        return net.predict(np.where(np.isin(range(4), known), row, background))[:, 1].mean()

    exact = np.zeros(4)
    for order in itertools.permutations(range(4)):
        exact[list(order)] += np.diff([worth(order[:count]) for count in range(5)]) / math.factorial(4)
    with pytest.raises(AttributeError, match=r"TableModel\(net\)\.explain"):
        net.explain([row])
    net = eg.TableModel(net)
    found = net.explain([row], output="y1", background=background).to_numpy()[0]
    assert_allclose(found, [worth(()), *exact], atol=0.03 * np.abs(exact).max())
    with pytest.raises(eg.OptionError, match="one of 'y0', 'y1'"):
        net.explain([row], background=background)
    with pytest.raises(eg.DataError, match="Give a background"):
        net.explain([row], output="y0")


def test_a_classifier_explains_its_positive_class_and_a_log_model_its_own_units():
    table = additive(200).rename(columns={"unused": "base"})
    classifier = eg.fit(table.assign(y=np.where(table.y > 2, "big", "small")), "y", **QUICK)
    assert list(classifier.explain(table[:5]))[:4] == ["base_", "a", "b", "base"]
    for output, index in ((None, 0), ("small", 1)):
        assert_allclose(
            classifier.explain(table[:5], output=output).sum(axis=1), classifier.predict(table[:5])[:, index]
        )
    assert list(classifier.partial_dependence(table, "a")) == ["a", "y_big"]
    logged = eg.fit(table.assign(y=np.exp(table.y)), "y", transform="log", **QUICK)
    assert_allclose(logged.explain(table[:5]).sum(axis=1), logged.predict(table[:5])[:, 0])


@pytest.mark.parametrize(("column", "values", "count"), [("b", None, 20), ("site", None, 3), ("a", [0, 0.5], 2)])
def test_partial_dependence_is_the_mean_prediction(column, values, count, model, tmp_path):
    table = additive(100, 1).drop(columns="y")
    found = model.partial_dependence(table, column, values, plot=tmp_path / "plot.png")
    assert (list(found), len(found)) == ([column, "y"], count)
    assert_allclose(found.y, [model.predict(table.assign(**{column: value})).mean() for value in found[column]])
    with pytest.raises(eg.OptionError, match="does not use a column 'y'"):
        model.partial_dependence(table, "y")


@needs_opencl
def test_dates_and_gaps_are_explained_as_columns(tmp_path):
    table = additive(300).assign(day=pd.date_range("2020-01-01", periods=300))
    table["y"] += np.arange(300) / 50
    table.loc[::7, "b"] = np.nan
    model = eg.fit(table, "y", effort="good", hidden=16, ensemble=2, iterations=60, verbose=False)
    found, along = model.explain(table), model.partial_dependence(table, "day", plot=tmp_path / "plot.png")
    assert np.corrcoef(found.day, np.arange(300))[0, 1] > 0.98
    assert along.day.between(*table.day.iloc[[10, -10]]).all()
    assert along.y.iloc[-1] - along.y.iloc[0] == pytest.approx(0.9 * 6, abs=0.6)


def test_importance_and_scores_come_from_a_file_as_from_a_frame(model, tmp_path):
    (table := additive(200, 1)).to_csv(path := tmp_path / "fresh.csv", index=False)
    found = model.importance(path, plot=tmp_path / "importance.png")
    assert list(found.index) == ["a", "site", "b", "unused"]
    assert_allclose(found, model.importance(table), atol=1e-9)
    # Shuffling a term adds twice its variance, in units of the target's.
    assert found.importance["a"] == pytest.approx(2 * terms_of(table).a.var() / additive().y.var(), rel=0.15)
    scores = model.score(path, plot=tmp_path / "scores.png")
    assert scores.keys() == model.scores.keys()
    assert scores["mae"] == pytest.approx(np.abs(model.predict(table)[:, 0] - table.y).mean())


def test_scores_are_saved_until_the_weights_change_and_no_row_is(tmp_path):
    model = eg.fit(table := additive(32), "y", **QUICK)
    eg.save(model, path := tmp_path / "model.h5")
    assert eg.load(path).scores == model.scores == model.copy().scores
    with h5py.File(path) as file:
        assert not (
            np.isclose(file["provenance/background"][()][:, None], encode_inputs(model, table)).all(axis=2)
        ).any()
    scores = model.scores
    model[0].weights[0] += 1
    assert model.scores is None
    eg.save(model, path)
    assert eg.load(path).scores is None
    assert eg.load(path).refit(table, **QUICK).scores == scores


def test_the_command_writes_what_python_returns(model, command):
    eg.save(model, "model.h5")
    (table := additive(20, 1)).to_csv("rows.csv", index=False)

    def written(flags):
        return pd.read_csv(io.StringIO(command(f"explain model.h5 rows.csv {flags}").out))

    assert_allclose(written("--plot plot.png"), model.explain(table), atol=1e-6)
    assert_allclose(written("--background rows.csv"), model.explain(table, background=table), atol=1e-6)
    assert list(written("--keep site")) == ["site", "base", "a", "b", "unused", "site_effect"]
    assert_allclose(written("--dependence b"), model.partial_dependence(table, "b"), atol=1e-6)


def test_refit_keeps_the_settings_and_the_roles(command):
    def rows(count, seed):
        table = additive(count, seed)
        return table.assign(y=np.exp(table.y), code=np.arange(count) % 3, share=1 + np.arange(count) % 2)

    options = QUICK | {"iterations": 20, "transform": "log", "monotonic": {"a": 1}, "weight": "share", "seed": 3}
    options |= {"ignore": "unused", "categorical": "code", "loss": eg.Huber(0.3), "ensemble": 2}
    options |= {"activation": eg.Activation("leaky_relu", slope=0.3), "method": eg.Adam(0.02, schedule=eg.Cosine(20))}
    eg.save(eg.fit(rows(100, 0), "y", **options), "model.h5")
    expected, newer = eg.fit(rows(150, 1), "y", **options), rows(150, 1).assign(leak=rows(150, 1).y)
    assert_array_equal(
        weights_of(eg.load("model.h5").refit(newer, device="numpy", verbose=False)), weights_of(expected)
    )
    newer.to_csv("newer.csv", index=False)
    out = command("refit model.h5 newer.csv -o new.h5 --device numpy --json").out
    assert json.loads(out)["rmse"] == pytest.approx(expected.scores["rmse"], rel=1e-4)
    assert eg.load("new.h5").refit(newer, ensemble=3, device="numpy", verbose=False).scores["split"][:4] == "3 of"
    assert "There is no column 'site'" in _refit_error(newer.drop(columns="site"))
    with pytest.raises(eg.OptionError, match="Only a model from `fit`"):
        eg.TableModel(eg.FlatNetwork([1, 1])).refit(newer)


def _refit_error(table):
    with pytest.raises(eg.DataError) as caught:
        eg.load("model.h5").refit(table)
    return str(caught.value)


def test_a_model_of_the_first_release_answers_too():
    model, table = eg.load(DATA / "releases" / "0.3.0" / "ensemble.h5"), pd.read_csv(DATA / "plants.csv").dropna()
    assert_allclose(model.explain(table).sum(axis=1), model.predict(table)[:, 0])
    again = model.refit(table, iterations=5, device="numpy", verbose=False)
    assert (again.encoding.inputs, again.sizes[1:], len(again)) == (model.encoding.inputs, model.sizes[1:], len(model))


@straying
@pytest.mark.parametrize(
    "options",
    [QUICK, pytest.param({"effort": "good", "hidden": 16, "iterations": 40, "verbose": False}, marks=needs_opencl)],
)
def test_after_a_split_by_time_the_model_has_learnt_the_newest_rows(options):
    table = additive(500).assign(day=pd.date_range("2020-01-01", periods=500))
    table.loc[420:, "site"], table.loc[420:, "y"] = "new", terms_of(table).eval("a + b + 4")[420:]
    model = eg.fit(table.sample(frac=1, random_state=0), "y", split="time", **options)
    assert (model.scores["rows"], model.scores["split"]) == (100, "the last fifth by 'day'")
    assert model.scores["rmse"] > 2
    assert model.score(table[420:])["rmse"] < 0.4
    later = table[420:].assign(day=table.day[420:] + pd.Timedelta(days=80))
    assert np.diff(model.predict_interval(later), axis=0).mean() > 4
    assert model.refit(table[::-1], **options).scores["split"] == model.scores["split"]


@straying
@pytest.mark.parametrize("is_old", [False, True])
def test_more_training_does_not_ruin_a_model_of_fit(is_old, command):
    def rows(count, seed):
        table = additive(count, seed)
        return table.assign(
            y=np.where(table.y + np.random.default_rng(seed + 9).logistic(size=count) > 1, "up", "down")
        )

    rows(200, 0).to_csv("rows.csv", index=False)
    command("fit rows.csv --target y -o model.h5 --effort quick --hidden 24 --ensemble 2 --device numpy")
    if is_old:
        with h5py.File("model.h5", "r+") as file:
            del file["provenance"]

    def loss(path):
        return eg.load(path).score(rows(3000, 1))["log_loss"]

    before = loss("model.h5")
    command("train model.h5 rows.csv -o ruined.h5 --no-early-stopping --l2 0 --iterations 300 --device numpy")
    assert loss("ruined.h5") > 2 * before
    for _ in range(2):
        assert "held out to stop it early" in command("train model.h5 rows.csv --device numpy").err
        assert loss("model.h5") < 1.03 * before
    assert "l2: 0.01" in command("info model.h5").out


def test_stored_settings_cannot_name_a_file(tmp_path):
    model = eg.fit(table := additive(30), "y", **QUICK | {"iterations": 2})
    provenance_of(model).settings.update(plot=str(tmp_path / "plot.png"), validation=str(tmp_path / "absent.csv"))
    assert model.refit(table, device="numpy", verbose=False).scores == model.scores
    assert not list(tmp_path.iterdir())
    provenance_of(model).settings["method"] = {"name": "adam", "colour": 1}
    with pytest.raises(eg.ModelFileError, match="damaged"):
        model.refit(table)
