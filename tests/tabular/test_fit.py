"""From a table to a model, and back to the user's units and labels."""

import csv
import io
import json
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from cases import assert_close, straying
from conftest import DATA
from numpy.testing import assert_array_equal
from places import on_all_devices, on_opencl_devices
from sklearn import metrics

import encogpy as eg
from encogpy.tables.in_memory import as_table
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import FitSettings

QUICK = {"effort": "quick", "device": "numpy", "hidden": 6, "iterations": 40, "verbose": False}
FLAGS = "--effort quick --device numpy --hidden 6 --iterations 40"


def table(rows=120, seed=0):
    random = np.random.default_rng(seed)
    size, site = random.uniform(1000, 2000, rows), random.choice(["east", "north", "west"], rows)
    tilt = random.normal(0, 1e-3, rows)
    price = 50 * size + 20_000 * (site == "north") + 1e7 * tilt
    return pd.DataFrame({"size": size, "tilt": tilt, "site": site, "price": price})


def classes(labels=("low", "high"), rows=120):
    frame = table(rows)
    return frame.drop(columns="price").assign(grade=np.array(labels, dtype=object)[(frame["price"] > 85_000) * 1])


def problem(frame, members=5, **given):
    settings = FitSettings(target=frame.columns[-1], effort="quick", ensemble=members, precision="float64", **given)
    return Problem(as_table(frame), None, settings)


@pytest.fixture(scope="module")
def model():
    return eg.fit(table(), "price", **QUICK)


@on_opencl_devices
def test_plain_networks_learn_in_the_users_units(place):
    fitted, new = eg.fit(table(), target="price", effort="quick", device=place["device"], verbose=False), table(seed=1)
    assert len(fitted) == 5
    assert metrics.r2_score(new["price"], fitted.predict(new)) > 0.99
    assert fitted.scores["r2"] > 0.98
    assert fitted.scores["baseline"]["r2"] == pytest.approx(0, abs=1e-9)
    assert_close(eg.predict(fitted, new, **place), fitted.predict(new), 1e-5)


@on_all_devices
def test_a_large_table_trains_in_batches(place, capsys):
    fitted = eg.fit(table(10_000), "price", effort="quick", hidden=6, iterations=12, **place)
    assert "2 networks of 5-6-1 by adam in batches of 200" in capsys.readouterr().err
    assert fitted.scores["r2"] > 0.9


def test_prediction_is_the_plain_network_on_standardised_columns(model):
    frame, new = table(), table(seed=1)
    numbers = (new[["size", "tilt"]] - frame[["size", "tilt"]].mean()) / frame[["size", "tilt"]].std(ddof=0)
    x = np.hstack([numbers, pd.get_dummies(new["site"])])
    outputs = [eg.FlatNetwork(net.sizes, weights=net.weights).predict(x) for net in model]
    expected = np.array(outputs) * frame["price"].std(ddof=0) + frame["price"].mean()
    for form in (
        new,
        new.iloc[:, ::-1],
        new.iloc[:, :3].to_numpy(),
        new.iloc[:, :3].to_numpy().tolist(),
        new.to_dict("list"),
    ):
        assert_close(model.predict(form), expected.mean(axis=0), 1e-12)
    assert_close(model.predict(new.iloc[0].iloc[::-1]), expected.mean(axis=0)[:1], 1e-12)
    assert_close(model.predict_spread(new), expected.std(axis=0), 1e-9)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))


def test_gaps_and_unseen_categories_become_the_mean_with_a_note(model):
    frame = table()
    with pytest.warns(eg.EncogWarning, match="'size' has a missing value in 1 row"):
        assert model.predict([[np.nan, 0, "east"]]) == pytest.approx(
            model.predict([[frame["size"].mean(), 0, "EAST "]])
        )
    with pytest.warns(eg.EncogWarning, match="unseen category in 1 row .'moon'"):
        x = model.encoding.dataset(frame[:1].assign(site="moon")).x
    assert_close(x[0, 2:], frame["site"].value_counts(normalize=True).sort_index().to_numpy(), 1e-12)
    with pytest.raises(eg.DataError, match="holds the labels"):
        model.predict(np.ones((1, 3)))


def test_a_trainer_encodes_exactly_once(tmp_path, model):
    frame = table().drop(columns="site")
    net = eg.fit(frame, "price", ensemble=1, **QUICK)
    expected = np.mean((net.predict(frame)[:, 0] - frame["price"]) ** 2) / net.encoding.target_columns[0].scale ** 2
    encoded = net.encoding.dataset(frame)
    forms = [eg.Dataset(frame.iloc[:, :2], frame["price"]), encoded, encoded.take(np.arange(120)[::-1])]
    for name in ("data.npz", "data.h5"):
        eg.save_data(encoded, tmp_path / name)
        forms.append(eg.load_data(tmp_path / name))
    losses = [eg.Trainer(net, data, device="numpy").fit(0, validation=data).validation_loss for data in forms]
    assert losses == pytest.approx([expected] * 5)
    with pytest.raises(eg.DataError, match="encoded for another model"):
        eg.EnsembleTrainer(model.copy(), encoded)


@pytest.mark.parametrize("labels", [("low", "high"), (0, 1), (-1, 1), (False, True), ("None", "-")], ids=str)
def test_labels_come_back_as_they_were(labels, tmp_path):
    frame = classes(labels)
    eg.save(eg.fit(frame.infer_objects(), "grade", **QUICK), tmp_path / "model.h5")
    fitted = eg.load(tmp_path / "model.h5")
    predicted = fitted.predict_labels(frame).tolist()
    assert np.mean(frame["grade"] == predicted) > 0.9
    assert {type(label) for label in predicted} == {type(labels[0])}
    assert_close(fitted.predict(frame).sum(axis=1), np.ones(120), 1e-12)


@pytest.mark.parametrize(
    ("values", "task", "outputs"),
    [
        (np.arange(120) % 10, None, 10),
        (np.arange(120) % 10, "regression", 1),
        (np.arange(120) % 40, None, 1),
        (np.arange(120) % 3 * 2.5, None, 1),
        (np.arange(120) % 3 * 2.5, "classification", 3),
    ],
)
def test_the_task(values, task, outputs):
    assert problem(table().assign(price=values), task=task).encoding.widths[1] == outputs


def test_what_is_made_of_each_column():
    rows, random = np.arange(120), np.random.default_rng(0)
    expected = {
        "id": (random.permutation(120), "ignored"),
        "customerID": ([f"{row}x" for row in rows], "ignored"),
        "name": ([f"item {row}" for row in rows], "ignored"),
        "counter": (rows + 1, "ignored"),
        "day": (rows, "number"),
        "humid": (random.permutation(120), "number"),
        "store_id": (rows % 4 + 100, "category"),
        "rooms": (rows % 4, "number"),
        "iso": ([f"2024-01-{row % 9 + 1:02}" for row in rows], "ignored"),
        "american": ([f"1/{row % 9 + 1}/2024 10:00" for row in rows], "ignored"),
        "stamp": (pd.date_range("2024-01-01", periods=120), "ignored"),
        "constant": (7.5, "ignored"),
        "empty": (np.nan, "ignored"),
        "flag": (rows % 2 == 0, "category"),
        "typed": (pd.Categorical(rows % 3), "category"),
        "nullable": (pd.array([None, *rows[1:] % 7], "Int64"), "number"),
        "huge": (random.normal(0, 1e200, 120), "number"),
        "genotype": (["AA", "Aa", "aa"] * 40, "category"),
        "region": (["NA", "EU"] * 60, "category"),
    }
    made = problem(pd.DataFrame({name: values for name, (values, _) in expected.items()}).assign(y=random.random(120)))
    assert {d.column.name: d.column.kind for d in made.inputs} == {name: kind for name, (_, kind) in expected.items()}
    assert [d.column.width for d in made.inputs[-2:]] == [3, 2]
    assert np.abs(made.data.x).max() < 5


def test_an_array_may_hold_the_ignored_columns_too():
    frame = table().drop(columns="site").assign(constant=1.0)[["size", "constant", "tilt", "price"]]
    fitted = eg.fit(frame, "price", **QUICK)
    for columns in ([0, 1, 2], [0, 2]):
        assert_array_equal(fitted.predict(frame.to_numpy()[:, columns]), fitted.predict(frame))


def test_folds_are_stratified_and_cover_every_row_once():
    made = problem(classes(), members=10)
    assert_array_equal(made.split.held_out.sum(axis=0), 2)
    assert not np.array_equal(made.split.held_out[:5], made.split.held_out[5:])
    assert np.ptp([made.truth[rows].sum() for rows in made.split.held_out]) <= 1
    assert_array_equal(made.scoring_folds.scored.sum(axis=0), 1)
    assert not (made.scoring_folds.scored & made.scoring_folds.stopping).any()


def test_a_group_is_never_on_both_sides():
    frame = table().assign(site=np.arange(120) % 17).iloc[:, ::-1].assign(y=np.arange(120.5, 240))
    made = problem(frame, split="group", group="site")
    groups = frame["site"].to_numpy()[made.split.order]
    for rows in (*made.split.held_out, *made.scoring_folds.scored):
        assert not set(groups[rows]) & set(groups[~rows])
    assert "site" not in made.encoding.inputs


def test_a_split_by_time_holds_out_the_latest_rows_and_is_not_scaled_by_them():
    frame = table().assign(when=pd.date_range("2024-01-01", periods=120).strftime("%Y-%m-%d")[::-1]).iloc[:, [4, 0, 3]]
    made = problem(frame, split="time")
    assert sorted(made.split.order[made.split.held_out[0]]) == list(range(24))
    assert made.encoding.input_columns[0].center == pytest.approx(frame["size"][24:].mean())
    assert made.encoding.target_columns[0].center == pytest.approx(frame["price"][24:].mean())


@straying
def test_a_validation_table_gives_the_scores_and_no_scaling():
    fitted = eg.fit(table(), "price", validation=table(1500, seed=1), **QUICK)
    truth, each = table(1500, seed=1), fitted.predict(table(1500, seed=1))
    assert fitted.scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(truth["price"], each), rel=1e-5)
    assert fitted.encoding.target_columns[0].center == pytest.approx(table()["price"].mean())


def test_scores_on_noise_are_no_better_than_chance():
    def auc(seed):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(50, 10))).assign(y=random.permutation(50) % 2)
        return eg.fit(frame, "y", seed=seed, patience=10, **{**QUICK, "hidden": 32}).scores["roc_auc"]

    assert np.mean([auc(seed) for seed in range(12)]) < 0.55


def test_row_weights_and_balanced_classes():
    frame = table()
    spoilt = pd.concat([frame.assign(w=1), frame[:40].assign(price=0.0, w=1e-9)])
    assert eg.fit(spoilt, "price", weight="w", **QUICK).scores["r2"] > 0.9
    made = problem(classes().assign(grade=["rare"] * 12 + ["common"] * 108), balanced=True)
    assert np.bincount(made.truth, made.data.sample_weight) == pytest.approx([60, 60])
    assert made.weights is None


def test_restarts_keep_the_best():
    options = {"ensemble": 1, "l2": 0, "validation": table(1000, seed=1), **QUICK}

    def error(restarts, seed):
        return eg.fit(table(), "price", restarts=restarts, seed=seed, **options).scores["rmse"]

    # The first start is among the eight, and may be their best.
    gains = [error(1, seed) - error(8, seed) for seed in range(5)]
    assert min(gains) >= 0
    assert max(gains) > 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [2, 4])
def test_scores_equal_scikit_learns(count, weighted):
    random = np.random.default_rng(0)
    given = {"sample_weight": random.integers(0, 4, 200) * 0.7 if weighted else None}
    # Whole numbers make ties, and certainties that are wrong.
    votes = random.integers(0, 4, (200, count)) + np.eye(count)[0]
    shares, truth = votes / votes.sum(axis=1, keepdims=True), random.integers(0, count, 200)
    expected = {
        "accuracy": metrics.accuracy_score(truth, shares.argmax(axis=1), **given),
        "log_loss": metrics.log_loss(truth, shares, **given),
    }
    expected["f1_macro"] = metrics.f1_score(truth, shares.argmax(axis=1), average="macro", **given)
    for name in ("precision", "recall", "f1"):
        each = getattr(metrics, f"{name}_score")(truth, shares.argmax(axis=1), average=None, **given)
        expected |= {f"{name}[{label}]": value for label, value in zip("abcd", each, strict=False)}
    if count == 2:
        expected["roc_auc"] = metrics.roc_auc_score(truth, shares[:, 1], **given)
        expected["average_precision"] = metrics.average_precision_score(truth, shares[:, 1], **given)
        for name in ("precision", "recall", "f1"):
            expected[name] = getattr(metrics, f"{name}_score")(truth, shares.argmax(axis=1), **given)
            expected[f"{name}_at_threshold"] = getattr(metrics, f"{name}_score")(truth, shares[:, 1] >= 0.5, **given)
    assert Predictions(shares, truth, *given.values(), "abcd"[:count]).scores() == pytest.approx(expected, rel=1e-12)

    measures = {"rmse": metrics.root_mean_squared_error, "mae": metrics.mean_absolute_error, "r2": metrics.r2_score}
    actual = Predictions(shares, votes, *given.values(), "abcd"[:count]).scores()
    for name, measure in measures.items():
        each = [actual[f"{name}[{target}]"] for target in "abcd"[:count]]
        assert each == pytest.approx(measure(votes, shares, multioutput="raw_values", **given), rel=1e-12)
    repeats = np.rint(given["sample_weight"] / 0.7).astype(int) if weighted else 1
    relative = np.repeat(np.abs(shares[:, 0] / votes[:, 0] - 1), repeats)
    assert actual["median_relative_error[a]"] == pytest.approx(np.median(relative))
    assert "median_relative_error[b]" not in actual


def test_evaluate_scores_what_predict_writes(command):
    frame = table().assign(cost=lambda rows: rows["size"] ** 2)
    frame.loc[5, ["price", "cost"]] = np.nan
    frame.to_csv("table.csv", index=False)
    out, err = command(f"fit table.csv --target price,cost -o model.h5 {FLAGS}")
    assert "Left out 1 row with no 'price' or 'cost', the first at line 7" in err
    assert "r2[cost]" in out
    predicted = pd.read_csv(io.StringIO(command("predict model.h5 table.csv").out))
    assert (list(predicted), len(predicted)) == (["price", "cost"], 120)
    scores = json.loads(command("evaluate model.h5 table.csv --json").out)
    for name in predicted:
        expected = metrics.mean_absolute_error(frame[name].drop(5), predicted[name].drop(5))
        assert scores[f"mae[{name}]"] == pytest.approx(expected)

    command("train model.h5 table.csv --iterations 50 --device numpy")
    assert json.loads(command("evaluate model.h5 table.csv --json").out)["loss"] < scores["loss"]
    assert "targets: 'price', 'cost'" in command("info model.h5").out
    command("bench model.h5 --rows 10 --device numpy")


def test_awkward_names_survive_and_formulas_stay_text(command):
    names = {"size": 'größe, "m²"', "site": "a/b", "grade": "@note"}
    frame = classes(("=1+1", '-x;"y", é')).rename(columns=names).assign(code=["007", "NA", "+cmd", "-5"] * 30)
    frame.to_csv("table.csv", index=False)
    command(f"fit table.csv --target @note --ignore code -o model.h5 {FLAGS}")
    assert eg.load("model.h5").encoding.inputs == ('größe, "m²"', "tilt", "a/b")
    assert set(eg.load("model.h5").predict_labels(frame)) == {"=1+1", '-x;"y", é'}

    command("predict model.h5 table.csv --keep code,@note --proba -o out.csv")
    header, *rows = csv.reader(io.StringIO(Path("out.csv").read_text(encoding="utf-8")))
    assert header == ["code", "'@note", "'@note_predicted", '\'@note_-x;"y", é', "'@note_=1+1"]
    assert [row[0] for row in rows[:4]] == ["007", "NA", "'+cmd", "-5"]
    assert {row[2] for row in rows} == {"'=1+1", '\'-x;"y", é'}


def test_a_plain_network_takes_a_tables_columns_in_order(command):
    net, frame = eg.FlatNetwork([2, 3, 1], seed=0), table()[["tilt", "site", "size", "price"]]
    eg.save(net, "model.h5")
    frame.to_csv("table.csv", index=False)
    expected = net.predict(frame[["tilt", "size"]])
    assert_close(
        np.loadtxt(io.StringIO(command("predict model.h5 table.csv --ignore site,price").out), skiprows=1),
        expected[:, 0],
        1e-12,
    )
    for choice in ("", "--target price"):
        loss = json.loads(command(f"evaluate model.h5 table.csv --ignore site --json {choice}").out)["loss"]
        assert loss == pytest.approx(np.mean((expected[:, 0] - frame["price"]) ** 2))
    assert "2 inputs" in command("predict model.h5 table.csv", status=2).err


@pytest.mark.parametrize("frame", [table(), classes(("$a_", "$b^"))], ids=["regression", "classes"])
def test_pictures(frame, command):
    frame.to_csv("table.csv", index=False)
    command(f"fit table.csv --target {frame.columns[-1]} -o model.h5 --plot fit.png {FLAGS}")
    command("evaluate model.h5 table.csv --plot scores.svg")
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "predicted" in Path("scores.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--target prize", "Did you mean 'price'"),
        ("--target price --ignore price", "two uses"),
        ("--target price,site", "must all be numbers"),
        ("--target site --task regression", "is not a number"),
        ("--target price --task classification", "labels that repeat"),
        ("--target price --balanced", "weighs classes"),
        ("--target price --weight tilt", "is no row weight"),
        ("--target price --split group", "--group"),
        ("--target price --time site", "is not a date"),
        ("--target price --validation table.csv --split time", "one or the other"),
        ("--target price --ignore size,tilt,site", "no column to learn from"),
        ("--target price --ensemble 0", "at least 1"),
        ("--target price --plot fit.txt", "not named as a picture"),
        ("--target price --encoding klingon", "Unknown encoding"),
    ],
)
def test_mistakes(options, message, command):
    table().to_csv("table.csv", index=False)
    assert message in command(f"fit table.csv -o model.h5 --device numpy {options}", status=2).err
    assert not Path("model.h5").exists()


@pytest.mark.parametrize(
    ("name", "values"),
    [("columns/scales", [1.0, 0, 1]), ("columns/category_counts", [3, 0, 0]), ("targets/kinds", [b"ignored"])],
)
def test_an_encoding_that_contradicts_itself_is_refused(name, values, model, tmp_path):
    eg.save(model, tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "a") as file:
        del file["encoding"][name]
        file["encoding"][name] = np.array(values)
    with pytest.raises(eg.ModelFileError):
        eg.load(tmp_path / "model.h5")


def test_stored_model_with_an_encoding_predicts_as_it_did():
    stored = DATA
    actual = eg.load(stored / "format-1" / "encoded.h5").predict(eg.read_table(stored / "plants.csv"))
    assert_close(actual, np.loadtxt(stored / "format-1" / "encoded-outputs.txt"), 1e-12)


@pytest.mark.parametrize("factor", [2.0**980, 2.0**-1000])
def test_scores_of_huge_and_tiny_targets(factor, model):
    frame = table()
    scores = eg.fit(frame.assign(price=frame["price"] * factor), "price", **QUICK).scores
    for scaled, plain in (
        (scores, model.scores),
        *((scores[part], model.scores[part]) for part in ("spread", "baseline")),
    ):
        assert (scaled["rmse"] / factor, scaled["r2"]) == pytest.approx(
            (plain["rmse"], plain["r2"]), abs=1e-9, rel=1e-6
        )
