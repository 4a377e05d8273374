"""A model of `fit` in a trainer: its rows are encoded exactly once, and its scores never outlive its weights."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import swept

import encogpy as eg

TINY = {"hidden": 4, "iterations": 8, "ensemble": 2, "device": "numpy", "verbose": False}
# The centre and the scale of the columns.
UNITS = [(5, 3), (0, 500), (1e6, 1e5), (0.01, 0.002), (3, 1), (0, 10)]


def table_in(center, scale, rows=300, seed=0):
    a, b = np.random.default_rng(seed).normal(size=(2, rows))
    return center + scale * pd.DataFrame({"a": a, "b": b, "y": (a + np.sin(b)) / 1.2})


def trainer_of(model, x, y):
    return eg.EnsembleTrainer(model, eg.Dataset(x, y), device="numpy")


@pytest.mark.parametrize("effort", swept(["quick", "good"], 0))
@pytest.mark.parametrize("units", UNITS)
def test_encoded_arrays_are_refused_and_original_ones_never(units, effort):
    table = table_in(*units)
    model = eg.fit(table, "y", effort=effort, transform="none", **TINY | {"iterations": 1})
    data, some = model.encoding.dataset(table), np.random.default_rng(0).permutation(300)[:200]
    x, y = table[["a", "b"]].to_numpy(), table["y"].to_numpy()
    for pair in ((data.x[:1], data.y[:1]), (data.x[some], data.y[some]), (data.x[some], y[some]), (x, data.y)):
        with pytest.raises(eg.DataError, match="encoded already"):
            trainer_of(model, *pair)
    with pytest.raises(eg.DataError, match="encoded already"):
        model.predict(data.x[:5])

    expected = eg.EnsembleTrainer(model, data.take(some), device="numpy").evaluate()[0]
    assert trainer_of(model, x[some], y[some]).evaluate()[0] == pytest.approx(expected)
    for seed, rows in enumerate((1, 2, 5, 20, 100, 3000) * 3):
        fresh = table_in(*units, rows, seed).to_numpy()
        assert np.isfinite(trainer_of(model, fresh[:, :2], fresh[:, 2]).evaluate()[0]).all()


@pytest.mark.parametrize("effort", ["quick", "good"])
def test_rows_that_their_user_has_standardised_are_taken(effort):
    fresh = table_in(0, 1, 5000).to_numpy()
    for seed in range(5):
        model = eg.fit(table_in(0, 1, 20, seed), "y", effort=effort, **TINY | {"iterations": 0})
        assert np.isfinite(trainer_of(model, fresh[:, :2], fresh[:, 2]).evaluate()[0]).all()


@pytest.mark.parametrize("ensemble", [1, 2])
@pytest.mark.parametrize("change", ["training", "one member's training", "an edit", "NaN"])
def test_scores_last_as_long_as_the_weights(ensemble, change):
    table = table_in(5, 3)
    model = eg.fit(table, "y", **TINY | {"ensemble": ensemble})
    nets = list(model) if ensemble > 1 else [model]
    before, scores = model.copy(), model.scores
    trainer = eg.EnsembleTrainer(
        nets[-1:] if "one" in change or ensemble == 1 else model, model.encoding.dataset(table), device="numpy"
    )
    assert model.scores == scores is not None

    if "training" in change:
        trainer.iterate()
    else:
        nets[-1].weights[0] += np.nan if change == "NaN" else 0.5

    assert model.scores is None
    assert pickle.loads(pickle.dumps(model)).scores is None
    assert before.scores == scores


@pytest.mark.parametrize("method", ["irprop+", "scg"])
def test_another_method_leaves_out_the_recipes_dropout_and_batches(method, command):
    table = table_in(5, 3)
    table.to_csv("table.csv", index=False)
    eg.save(model := eg.fit(table, "y", effort="good", **TINY), "model.h5")
    command(f"train model.h5 table.csv --method {method} --iterations 20 --device numpy -o trained.h5")
    assert eg.load("trained.h5").score(table)["rmse"] < model.score(table)["rmse"]


@pytest.mark.parametrize("effort", ["quick", "good"])
def test_fit_learns_with_fast_sines(effort):
    options = TINY | {"hidden": (16, 16), "iterations": 40, "activation": eg.Activation("sin", frequency=30)}
    x = np.linspace(-1, 1, 400)
    assert eg.fit({"x": x, "y": np.sin(4 * x)}, "y", effort=effort, **options).scores["r2"] > 0.8
