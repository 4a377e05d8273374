"""Several yes-or-no targets, ordered classes, and scores for each class."""

import io

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from sklearn import metrics

import encogpy as eg

LABELS = ["action", "comedy", "rare"]
SHORT = {"iterations": 8, "hidden": 12, "ensemble": 5, "device": "numpy", "verbose": False}


def films(count=400, seed=0):
    random = np.random.default_rng(seed)
    a, b, noise = *random.normal(size=(2, count)), random.logistic(0, 0.3, (3, count))
    labels = {"action": a + noise[0] > 0, "comedy": b - a + noise[1] > 0.5, "rare": b + noise[2] > 1.6}
    return pd.DataFrame({"a": a, "b": b, **{name: values.astype(int) for name, values in labels.items()}})


@pytest.fixture(scope="module")
def model():
    return eg.fit(films(), LABELS, **SHORT)


def scikit_learns(truth, chances, weights=None):
    called, options = chances > 0.5, {"sample_weight": weights}
    expected = {
        "accuracy": metrics.accuracy_score(truth, called, **options),
        "hamming_loss": metrics.hamming_loss(truth, called, **options),
        "roc_auc": metrics.roc_auc_score(truth, chances, **options),
        "average_precision": metrics.average_precision_score(truth, chances, **options),
        **{f"f1_{mean}": metrics.f1_score(truth, called, average=mean, **options) for mean in ("macro", "micro")},
    }
    for label, actual, chance in zip(LABELS, truth.T, chances.T, strict=True):
        for name in ("roc_auc", "average_precision"):
            expected[f"{name}[{label}]"] = getattr(metrics, f"{name}_score")(actual, chance, **options)
        for name in ("precision", "recall", "f1"):
            score = getattr(metrics, f"{name}_score")
            expected[f"{name}[{label}]"] = score(actual, chance > 0.5, zero_division=0, **options)
        expected[f"log_loss[{label}]"] = metrics.log_loss(actual, chance, **options)
    return expected | {"log_loss": np.mean([expected[f"log_loss[{label}]"] for label in LABELS])}


def test_scores_are_scikit_learns(model):
    new = films(300, seed=1)
    for scores, truth, chances in (
        (model.scores, films()[LABELS], model.held_out_predictions[LABELS].to_numpy()),
        (model.score(new), new[LABELS], model.predict_proba(new)),
    ):
        expected = scikit_learns(truth.to_numpy(), chances)
        assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)
        assert scores["roc_auc"] > 0.9
        assert scores["baseline"]["roc_auc"] == 0.5


def test_weighted_scores_are_scikit_learns():
    table = films().assign(weight=np.random.default_rng(0).uniform(0.1, 3, 400))
    model = eg.fit(table, LABELS, weight="weight", effort="quick", **SHORT)
    expected = scikit_learns(table[LABELS].to_numpy(), model.held_out_predictions.to_numpy(), table["weight"])
    assert {name: model.scores[name] for name in expected} == pytest.approx(expected, rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*outside the training range")
def test_probabilities_labels_files_and_exports(model, tmp_path):
    far = films(50)[["a", "b"]] * 30
    chances = model.predict_proba(far)
    assert chances.shape == (50, 3)
    assert 0 <= chances.min() < chances.max() <= 1
    assert_array_equal(model.predict_labels(far), chances > 0.5)
    assert_array_equal(model.predict_labels(far, threshold=0.1), chances >= 0.1)
    for suffix in ("h5", "onnx"):
        eg.save(model, tmp_path / f"model.{suffix}")
    assert_array_equal(eg.load(tmp_path / "model.h5").predict_proba(far), chances)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    assert_close(session.run(None, {session.get_inputs()[0].name: far.to_numpy(np.float32)})[0], chances, 1e-4)
    assert model.explain(far[:2], output="comedy").sum(axis=1).to_numpy() == pytest.approx(chances[:2, 1], abs=1e-5)
    with pytest.raises(eg.OptionError, match="probabilities"):
        model.predict_interval(far)
    with pytest.raises(eg.DataError, match="neither 0 nor 1"):
        model.score(films().assign(rare=2))


def test_words_truths_and_missing_labels_give_the_same_model(model):
    table = films()
    written = table.assign(action=table["action"].map({0: "No", 1: "yes"}), comedy=table["comedy"].astype(bool))
    other = eg.fit(written, LABELS, **SHORT)
    assert_array_equal(other.predict(table), model.predict(table))
    assert other.score(written) == model.score(table)
    table.loc[::3, "action"] = np.nan
    with_gaps = eg.fit(table, LABELS, split="time", **SHORT)
    assert with_gaps.scores["roc_auc[action]"] > 0.85
    assert with_gaps.refit(films(100), device="numpy", verbose=False).encoding.is_multilabel


def test_a_regression_can_still_be_had_and_what_is_no_label_is_refused():
    assert "rmse[rare]" in eg.fit(films(), LABELS, task="regression", effort="quick", **SHORT).scores
    for targets, options, message in (
        (["action", "a"], {}, "'a' is not"),
        ("action", {}, "several targets"),
        (LABELS, {"balanced": True}, "balanced"),
    ):
        with pytest.raises(eg.OptionError, match=message):
            eg.fit(films(), targets, task="multilabel", **options)


def test_the_commands(command):
    films().to_csv("films.csv", index=False)
    out = command(
        "fit films.csv --target action,comedy,rare -o m.h5 --effort quick --iterations 20 --device numpy --plot p.png"
    )
    assert "multi-label: yes in" in out.err
    assert "hamming_loss" in out.out
    assert "\ncomedy " in out.out
    predicted = pd.read_csv(io.StringIO(command("predict m.h5 films.csv --proba").out))
    assert list(predicted) == [*LABELS, *(f"{label}_probability" for label in LABELS)]
    assert_array_equal(predicted["rare"], predicted["rare_probability"] > 0.5)
    assert "roc_auc[rare]" in command("evaluate m.h5 films.csv").out
    command("train m.h5 films.csv -o further.h5 --iterations 2 --device numpy")


def test_ordered_categories_keep_their_order_and_each_class_has_scores(tmp_path):
    table, order = films(), ["low", "medium", "high"]
    table = table.assign(
        grade=pd.cut(table["a"], [-9, -0.5, 0.5, 9], labels=order), size=pd.qcut(table["b"], 3, ["S", "M", "L"])
    )
    eg.save(fitted := eg.fit(table, "grade", ignore=LABELS, effort="quick", **SHORT), tmp_path / "model.h5")
    assert eg.load(tmp_path / "model.h5").encoding.classes.tolist() == order
    assert fitted.partial_dependence(table, "size")["size"].tolist() == ["S", "M", "L"]
    held_out = fitted.held_out_predictions
    assert list(held_out) == ["grade", *(f"grade_{label}" for label in order)]
    peer = metrics.classification_report(table["grade"].astype(str), held_out["grade"], output_dict=True)
    for ours, theirs in (("precision", "precision"), ("recall", "recall"), ("f1", "f1-score")):
        assert [fitted.scores[f"{ours}[{label}]"] for label in order] == pytest.approx(
            [peer[label][theirs] for label in order]
        )
    assert fitted.scores["f1_macro"] == pytest.approx(peer["macro avg"]["f1-score"])
