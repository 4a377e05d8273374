"""Explanations start from the mean prediction, and what a model keeps of a small table is not its values."""

import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import encogpy as eg
from encogpy.nn.bundle import provenance_of
from encogpy.nn.calibration import Calibration
from encogpy.tables.in_memory import as_table
from encogpy.tabular.insight import background, importance
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.recipe import Encoders
from encogpy.tabular.privacy import round_calibration
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings

QUICK = {"effort": "quick", "device": "numpy", "hidden": 6, "ensemble": 2, "iterations": 60, "verbose": False}


def flagged(rows):
    """A number, and flags in 1% and in 0.2% of the rows."""
    random = np.random.default_rng(0)
    return np.column_stack([random.normal(size=rows), np.arange(rows) % 100 == 7, np.arange(rows) % 500 == 9])


@pytest.mark.parametrize(("rows", "tolerance"), [(3000, 0.03), (20_000, 0.05)])
def test_each_rare_flag_has_its_part_of_a_given_background(rows, tolerance):
    x, slopes = flagged(rows), np.array([0.5, 100, -300])
    found = eg.TableModel(eg.FlatNetwork([3, 1], weights=[*slopes, 2])).explain(x[6:10], background=x).to_numpy()
    assert_allclose(found[:, 0], 2 + x.mean(axis=0) @ slopes, atol=tolerance)
    assert_allclose(found[:, 1:], (x[6:10] - x.mean(axis=0)) * slopes, atol=2 * tolerance)
    assert_allclose(found.sum(axis=1), 2 + x[6:10] @ slopes)


@pytest.mark.parametrize("kind", ["flag", "label", "product", "classes", "weights", "small"])
def test_the_base_is_the_mean_prediction(kind, tmp_path):
    size, fire, _ = flagged(25 if kind == "small" else 500).T
    table = pd.DataFrame({"size": size, "fire": fire, "y": size + 100 * fire})
    weights = np.exp(size) if kind == "weights" else None
    table = {
        "label": table.assign(fire=np.where(fire, "fire", np.where(size > 0, "none", "theft"))),
        "product": table.assign(fire=size + 0.1 * np.roll(size, 1), y=size**2),
        "classes": table.assign(y=(fire > 0) | (size + np.roll(size, 1) > 3)),
        "weights": table.assign(w=weights),
        "small": table.assign(fire=np.roll(size, 1), y=size**2),
    }.get(kind, table)
    eg.save(eg.fit(table, "y", weight="w" if kind == "weights" else None, **QUICK), tmp_path / "m.h5")
    model = pickle.loads(pickle.dumps(eg.load(tmp_path / "m.h5")))
    found, predicted = model.explain(table[:9]), model.predict(table)[:, -1]
    assert_allclose(found["base"], np.average(predicted, weights=weights), rtol=1e-5)
    assert_allclose(found.sum(axis=1), predicted[:9])

    # Other weights have another mean, which the stored rows alone must then give.
    for net in model:
        net.weights[:] = 0
    eg.save(model, tmp_path / "m.h5")
    for changed in (model, eg.load(tmp_path / "m.h5")):
        assert_allclose(changed.explain(table[:1])["base"], model.predict(table)[0, -1])


def test_a_large_model_predicts_only_a_sample(monkeypatch):
    monkeypatch.setattr(background, "_PRODUCTS", 0)
    x, net = flagged(5000), eg.FlatNetwork([3, 8, 1], seed=0)
    others = [eg.FlatNetwork([3, 8, 1], weights=net.weights * scale + 0.1) for scale in (0.9, 1.2)]
    model = eg.Ensemble([net, *others])
    found = background.background_of(model, x, None, [slice(index, index + 1) for index in range(3)])
    assert found.mean_prediction == pytest.approx(model.predict(x).mean(), abs=0.02 * model.predict(x).std())
    assert len(found.rows) <= 32


def test_importance_is_the_same_when_each_shuffle_takes_its_own_rows(monkeypatch):
    monkeypatch.setattr(importance, "_MOST_PRODUCTS", 0)
    x = np.random.default_rng(0).normal(size=(4000, 2))
    found = eg.TableModel(eg.FlatNetwork([2, 1], weights=[1, 3, 0])).importance(eg.Dataset(x, x @ [1, 3]))
    assert_allclose(found["importance"], [18, 2], rtol=0.08)


def test_the_values_of_a_small_table_cannot_be_read_back(tmp_path):
    random = np.random.default_rng(0)
    salary = random.uniform(30_000, 90_000, 26)
    table = pd.DataFrame({"salary": salary, "y": np.sin(salary / 3000) + random.normal(0, 0.1, 26)})
    model = eg.fit(table, "y", **QUICK | {"effort": "good", "iterations": 2})
    column = model.encoding.input_columns[0]
    kept = [provenance_of(model).background]
    problem = Problem(as_table(table), None, FitSettings(target="y", effort="good"))
    embedding = TrainingSet.of(problem).fit_embedding(Encoders(ramps=32, waves=0, frequency=1))
    knots = np.append(embedding.parts.piecewise.lows, embedding.parts.piecewise.highs)
    assert len(knots) > 10
    kept.append(knots * embedding.parts.scales + embedding.parts.centers)
    eg.save(model, tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5") as file:
        kept.append(file["calibration/spread/ends"][:, 0])
    low, high = model.encoding.ranges[0]
    values = np.concatenate([[low, high], *(np.ravel(encoded) * column.scale + column.center for encoded in kept)])
    assert np.abs(values[:, None] - salary).min() > 0.5
    assert 25_000 <= low < salary.min() < salary.max() < high <= 95_000


def test_rounded_residuals_give_about_the_same_interval():
    residuals = np.random.default_rng(0).normal(size=(100, 1))
    exact = Calibration(residuals, np.ones(100), b"")
    rounded = round_calibration(exact, 100)
    assert not np.isclose(rounded.residuals, residuals.T, rtol=1e-7, atol=0).any()
    assert_allclose(np.quantile(np.abs(rounded.residuals), 0.9), np.quantile(np.abs(residuals), 0.9), rtol=0.02)
    assert round_calibration(exact, 200) is exact
