"""Logarithms, intervals that depend on the row, missing targets, monotonic columns and rare classes."""

import io
import json
import pickle
from functools import partial

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import straying
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl
from sklearn import metrics

import encogpy as eg
from encogpy.nn.predictor import chosen_threshold

QUICK = {"effort": "quick", "hidden": 8, "iterations": 60, "device": "numpy", "verbose": False}
GOOD = {"effort": "good", "hidden": (16, 16), "ensemble": 5, "iterations": 40, "verbose": False}
FLAGS = "--effort quick --hidden 8 --iterations 60 --device numpy"


def reloaded(model, tmp_path):
    eg.save(model, tmp_path / "model.h5")
    return eg.load(tmp_path / "model.h5")


def beams(rows, seed=0):
    table = pd.DataFrame(
        np.random.default_rng(seed).uniform(1, [10, 4, 5], (rows, 3)), columns=["force", "length", "height"]
    )
    return table.assign(bend=table.eval("force * length**3 / height**3"))


def growing_noise(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.random((2, rows))
    return pd.DataFrame({"a": a, "b": b, "y": np.sin(3 * a) - b + (0.05 + 0.45 * a) * random.normal(size=rows)})


def frauds(rows, seed=0, labels=("ok", "fraud")):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows))
    return pd.DataFrame({"a": a, "b": b, "kind": np.array(labels)[1 * (1.5 * a + random.logistic(size=rows) > 3.2)]})


def test_the_log_transform_equals_logarithms_taken_by_hand(tmp_path):
    table, fresh = beams(200), beams(50, 1)
    model = reloaded(eg.fit(table, "bend", transform="log", **QUICK), tmp_path)
    by_hand = eg.fit(table.assign(bend=np.log(table.bend)), "bend", **QUICK)
    predicted = model.predict(fresh)
    assert_allclose(predicted, np.exp(by_hand.predict(fresh)) * model.encoding.mean_factors)
    assert 0 < abs(model.encoding.mean_factors[0] - 1) < 0.2
    assert_allclose(eg.predict(model, fresh, "numpy"), predicted)
    assert_allclose(model.predict_interval(fresh), np.exp(by_hand.predict_interval(fresh)))
    assert_allclose(model.jacobian(fresh), predicted[..., None] * by_hand.jacobian(fresh))
    assert_allclose(model.predict_spread(fresh), predicted * by_hand.predict_spread(fresh))
    assert model.scores["baseline"]["rmse"] == pytest.approx(table.bend.std(ddof=0))
    with h5py.File(tmp_path / "model.h5") as file:
        assert b"logarithms" in file.attrs["requires"]


def test_a_logarithm_that_cannot_be_taken_is_refused():
    table = beams(30)
    model = eg.fit(table, "bend", transform="log", **QUICK)
    table.loc[7, "bend"] = 0
    for call in (lambda: eg.fit(table, "bend", transform="log"), lambda: model.score(table)):
        with pytest.raises(eg.DataError, match=r"row 7.*has no logarithm"):
            call()
    with pytest.raises(eg.OptionError, match="these are classes"):
        eg.fit(frauds(100), "kind", transform="log")


@needs_opencl
def test_auto_takes_the_logarithm_of_each_target_that_gains_by_it():
    table = beams(500).assign(
        total=lambda rows: rows.eval("10 * force + 3 * length - 12"), signed=lambda rows: rows.bend - 5
    )
    table["total"] += np.random.default_rng(0).random(500)
    model = eg.fit(table, ["bend", "total", "signed"], transform="auto", iterations=1, verbose=False)
    assert [target.is_logarithmic for target in model.encoding.target_columns] == [True, False, False]


@pytest.mark.sweep
@needs_opencl
def test_a_law_of_powers_is_fitted_closely(tmp_path, capsys):
    model, fresh = eg.fit(beams(150), "bend", effort="good", ensemble=3, plot=tmp_path / "fit.png"), beams(500, 1)
    assert "The recipe 'Levenberg-Marquardt" in capsys.readouterr().err
    model = reloaded(model, tmp_path)
    assert np.median(np.abs(model.predict(fresh)[:, 0] / fresh.bend - 1)) < 0.002
    exact = fresh.bend.to_numpy()[:, None] * [1, 3, -3] / fresh.to_numpy()[:, :3]
    assert np.median(np.abs(model.jacobian(fresh)[:, 0] / exact - 1)) < 0.01
    with pytest.warns(eg.EncogWarning, match="3 rows lie outside the training range of 'force', 'height'"):
        low, high = model.predict_interval([[-5, 2, 2], [1e300, 2, 2], [5, 2, 0]])
    assert (low > 0).all()
    assert np.isfinite(high).all()


@needs_opencl
def test_intervals_follow_the_noise_and_widen_outside(command, tmp_path):
    table, fresh = growing_noise(3000), growing_noise(10_000, 1)
    model = reloaded(eg.fit(table, "y", **GOOD), tmp_path)
    low, high = (end[:, 0] for end in model.predict_interval(fresh))
    assert fresh.y.between(low, high).groupby(fresh.a // 0.2).mean().between(0.85, 0.95).all()
    assert np.mean(high - low) < 0.95 * 2 * np.quantile(np.abs(model.predict(fresh)[:, 0] - fresh.y), 0.9)

    far = pd.DataFrame({"a": 0.1, "b": [0.5, 1.5, 3, 30]})
    with pytest.warns(eg.EncogWarning, match="3 rows lie outside the training range of 'b', the first at row 1"):
        ends = model.predict_interval(far)
    assert (np.diff(np.log(ends[1] - ends[0])[:, 0]) > 0.5).all()
    far.to_csv("far.csv", index=False)
    written = pd.read_csv(io.StringIO(command("predict model.h5 far.csv --interval 0.9").out))
    assert_allclose(written[["y_low", "y_high"]], np.hstack(ends), rtol=1e-6)

    model.calibrate(fresh.assign(y=fresh.y + 2 * (fresh.y - model.predict(fresh)[:, 0])))
    assert_allclose(np.diff(model.predict_interval(fresh), axis=0).ravel(), 3 * (high - low), rtol=0.1)


@straying
@pytest.mark.parametrize("options", [QUICK, pytest.param(GOOD, marks=needs_opencl)], ids=["quick", "good"])
def test_every_target_that_is_present_is_learned(options, tmp_path):
    def rows(count, seed):
        random = np.random.default_rng(seed)
        x = random.uniform(-1, 1, (count, 2))
        y = np.sin(2 * x) @ [[1, 0, 1, 1], [0, 1, 1, -1]] + random.normal(0, 0.1, (count, 4))
        return pd.DataFrame(np.hstack([x, y]), columns=list("abpqrs"))

    whole, fresh, targets = rows(400, 0), rows(4000, 1), list("pqrs")
    # No row has them all.
    gappy = whole.assign(**whole[targets].mask(np.arange(400)[:, None] % 4 == np.arange(4)))
    model = reloaded(eg.fit(gappy, targets, **options), tmp_path)
    found, full = model.score(fresh), eg.fit(whole, targets, **options).score(fresh)
    assert model.scores["rows"] == 400
    assert all(found[f"rmse[{name}]"] < 1.15 * full[f"rmse[{name}]"] for name in targets)
    low, high = model.predict_interval(fresh)
    assert 0.86 < np.mean((low <= fresh[targets]) & (fresh[targets] <= high)) < 0.95
    errors = (gappy[targets] - model.predict(gappy)).abs().mean()
    assert [model.score(gappy)[f"mae[{name}]"] for name in targets] == pytest.approx(errors.tolist())
    with pytest.raises(eg.DataError, match="'q' has no value in any training row"):
        eg.fit(whole.assign(q=np.nan), targets, **options)


@straying
@pytest.mark.parametrize(
    "options",
    [
        QUICK,
        *(pytest.param(GOOD | {"effort": effort, "ensemble": 2}, marks=needs_opencl) for effort in ("good", "best")),
    ],
    ids=["quick", "good", "best"],
)
@pytest.mark.parametrize("classifies", [False, True])
def test_no_pair_of_rows_goes_against_a_direction(classifies, options, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 3)), columns=list("abc")).assign(site=random.choice(["x", "y"], 600))
    # The truth itself goes against both directions in places.
    y = table.eval("a + sin(3 * a) - b + b * c / 2 + c**2")
    table.loc[::9, "a"] = np.nan
    table["y"] = np.where(y > 2, "high", "low") if classifies else y
    model = reloaded(eg.fit(table, "y", monotonic={"a": +1, "b": -1}, **options), tmp_path)
    assert model.scores["roc_auc" if classifies else "r2"] > (0.85 if classifies else 0.6)
    eg.EnsembleTrainer(model, model.encoding.dataset(table.dropna()), device="numpy").iterate(2)
    x, steps = random.normal(size=(2, 4096, 3)) * 10.0 ** random.integers(-2, 6, (2, 4096, 3))
    before, after = (
        model.predict(pd.DataFrame(rows, columns=list("abc")).assign(site="x"))[:, 0]
        for rows in (x, x + np.abs(steps) * [1, -1, 0])
    )
    assert (after >= before - 1e-14).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic": {"kind": 1}}, "holds labels"),
        ({"monotonic": {"a": 1}}, "is a target"),
        ({"monotonic": {"b": 2}}, "must be \\+1 or -1"),
        ({"monotonic": ["b"]}, "a direction for each column"),
        ({"monotonic": {"b": 1}, "activation": "silu"}, "never falls, not silu"),
        ({"monotonic": {"b": 1}, "method": "lm"}, "cannot keep a model monotonic"),
        ({"monotonic": {"b": 1}, "ignore": "b"}, "two uses"),
        ({"positive": 1}, "one of two classes"),
        ({"loss": "gaussian"}, "this loss needs several"),
        ({"transform": "sqrt"}, "transform"),
    ],
    ids=str,
)
def test_what_cannot_be_promised_is_refused(options, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.fit(frauds(100), "a", **QUICK | options)


@pytest.mark.parametrize(
    ("labels", "given", "positive"),
    [
        (("ok", "fraud"), None, "fraud"),
        (("ok", "fraud"), "ok", "ok"),
        ((1, 0), None, 1),
        ((True, False), None, True),
        ((True, False), False, False),
        ((7, 2), None, 2),
        ((7, 2), "7", 7),
    ],
)
def test_the_positive_class_is_named_and_scored(labels, given, positive, tmp_path):
    table = frauds(400, labels=labels)
    model = reloaded(eg.fit(table, "kind", positive=given, **QUICK), tmp_path)
    assert model.encoding.classes.tolist() == sorted(labels)
    assert model.encoding.positive == model.scores["positive"] == positive
    found, truth = model.score(table), table.kind == positive
    probability = model.predict(table)[:, sorted(labels).index(positive)]
    called = model.predict_labels(table, threshold="f1") == positive
    assert_array_equal(called, probability >= model.scores["threshold"])
    assert_array_equal(model.predict_labels(table, threshold=0.3) == positive, probability >= 0.3)
    assert found.keys() == model.scores.keys()
    assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, probability))
    for name in ("precision", "recall", "f1"):
        measure = partial(getattr(metrics, f"{name}_score"), truth, zero_division=0)
        assert found[name] == pytest.approx(measure(model.predict_labels(table) == positive))
        assert found[f"{name}_at_threshold"] == pytest.approx(measure(called))


@straying
def test_the_threshold_finds_more_of_a_rare_class_and_noise_scores_as_noise():
    table, fresh = frauds(2000), frauds(20_000, 1)
    model = eg.fit(table, "kind", **QUICK)
    f1 = [
        metrics.f1_score(fresh.kind, model.predict_labels(fresh, cutoff), pos_label="fraud") for cutoff in (None, "f1")
    ]
    assert f1[1] > f1[0] + 0.08
    assert [model.scores["f1"], model.scores["f1_at_threshold"]] == pytest.approx(f1, abs=0.07)
    assert chosen_threshold(pickle.loads(pickle.dumps(model.copy()))) == model.scores["threshold"]
    noise = eg.fit(table, "kind", ignore="a", **QUICK).scores
    assert noise["average_precision"] < 1.3 * np.mean(table.kind == "fraud")
    assert noise["f1_at_threshold"] < noise["baseline"]["f1_at_threshold"] + 0.03

    for threshold in (1.5, "best"):
        with pytest.raises(eg.OptionError, match="threshold"):
            model.predict_labels(fresh, threshold)
    with pytest.raises(eg.OptionError, match="one of the classes 'fraud', 'ok', not 'yes'"):
        eg.fit(table, "kind", positive="yes")
    model[0].weights[0] += 1
    with pytest.raises(eg.OptionError, match="more training outdates it"):
        model.predict_labels(fresh, "f1")


def test_the_commands_have_each_option(command):
    (table := frauds(500)).to_csv("frauds.csv", index=False)
    out, err = command(f"fit frauds.csv --target kind --balanced --monotonic a=+1,b=-1 -o m.h5 --plot p.svg {FLAGS}")
    assert "with 'fraud' as the positive class" in out
    assert "never falls" in err
    assert f"its true rate is {np.mean(table.kind == 'fraud'):.2g}. To keep them true" in err
    assert "monotonic: {'a': 1, 'b': -1}" in command("info m.h5").out
    command(f"fit frauds.csv --target kind --positive ok -o m.h5 {FLAGS}")
    assert json.loads(command("evaluate m.h5 frauds.csv --json").out)["positive"] == "ok"
    for threshold in ("f1", 0.95):
        written = pd.read_csv(io.StringIO(command(f"predict m.h5 frauds.csv --threshold {threshold}").out))
        assert_array_equal(written.kind, eg.load("m.h5").predict_labels(table, threshold))

    beams(100).to_csv("beams.csv", index=False)
    assert "median_relative_error" in command(f"fit beams.csv --target bend --transform log -o m.h5 {FLAGS}").out
    assert "logarithms: 'bend'" in command("info m.h5").out

    eg.save(eg.FlatNetwork([3, 2], seed=0), "net.h5")
    command("train net.h5 beams.csv --quantiles 0.2,0.6 --iterations 300 --device numpy")
    below = beams(100).to_numpy()[:, 3:] < eg.load("net.h5").predict(beams(100).to_numpy()[:, :3])
    assert below.mean(axis=0) == pytest.approx([0.2, 0.6], abs=0.05)
    assert "loss_name: quantile" in command("evaluate net.h5 beams.csv").out
