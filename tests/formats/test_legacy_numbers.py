"""Outputs, gradients and training steps against those of the real Encog and FANN."""

import numpy as np
import pytest
from legacy import CASES, NETWORK_CASES, SHARED, assert_within, on_cases
from numpy.testing import assert_array_equal
from places import DEVICES, NUMPY, OPENCL, swept_places

import encogpy as eg

TEXTBOOK = [case for case in NETWORK_CASES if case["textbook"] and case["gradient"]]
_LOSSES = {"linear": "mse", "output": "output", "atan": "atan", "crossentropy": "cross_entropy"}
in_each_precision = pytest.mark.parametrize("precision", ["float32", "float64"])
on_all_devices = pytest.mark.parametrize("place", [NUMPY, *DEVICES])


def trainer_for(case, place, precision, **options):
    settings = case["settings"]
    data = eg.Dataset(case["inputs"], case["ideals"], sample_weight=case["significance"])
    loss, flat_spot = _LOSSES[settings["errorFunction"]], 0.1 * settings["flatSpot"]
    return eg.Trainer(
        eg.load(case["path"]), data, loss=loss, flat_spot=flat_spot, precision=precision, **place, **options
    )


@on_cases(NETWORK_CASES)
def test_outputs_and_error(case):
    net, tolerance = eg.load(case["path"]), 1e-12 if case["library"] == "encog" else 1e-5
    for _ in range(2):  # A recurrent network starts from its stored context each time.
        assert_within(net.predict(case["inputs"]), case["outputs"], tolerance)
    if case["error"] is not None:
        # Encog's error weighs a row by the square of its significance, and does not divide by that.
        squares = np.square(case["significance"] or np.ones(len(case["inputs"])))
        data = eg.Dataset(case["inputs"], case["ideals"], sample_weight=squares)
        loss = eg.Trainer(net, data, loss="mse", device="numpy").evaluate()[0]
        assert_within(loss * squares.mean(), case["error"], tolerance)


@pytest.mark.parametrize("place", DEVICES)
@on_cases(NETWORK_CASES)
def test_outputs_on_a_device(case, place):
    assert_within(eg.predict(eg.load(case["path"]), case["inputs"], **place), case["outputs"], 1e-5)


@on_all_devices
@in_each_precision
@on_cases(TEXTBOOK)
def test_gradient(case, place, precision):
    trainer = trainer_for(case, place, precision)
    rows, outputs = sum(case["significance"] or [1] * len(case["inputs"])), trainer.net.sizes[-1]
    factor = rows * outputs / 2
    if case["settings"]["errorFunction"] == "crossentropy":
        factor = rows if trainer.net.activations[-1].name == "softmax" else rows * outputs
    # Encog reports a gradient for a missing link too, and then does not apply it.
    expected = np.where(trainer.net.topology.links(), case["gradient"], 0)
    assert_within(-factor * trainer.evaluate()[1], expected, 1e-12 if trainer.precision == "float64" else 1e-5)


def method_of(case):
    name, settings = case["training"]["algorithm"], case["training"]["params"]
    if name == "backprop":
        rows = settings["rowsPerUpdate"] or len(case["inputs"])
        return eg.Backprop(settings["learningRate"] * rows * len(case["ideals"][0]) / 2, settings["momentum"])
    if name == "manhattan":
        return eg.Manhattan(settings["learningRate"])
    return "lm" if name == "lma" else eg.Rprop(name, settings["initialUpdate"], settings["maxStep"])


@pytest.mark.parametrize(
    ("place", "precision"),
    [
        pytest.param(*place.values, precision, id=f"{place.id}-{precision}", marks=place.marks)
        for places, precision in (
            (swept_places(OPENCL, "fused_cpu", "epoch_cpu"), "float32"),
            ([NUMPY, *DEVICES], "float64"),
        )
        for place in places
    ],
)
@on_cases([case for case in TEXTBOOK if case["training"]])
def test_trajectory(case, place, precision):
    method, batch_size = method_of(case), case["training"]["params"].get("rowsPerUpdate") or None
    trainer = trainer_for(case, place, precision, method=method, batch_size=batch_size, shuffle=False)
    # Levenberg-Marquardt's systems are badly conditioned, which magnifies float32's rounding of the gradient.
    tolerance = 1e-8 if trainer.precision == "float64" else 1e-2 if method == "lm" else 1e-5
    for step in case["training"]["steps"]:
        assert_within(
            trainer.iterate() * (np.size(case["ideals"]) / 2 if method == "lm" else 1), step["error"], tolerance
        )
        assert_within(trainer.net.weights, step["weights"], tolerance)


@on_cases([case for case in NETWORK_CASES if not case["gradient"] or not case["textbook"]])
def test_gradient_is_the_true_derivative_where_the_libraries_have_none_or_a_wrong_one(case):
    net, step = eg.load(case["path"]), 1e-6
    if net.topology.is_recurrent:
        pytest.skip("the context counts as inputs, which test_wiring.py checks")
    x = np.array(case["inputs"]) * 1.01  # Some rows lie on a kink.
    trainer = eg.Trainer(net, eg.Dataset(x, np.array(case["outputs"]) + 0.3), loss="mse", device="numpy")
    start, differences = net.weights.copy(), []
    for unit in np.eye(len(start)):
        losses = []
        for sign in (1, -1):
            net.weights = start + sign * step * unit
            losses.append(trainer.evaluate()[0])
        differences.append((losses[0] - losses[1]) / (2 * step))
    net.weights = start
    assert_within(trainer.evaluate()[1], differences, 1e-5)


@on_cases([case for case in CASES if case["kind"] == "data"])
def test_data_files(case):
    data = eg.load_data(case["path"])
    assert_array_equal(data.x, case["inputs"])
    assert_array_equal(data.y, case["ideals"])
    assert_array_equal(data.sample_weight, case["significance"])


@pytest.mark.skipif(not (SHARED / "data" / "proben1").is_dir(), reason="needs the Proben1 sets beside the checkout")
def test_proben1_files():
    paths = sorted((SHARED / "data" / "proben1").glob("*.dt"))
    assert paths
    for path in paths:
        data = eg.load_data(path)
        assert_array_equal(np.hstack([data.x, data.y]), np.loadtxt(path, skiprows=7))
