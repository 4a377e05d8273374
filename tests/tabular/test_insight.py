"""Jacobians, prediction intervals and the importance of columns."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, regression, straying, swept
from legacy import DATA, EVERY_ACTIVATION, ODD_NETWORKS, wired
from numpy.testing import assert_array_equal
from sklearn.datasets import make_friedman1

import encogpy as eg

X = regression(30)[1].x
QUICK = {"effort": "quick", "hidden": 8, "iterations": 30, "device": "numpy", "verbose": False}


def assert_jacobian(model, table, names, steps):
    def moved(name, step):
        copy = table.copy()
        copy[name] += step
        return model.predict(copy)

    jacobian = model.jacobian(table)
    assert jacobian.shape == (len(table), model.sizes[-1], len(names))
    for index, (name, step) in enumerate(zip(names, steps, strict=True)):
        expected = (moved(name, step) - moved(name, -step)) / (2 * step)
        assert np.abs(jacobian[..., index] - expected).max() <= 1e-6 * np.abs(expected).max()


@pytest.mark.parametrize(
    "net",
    [wired([3, 6, 4, 2], ["tanh", activation, "softmax"]) for activation in EVERY_ACTIVATION]
    + [eg.Ensemble(map(make, range(2))) for kind, make in ODD_NETWORKS.items() if kind not in ("elman", "jordan")]
    + [eg.load(DATA / "fann" / "scaled.net")],
    ids=repr,
)
def test_jacobian_of_a_network(net):
    assert_jacobian(net, pd.DataFrame(X), range(3), [1e-6] * 3)


@pytest.mark.parametrize("target", [["u", "v"], "kind"])
def test_jacobian_is_in_the_tables_units(target):
    table = pd.DataFrame({"a": 1e4 * X[:, 0] + 1e5, "site": ["n", "s", "w"] * 10, "same": 1, "b": X[:, 1] / 1e3})
    targets = {"kind": np.where(X[:, 0] > 0, "up", "down")} if target == "kind" else {"u": 1e6 * X[:, 0], "v": X[:, 1]}
    model = eg.fit(table.assign(**targets), target, **QUICK)
    assert model.encoding.numeric_inputs == ("a", "b")
    assert_jacobian(model, table[table.columns[::-1]], ["a", "b"], [0.1, 1e-8])
    assert_array_equal(model.jacobian(table.to_numpy()), model.jacobian(table))


def test_a_recurrent_network_has_no_jacobian():
    with pytest.raises(eg.OptionError, match="context layers"):
        ODD_NETWORKS["jordan"]().jacobian(X)


def noisy_problem(index, rows, random):
    """Noise that is normal, heavy-tailed, skewed, or growing with an input."""
    x = random.uniform(-1, 1, (rows, 2 + index % 4))
    noises = [random.normal(size=rows), random.standard_t(3, rows), random.exponential(size=rows)]
    noise = [*noises, noises[0] * (1.2 + x[:, 0])][index % 4]
    return pd.DataFrame(x).assign(y=100 * (np.sin((1 + index / 4) * x[:, 0]) * x[:, 1] + (0.05 + index / 30) * noise))


@pytest.mark.parametrize(("problems", "low", "high"), swept([(3, 0.85, 0.96), (10, 0.87, 0.94)], 0))
@straying
def test_intervals_cover_fresh_targets(problems, low, high):
    random, covered = np.random.default_rng(0), []
    for index in range(problems):
        model = eg.fit(noisy_problem(index, 150 + 50 * index, random), "y", effort="quick", verbose=False)
        fresh = noisy_problem(index, 2000, random)
        ends = model.predict_interval(fresh, 0.9)
        covered.append(np.mean((ends[0][:, 0] <= fresh["y"]) & (fresh["y"] <= ends[1][:, 0])))
    assert low <= np.mean(covered) <= high


def test_interval_is_the_conformal_quantile_and_respects_row_weights():
    net = eg.FlatNetwork([1, 2], weights=[0, 5, 0, 0])
    net.calibrate(eg.Dataset(np.zeros(19), [[5 - size, 10 * size] for size in range(1, 20)]))
    assert_array_equal(net.predict_interval([0], 0.9), [[[-13, -180]], [[23, 180]]])
    with pytest.raises(eg.OptionError, match="needs 99 held-out rows"):
        net.predict_interval([0], 0.99)
    net.calibrate(eg.Dataset(np.zeros(200), [[6, 1], [9, 1]] * 100, sample_weight=[99, 1] * 100))
    assert net.predict_interval([0], 0.9)[1][0, 0] == 6


@pytest.mark.parametrize("ensemble", [1, 3])
@straying
def test_residuals_are_saved_and_training_outdates_them(ensemble, tmp_path):
    table = noisy_problem(0, 100, np.random.default_rng(0))
    model = eg.fit(table, "y", ensemble=ensemble, **QUICK)
    eg.save(model.copy(), tmp_path / "model.h5")
    loaded = eg.load(tmp_path / "model.h5")
    assert_array_equal(loaded.predict_interval(table), model.predict_interval(table))

    kind = eg.Trainer if ensemble == 1 else eg.EnsembleTrainer
    kind(loaded, loaded.encoding.dataset(table), device="numpy").iterate()
    eg.save(loaded, tmp_path / "model.h5")
    for trained in (loaded, eg.load(tmp_path / "model.h5")):
        with pytest.raises(eg.OptionError, match="outdates"):
            trained.predict_interval(table)
    loaded.calibrate(table)
    low, high = loaded.predict_interval(table)
    assert np.sum(np.abs(table["y"] - (low + high)[:, 0] / 2) <= (high - low)[:, 0] / 2 + 1e-9) == 91


@straying
def test_interval_command_and_its_note_of_rows_out_of_range(command, tmp_path):
    table = noisy_problem(0, 100, np.random.default_rng(0)).set_axis(["a", "b", "y"], axis=1)
    table.to_csv(tmp_path / "rows.csv", index=False)
    (tmp_path / "new.csv").write_text("a,b\n0,0\n0,1.5\n,0\n")
    command("fit rows.csv --target y --effort quick --hidden 8 --iterations 30 --device numpy -o model.h5")
    assert not command("predict model.h5 rows.csv").err
    out, notes = command("predict model.h5 new.csv --interval 0.8")
    assert "1 row lies outside the training range of 'b', the first at line 3" in notes
    written = pd.read_csv(io.StringIO(out))
    assert list(written) == ["y", "y_low", "y_high"]
    expected = eg.load(tmp_path / "model.h5").predict_interval([[0, 0], [0, 1.5]], 0.8)
    assert_close(written.to_numpy()[:2, 1:], np.hstack(expected), 1e-12)

    assert "below 1" in command("predict model.h5 new.csv --interval 90", status=2).err
    assert "--calibration" in command("train model.h5 rows.csv --iterations 1 --device numpy").err
    assert "--calibration" in command("predict model.h5 new.csv --interval 0.9", status=2).err
    assert "y_low" in command("predict model.h5 new.csv --interval 0.9 --calibration rows.csv").out


def test_a_classifier_has_no_intervals():
    with pytest.raises(eg.OptionError, match="classifier"):
        wired([3, 2], "softmax").predict_interval(X)


def test_importance_finds_friedmans_real_columns(command, tmp_path):
    for seed, name in enumerate(["training", "test"]):
        x, y = make_friedman1(500, noise=1, random_state=seed)
        pd.DataFrame(x, columns=list("abcdefghij")).assign(y=y).to_csv(tmp_path / f"{name}.csv", index=False)
    command("fit training.csv --target y --effort quick -o model.h5")
    ranked = json.loads(command("evaluate model.h5 test.csv --importance --json --plot chart.svg").out)["importance"]
    assert sorted(list(ranked)[:5]) == list("abcde")
    assert min(list(ranked.values())[:5]) > 10 * max(list(ranked.values())[5:])
    assert "Importance" in (tmp_path / "chart.svg").read_text()


def test_importance_is_the_rise_of_the_loss_by_original_column(command, tmp_path):
    """Shuffling a term of variance v that stands alone adds 2v to the squared error."""
    random = np.random.default_rng(0)
    a, site = random.normal(size=3000), random.integers(3, size=3000)
    table = pd.DataFrame({"a": a, "site\n": np.array(list("nsw"))[site], "y": 2 * a + np.array([0, 3, 1])[site]})
    eg.save(eg.fit(table, "y", **QUICK | {"hidden": (), "ensemble": 1, "iterations": 200}), tmp_path / "model.h5")
    table.to_csv(tmp_path / "rows.csv", index=False)
    ranked = json.loads(command("evaluate model.h5 rows.csv --importance --json").out)["importance"]
    expected = {"a": 2 * np.var(2 * a), "site\n": 2 * np.var(table["y"] - 2 * a)}
    assert ranked == pytest.approx({name: rise / table["y"].var() for name, rise in expected.items()}, rel=0.05)
    assert r"importance['site\n']: 0.5" in command("evaluate model.h5 rows.csv --importance").out
