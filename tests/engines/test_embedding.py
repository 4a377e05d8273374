"""The embedding and dropout: NumPy against the formulas and finite differences, and the kernels against NumPy."""

import pickle

import h5py
import numpy as np
import pytest
from cases import assert_close, assert_matches_float64, regression, swept
from numpy.testing import assert_allclose, assert_array_equal
from places import OPENCL, SIMULATED, lacks_float64, on_each_device, on_layered_engines, on_opencl_engines

import encogpy as eg
from encogpy.nn.ensemble import weights_of

ROWS = 21 if SIMULATED else 333
# The usual run checks `layered` in test_layered.py, with fewer builds.
_LAYERED = [
    pytest.param(*place.values, id=place.id, marks=pytest.mark.sweep) for place in OPENCL if "layered" in place.id
]
on_embedding_engines = pytest.mark.parametrize(
    "place", [*(place for place in OPENCL if "epoch" in place.id), *_LAYERED]
)


def columns(rows=ROWS, seed=0):
    """Smooth, skewed with gaps, few values, an indicator, two values, a constant, and an outlier."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 7))
    x[:, 1] = np.where(random.random(rows) < 0.2, np.nan, np.exp(x[:, 1]))
    x[:, 2], x[:, 3], x[:, 4], x[:, 5] = np.round(x[:, 2]), x[:, 3] > 0.5, 3 + 2 * (x[:, 4] > 0), 7
    x[0, 6] = 99999
    return x.astype(np.float32).astype(np.float64)


def problem(hidden=(19, 9), outputs=2, output="linear", activation="silu", rows=ROWS, seed=0, **settings):
    x, random = columns(rows), np.random.default_rng(seed)
    embedding = eg.Embedding(x, **{"ramps": 5, "waves": 3} | settings)
    net = eg.FlatNetwork([7, *hidden, outputs], activation=activation, output=output, embedding=embedding, seed=seed)
    net.weights += random.normal(0, 0.1, net.weights.size)
    y = np.arange(rows) % outputs if output == "softmax" else np.cos(np.nan_to_num(x[:, :outputs]))
    return net, eg.Dataset(x, y, sample_weight=np.arange(rows) % 4, allow_gaps=True)


def test_features_follow_the_formulas():
    x = np.array([[0.0], [1], [2], [4], [10], [np.nan]])
    embedding = eg.Embedding(x, ramps=4, waves=2)
    assert embedding.width == 1 + 1 + 3 + 4
    net = eg.FlatNetwork([1, 9], embedding=embedding)
    gate, frequencies, phases, mixes = (
        np.linspace(0.5, 1, 9),
        np.array([0.3, -1]),
        np.array([1.0, 2]),
        np.arange(6.0).reshape(3, 2),
    )
    net.weights = np.hstack([np.eye(9, 10).ravel(), gate, frequencies, phases, mixes.ravel()])
    filled = np.nan_to_num(x, nan=2)
    z = (filled - 2) / 3 / np.sqrt(1 + ((filled - 2) / 9) ** 2)
    ramps = np.clip((filled - [0, 1, 2, 4]) / [1, 1, 2, 6], 0, 1)
    waves = np.cos(2 * np.pi * frequencies * z + phases) @ mixes.T
    expected = np.hstack([z, np.isnan(x), waves, (ramps - ramps.mean(axis=0)) * 2 / np.sqrt(5)])
    assert_allclose(net.predict(x), gate * expected, atol=1e-12)
    assert np.abs(net.predict([[1e300], [-1e300]])[:, 0] / gate[0]) == pytest.approx(3)


def test_a_common_value_takes_one_ramp_and_leaves_the_rest_to_the_others():
    x = np.append(np.zeros(9000), np.arange(1.0, 1001))
    assert eg.Embedding(x, ramps=20, waves=0).width >= 20


def test_gradient_and_jacobian_match_finite_differences():
    net, data = problem(rows=40)
    trainer, start = eg.Trainer(net, data, device="numpy", l2=0.01), net.weights.copy()
    gradient, numeric = trainer.evaluate()[1], np.zeros(len(start))
    checked = np.r_[: net.weight_index[-1] : 9, net.weight_index[-1] : len(start)]
    for index in checked:
        for sign in (1, -1):
            net.weights = start + sign * 1e-6 * (np.arange(len(start)) == index)
            numeric[index] += sign * trainer.evaluate()[0] / 2e-6
    assert_allclose(gradient[checked], numeric[checked], atol=1e-8)
    x = np.nan_to_num(columns(9, seed=1)) + 0.01
    steps = [(net.predict(x + step) - net.predict(x - step)) / 2e-6 for step in 1e-6 * np.eye(7)]
    assert_allclose(net.jacobian(x), np.stack(steps, axis=2), atol=1e-7)


def first_step(net, data, **options):
    """The gradient that training sees."""
    duplicate = net.copy()
    loss = eg.Trainer(duplicate, data, method=eg.Backprop(1, 0), seed=3, **options).iterate()
    return loss, net.weights - duplicate.weights


def test_dropouts_gradient_matches_finite_differences_under_the_same_masks():
    net, data = problem(activation=["tanh", "silu"])
    options, direction = {"dropout": 0.3, "device": "numpy"}, np.random.default_rng(0).normal(0, 1e-6, net.weights.size)
    gradient = first_step(net, data, **options)[1]
    net.weights += direction
    above = first_step(net, data, **options)[0]
    net.weights -= 2 * direction
    assert_close((above - first_step(net, data, **options)[0]) / 2, gradient @ direction, 1e-6)


@on_each_device
def test_dropout_drops_its_share_keeps_the_mean_and_differs_by_step_and_member(device):
    nets = [eg.FlatNetwork([1, 200, 1], activation="relu", weights=np.r_[np.ones(200), 0, np.ones(400)]) for _ in "abc"]
    data = eg.Dataset(np.zeros(4000), np.full(4000, 200))
    trainer = eg.EnsembleTrainer(nets, data, method=eg.Backprop(0), dropout=[0.2, 0.2, 0], seed=1, device=device)
    first, second = trainer.iterate(), trainer.iterate()
    # The sum of the units is binomial, with this variance around the target.
    assert_allclose([first, second], [[200 * 0.2 / 0.8] * 2 + [0]] * 2, rtol=0.08)
    assert len({*first[:2], *second[:2]}) == 4


@on_each_device
def test_dropout_is_off_outside_training(device):
    net, data = problem()
    trainer, plain = (
        eg.Trainer(net, data, method="adam", device=where, dropout=rate)
        for where, rate in ((device, 0.5), ("numpy", 0))
    )
    result = trainer.fit(2, validation=data)
    for actual, expected in zip(trainer.evaluate(), plain.evaluate(), strict=True):
        assert_close(actual, expected, 1e-5)
    assert_close([result.loss, result.validation_loss], np.full(2, plain.evaluate()[0]), 1e-5)
    assert_close(eg.predict(net, data.x, device), net.predict(data.x), 1e-5)


@pytest.mark.simulated
@on_embedding_engines
def test_many_indicators_among_numbers_match_float64(place):
    random = np.random.default_rng(0)
    x = 1.0 * (random.random((ROWS, 131)) < 0.1)
    x[:, [0, 64, 130]] = random.normal(size=(ROWS, 3))
    embedding = eg.Embedding(x, ramps=3, waves=0)
    # Later rows may have no indicator on, all of them, or other values in their place.
    x[1], x[2], x[3, 1:9] = 0, 1, [-2, 0.5, 1e6, np.nan, 0, 3, 1, 1]
    net = eg.FlatNetwork([131, 5 if SIMULATED else 104, 1], activation="tanh", embedding=embedding, seed=0)
    data = eg.Dataset(x, random.normal(size=ROWS), allow_gaps=True)
    assert_matches_float64(net, data, place, method="backprop", dropout=0.25, slices=[(0, None), (1, 3)])


SHAPES = [
    {},
    {"hidden": (), "outputs": 3, "output": "softmax"},
    {"hidden": (5,), "ramps": 0, "activation": "relu"},
    {"hidden": (5,), "waves": 0, "gate": False, "activation": "tanh"},
    *([] if SIMULATED else [{"hidden": (300, 70, 33), "ramps": 100, "waves": 17, "rows": 1200}]),
]


@pytest.mark.simulated
@on_embedding_engines
@pytest.mark.parametrize("shape", swept(SHAPES, *range(1 if SIMULATED else len(SHAPES))), ids=str)
@pytest.mark.parametrize("precision", swept(["float32", "float64"], 0))
def test_kernels_match_float64(shape, precision, place):
    if precision == "float64" and lacks_float64(place):
        pytest.skip("this engine has no float64")
    net, data = problem(**shape)
    tolerance = 1e-5 if precision == "float32" else 1e-11
    options = {"method": "backprop", "l2": 0.01, "dropout": 0.25}
    assert_matches_float64(net, data, place, precision=precision, slices=[(0, None), (3, 11)], **options)
    assert_close(eg.predict(net, data.x, precision=precision, **place), net.predict(data.x), tolerance)
    steps = (
        first_step(net, data, dropout=0.25, precision=precision, **where) for where in (place, {"device": "numpy"})
    )
    for actual, expected in zip(*steps, strict=True):
        assert_close(actual, expected, tolerance)


def members(**where):
    schedule, data = eg.Cosine(4, 0.1, final=0.1), problem()[1]
    methods = [eg.Adam(rate, weight_decay=0.1, schedule=schedule, epsilon=1e-4) for rate in (0.01, 0.003)]
    options = {"batch_size": ROWS // 3 + 1, "seed": 1, "dropout": [0.1, 0.3], "l2": 1e-3}
    return eg.EnsembleTrainer(
        [problem(seed=seed)[0] for seed in (0, 1)], data, method=methods, **options, **where
    ), data


@pytest.mark.simulated
@on_embedding_engines
def test_members_with_their_own_settings_train_as_on_numpy_and_resume_bit_for_bit(place, tmp_path):
    (trainer, data), (exact, _) = members(**place), members(device="numpy")
    trainer.iterate()
    trainer.save(tmp_path / "run.h5")
    resumed = eg.EnsembleTrainer.resume(tmp_path / "run.h5", data, **place)
    assert_array_equal(losses := trainer.iterate(2), resumed.iterate(2))
    assert_array_equal(weights_of(trainer.ensemble), weights_of(resumed.ensemble))
    assert_close(losses, exact.iterate(3), 1e-4)
    assert_close(weights_of(trainer.ensemble), weights_of(exact.ensemble), 1e-4)


@on_embedding_engines
def test_a_stream_has_the_masks_of_resident_data(place):
    net, data = problem(rows=40_000)
    options = {"method": eg.Backprop(0.01), "batch_size": 9000, "seed": 0, "dropout": 0.3, **place}
    resident, streamed = (eg.Trainer(net.copy(), data, memory_limit=limit, **options) for limit in (None, 1_500_000))
    assert (resident.streaming, streamed.streaming) == (False, True)
    assert streamed.iterate(2) == pytest.approx(resident.iterate(2), rel=1e-5)
    assert_close(streamed.net.weights, resident.net.weights, 1e-5)


@pytest.mark.simulated
@on_layered_engines
def test_an_item_may_encode_several_rows(place):
    net, data = problem()
    trainer = eg.Trainer(net, data, method="adam", **place)
    trainer._recovery.optimizer.engine._inputs._busy_values = 1
    assert_close(trainer.evaluate()[1], eg.Trainer(net, data, method="adam", device="numpy").evaluate()[1], 1e-5)


@on_opencl_engines
def test_the_other_engines_decline_by_name(place):
    for arguments, options, words in (
        (problem(), {}, "an encoder"),
        (regression(), {"method": "adam", "dropout": 0.1}, "dropout"),
    ):
        if place["engine"].startswith(("epoch", "layered", *["fused"] * (words == "dropout"))):
            continue
        with pytest.raises(eg.OptionError, match=f"does not support {words}"):
            eg.Trainer(*arguments, **place, **options)


def test_it_is_saved_copied_and_pickled(tmp_path):
    net, data = problem()
    eg.save(net, tmp_path / "net.h5")
    for duplicate in (eg.load(tmp_path / "net.h5"), net.copy(), pickle.loads(pickle.dumps(net))):
        assert duplicate.embedding == net.embedding
        assert_array_equal(duplicate.predict(data.x), net.predict(data.x))
    for name in ("rows.npz", "rows.h5"):
        eg.save_data(data, tmp_path / name)
        assert_array_equal(eg.load_data(tmp_path / name).take([1, 2]).x, data.x[1:3])


@pytest.mark.parametrize(("name", "value"), [("waved", 7), ("ramp_columns", -1), ("scales", 0), ("ramp_lows", 1e9)])
def test_a_stored_embedding_that_contradicts_itself_is_refused(name, value, tmp_path):
    eg.save(problem()[0], tmp_path / "net.h5")
    with h5py.File(tmp_path / "net.h5", "r+") as file:
        file[f"network/input_stage/{name}"][0] = value
        del file[f"network/input_stage/{name}"].attrs["encogpy_crc32"]
    with pytest.raises(eg.ModelFileError, match="embedding contradicts itself"):
        eg.load(tmp_path / "net.h5")


@pytest.mark.parametrize(
    ("name", "values"), [("scales", None), ("centers", np.zeros(6)), ("flagged", [0.5]), ("scales", [np.inf] * 7)]
)
def test_a_stored_table_that_is_absent_or_of_another_form_is_refused_by_name(name, values, tmp_path):
    eg.save(problem()[0], tmp_path / "net.h5")
    with h5py.File(tmp_path / "net.h5", "r+") as file:
        del (group := file["network/input_stage"])[name]
        if values is not None:
            group[name] = values
    with pytest.raises(eg.ModelFileError, match=f"encoder.* '{name}'"):
        eg.load(tmp_path / "net.h5")


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: eg.Embedding([[1, np.inf]]), "x has inf"),
        (lambda: eg.Embedding(np.empty((0, 2))), "rows by columns"),
        (lambda: eg.Embedding([1, 2], ramps=10**6), "at most 1024"),
        (lambda: eg.FlatNetwork([2, 1], embedding=eg.Embedding([1, 2])), "must start with 1"),
        (lambda: eg.FlatNetwork([2, 1], embedding=np.ones((3, 2))), "Expected an Embedding"),
        (
            lambda: eg.Trainer(eg.FlatNetwork([7, 2]), problem()[1]),
            "Only a network with an embedding takes missing values",
        ),
        (lambda: eg.Trainer(*problem(), method="lm"), "does not support an encoder"),
        (lambda: eg.Trainer(*regression(), method="scg", dropout=0.1), "Leave dropout at 0"),
        (lambda: eg.Trainer(*regression(), dropout=1), "below 1"),
        (lambda: eg.Ensemble([problem()[0], problem(ramps=4)[0]]), "embedding"),
        (lambda: eg.save(problem()[0], "net.eg"), "Encog has no embedding"),
        (lambda: eg.save(problem()[0], "net.net"), "FANN has no embedding"),
        (lambda: eg.save_data(problem()[1], "rows.egb"), "have missing values"),
    ],
)
def test_refusals(action, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(eg.EncogError, match=words):
        action()
