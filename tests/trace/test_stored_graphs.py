"""Traced functions in files and pickles, which may be a stranger's."""

import pickle
import re

import h5py
import numpy as np
import pytest
from cases import regression
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.engines.formulas import activation_function, loss_function
from encogpy.formats.hdf5.io import put_array
from encogpy.nn.activations import as_activation, traced_activation
from encogpy.nn.losses.traced import stored_loss, trace_loss
from encogpy.support.faults import Unreadable
from encogpy.trace.stored import describe


def snake(z):
    return z + np.sin(z) ** 2


def of_rows(p, y):
    return np.sum([1.0, 0.5] * (p[::-1] - y) ** 2) + np.max(p[[0, 0, 1]] * y[1]) / 9


@pytest.fixture
def checkpoint(tmp_path):
    _, data = regression()
    net = eg.FlatNetwork([3, 5, 4, 2], activation=["elu", snake], output="mish", seed=0)
    trainer = eg.Trainer(net, data, loss=of_rows, method="adam", batch_size=16, device="numpy")
    trainer.iterate(2)
    trainer.save(tmp_path / "run.h5")
    return tmp_path / "run.h5", trainer, data


def test_a_checkpoint_resumes_with_no_code(checkpoint):
    path, trainer, data = checkpoint
    assert b"snake" not in path.read_bytes()
    with h5py.File(path) as file:
        assert {b"elu", b"mish", b"traced", b"traced_loss"} <= set(file.attrs["requires"])
    assert eg.load(path).activations == trainer.net.activations
    resumed = eg.Trainer.resume(path, data, "numpy")
    assert resumed.iterate(3) == trainer.iterate(3)
    assert_array_equal(resumed.net.weights, trainer.net.weights)


def test_a_pickle_holds_the_graph_of_a_lambda():
    net = eg.FlatNetwork([3, 4, 2], activation=lambda z: z * np.cos(z), seed=0)
    x = regression()[1].x
    assert_array_equal(pickle.loads(pickle.dumps(net)).predict(x), net.predict(x))
    for value in (net.activations[0], *(trace_loss(f, 2, 2, eg.Activation("linear")) for f in (of_rows, np.hypot))):
        assert pickle.loads(pickle.dumps(value)) == value


def test_fit_takes_a_traced_activation_and_keeps_it_for_a_refit(tmp_path):
    x = np.linspace(-1, 1, 80)
    table = {"x": x, "y": np.sin(3 * x) + np.random.default_rng(0).normal(0, 0.1, 80)}
    model = eg.fit(table, "y", activation=snake, effort="quick", iterations=20, device="numpy")
    eg.save(model, tmp_path / "model.h5")
    loaded = eg.load(tmp_path / "model.h5")
    assert_allclose(loaded.predict(table), model.predict(table))
    assert loaded.refit(table, device="numpy").activations[0] == as_activation(snake)
    with pytest.raises(eg.OptionError, match="standardises each target"):
        eg.fit(table, "y", loss=np.hypot)


def changed(place, value):
    def change(values):
        values = values.astype("S99") if values.dtype.kind == "S" else values
        values[place] = value
        return values

    return change


@pytest.mark.parametrize("group", ["network/traced/1", "trainer/loss"])
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("operations", changed(-1, b'sin(x); printf("\x1b[2J")'), "which this release lacks"),
        ("operations", changed(-1, b"where"), "does not suit"),
        ("operations", lambda names: names[:-1], "a row for each"),
        ("operations", lambda names: np.resize(names, 10**5), "from 1 to 2,000"),
        ("operations", lambda names: np.zeros(len(names)), "wrong type"),
        ("table", changed((-1, 2), 500), "does not suit"),
        ("table", changed((1, 2), 1), "does not suit"),
        ("table", changed((-1, 0), 7), "does not suit"),
        ("table", changed((-1, 0), 2**62), "values for each row"),
        ("table", changed((0, 1), -1), "contradict"),
        ("numbers", changed(slice(None), 9), "does not suit"),
        ("numbers", changed(slice(None), np.nan), "does not suit"),
        ("numbers", lambda numbers: np.append(numbers, 1), "contradict"),
    ],
)
def test_a_hostile_graph_is_refused(checkpoint, group, name, change, message):
    path, _, data = checkpoint
    with h5py.File(path, "r+") as file:
        values = change(file[group][name][()])
        del file[group][name]
        put_array(file[group], name, values)
    with pytest.raises(eg.ModelFileError, match=message) as refusal:
        eg.Trainer.resume(path, data, "numpy")
    assert "\x1b" not in str(refusal.value)


def test_a_randomly_damaged_graph_is_refused_or_stays_within_its_arrays():
    """NumPy would raise for an index out of range, and a kernel has the same indices."""
    random, accepted = np.random.default_rng(0), 0
    loss = trace_loss(of_rows, 2, 2, eg.Activation("linear"))
    for _ in range(1500):
        is_loss = random.random() < 0.7
        arrays = loss.describe() if is_loss else describe(as_activation(snake).graph)
        name = random.choice(list(arrays))
        flat = arrays[name].reshape(-1)
        choices = flat if name == "operations" else [*range(-2, 6), *[0.5, np.inf, 1e300] * (name == "numbers")]
        flat[random.integers(flat.size)] = random.choice(choices)
        try:
            function = stored_loss(arrays) if is_loss else traced_activation(arrays)
        except (Unreadable, eg.OptionError):
            continue
        accepted += 1
        if is_loss:
            derivatives = function.measure(np.ones((3, function.outputs)), np.ones((3, function.targets)))[1]
            assert derivatives.shape == (3, function.outputs)
        text = loss_function(function) if is_loss else activation_function(function)
        assert re.fullmatch(r"[\w\s(){}\[\];,.=+*/<>?:&|!-]+", text)
    assert 50 < accepted < 750
