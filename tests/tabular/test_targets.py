"""Targets as they are: counts, amounts, exposures, and cells that are no measurements."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl
from sklearn.datasets import load_digits

import encogpy as eg
from encogpy.cli import main
from encogpy.nn.losses.deviances import Gamma, Poisson
from encogpy.sklearn import MLPRegressor
from encogpy.tables.in_memory import as_table
from encogpy.tabular.deviances import suited_deviance, why_log_link
from encogpy.tabular.learning.runner import Runner
from encogpy.tabular.learning.transform import settle_transform
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.task import read_task
from encogpy.training.options import Placement

SMALL = {"effort": "quick", "hidden": [4], "ensemble": 2, "iterations": 40, "device": "numpy", "verbose": False}


def table_of(make, rows=600, name="y", seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 4))
    return pd.DataFrame(x, columns=list("abcd")).assign(**{name: make(x, random)})


def task_of(table, **options):
    return read_task(as_table(table), FitSettings(target=options.pop("target", table.columns[-1]), **options))


def counts(x, random):
    return random.poisson(np.exp(0.5 * x[:, 0] - 0.3))


def spending(x, random):
    buys = random.random(len(x)) < 1 / (1 + np.exp(1.5 - 1.5 * x[:, 0]))
    return buys * random.gamma(4, 5 * np.exp(0.5 * x[:, 1]))


def smooth(x, random):
    return 10 + 3 * np.sin(x[:, 0]) + 0.3 * x[:, 1]


def policies(rows, seed):
    random = np.random.default_rng(seed)
    age, years = random.uniform(-1, 1, rows), random.uniform(0.2, 6, rows)
    return pd.DataFrame({"age": age, "years": years, "n": random.poisson(years * np.exp(age))})


@pytest.mark.parametrize(
    ("name", "make", "kind"),
    [
        ("y", counts, "number"),
        ("y", lambda x, random: random.poisson(1, len(x)), "number"),
        ("y", lambda x, random: np.minimum(4, random.poisson(np.exp(0.2 + 0.4 * x[:, 0]))), "number"),
        ("y", lambda x, random: (x[:, 1] > 0) * random.poisson(np.exp(0.8 + 0.3 * x[:, 0])), "number"),
        ("NumberOfDoors", lambda x, random: random.integers(1, 6, len(x)), "number"),
        ("claims", lambda x, random: random.integers(3, size=len(x)), "number"),
        ("claims", lambda x, random: random.integers(2, size=len(x)), "category"),
        ("claims_class", counts, "category"),
        ("route number", lambda x, random: random.integers(6, size=len(x)), "category"),
        ("y", lambda x, random: np.argmax(x + np.array([2, 1, 0, -1]), axis=1), "category"),
        ("y", lambda x, random: np.digitize(x[:, 0], [0.5, 1.5]), "category"),
        ("y", lambda x, random: np.digitize(x[:, 0], [-1.5, -0.5, 0.5, 1.5]), "category"),
    ],
)
def test_counts_are_numbers_and_codes_are_classes(name, make, kind):
    task = task_of(table_of(make, name=name))
    assert task.target_kind == kind
    is_close_call = np.all(np.diff(np.unique(task.table.numbers(4))) == 1)
    assert any("taken for counts" in note for note in task.notes) == (kind == "number" and is_close_call)


def test_digits_stay_classes_unless_a_loss_asks_for_numbers():
    x, y = load_digits(return_X_y=True)
    table = pd.DataFrame(x).rename(columns=str).assign(y=y)
    assert task_of(table).target_kind == "category"
    assert task_of(table, loss="poisson").target_kind == "number"


@pytest.mark.parametrize(
    ("make", "cells"),
    [
        (smooth, [-999]),
        (smooth, [9999, -999, -998]),
        (smooth, [-999] * 90),
        (smooth, [123]),
        (smooth, [1230, 870, 1410]),
        (spending, [9999]),
        (spending, [543_210]),
        (lambda x, random: np.exp(12 + x[:, 0]), [-999]),
    ],
)
def test_placeholders_and_slips_are_left_out_by_name(make, cells):
    table = table_of(make)
    table.loc[5 : 4 + len(cells), "y"] = cells
    with pytest.warns(eg.EncogWarning, match=f"row 5 .*column 'y': {cells[0]} looks like"):
        task = task_of(table)
    assert_array_equal(task.table.numbers(4), np.delete(table.y, range(5, 5 + len(cells))))
    assert len(task_of(table, outliers="keep").table) == len(table)


@pytest.mark.parametrize(
    "make",
    [
        lambda x, random: np.exp(3 * x[:, 0]),
        lambda x, random: random.pareto(1, len(x)),
        lambda x, random: random.standard_t(2, len(x)),
        lambda x, random: (x[:, 0] > 1.6) * np.round(np.exp(6 + 2 * x[:, 1])),
        lambda x, random: np.minimum(999, np.round(np.exp(5 + x[:, 0]))),
        lambda x, random: x[:, 1] + 80 * (x[:, 0] >= np.sort(x[:, 0])[-3]),
    ],
)
def test_heavy_tails_and_what_an_input_explains_are_kept(make):
    assert all(len(task_of(table_of(make, seed=seed)).table) == 600 for seed in range(10))


def test_a_row_keeps_its_other_targets_and_a_flag_stays_classes():
    table = table_of(smooth)
    table.loc[5, "y"] = -999
    with pytest.warns(eg.EncogWarning, match="row 5"):
        task = task_of(table, target=["d", "y"])
    assert (len(task.table), np.flatnonzero(np.isnan(task.table.numbers(4))).tolist()) == (600, [5])
    with pytest.warns(eg.EncogWarning, match="row 5"):
        assert task_of(table.assign(y=np.where(table.y < 0, -999, table.y > 10))).target_kind == "category"


@pytest.mark.parametrize(
    ("make", "loss", "reason"),
    [
        (counts, Poisson(), "counts"),
        (spending, eg.Tweedie(1.2), "often 0"),
        (lambda x, random: spending(x, random).round(), eg.Tweedie(1.2), "often 0"),
        (lambda x, random: np.exp(x[:, 0]), Gamma(), "skewed"),
        (smooth, Gamma(), None),
        (lambda x, random: np.maximum(smooth(x, random) - 6.7, 0), eg.Tweedie(1.2), None),
        (lambda x, random: np.exp(x[:, 0]) - 1, None, None),
    ],
)
def test_the_values_say_which_deviance_suits(make, loss, reason):
    truth = table_of(make)[["y"]].to_numpy(float)
    assert reason in why_log_link(truth) if reason else not why_log_link(truth)
    assert loss is None or suited_deviance(truth) == loss


@needs_opencl
@pytest.mark.parametrize(
    ("make", "loss"),
    [
        (lambda x, random: random.poisson(np.exp(0.8 * x[:, 0] + 0.6 * x[:, 1] - 1)), "poisson"),
        (spending, "tweedie"),
        (lambda x, random: 9 * np.maximum(x[:, 0] + x[:, 1], 0), None),
    ],
)
def test_held_out_rows_choose_a_log_link(make, loss):
    problem = Problem(as_table(table_of(make, 1500)), None, FitSettings(target="y"))
    problem = settle_transform(problem, Runner(Placement()))
    assert getattr(problem.settings.loss, "name", None) == loss
    assert ("held-out rows agree" in problem.targets[0].remark) == problem.encoding.has_log_link == bool(loss)


@pytest.mark.parametrize("loss", [None, "l1", eg.Tweedie(1.3)], ids=str)
def test_what_is_never_negative_gets_no_negative_prediction(loss, tmp_path):
    table = table_of(spending, 300)
    new = table[:200].assign(b=table.b[100:].to_numpy())
    model = eg.fit(table, "y", loss=loss, **SMALL)
    eg.save(model, tmp_path / "model.h5")
    for stored in (eg.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))):
        assert stored.encoding == model.encoding
    predicted = model.predict(new)[:, 0]
    assert min(predicted.min(), model.predict_interval(new)[0].min(), model.predict_quantiles(new).min()) == 0
    assert not model.jacobian(new)[predicted == 0].any()
    assert model.score(new)["total_ratio"] == pytest.approx(predicted.sum() / new.y.sum(), rel=1e-5)
    with pytest.warns(eg.EncogWarning, match="'y' is negative in 200 rows"):
        assert model.score(new.assign(y=-1.0))["mae"] == pytest.approx(predicted.mean() + 1, rel=1e-5)


def test_a_heavy_tail_that_stops_early_keeps_its_total():
    table = table_of(lambda x, random: np.exp(0.5 * x[:, 0] + 1.5 * random.normal(size=len(x))), 300)
    for seed in range(3):
        model = eg.fit(table, "y", **SMALL | {"seed": seed, "iterations": 3})
        assert model.predict(table).sum() == pytest.approx(table.y.sum(), rel=0.006)


@pytest.fixture(scope="module")
def insured():
    return eg.fit(policies(1500, 0), "n", exposure="years", **SMALL)


def test_an_exposure_is_an_offset(insured, tmp_path):
    new = policies(3000, 1)
    predicted = insured.predict(new)
    assert insured.encoding.inputs == ("age",)
    assert_allclose(predicted[:, 0], new.years * np.exp(new.age), rtol=0.12)
    assert_allclose(insured.predict(new.assign(years=new.years * 7)), 7 * predicted)
    assert_allclose(insured.predict(new[["age", "years"]].to_numpy()), predicted)
    assert_allclose(insured.predict(new.iloc[3]), predicted[3:4])
    assert_allclose(eg.predict(insured, new, "numpy"), predicted, rtol=1e-5)
    assert_allclose(insured.predict_spread(new.assign(years=new.years * 7)), 7 * insured.predict_spread(new))
    slopes = (insured.predict(new.assign(age=new.age + 1e-6)) - predicted) / 1e-6
    assert_allclose(insured.jacobian(new)[:, 0], slopes, rtol=1e-3)
    eg.save(insured, tmp_path / "model.h5")
    assert_array_equal(eg.load(tmp_path / "model.h5").predict(new), predicted)
    again = insured.refit(new[:300], device="numpy", verbose=False)
    assert again.encoding.exposure == ("years", pytest.approx(new.years[:300].mean()))


def test_scores_intervals_and_explanations_follow_the_exposure(insured):
    new = policies(3000, 1)
    predicted, scores = insured.predict(new)[:, 0], insured.score(new)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean((predicted - new.n) ** 2)), rel=1e-5)
    assert insured.scores["rmse"] == pytest.approx(scores["rmse"], rel=0.1)
    assert scores["baseline"]["r2"] > 0.2
    calibrated = insured.copy()
    calibrated.calibrate(new[:1000])
    for model in (insured, calibrated):
        low, high = (ends[:, 0] for ends in model.predict_interval(new, 0.9))
        is_covered = (low <= new.n) & (new.n <= high)
        assert_allclose(is_covered.groupby(new.years > 2).mean(), 0.9, atol=0.035)

    effects = insured.explain(new[:20], background=new[:50])
    assert list(effects) == ["base", "age", "years"]
    assert_allclose(effects.sum(axis=1), predicted[:20])
    assert effects.base.iloc[0] == pytest.approx(predicted[:50].mean())
    along = insured.partial_dependence(new, "age", values=[0.5])
    assert along.n.iloc[0] == pytest.approx(insured.predict(new.assign(age=0.5)).mean(), rel=1e-5)


def test_bad_exposures_and_targets_are_refused_by_cell(insured):
    table = policies(50, 0).astype(float)
    for column, value, options, problem in (
        ("years", 0, {"exposure": "years"}, "is no exposure"),
        ("years", np.nan, {"exposure": "years"}, "is no exposure"),
        ("n", -1, {"exposure": "years"}, "is not 0 or more"),
        ("n", -1, {"loss": "poisson"}, "is not 0 or more"),
        ("n", 0, {"loss": "gamma"}, "is not above 0"),
    ):
        spoilt = table.assign(n=table.n + 1)
        spoilt.loc[7, column] = value
        with pytest.raises(eg.DataError, match=f"row 7 .*column '{column}'.*{problem}"):
            eg.fit(spoilt, "n", **options, **SMALL)
    with pytest.raises(eg.DataError, match=r"row 0 .*'years'.* is no exposure"):
        insured.predict(table.assign(years=-1))
    with pytest.raises(eg.DataError, match="in proportion to the exposure 'years'"):
        insured.predict(table[["age"]])
    with pytest.raises(eg.DataError, match="lost their exposure"):
        insured.score(pickle.loads(pickle.dumps(insured.encoding.dataset(table))))
    for options in ({"loss": "mse"}, {"transform": "log"}, {"task": "classification"}, {"weight": "years"}):
        with pytest.raises(eg.OptionError):
            eg.fit(table, "n", exposure="years", **options, **SMALL)


def test_the_estimator_takes_a_deviance():
    table = policies(600, 0)
    x, rates = table[["age"]], table.n / table.years
    options = {"loss": "poisson", "effort": "quick", "ensemble": 2, "random_state": 0, "device": "numpy"}
    whole = MLPRegressor(4, max_iter=30, **options).fit(x, rates, sample_weight=table.years)
    pieces = MLPRegressor(4, learning_rate_init=0.03, **options)
    for _ in range(30):
        pieces.partial_fit(x, rates, sample_weight=table.years)
    for regressor in (whole, pieces):
        assert_allclose(regressor.predict(x), np.exp(table.age), rtol=0.25)


def test_the_commands_take_a_power_and_an_exposure(tmp_path, capsys):
    table, path, saved = policies(200, 0), str(tmp_path / "policies.csv"), str(tmp_path / "model.h5")
    table.to_csv(path, index=False)
    small = ["--effort", "quick", "--hidden", "3", "--iterations", "9", "--device", "numpy"]
    assert not main(["fit", path, "--target", "n", "--exposure", "years", "--power", "1.3", "-o", saved, *small])
    assert "by the loss tweedie with the power 1.3" in capsys.readouterr().err
    model = eg.load(saved)
    assert not main(["predict", saved, path, "--interval", "0.8", "--device", "numpy"])
    written = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert_allclose(written, np.hstack([model.predict(table), *model.predict_interval(table, 0.8)]), atol=1e-4)
    assert not main(["explain", saved, path, "--background", path, "--device", "numpy"])
    assert_allclose(pd.read_csv(io.StringIO(capsys.readouterr().out)).sum(axis=1), written.n, rtol=1e-4)
    assert not main(["evaluate", saved, path, "--json", "--device", "numpy"])
    assert json.loads(capsys.readouterr().out)["total_ratio"] == pytest.approx(written.n.sum() / table.n.sum(), 1e-4)
