"""Derivatives by the inputs, and the gradient of a loss on them, against finite differences and float64."""

import numpy as np
import pytest
from cases import assert_close, swept
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, SIMULATED, on_each_device

import encogpy as eg
from encogpy.engines.jets import tiling as jets_tiling
from encogpy.optim.lm import residuals as lm_residuals
from encogpy.optim.lm import solvers

on_devices = pytest.mark.parametrize("device", [device.id for device in OPENCL_DEVICES])


def network(sizes=(3, 7, 5, 2), activation="tanh", **options):
    net = eg.FlatNetwork(sizes, activation=activation, seed=0, **options)
    net.weights += np.random.default_rng(1).normal(0, 0.1, len(net.weights))
    return net


def differences(function, x, *inputs, step=1e-3):
    """By each of these inputs in turn, to the fourth order."""
    if not inputs:
        return function(x)
    shift = step * np.eye(x.shape[-1])[inputs[0]]
    near, far = (
        differences(function, x + k * shift, *inputs[1:]) - differences(function, x - k * shift, *inputs[1:])
        for k in (1, 2)
    )
    return (8 * near - far) / (12 * step)


def problem(rows=9, points=41):
    """Weighted data with gaps in its targets and slopes, and two equations that share an unknown."""
    random = np.random.default_rng(0)
    x, y, slopes = random.normal(size=(rows, 3)), random.normal(size=(rows, 2)), random.normal(size=(rows, 2, 3))
    y[1, 0] = slopes[2] = slopes[3, 1, 0] = np.nan
    data = eg.Dataset(x, y, dy_dx=slopes, sample_weight=random.uniform(size=rows), allow_gaps=True)

    def flow(x, u, p):
        return [u[0].d(0) + u[1] * u[0].d(1, 2) - p["a"] * np.sin(x[0]), u.d(2, 2) * p["b"] ** 2]

    equations = [
        eg.Equation(flow, random.normal(size=(points, 3)), 0.5, parameters={"a": 0.3, "b": -1.2}, name="flow"),
        eg.Equation(lambda x, u, p: (u[0] * u[1]).d(1) - p["a"], random.normal(size=(5, 3)), 2),
    ]
    return data, equations


def loss_by_differences(net, data, equations, a, b):
    """That of `problem`, from the network's predictions alone."""

    def mean_square(errors):
        weights = data.sample_weight.reshape(-1, *[1] * (errors.ndim - 1)) * ~np.isnan(errors)
        return np.nansum(weights * errors**2) / weights.sum()

    def d(x, *inputs):
        return differences(net.predict, x, *inputs)

    x, edge = (equation.points for equation in equations)
    first = d(x, 0)[:, 0] + d(x)[:, 1] * d(x, 1, 2)[:, 0] - a * np.sin(x[:, 0])
    return {
        "data": mean_square(d(data.x) - data.y),
        "dy_dx": mean_square(np.dstack([d(data.x, by) for by in range(3)]) - data.dy_dx),
        "flow": np.mean(np.column_stack([first, d(x, 2, 2) * b**2]) ** 2),
        "equation 1": np.mean((differences(lambda x: net.predict(x).prod(axis=1), edge, 1) - a) ** 2),
    }


def snake(z):
    return z + np.sin(z) ** 2


@on_each_device
@pytest.mark.parametrize(
    "activation", swept(["tanh", snake, "sigmoid", "sin", "silu", "gelu", "softplus", "mish", "exp", "gaussian"], 0, 1)
)
def test_derivatives_match_finite_differences(activation, device):
    net, x = network(activation=activation), np.random.default_rng(0).normal(0, 0.5, (37, 3))
    channels = [(0,), (2,), (1, 1), (0, 2), (2, 0)]
    equation = eg.Equation(lambda x, u: [u.d(*channel) for channel in channels], x)
    trainer = eg.Trainer(net, None, equations=equation, device=device, precision="float64")
    expected = np.hstack([differences(net.predict, x, *channel) for channel in channels])
    assert_close(trainer.residuals(0), expected, 1e-6)


def test_the_reference_has_the_loss_and_gradient_of_finite_differences():
    net, (data, equations) = network(), problem()
    trainer, start = eg.Trainer(net, data, equations=equations, device="numpy"), np.append(net.weights, [0.3, -1.2])
    loss, gradient = trainer.evaluate()
    assert trainer.losses == pytest.approx(loss_by_differences(net, data, equations, 0.3, -1.2), rel=1e-7)

    def total(weights):
        other = network()
        other.weights[:] = weights[:-2]
        return np.dot(list(loss_by_differences(other, data, equations, *weights[-2:]).values()), [1, 1, 0.5, 2])

    assert loss == pytest.approx(total(start), rel=1e-7)
    assert_close(gradient, np.array([differences(total, start, i) for i in range(len(start))]), 1e-6)


@pytest.mark.simulated
@on_devices
@pytest.mark.parametrize(
    ("precision", "options", "shape"),
    swept(
        [
            ("float32", {}, {}),
            ("float64", {"loss": "huber", "l2": 0.1}, {"activation": snake, "output": "sigmoid"}),
            ("float64", {"freeze": [0]}, {}),
            ("float64", {}, {"sizes": (3, 2)}),
            ("float32", {"loss": lambda p, y: np.exp(p) - y * p}, {"sizes": (3, 1, 33, 4, 2), "activation": "silu"}),
        ],
        *([0] if SIMULATED else [0, 1]),
    ),
)
def test_the_jets_engine_matches_float64(precision, options, shape, device):
    data, equations = problem(points=70 if SIMULATED else 1001)
    ours, exact = (
        eg.Trainer(network(**shape), data, equations=equations, **options, **place)
        for place in ({"device": device, "precision": precision}, {"device": "numpy"})
    )
    tolerance = 1e-5 if precision == "float32" else 1e-12
    assert ours.engine == "jets"
    assert ours.losses == pytest.approx(exact.losses, rel=tolerance)
    for found, expected in zip(ours.evaluate(), exact.evaluate(), strict=True):
        assert_close(found, expected, tolerance)
    assert_array_equal(ours.evaluate()[1], ours.evaluate()[1])


@pytest.mark.simulated
@on_devices
@pytest.mark.parametrize("chunk_bytes", swept([1 << 23, 1], 1))
def test_levenberg_marquardt_on_jets_takes_the_steps_of_float64(chunk_bytes, device, monkeypatch):
    monkeypatch.setattr(lm_residuals, "_CPU_CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(lm_residuals, "_GPU_CHUNK_BYTES", chunk_bytes)
    data, equations = problem(points=40 if SIMULATED else 300)
    options = {"equations": equations, "method": eg.LevenbergMarquardt(damping=100), "precision": "float64"}
    ours, exact = (eg.Trainer(network((3, 6, 2)), data, device=place, **options) for place in (device, "numpy"))
    first, steps = exact.evaluate()[0], 1 if SIMULATED else 4
    assert ours.iterate(steps) == pytest.approx(exact.iterate(steps), rel=1e-8)
    assert_close(ours.net.weights, exact.net.weights, 1e-8)
    assert dict(ours.parameters) == pytest.approx(dict(exact.parameters), rel=1e-8)
    assert exact.evaluate()[0] < first
    assert type(ours._recovery.optimizer._solver) is not solvers.Solver


@pytest.mark.simulated
@on_devices
def test_with_one_residual_in_a_row_the_deltas_replace_the_sums_on_jets(device):
    equation = eg.Equation(lambda x, u: u.d(0) + u * u.d(1, 2) - x[0], problem()[1][0].points)
    options = {"equations": equation, "method": eg.LevenbergMarquardt(damping=100), "precision": "float64"}
    nets = [network((3, 5, 4, 1)) for _ in range(2)]
    for net, place in zip(nets, (device, "numpy"), strict=True):
        eg.Trainer(net, None, device=place, **options).iterate()
    assert_close(*(net.weights - network((3, 5, 4, 1)).weights for net in nets), 1e-8)


def test_the_references_curvature_and_bend_are_those_of_finite_differences():
    net, (data, equations) = network((3, 4, 2)), problem(points=6)
    trainer = eg.Trainer(net, data, equations=equations, method="lm", device="numpy")
    optimizer, run = trainer._recovery.optimizer, trainer._runs[0]
    weights = run.weights()[0]

    def residuals(weights):
        return optimizer.engine.residuals(run.examples, weights).ravel()

    jacobian = np.column_stack([differences(residuals, weights, i) for i in range(len(weights))])
    assert_close(optimizer._residuals.curvature(weights, 0, 0), jacobian.T @ jacobian, 1e-8)
    step = np.random.default_rng(0).normal(0, 0.1, len(weights))
    second = residuals(weights + step) + residuals(weights - step) - 2 * residuals(weights)
    assert_close(
        optimizer._residuals.bending(weights, step[None] / lm_residuals.PROBE, 0)[0], jacobian.T @ second, 1e-8
    )


@on_devices
@pytest.mark.parametrize(
    "options",
    swept([{"method": "adam", "batch_size": 128}, {"method": "irprop+"}, {"method": "scg"}, {"method": "lm"}], 0, 3),
    ids=str,
)
def test_streamed_points_train_as_in_float64(options, device):
    data, equations = problem(points=3000)
    options = {"equations": equations, "precision": "float64", "seed": 0, **options}
    ours = eg.Trainer(network(), data, device=device, memory_limit=900_000, **options)
    exact = eg.Trainer(network(), data, device="numpy", **options)
    assert ours.iterate(3) == pytest.approx(exact.iterate(3), rel=1e-7)
    assert_close(ours.net.weights, exact.net.weights, 1e-6)


@on_devices
@pytest.mark.sweep
@pytest.mark.parametrize("width", [4, 8, 16])
def test_jets_for_other_processors(width, device, monkeypatch):
    monkeypatch.setattr(jets_tiling, "vector_width", lambda *_: width)
    data, equations = problem()
    ours, exact = (eg.Trainer(network(), data, equations=equations, device=d).evaluate()[1] for d in (device, "numpy"))
    assert_close(ours, exact, 1e-5)
