"""Sines and steep functions start from weights that suit their parameter."""

import numpy as np
import pytest

import encogpy as eg


def sine(frequency):
    return eg.Activation("sin", frequency=frequency)


@pytest.mark.parametrize(
    ("hidden", "output", "limits"),
    [
        ([sine(30), sine(30)], "linear", [1 / 24, 0.25 / 30, 0.25 / 30]),
        ([sine(30), "sin"], "linear", [1 / 24, 0.25, 0.25]),
        (["tanh", sine(0.5)], "linear", [(6 / 120) ** 0.5, 0.5, 0.25]),
        ([sine(5), "tanh"], sine(10), [1 / 24, (6 / 192) ** 0.5, 0.025]),
        ([sine(0), eg.Activation("gaussian", steepness=20)], "linear", [0.05**0.5, (6 / 192) ** 0.5 / 20, 0.05**0.5]),
    ],
)
def test_each_layer_fills_the_published_range(hidden, output, limits):
    net = eg.FlatNetwork([24, 96, 96, 24], activation=hidden, output=output, seed=0)
    found = [np.abs(layer.matrix(net.weights)[:, :-1]).max() for layer in net.topology.layers]
    assert found == pytest.approx(limits, rel=0.01)


@pytest.mark.parametrize(("frequency", "method"), [(30, eg.Adam(1e-3)), (30, "irprop+"), (100, "irprop+")])
def test_a_network_of_fast_sines_learns(frequency, method):
    x = np.random.default_rng(0).uniform(-1, 1, 300)
    y = np.sin(9 * x)
    net = eg.FlatNetwork([1, 24, 24, 24, 1], activation=sine(frequency), seed=0)
    eg.Trainer(net, eg.Dataset(x[:250], y[:250]), method=method, device="numpy").iterate(100)
    assert np.mean((net.predict(x[250:]).ravel() - y[250:]) ** 2) < 0.1 * y.var()
