"""`layered` has every feature: each is checked here against the NumPy engine, in float64."""

import numpy as np
import pytest
from cases import TOLERANCES, Case, assert_close, outputs_of, swept
from places import OPENCL, SIMULATED, TENSOR_DEVICES

import encogpy as eg

ROWS = 21 if SIMULATED else 333
_PLACES = [place.values[0] for place in OPENCL if "layered" in place.id]
_SETTINGS = [
    *({**place, "precision": "float32"} for place in _PLACES),
    *({"device": device.id, "engine": "layered_tensor", "precision": "half"} for device in TENSOR_DEVICES),
]
_IN_FLOAT64 = [{**place, "precision": "float64"} for place in _PLACES if place["engine"] == "layered"]
in_each_precision = pytest.mark.parametrize(
    "place", swept(_SETTINGS + _IN_FLOAT64, *range(len(_SETTINGS))), ids=lambda place: "-".join(place.values())
)


def first_step(net, data, **options):
    """The loss and the gradient that training sees."""
    trainer = eg.Trainer(net.copy(), data, method=eg.Backprop(1, 0), seed=3, **options)
    return trainer.iterate(), net.weights - trainer.net.weights, trainer


def assert_steps_alike(net, data, place, **options):
    *actual, trainer = first_step(net, data, **place, **options)
    assert trainer.precision == place["precision"]
    for value, expected in zip(actual, first_step(net, data, device="numpy", **options), strict=False):
        assert_close(value, expected, 10 * TOLERANCES["float64"] + TOLERANCES[trainer.precision])
    return trainer


@pytest.mark.simulated
@in_each_precision
def test_dropout_has_the_masks_of_the_reference(place):
    """The derivative of tanh comes from its output, that of silu from its sum, and that of softmax from its row."""
    net, data = Case((5, 19, 7, 6, 3), ["tanh", "softmax", "silu"], rows=ROWS, weighted=True).build()
    trainer = assert_steps_alike(net, data, place, dropout=0.25, batch_size=ROWS // 2 + 1)
    tolerance, plain = TOLERANCES[trainer.precision], eg.Trainer(trainer.net, data, device="numpy")
    assert_close(trainer.evaluate()[1], plain.evaluate()[1], tolerance)
    assert_close(outputs_of(trainer, data.x), trainer.net.predict(data.x), tolerance)


@pytest.mark.sweep
@in_each_precision
@pytest.mark.parametrize(
    "case",
    [
        Case((139, 261, 135, 131), ["gelu", "sigmoid"], "softmax", rows=2100),
        Case((6, 20, 121), "tanh", "sigmoid", eg.MSSSIM(11, sigmas=[1.0]), rows=40),
        Case((6, 20, 4), "tanh", "linear", "gaussian", rows=ROWS),
    ],
    ids=["wide", "image loss", "row loss"],
)
def test_dropout_with_other_shapes_and_losses(case, place):
    net, data = case.build()
    y = np.abs(data.y[:, : 2 if case.loss == "gaussian" else None])
    assert_steps_alike(net, eg.Dataset(data.x, y), place, dropout=0.1, loss=case.loss)
