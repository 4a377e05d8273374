"""The float64 model, against formulas written out here and against finite differences."""

import math
import pickle

import numpy as np
import pytest
from cases import ACTIVATIONS, Case, assert_close, regression
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg

DEFINITIONS = {
    "linear": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + math.exp(-z)),
    "tanh": math.tanh,
    "relu": lambda z: max(z, 0),
    "leaky_relu": lambda z: max(z, 0.01 * z),
    "softplus": lambda z: math.log(1 + math.exp(z)),
    "gelu": lambda z: z * (1 + math.erf(z / math.sqrt(2))) / 2,
    "elu": lambda z: z if z > 0 else math.exp(z) - 1,
    "mish": lambda z: z * math.tanh(math.log(1 + math.exp(z))),
    "silu": lambda z: z / (1 + math.exp(-z)),
    "log": lambda z: math.copysign(math.log(1 + abs(z)), z),
    "sin": math.sin,
    "gaussian": lambda z: math.exp(-z * z),
    "exp": math.exp,
    "elliott": lambda z: 0.5 + z / 2 / (1 + abs(z)),
    "elliott_symmetric": lambda z: z / (1 + abs(z)),
    eg.Activation("leaky_relu", slope=0.3): lambda z: max(z, 0.3 * z),
    eg.Activation("sin", frequency=2): lambda z: math.sin(2 * z),
    eg.Activation("gaussian", steepness=2.5): lambda z: math.exp(-6.25 * z * z),
    eg.Activation("elliott", steepness=3): lambda z: 0.5 + 1.5 * z / (1 + abs(3 * z)),
    eg.Activation("elliott_symmetric", steepness=3): lambda z: 3 * z / (1 + abs(3 * z)),
}


@pytest.mark.parametrize("activation", DEFINITIONS, ids=str)
def test_activation_is_the_usual_function(activation):
    sums = np.linspace(-6, 6, 25)
    outputs = eg.FlatNetwork([1, 1], output=activation, weights=[1, 0]).predict(sums)
    assert_allclose(outputs[:, 0], [DEFINITIONS[activation](z) for z in sums], atol=1e-14)


def test_softmax_survives_large_sums():
    net = eg.FlatNetwork([1, 2], output="softmax", weights=[1, 0, 1, math.log(3)])
    assert_allclose(net.predict([0, 5000]), [[0.25, 0.75]] * 2)


@pytest.mark.parametrize(
    ("output", "loss", "definition"),
    [
        ("linear", "mse", lambda a, t: ((a - t) ** 2).mean(axis=1)),
        ("tanh", "l1", lambda a, t: abs(a - t).mean(axis=1)),
        ("linear", "huber", lambda a, t: np.where(abs(a - t) < 1, (a - t) ** 2 / 2, abs(a - t) - 0.5).mean(axis=1)),
        (
            "linear",
            eg.Huber(0.1),
            lambda a, t: np.where(abs(a - t) < 0.1, (a - t) ** 2 / 2, abs(a - t) / 10 - 0.005).mean(axis=1),
        ),
        ("sigmoid", "cross_entropy", lambda a, t: -(t * np.log(a) + (1 - t) * np.log(1 - a)).mean(axis=1)),
        ("softmax", None, lambda a, t: -(t * np.log(a)).sum(axis=1)),
    ],
)
def test_loss_is_a_weighted_mean(output, loss, definition):
    net, data = Case((3, 5, 4), output=output, loss=loss, weighted=True).build()
    expected = np.average(definition(net.predict(data.x), data.y), weights=data.sample_weight)
    assert eg.Trainer(net, data, loss=loss, device="numpy").evaluate()[0] == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "case",
    [
        *(Case((3, 4, 3, 2), name, name, "mse", 7, True) for name in ["softmax", *DEFINITIONS]),
        *(Case((3, 4, 3), "tanh", out, loss, 7) for out in ("sigmoid", "softmax") for loss in ("l1", "cross_entropy")),
        Case((3, 4, 3), loss="huber", rows=7),
    ],
    ids=str,
)
def test_gradient_matches_finite_differences(case):
    net, data = case.build()
    trainer = eg.Trainer(net, data, loss=case.loss, device="numpy", l1=0.01, l2=0.02)
    gradient, start, differences = trainer.evaluate()[1], net.weights.copy(), []
    for nudge in 1e-6 * np.eye(len(start)):
        net.weights = start + nudge
        above = trainer.evaluate()[0]
        net.weights = start - nudge
        differences.append((above - trainer.evaluate()[0]) / 2e-6)
    assert_close(gradient, np.array(differences), 1e-7)


def test_every_activation_has_a_definition_here():
    assert set(ACTIVATIONS) - set(DEFINITIONS) == {"softmax"}


def test_tables_and_weight_order_are_encogs():
    net = eg.FlatNetwork([3, 4, 2], activation="linear", weights=np.arange(26))
    assert (net.layer_counts, net.layer_feed_counts) == ([2, 5, 4], [2, 4, 3])
    assert (net.layer_index, net.weight_index) == ([0, 2, 7], [0, 10, 26])
    hidden = np.arange(10, 26).reshape(4, 4) @ [1, 2, 3, 1]
    assert_array_equal(net.predict([1, 2, 3]), [np.arange(10).reshape(2, 5) @ [*hidden, 1]])


@pytest.mark.parametrize(("activation", "variance"), [("tanh", 2 / 500), ("sigmoid", 2 / 500), ("relu", 2 / 100)])
def test_start_suits_the_activation(activation, variance):
    net = eg.FlatNetwork([100, 400, 1], activation=activation, seed=0)
    first = net.weights[net.weight_index[1] :].reshape(400, 101)
    assert first[:, :-1].var() == pytest.approx(variance, rel=0.03)
    assert not first[:, -1].any()


def test_seed_decides_the_start():
    first, again, other = (eg.FlatNetwork([3, 4, 2], seed=seed).weights for seed in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_copies_are_independent():
    net = eg.FlatNetwork([2, 3, 1], activation=eg.Activation("sin", frequency=3), seed=0)
    for duplicate in (net.copy(), pickle.loads(pickle.dumps(net))):
        assert_array_equal(duplicate.predict([1, 2]), net.predict([1, 2]))
        duplicate.weights[:] = 0
        assert net.weights.any()


def test_weight_of_two_is_a_repeated_row():
    net, data = regression(rows=5)
    counts = np.array([2, 1, 0, 3, 1])
    weighted = eg.Dataset(data.x, data.y, sample_weight=counts)
    repeated = eg.Dataset(data.x.repeat(counts, axis=0), data.y.repeat(counts, axis=0))
    for a, b in zip(*(eg.Trainer(net, d, device="numpy").evaluate() for d in (weighted, repeated)), strict=True):
        assert_close(a, b, 1e-14)


def test_penalty_spares_the_biases():
    net = eg.FlatNetwork([1, 1], weights=[-2, 3])
    loss, gradient = eg.Trainer(net, eg.Dataset([0], [3]), device="numpy", l1=0.1, l2=0.5).evaluate()
    assert loss == pytest.approx(0.1 * 2 + 0.25 * 4)
    assert_allclose(gradient, [-0.1 - 0.5 * 2, 0])


@pytest.mark.parametrize("labels", [[2, 0, 1], [2.0, 0.0, 1.0], [[2], [0], [1]]])
def test_class_indices_mean_one_hot_targets(labels):
    net, x = eg.FlatNetwork([2, 3], output="softmax", seed=0), [[1, 2], [3, 4], [5, 6]]
    gradients = [
        eg.Trainer(net, eg.Dataset(x, y), device="numpy").evaluate()[1] for y in (labels, np.eye(3)[[2, 0, 1]])
    ]
    assert_array_equal(*gradients)


def test_labels():
    assert_array_equal(eg.FlatNetwork([1, 2], output="softmax", weights=[1, 0, -1, 0]).predict_labels([3, -3]), [0, 1])
    assert_array_equal(eg.FlatNetwork([1, 1], output="sigmoid", weights=[1, 0]).predict_labels([3, -3]), [1, 0])
