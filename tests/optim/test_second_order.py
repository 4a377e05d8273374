"""Levenberg-Marquardt and scaled conjugate gradient."""

import numpy as np
import pytest
from cases import TOLERANCES, Case, assert_close, random_cases, regression, swept
from numpy.testing import assert_array_equal
from places import HAS_GPU, SIMULATED, needs_pocl, on_all_devices, on_opencl_devices, on_opencl_engines

import encogpy as eg
from encogpy.optim.lm import curvature, solvers

both_methods = pytest.mark.parametrize("method", ["lm", "scg"])
SHAPES = [
    Case((3, 9, 2), rows=70, weighted=True),
    Case((40, 2, 1), rows=33),
    Case((2, 70, 1), rows=20),
    Case((5, 4), output="softmax", rows=17),
    Case((3, 4, 3, 3), ["softmax", "gelu"], "softmax", "mse", rows=35, weighted=True),
]


def curvature_of(net, data, **options):
    run = eg.Trainer(net, data, method="lm", **options)._runs[0]
    return np.asarray(run.recovery.optimizer._curvature(net.weights, 0, 0))


def check_curvature(case, place, precision="float32"):
    net, data = case.build(precision=precision)
    loss = case.loss if case.loss == "cross_entropy" else "mse"
    expected = curvature_of(net, data, loss=loss, device="numpy")
    assert_close(curvature_of(net, data, loss=loss, precision=precision, **place), expected, TOLERANCES[precision])


def differences(function, net, step=1e-6):
    """The central differences of a function of the network by each weight, in the last axis."""

    def at(change):
        moved = net.copy()
        moved.weights += change
        return function(moved)

    return np.stack([(at(change) - at(-change)) / (2 * step) for change in step * np.eye(net.weights.size)], axis=-1)


@pytest.mark.parametrize("case", SHAPES, ids=str)
def test_reference_curvature_is_that_of_the_finite_difference_jacobian(case):
    net, data = case.build()
    jacobian = differences(lambda moved: moved.predict(data.x), net)
    weights = np.ones(len(data)) if data.sample_weight is None else data.sample_weight / data.sample_weight.mean()
    expected = np.einsum("r,roi,roj->ij", weights, jacobian, jacobian)
    assert_close(curvature_of(net, data, loss="mse", device="numpy"), expected, 1e-7)


@pytest.mark.parametrize(("output", "terms"), [("softmax", 30), ("sigmoid", 90)])
def test_without_hidden_layers_cross_entropys_curvature_is_half_its_hessian(output, terms):
    net, data = Case((4, 3), output=output, loss="cross_entropy", rows=30, weighted=True).build()
    options = {"loss": "cross_entropy", "device": "numpy"}
    hessian = differences(lambda moved: eg.Trainer(moved, data, **options).evaluate()[1], net)
    assert_close(curvature_of(net, data, **options), hessian * terms / 2, 1e-7)


@pytest.mark.simulated
@on_opencl_devices
@pytest.mark.parametrize("case", SHAPES[::4] if SIMULATED else SHAPES, ids=str)
def test_curvature_on_a_device(case, place):
    check_curvature(case, place)


@on_opencl_devices
@pytest.mark.parametrize("precision", swept(["float32", "float64"], 0))
def test_curvature_for_every_activation_and_many_shapes(precision, place):
    for case in random_cases(16, widest=24, most_rows=300, seed=4):
        check_curvature(case, place, precision)


@on_opencl_engines
def test_curvature_in_many_chunks_takes_no_more_memory(place, monkeypatch):
    monkeypatch.setattr(curvature, "_ROWS_PER_PART", 16)

    def held_besides_the_data(rows):
        check_curvature(Case((3, 9, 2), rows=rows, weighted=True), place)
        net, data = regression(rows)
        trainer = eg.Trainer(net, data, method="lm", **place)
        queue = trainer._recovery.optimizer.engine.queue
        before = set(queue._buffers)
        made = curvature.curvature_for(
            trainer._recovery.optimizer.engine, trainer._runs[0].examples, trainer._recovery.optimizer.rows
        )
        made(net.weights, 0, 0)
        return sum(buffer.count for buffer in set(queue._buffers) - before)

    rows = 20_000 if "gpu" in place["device"] else 2000
    assert held_besides_the_data(10 * rows) <= 1.2 * held_besides_the_data(rows)


@on_all_devices
def test_lm_takes_no_gradient_twice_unless_the_rows_change(place, monkeypatch):
    net, data = regression()
    trainer, seen = eg.Trainer(net, data, method="lm", precision="float64", **place), []
    trainer.iterate()
    optimizer = type(trainer._recovery.optimizer)
    take = optimizer._gradient_at
    monkeypatch.setattr(
        optimizer, "_gradient_at", lambda self, w, *rest: seen.append(w.tobytes()) or take(self, w, *rest)
    )
    for _ in range(3):
        trainer.iterate()
    assert len(set(seen)) == len(seen)
    other = eg.Dataset(data.x, -data.y)
    fresh = eg.Trainer(net.copy(), other, method="lm", precision="float64", **place)
    assert trainer.iterate(data=other) == fresh.iterate()


@on_all_devices
def test_a_matrix_begun_ahead_changes_no_step_and_is_used(place, monkeypatch):
    in_one, singly = (eg.Trainer(*regression(), method="lm", precision="float64", **place) for _ in range(2))
    in_one.iterate()
    optimizer, seen = in_one._recovery.optimizer, []
    take = optimizer._curvature
    monkeypatch.setattr(optimizer, "_curvature", lambda *given: seen.append(optimizer._steps_left) or take(*given))
    optimizer._run(3, with_history=False, is_last=True)
    assert seen == [2, 2, 1]
    for _ in range(4):
        singly.iterate()
    assert_array_equal(optimizer.state().weights[0], singly.net.weights)


@needs_pocl
@pytest.mark.parametrize("vector", swept([2, 4, 8], 0))
def test_the_damped_solve_for_other_processors(vector, monkeypatch):
    monkeypatch.setattr(solvers, "vector_width", lambda *_: vector)
    test_the_damped_solve(100, {"device": "cpu", "engine": "general"})


@pytest.mark.simulated
@on_all_devices
@pytest.mark.parametrize("inputs", [1, 7, 70 if SIMULATED else 300, *[1500] * HAS_GPU * (not SIMULATED)])
def test_the_damped_solve(inputs, place):
    trainer = eg.Trainer(eg.FlatNetwork([inputs, 1]), eg.Dataset(np.ones((1, inputs)), [0]), method="lm", **place)
    solver, random = trainer._recovery.optimizer._solver, np.random.default_rng(0)
    root, ridge, right = random.normal(size=(inputs + 1, 3)), *random.uniform(0.1, 1, (2, inputs + 1))
    assert (type(solver) is solvers.Solver) == (place["device"] == "numpy")
    inverse = np.linalg.inv(root @ root.T + np.diag(ridge))
    ridges = ridge + np.arange(solver.at_once)[:, None]
    expected = np.array([np.linalg.solve(root @ root.T + np.diag(diagonal), right) for diagonal in ridges])
    tolerance = 1e-12 if inputs <= 300 else 1.5e-11  # At 1,500 inputs, LU and Cholesky alone differ by 8e-13.
    assert_close(solver.solve(root @ root.T, ridges, right), expected, tolerance)
    rights = right * ridges
    expected = np.array([np.linalg.solve(root @ root.T + np.diag(d), b) for d, b in zip(ridges, rights, strict=True)])
    assert_close(solver.solve_again(root @ root.T, ridges, rights), expected, tolerance)
    assert_close(solver.inverse_diagonal(root @ root.T, ridge), inverse.diagonal(), tolerance)
    assert not np.isfinite(solver.solve(0 * inverse, 0 * ridges, right)).any()


def published_scg(evaluate, w):
    """Møller (1993), section 4, steps 1 to 9."""
    damping, raised, success = 1e-6, 0, True
    error, r = evaluate(w)[0], -evaluate(w)[1]
    p = r
    for k in range(1, 10**6):
        if success:
            sigma = 1e-4 / np.linalg.norm(p)
            delta = p @ (evaluate(w + sigma * p)[1] + r) / sigma
        delta += (damping - raised) * (p @ p)
        if delta <= 0:
            raised = 2 * (damping - delta / (p @ p))
            delta, damping = -delta + damping * (p @ p), raised
        mu, length = p @ r, p @ p
        new_error, gradient = evaluate(w + mu / delta * p)
        comparison = 2 * delta * (error - new_error) / mu**2
        if success := comparison >= 0:
            w, error, raised = w + mu / delta * p, new_error, 0
            p, r = -gradient + (k % len(w) != 0) * (gradient @ gradient + gradient @ r) / mu * p, -gradient
            damping /= 4 if comparison >= 0.75 else 1
        else:
            raised = damping
        if comparison < 0.25:
            damping += delta * (1 - comparison) / length
        yield error, w, success


@on_all_devices
def test_scaled_conjugate_gradient_takes_its_published_steps(place):
    net, data = Case((1, 3, 1), "sin", rows=20).build(seed=5)

    def evaluate(weights):
        moved = net.copy()
        moved.weights = weights
        return eg.Trainer(moved, data, l2=0.01, device="numpy").evaluate()

    steps = published_scg(evaluate, net.weights.copy())
    trainer, successes = eg.Trainer(net, data, method="scg", l2=0.01, precision="float64", **place), []
    for _, (error, weights, success) in zip(range(15), steps, strict=False):
        assert trainer.iterate() == pytest.approx(error, rel=1e-6)
        assert_close(net.weights, weights, 1e-6)
        successes.append(success)
    assert not all(successes)


@on_all_devices
@both_methods
def test_ridge_regression_converges_to_its_closed_form(method, place):
    random = np.random.default_rng(0)
    x, y, weights = random.normal(size=(50, 3)), random.normal(size=(50, 2)), random.uniform(0, 3, 50)
    net = eg.FlatNetwork([3, 2], seed=0)
    trainer = eg.Trainer(net, eg.Dataset(x, y, sample_weight=weights), method=method, l2=0.2, **place)
    result = trainer.fit(2000)
    design = np.column_stack([x, np.ones(50)])
    ridge = np.diag([0.2 * weights.sum()] * 3 + [0])
    expected = np.linalg.solve(design.T * weights @ design + ridge, design.T * weights @ y)
    assert_close(net.weights, expected.T.ravel(), 2e-3)
    assert result.reason == "converged"
    assert np.all(np.diff(result.history["loss"]) <= 0)
    assert trainer.iterate(50) == pytest.approx(result.loss, rel=1e-6)
    assert trainer.iteration == result.iterations + 50

    net.weights *= 2
    assert trainer.fit(2000).loss == pytest.approx(result.loss, rel=1e-5)


@on_all_devices
@both_methods
def test_the_loss_is_that_after_the_update(method, place):
    one, many = (eg.Trainer(*regression(), method=method, l2=0.01, **place) for _ in range(2))
    for _ in range(4):
        loss = one.iterate()
        assert loss == pytest.approx(one.evaluate()[0], rel=1e-6)
    assert many.iterate(4) == loss
    assert_array_equal(many.net.weights, one.net.weights)


@on_all_devices
@both_methods
def test_stopping_rules(method, place):
    assert eg.Trainer(*regression(), method=method, **place).fit(target_loss=0.02).reason == "target_loss"
    (net, data), held_out = regression(rows=15), regression(rows=40, seed=1)[1]
    result = eg.Trainer(net, data, method=method, **place).fit(validation=held_out, patience=3)
    assert result.reason == "patience"
    assert result.validation_loss == pytest.approx(result.history["validation_loss"].min(), rel=1e-6)


@on_all_devices
@pytest.mark.parametrize("bayesian", [False, True])
def test_a_row_weight_equals_repeated_rows(bayesian, place):
    (net, data), repeats = regression(), np.arange(60) % 4
    weighted = eg.Dataset(data.x, data.y, sample_weight=repeats)
    unweighted, repeated = net.copy(), eg.Dataset(data.x.repeat(repeats, axis=0), data.y.repeat(repeats, axis=0))
    for network, rows in ((net, weighted), (unweighted, repeated)):
        eg.Trainer(
            network, rows, method=eg.LevenbergMarquardt(bayesian=bayesian), precision="float64", **place
        ).iterate(5)
    assert_close(net.weights, unweighted.weights, 1e-4 if bayesian else 1e-8)


@on_all_devices
def test_levenberg_marquardt_classifies(place):
    x = np.random.default_rng(0).normal(size=(300, 3))
    net = eg.FlatNetwork([3, 9, 2], output="softmax", seed=0)
    assert eg.Trainer(net, eg.Dataset(x, x[:, 0] * x[:, 1] > 0), method="lm", **place).iterate(30) < 0.01


def fit_noisy_sine(place, frequency, bayesian):
    x, grid = np.linspace(-np.pi, np.pi, 100) * frequency, np.linspace(-1, 1, 1000)
    data = eg.Dataset(x / np.pi / frequency, np.sin(x) + np.random.default_rng(2).normal(0, 0.1, 100))
    net = eg.FlatNetwork([1, 40, 1], seed=2)
    trainer = eg.Trainer(net, data, method=eg.LevenbergMarquardt(bayesian=bayesian), **place)
    result = trainer.fit(200)
    penalty = trainer.l2 / 2 * np.sum(np.delete(net.weights, 40) ** 2)
    assert (penalty > 0) == bayesian
    assert result.loss == pytest.approx(np.mean((net.predict(data.x)[:, 0] - data.y) ** 2) + penalty, rel=1e-4)
    return np.mean((net.predict(grid)[:, 0] - np.sin(np.pi * frequency * grid)) ** 2)


@on_all_devices
def test_bayesian_regularisation_halves_the_error_against_the_true_curve(place):
    assert fit_noisy_sine(place, 1, bayesian=True) < fit_noisy_sine(place, 1, bayesian=False) / 2


@on_all_devices
def test_bayesian_regularisation_does_not_take_a_hard_curve_for_noise(place):
    assert fit_noisy_sine(place, 3, bayesian=True) < 0.005


@on_all_devices
def test_bayesian_penalty_of_a_linear_model_has_the_most_evidence(place):
    random = np.random.default_rng(0)
    x = random.normal(size=(40, 12))
    y = x @ random.normal(0, 0.3, 12) + random.normal(0, 1, 40)
    method = eg.LevenbergMarquardt(bayesian=True)
    trainer = eg.Trainer(eg.FlatNetwork([12, 1], seed=0), eg.Dataset(x, y), method=method, **place)
    assert trainer.fit().reason == "converged"

    def log_evidence(ridge):
        centred, target = x - x.mean(axis=0), y - y.mean()
        covariance = np.eye(40) + centred @ centred.T / ridge
        return -np.linalg.slogdet(covariance)[1] - 39 * np.log(target @ np.linalg.solve(covariance, target))

    assert trainer.l2 * 40 / 2 == pytest.approx(max(np.geomspace(0.1, 1000, 500), key=log_evidence), rel=0.1)


@on_all_devices
@both_methods
def test_overflow_is_divergence(method, place):
    net = eg.FlatNetwork([1, 1], weights=[1, 0])
    huge = 1e200 if place["device"] == "numpy" else 1e30
    with pytest.raises(eg.DivergenceError, match="Scale the inputs"):
        eg.Trainer(net, eg.Dataset([huge], [0]), method=method, **place).iterate()
    assert net.weights.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("sizes", "options", "message"),
    [
        ([100, 50, 1], {}, "at most 5,000 weights.*5,101.*'scg'"),
        ([1] * 60, {}, "50 layers"),
        ([3, 1], {"batch_size": 10}, "needs all rows"),
        ([3, 1], {"batch_size": 10, "method": "scg"}, "needs all rows"),
        ([3, 1], {"loss": "huber"}, "not huber"),
        ([3, 1], {"l1": 0.1}, "not l1"),
        ([3, 1], {"l2": 0.1, "method": eg.LevenbergMarquardt(bayesian=True)}, "sets l2 itself"),
    ],
)
def test_unsuitable_jobs_are_refused_before_a_device_is_sought(sizes, options, message):
    data = eg.Dataset(np.zeros((5, sizes[0])), np.zeros(5))
    with pytest.raises(eg.OptionError, match=message):
        eg.Trainer(eg.FlatNetwork(sizes), data, **{"method": "lm", "device": "gpu:99", **options})


@on_opencl_devices
def test_half_precision_is_raised(place):
    with pytest.warns(eg.EncogWarning, match="too coarse for scg"):
        assert eg.Trainer(*regression(), method="scg", precision="half", **place).precision == "float32"
