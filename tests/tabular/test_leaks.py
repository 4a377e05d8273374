"""A column that alone gives the target away is named, and an honest one is not."""

import json

import numpy as np
import pandas as pd
import pytest
from cases import swept

import encogpy as eg
from encogpy.tables.in_memory import as_table
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings


def inputs(rows):
    """Three inputs, a number that depends on two of them, and further noise."""
    a, b, c, error, noise = np.random.default_rng(0).normal(size=(5, rows))
    return pd.DataFrame({"a": a, "b": b, "c": c}), a + 0.5 * b + 0.5 * error, noise


def leaks(table):
    return list(Problem(as_table(table), None, FitSettings(target="y", effort="good")).leaks)


# From the number and the noise, each gives the target and the column that leaks it.
LEAKS = {
    "copy": lambda y, noise: (y, y),
    "copy with gaps": lambda y, noise: (y, np.where(noise > 0.5, np.nan, y)),
    "noisy copy": lambda y, noise: (y, y + 0.01 * noise),
    "noisy copy of noise": lambda y, noise: (noise, noise + 0.01 * np.roll(noise, 1)),
    "falling": lambda y, noise: (y, np.exp(-y)),
    "rounded": lambda y, noise: (y, np.round(119 * y)),
    "mostly zero": lambda y, noise: (np.maximum(y - 1, 0), 1.2 * np.maximum(y - 1, 0)),
    "missing at zero": lambda y, noise: (np.maximum(y, 0), np.where(y > 0, noise, np.nan)),
    "label of a value": lambda y, noise: (np.round(y) / 2, [f"grade {value}" for value in np.round(y) + 0.0]),
    "label of a class": lambda y, noise: (y > 0, np.where(y > 0, np.where(noise > 0, "paid", "sent"), "lost")),
    "code of a class": lambda y, noise: (np.array(list("pqr"))[np.digitize(y, [-1, 1])], np.digitize(y, [-1, 1]) ** 2),
    "missing for a class": lambda y, noise: (y > 1, np.where(y > 1, noise, np.nan)),
    "missing for one of three": lambda y, noise: (
        np.array(list("pqr"))[np.digitize(y, [-1, 1])],
        np.where(y > 1, np.nan, noise),
    ),
    "date for a class": lambda y, noise: (y > 1, pd.to_datetime(np.where(y > 1, 1e9 + 1e7 * noise, np.nan), unit="s")),
    "zero for a class": lambda y, noise: (y > 1, np.where(y > 1, np.exp(noise), 0)),
    "score behind a class": lambda y, noise: (y > 0, y),
    "noisy class": lambda y, noise: (noise > 0, (noise > 0) + 0.05 * np.roll(noise, 1)),
}


@pytest.mark.parametrize("rows", swept([150, 5000], 0))
@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_found(kind, rows):
    table, y, noise = inputs(rows)
    target, leak = LEAKS[kind](y, noise)
    assert leaks(table.assign(leak=leak, y=target)) == ["leak"]


HONEST = {
    "noisy": lambda table, y: table.assign(y=y),
    "strong": lambda table, y: table.assign(y=y, estimate=y + 0.2 * table["c"]),
    "one input": lambda table, y: table[["a"]].assign(y=table["a"] ** 3),
    "dominant": lambda table, y: table.assign(y=100 * table["a"] + table["b"] * table["c"]),
    "dominant, on the target's scale": lambda table, y: table.assign(y=table["a"] + 0.02 * table["b"]),
    "all but a rare flag": lambda table, y: table.assign(
        c=table.index % 100 == 7, y=table["a"] + 9 * (table.index % 100 == 7)
    ),
    "threshold": lambda table, y: table.assign(y=table["a"] > 0.3),
    "pass mark": lambda table, y: table.assign(a=np.round(3 * table["a"]), y=np.round(3 * table["a"]) > 1),
    "far clusters": lambda table, y: table.add(50 * (y > 0), axis=0).assign(y=y > 0),
    "missing at random": lambda table, y: table.assign(c=table["c"].mask(table["b"] > 0), y=y > 0),
}


@pytest.mark.parametrize("rows", swept([150, 5000], 0))
@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_input_raises_no_alarm(kind, rows):
    assert leaks(HONEST[kind](*inputs(rows)[:2])) == []


def test_many_columns_of_noise_raise_no_alarm_in_a_small_table():
    flags = np.random.default_rng(0).random((20, 300)) < 0.25
    assert leaks(pd.DataFrame(flags * 1.0).add_prefix("x").assign(y=np.arange(20) < 5)) == []


def test_a_leak_is_named_in_python_in_the_command_and_in_the_model(command):
    table, y, _ = inputs(100)
    (table := table.assign(tax=0.2 * y, y=y)).to_csv("t.csv", index=False)
    with pytest.warns(eg.EncogWarning, match="'tax' alone gives the target away: it rises with 'y'"):
        eg.fit(table, "y", effort="quick", iterations=1, device="numpy", verbose=False)
    fit = "fit t.csv --target y --effort quick --iterations 1 --device numpy -o m.h5"
    assert "'tax' alone gives" in command(fit).out
    assert list(eg.load("m.h5").scores["leaks"]) == ["tax"]
    assert "leaks" not in json.loads(command(f"{fit} --ignore tax --json").out)
