"""A mixture is the weighted sum of its parts, and each part trains as it would alone."""

from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from places import needs_opencl

import encogpy as eg
from encogpy.nn.bundle import provenance_of
from encogpy.nn.ensemble import weights_of
from encogpy.sklearn import MLPRegressor
from encogpy.tabular.records import recorded

X = np.random.default_rng(0).uniform(-1, 1, (60, 3))
DATA = eg.Dataset(X, np.column_stack([X[:, 0] * X[:, 1], np.sin(2 * X[:, 2])]))
HELD_OUT = eg.Dataset(X[:20] + 0.1, DATA.y[:20])
# Of each member: the weights 2, 1 and 5, of which the ensemble's two members share the first.
PROPORTIONS = np.array([1, 1, 1, 5]) / 8
PART_OPTIONS = [{"method": eg.Adam(0.02), "batch_size": 16, "dropout": 0.1}, {"method": "lm"}, {"l2": 0.01}]
NUMPY = {"device": "numpy", "seed": 0}


def mixture():
    pair = eg.Ensemble(eg.FlatNetwork([3, 5, 2], seed=seed) for seed in range(2))
    deep = eg.FlatNetwork([3, 4, 3, 2], activation="silu", seed=2)
    embedded = eg.FlatNetwork([3, 6, 2], activation="relu", embedding=eg.Embedding(X, ramps=4, waves=2), seed=3)
    return eg.Mixture([pair, deep, embedded], [2, 1, 5])


def trainer_of(model=None, **options):
    return eg.EnsembleTrainer(model or mixture(), DATA, part_options=PART_OPTIONS, **NUMPY, **options)


def alone(model):
    parts = (part if isinstance(part, eg.Ensemble) else [part] for part in model.parts)
    return [eg.EnsembleTrainer(part, DATA, **NUMPY, **more) for part, more in zip(parts, PART_OPTIONS, strict=True)]


def test_it_answers_with_the_weighted_sum_of_its_members():
    model = mixture()
    each = np.array([net.predict(X) for net in model])
    mean = np.tensordot(PROPORTIONS, each, 1)
    assert_allclose(model.predict(X), mean, atol=1e-14)
    assert_allclose(model.predict_spread(X), np.sqrt(np.tensordot(PROPORTIONS, (each - mean) ** 2, 1)))
    assert_allclose(model.jacobian(X), np.tensordot(PROPORTIONS, [net.jacobian(X) for net in model], 1), atol=1e-14)
    assert (len(model), model.sizes, model.predict(X[:0]).shape) == (4, (3, 6, 2), (0, 2))
    model.calibrate(DATA)
    low, high = model.copy().predict_interval(X, 0.8)
    assert ((low <= DATA.y + 1e-12) & (DATA.y - 1e-12 <= high)).sum(axis=0).tolist() == [49, 49]

    table_model = eg.TableModel(model)
    assert table_model.score(DATA)["mae[y0]"] == pytest.approx(np.abs(mean - DATA.y)[:, 0].mean(), rel=1e-5)
    assert_allclose(table_model.explain(X[:3], output="y1", background=X[3:9]).sum(axis=1), mean[:3, 1])
    assert len(table_model.importance(DATA)) == 3
    model[2].weights[0] += 1
    with pytest.raises(eg.OptionError, match="none for its present weights"):
        model.predict_interval(X)


@needs_opencl
def test_it_predicts_on_a_device():
    model = mixture()
    expected = np.tensordot(PROPORTIONS, [net.predict(X) for net in model], 1)
    assert_allclose(eg.predict(model, X, "cpu", engine="auto"), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("others", "weights", "message"),
    [
        ([eg.FlatNetwork([4, 2])], None, "same inputs and outputs"),
        ([eg.FlatNetwork([3, 2], output="softmax")], None, "softmax"),
        ([mixture()], None, "Mixture's parts"),
        ([], [0], "above 0"),
        ([], [np.nan], "above 0"),
        ([], [1, 1], "each of 1 parts"),
    ],
)
def test_parts_that_do_not_go_together_are_refused(others, weights, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.Mixture([eg.FlatNetwork([3, 2]), *others], weights)


def test_a_file_holds_it_whole(command):
    (model := mixture()).calibrate(DATA)
    eg.save(model, "model.h5")
    eg.save_data(DATA, "data.npz")
    loaded = eg.load("model.h5")
    assert [type(part) for part in loaded.parts] == [eg.Ensemble, eg.FlatNetwork, eg.FlatNetwork]
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert command("info model.h5").out.splitlines()[1:5] == ["parts: 3", *str(model).splitlines()[1:]]
    loss = float(command("evaluate model.h5 data.npz").out.split("loss: ")[1].split()[0])
    assert loss == pytest.approx(np.mean((model.predict(X) - DATA.y) ** 2), rel=1e-4)
    for suffix, library in ((".eg", "Encog"), (".net", "FANN")):
        with pytest.raises(eg.ModelFileError, match=f"{library} has no mixtures"):
            eg.save(model, f"model{suffix}")
    with h5py.File("model.h5", "r+") as file:
        assert b"mixture" in file.attrs["requires"]
        del file["mixture/1"]
    with pytest.raises(eg.ModelFileError):
        eg.load("model.h5")


def test_each_part_trains_as_it_would_alone():
    model, expected, seen = mixture(), mixture(), []
    trainer, trainers = trainer_of(model), alone(expected)
    assert_array_equal(trainer.iterate(2), np.concatenate([single.iterate(2) for single in trainers]))
    for found, right in zip(trainer.evaluate()[1], [row for one in trainers for row in one.evaluate()[1]], strict=True):
        assert_array_equal(found, np.pad(right, (0, len(found) - len(right))))
    results = trainer.fit(25, validation=HELD_OUT, patience=3, callback=seen.append)
    right = [result for single in trainers for result in single.fit(25, validation=HELD_OUT, patience=3)]
    assert [(found.iterations, found.reason, found.loss) for found in results] == [
        (found.iterations, found.reason, found.loss) for found in right
    ]
    assert len({result.iterations for result in results}) > 1
    assert_array_equal(weights_of(model), weights_of(expected))
    for losses, result in zip(np.array([progress.loss for progress in seen]).T, results, strict=True):
        assert_array_equal(losses[~np.isnan(losses)], result.history["loss"])
    assert trainer.ensemble is model


def test_lists_and_row_weights_reach_their_members():
    model, expected, weights = mixture(), mixture(), np.arange(240).reshape(4, 60) % 7
    trainer = eg.EnsembleTrainer(model, DATA, method="adam", l2=[0, 0.1, 0.2, 0.3], sample_weight=weights, **NUMPY)
    trainer.learning_rate = [0.01, 0.02, 0.03, 0.04]
    results = trainer.fit(9, callback=lambda progress: progress.iteration == 3)
    assert {(result.reason, result.iterations) for result in results} == {("callback", 3)}
    for index, net in enumerate(expected):
        data = eg.Dataset(DATA.x, DATA.y, sample_weight=weights[index])
        eg.Trainer(net, data, method=eg.Adam(0.01 * (index + 1)), l2=0.1 * index, **NUMPY).iterate(3)
    assert_allclose(weights_of(model), weights_of(expected), atol=1e-9)
    for options in ({"l2": [0, 1, 2]}, {"part_options": [{}]}, {"part_options": [{"device": "cpu"}] * 3}):
        with pytest.raises(eg.OptionError):
            eg.EnsembleTrainer(model, DATA, **options, **NUMPY)


def test_a_run_that_is_interrupted_between_two_parts_resumes_to_the_same_bits(tmp_path, monkeypatch):
    unbroken, broken = trainer_of(), trainer_of()
    unbroken.fit(6, validation=HELD_OUT)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    broken.iterate(1)
    monkeypatch.setattr(broken._runs[1], "advance", interrupt)
    with pytest.raises(KeyboardInterrupt):
        broken.fit(5, validation=HELD_OUT, checkpoint=tmp_path / "run.h5", checkpoint_every=2)
    broken.save(tmp_path / "run.h5")
    resumed = eg.EnsembleTrainer.resume(tmp_path / "run.h5", DATA, "numpy")
    assert resumed.iteration > resumed._runs[1].iteration == 1
    resumed.fit(6 - resumed.iteration, validation=HELD_OUT)
    assert_array_equal(weights_of(resumed.ensemble), weights_of(unbroken.ensemble))


def test_a_member_that_diverges_leaves_its_weight_to_its_part(tmp_path):
    model, rates = mixture(), [1e200, 0.01, 0.01, 0.01]
    trainer = eg.EnsembleTrainer(model, DATA, method=[eg.Backprop(rate) for rate in rates], **NUMPY)
    with pytest.warns(eg.EncogWarning, match="1 of 2 networks in part 0"):
        trainer.iterate(5)
    trainer.save(tmp_path / "run.h5")
    expected = np.tensordot([2 / 8, 1 / 8, 5 / 8], [net.predict(X) for net in model.members[1:]], 1)
    for sound in (trainer.ensemble, eg.load(tmp_path / "run.h5")):
        assert_allclose(sound.predict(X), expected)


def fitted_mixture(model):
    """With the encoding and the settings of a fitted model, and a record of training for each part."""
    parts = [eg.FlatNetwork([3, *hidden, 1], encoding=model.encoding, seed=0) for hidden in ([4], [3, 3])]
    records = [{"method": eg.Adam(0.03), "batch_size": 16, "patience": 4}, {"method": eg.Rprop(), "l2": 0.01}]
    return eg.TableModel(
        eg.Mixture(parts, [1, 3]), replace(provenance_of(model), training=recorded({"parts": records}))
    )


def test_the_command_trains_each_part_with_its_stored_options(command):
    (table := pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=X.sum(axis=1))).to_csv("rows.csv", index=False)
    model = fitted_mixture(
        eg.fit(table, "y", effort="quick", hidden=2, iterations=9, ensemble=1, device="numpy", verbose=False)
    )
    eg.save(model, "model.h5")
    flags = "--no-early-stopping --device numpy --seed 0"
    command(f"train model.h5 rows.csv --iterations 2 {flags}")
    assert "differ" not in command(f"train model.h5 rows.csv --iterations 3 {flags}").err
    assert {"iterations: 5", "batch_size[0]: 16", "l2[1]: 0.01"} <= set(command("info model.h5").out.splitlines())
    data = model.encoding.dataset(eg.read_table("rows.csv"))
    eg.Trainer(model[0], data, method=eg.Adam(0.03), batch_size=16, **NUMPY).iterate(5)
    eg.Trainer(model[1], data, l2=0.01, **NUMPY).iterate(5)
    assert_allclose(eg.load("model.h5").predict(table), model.predict(table))
    assert isinstance(eg.load("model.h5"), eg.TableModel)


def test_an_estimator_trains_it_on():
    estimator = MLPRegressor(2, effort="quick", max_iter=9, ensemble=1, warm_start=True, random_state=0, device="numpy")
    estimator.model_ = fitted_mixture(estimator.fit(X, y := X.sum(axis=1)).model_)
    for train in (estimator.partial_fit, estimator.partial_fit, estimator.fit):
        before, score = weights_of(estimator.model_), estimator.score(X, y)
        assert train(X, y).score(X, y) > score
        assert (weights_of(estimator.model_) != before).any(axis=1).all()
