"""Update rules against their published steps."""

import math

import numpy as np
import pytest
from cases import RULES, assert_close, regression, swept
from numpy.testing import assert_allclose
from places import OPENCL, on_all_devices, sweeping

import encogpy as eg


def sign(value):
    return (value > 0) - (value < 0)


def published_rprop(variant, gradients, losses, step=0.01, largest=50):
    """Igel and Hüsken (2000), tables 1 to 4, for one weight."""
    last_gradient, last_change, last_loss = 0, 0, math.inf
    for gradient, loss in zip(gradients, losses, strict=True):
        agreement = sign(gradient) * sign(last_gradient)
        if agreement > 0:
            step = min(step * 1.2, largest)
        if agreement < 0:
            step = max(step * 0.5, 1e-6)
        change = -sign(gradient) * step
        if agreement < 0 and variant != "rprop-":
            undoes = variant == "rprop+" or (variant == "irprop+" and loss > last_loss)
            change, gradient = -last_change if undoes else 0, 0
        last_gradient, last_change, last_loss = gradient, change, loss
        yield change


def published_backprop(gradients, change=0):
    for gradient in gradients:
        change = -0.01 * gradient + 0.9 * change
        yield change


def published_adam(gradients, m=0, v=0):
    for t, gradient in enumerate(gradients, start=1):
        m, v = 0.9 * m + 0.1 * gradient, 0.999 * v + 0.001 * gradient**2
        yield -0.001 * (m / (1 - 0.9**t)) / (math.sqrt(v / (1 - 0.999**t)) + 1e-8)


def published_quickprop(gradients, change=0, last_slope=0, rate=0.1, growth=1.75):
    """Fahlman (1988), with his slope: the negative of the gradient."""
    for slope in (-gradient for gradient in gradients):
        step = rate * slope if change == 0 or slope * change > 0 else 0
        if change and sign(change) * slope > sign(change) * growth / (1 + growth) * last_slope:
            step += growth * change
        elif change:
            step += change * slope / (last_slope - slope)
        change, last_slope = step, slope
        yield change


def scripted_changes(method, place, errors):
    """Step a lone bias, whose gradient is 2·error and loss error², by setting it before each step."""
    net = eg.FlatNetwork([1, 1], weights=[0, 0])
    trainer = eg.Trainer(net, eg.Dataset([0], [0]), method=method, **place)
    for error in errors:
        net.weights[1] = error
        assert trainer.iterate() == pytest.approx(error**2, rel=1e-6, abs=1e-37)
        assert net.weights[0] == 0
        yield net.weights[1] - error


# Runs of one sign, flips with a rising and a falling loss, zeros, and gradients whose product underflows.
ERRORS = [
    e / 64 for e in (1, 2, 1, -3, -1, -1, 0.5, -2, 3, 0, 0, 1, 2, 0, -1, 1, -1, 1, 1, 2**-90, 2**-90, -(2**-90), 1)
]


@pytest.mark.simulated
@on_all_devices
@pytest.mark.parametrize("method", RULES)
def test_published_steps(method, place):
    gradients = [2 * error for error in ERRORS]
    if method == "adam":
        expected = published_adam(gradients)
    elif method == "backprop":
        expected = published_backprop(gradients)
    elif method == "quickprop":
        expected = published_quickprop(gradients)
    elif method == "manhattan":
        expected = (-0.001 * sign(gradient) for gradient in gradients)
    else:
        expected = published_rprop(method, gradients, [error**2 for error in ERRORS])
    assert_allclose(list(scripted_changes(method, place, ERRORS)), list(expected), rtol=2e-6, atol=4e-9)


@on_all_devices
def test_rprop_step_stays_within_its_limits(place):
    errors = [2**-20] * 8 + [2**-20, -(2**-20)] * 14
    changes = list(scripted_changes(eg.Rprop("rprop-", 0.5, 1), place, errors))
    assert_allclose(changes, list(published_rprop("rprop-", errors, errors, 0.5, 1)), rtol=2e-6)
    assert (max(map(abs, changes)), min(map(abs, changes))) == pytest.approx((1, 1e-6))


@on_all_devices
def test_short_last_batch_is_divided_by_the_batch_size(place):
    net = eg.FlatNetwork([1, 1], weights=[0, 0])
    data = eg.Dataset([0, 0, 0], [0, 0, 1], sample_weight=[1, 1, 4])
    eg.Trainer(net, data, method=eg.Backprop(0.25, 0), batch_size=2, shuffle=False, **place).iterate()
    assert net.weights[1] == pytest.approx(0.25 * (4 * 2) / (2 * 2))


@pytest.mark.simulated
@sweeping(OPENCL, "layered")
@pytest.mark.parametrize("method", swept(["adam", "irprop+", "backprop"], 0))
def test_shuffled_and_penalised_steps_match_numpy(method, place):
    _, plain = regression(rows=23)
    data = eg.Dataset(plain.x, plain.y, sample_weight=np.arange(23) % 4)
    options = {"method": method, "batch_size": 10, "seed": 5, "l1": 0.003, "l2": 0.01}
    trainers = [eg.Trainer(regression()[0], data, **where, **options) for where in (place, {"device": "numpy"})]
    actual, expected = (trainer.fit(2, validation=plain) for trainer in trainers)
    assert_close(trainers[0].net.weights, trainers[1].net.weights, 1e-5)
    for name in ("loss", "validation_loss"):
        assert_close(actual.history[name], expected.history[name], 1e-5)
