"""`net.vjp` and `trainer.step`: a loss that only the user knows."""

import numpy as np
import pandas as pd
import pytest
from cases import assert_close, regression, straying
from expressions import differences
from numpy.testing import assert_allclose, assert_array_equal
from places import on_all_devices, on_layered_engines

import encogpy as eg


def check_vjp(net, x, cotangent, by_weights, by_inputs, tolerance):
    def at(weights):
        moved = net.copy()
        moved.weights = weights
        return np.sum(moved.predict(x) * cotangent)

    assert_close(by_weights, differences(at, net.weights), tolerance)
    assert_close(by_inputs, np.einsum("ro,roi->ri", cotangent, net.jacobian(x)), tolerance)


@pytest.mark.parametrize("output", ["linear", "softmax", np.sin])
def test_vjp_matches_finite_differences(output):
    net, data = eg.FlatNetwork([3, 4, 2], output=output, seed=0), regression()[1]
    check_vjp(net, data.x, data.y, *net.vjp(data.x, data.y), 1e-7)


@pytest.mark.simulated
@on_layered_engines
def test_vjp_on_a_device_follows_the_weights_from_call_to_call(place):
    net, data = regression()
    for rows in (60, 45):
        net.weights *= 0.5
        x, cotangent = data.x[:rows], data.y[:rows]
        check_vjp(net, x, cotangent, *net.vjp(x, cotangent, **place), 1e-5)


@straying
def test_with_an_encoding_they_are_in_the_tables_units():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"size": random.uniform(100, 900, 60), "kind": random.choice(["a", "b"], 60)})
    table["price"] = np.exp(table["size"] / 200 + random.normal(0, 0.3, 60))
    options = {"hidden": [3], "ensemble": 1, "effort": "quick", "transform": "log", "iterations": 5, "device": "numpy"}
    net, cotangent = eg.fit(table, "price", **options).networks, random.normal(size=(60, 1))
    by_weights, by_inputs = net.vjp(table, cotangent)
    check_vjp(net, table, cotangent, by_weights, by_inputs, 1e-6)
    before = net.weights.copy()
    eg.Trainer(net, net.encoding.dataset(table), method=eg.Backprop(1e-4, momentum=0), device="numpy").step(
        table, cotangent
    )
    assert_allclose(before - net.weights, 1e-4 * by_weights, atol=1e-12)


@on_all_devices
def test_steps_by_the_cotangent_of_mse_are_those_of_mse(place, tmp_path):
    net, data = regression()
    method = eg.Adam(0.01, weight_decay=0.1, schedule=eg.Cosine(20))
    ours, theirs = (eg.Trainer(network, data, method=method, l2=0.01, **place) for network in (net.copy(), net))

    def take_steps(count):
        for _ in range(count):
            theirs.step(data.x, 2 * (net.predict(data.x) - data.y) / data.y.size)
        ours.iterate(count)
        assert theirs.iteration == ours.iteration
        assert_close(net.weights, ours.net.weights, 1e-5)

    take_steps(3)
    assert_close(theirs.iterate(2), ours.iterate(2), 1e-5)
    take_steps(2)
    for trainer in (ours, theirs):
        trainer.learning_rate = 0.02
        trainer.net.layers[1].biases = 0.5
    take_steps(2)
    theirs.save(tmp_path / "run.h5")
    assert_close(eg.Trainer.resume(tmp_path / "run.h5", data, **place).iterate(3), ours.iterate(3), 1e-5)
    theirs.close()
    assert theirs.iteration == 9


def test_a_step_takes_all_its_rows_whatever_the_batch_size_and_keeps_frozen_layers():
    net, data = regression()
    before, cotangent = net.copy(), data.y.copy()
    trainer = eg.Trainer(net, data, method=eg.Backprop(0.1, momentum=0), batch_size=7, freeze=0, device="numpy")
    trainer.step(data.x, cotangent)
    last = net.layers[1].weights.size + 2
    assert_allclose(net.weights[:last], (before.weights - 0.1 * before.vjp(data.x, cotangent)[0])[:last])
    assert_array_equal(net.layers[0].weights, before.layers[0].weights)
    assert_array_equal(cotangent, data.y)


def test_what_has_no_such_derivative_is_refused():
    net, data = regression()
    for cotangent, message in ((data.y[:, 0], r"\(60, 2\), not \(60,\)"), (data.y * np.nan, "cotangent has nan")):
        with pytest.raises(eg.DataError, match=message):
            net.vjp(data.x, cotangent)
    with pytest.raises(eg.OptionError, match="context layers"):
        eg.FlatNetwork([3, 4, 2], context="elman").vjp(data.x, data.y)
    for options, message in (({"method": "lm"}, "needs the loss"), ({"method": "adam", "dropout": 0.1}, "no dropout")):
        with pytest.raises(eg.OptionError, match=message):
            eg.Trainer(net, data, device="numpy", **options).step(data.x, data.y)
    assert [part.shape for part in net.vjp(data.x[:0], data.y[:0])] == [net.weights.shape, (0, 3)]
