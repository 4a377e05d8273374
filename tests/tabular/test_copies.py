"""Copies of rows keep scores honest, and never spoil a model."""

import math
import warnings
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from places import needs_opencl
from sklearn.metrics import log_loss

import encogpy as eg
from encogpy.tables.in_memory import as_table
from encogpy.tabular.copies import copies_in
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings


def originals_by_counting(rows):
    total, sizes = len(rows), Counter(rows)
    counts = [Counter(column) for column in zip(*rows, strict=True)]

    def expected(row):
        size = sizes[row]
        return total * math.prod(
            (c[value] - size + 1) / (total - size + 1) for c, value in zip(counts, row, strict=True)
        )

    return [rows.index(row) if expected(row) < 0.01 else place for place, row in enumerate(rows)]


@pytest.mark.parametrize("seed", range(40))
def test_equal_rows_are_copies_unless_chance_explains_them(seed):
    random = np.random.default_rng(seed)
    levels = random.choice([2, 3, 10, 1000], random.integers(1, 10))
    frame = pd.DataFrame({f"x{index}": random.geometric(1 / count, 300) / 2 for index, count in enumerate(levels)})
    frame["x0"] = "label " + frame["x0"].astype(str)
    frame = pd.concat([frame, frame.sample(random.choice([0, 1, 30, 900]), replace=True, random_state=seed)])

    found = copies_in(as_table(frame), range(len(levels)))

    wanted = originals_by_counting(list(frame.itertuples(index=False)))
    assert (None if found is None else list(found)) == (None if wanted == list(range(len(frame))) else wanted)


def noise(rows, share=0.5, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(random.normal(size=(rows, 4))).add_prefix("x").assign(y=1 * (random.random(rows) < share))


def folds_of(table, rows):
    """The folds in which `fit` holds out these rows of the table."""
    split = Problem(as_table(table), None, FitSettings(target="y", effort="quick")).split
    return set(split.parts[np.argsort(split.order)][np.asarray(rows)])


@pytest.mark.parametrize("placeholder", [-9, np.nan])
@pytest.mark.parametrize(
    "outcomes", [[0, 1] * 30, [1] * 60, [1] * 59 + [0], [1] * 56 + [0] * 4, [0.0] * 30 + [*np.arange(30) + 0.5]]
)
def test_a_placeholder_row_is_dealt_to_every_fold(placeholder, outcomes):
    table = noise(1000).astype({"y": type(outcomes[0])})
    table.iloc[:60] = np.column_stack([np.full((60, 4), placeholder), outcomes])
    assert len(folds_of(table, range(30))) == 5


def test_many_small_placeholders_with_either_label_are_dealt_out():
    table = noise(1000)
    table.iloc[:480, :4] = np.tile(np.arange(480)[:, None] // 16, 4)
    assert np.mean([len(folds_of(table, range(first, first + 16))) for first in (0, 160, 320)]) > 4


@pytest.mark.parametrize(("rare_rows", "copies"), [(100, 9), (12, 80), (4, 200)])
def test_oversampled_rows_stay_with_their_original_beside_a_placeholder(rare_rows, copies):
    table = noise(1000).assign(y=1 * (np.arange(1000) < rare_rows))
    table.iloc[-60:, :4] = -9
    table = pd.concat([table, *[table[:rare_rows]] * copies])
    assert len(folds_of(table, table.index == 0)) == 1
    assert len(folds_of(table, table.index >= 940)) == 5


@needs_opencl
def test_a_placeholder_with_either_label_does_not_spoil_the_model():
    def rows(count, seed):
        table, random = noise(count, seed=seed), np.random.default_rng([seed, 1])
        is_blank = random.random(count) < 0.06
        chances = np.where(is_blank, 0.5, 1 / (1 + np.exp(-table["x0"] - table["x1"])))
        table[is_blank] = -9
        return table.assign(y=1 * (random.random(count) < chances)), chances

    model = eg.fit(rows(2000, 0)[0], "y", effort="good", hidden=16, iterations=30, verbose=False)
    fresh, chances = rows(10_000, 1)
    with warnings.catch_warnings(action="ignore", category=eg.EncogWarning):
        assert log_loss(fresh["y"], model.predict(fresh)) < 1.05 * log_loss(fresh["y"], chances)


@pytest.mark.parametrize("effort", ["quick", "good"])
@pytest.mark.parametrize("task", ["regression", "classification"])
def test_first_weights_give_way_to_the_baseline(effort, task):
    table = noise(200).assign(y=lambda rows: 1 * (rows["x0"] > 0.5))
    options = {"hidden": 4, "iterations": 3, "ensemble": 2, "device": "numpy", "verbose": False}
    # Steps this large ruin a network at once.
    with pytest.warns(eg.EncogWarning, match="The model predicts the same for every row"):
        model = eg.fit(table, "y", effort=effort, task=task, method=eg.Adam(1000), **options)
    assert_allclose(model.predict(table)[:, -1], table["y"].mean(), rtol=1e-6)


def readings(repeats, seed=0):
    """Coarse noise in which row number i stands `repeats(random, y)[i]` times."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(40, size=(600, 5))).add_prefix("x").assign(y=1 * (random.random(600) < 0.3))
    return table.loc[table.index.repeat(repeats(random, table["y"]))].sample(frac=1, random_state=0)


def by_habit(random, y):
    return np.minimum(random.zipf(2.5, len(y)), 8)


def split_of(table):
    return Problem(as_table(table), None, FitSettings(target="y", effort="good", split="random")).split


@pytest.mark.parametrize("target", [lambda table: table["y"], lambda table: table["x0"] * 7 % 11 + 0.5])
def test_rows_that_repeat_by_habit_are_dealt_out_and_not_scored(target):
    table = readings(by_habit).assign(y=target)
    split = split_of(table)
    ordered = table.iloc[split.order]
    assert list(split.unscored) == list(ordered.duplicated(keep=False))
    assert pd.Series(split.parts).groupby(ordered.index).nunique().max() > 1


@pytest.mark.parametrize(
    "table",
    [
        readings(lambda random, y: np.where(y, by_habit(random, y) + 1, 1)),
        readings(lambda random, y: random.poisson(1.5, len(y))),
        readings(lambda random, y: np.full(len(y), 2)),
        readings(lambda random, y: 1 + (random.random(len(y)) < 0.3)),
        readings(by_habit).assign(x0=lambda table: table.index / 7),
        readings(by_habit).assign(y=lambda table: table["x0"] + 0.5).query("y > 30 or ~index.duplicated()"),
    ],
    ids=["oversampled class", "bootstrap", "doubled", "some doubled", "fine measurements", "oversampled values"],
)
def test_other_copies_stay_together(table):
    split = split_of(table)
    assert split.unscored is None
    assert pd.Series(split.parts).groupby(table.index[split.order]).nunique().max() == 1


@needs_opencl
def test_learning_repeated_rows_by_heart_does_not_flatter_the_score():
    table = readings(by_habit)
    model = eg.fit(table, "y", hidden=32, iterations=40, ensemble=5, verbose=False)
    assert model.score(table)["roc_auc"] > 0.75
    assert model.scores["roc_auc"] == pytest.approx(0.5, abs=0.08)
