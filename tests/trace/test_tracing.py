"""Traced functions against NumPy and finite differences, and what cannot be traced."""

import math

import numpy as np
import pytest
from expressions import ACROSS_A_ROW, KINKED, SMOOTH, differences, random_activation, random_loss, special
from numpy.testing import assert_allclose, assert_array_equal

import encogpy as eg
from encogpy.nn.activations import activate, as_activation, needs_sum, pull_back
from encogpy.nn.losses.traced import trace_loss

LINEAR = eg.Activation("linear")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy computes the branch that `where` drops.


def slopes_of(activation, z):
    return pull_back(activation, z, activate(activation, z), np.ones_like(z))


def check_activation(function, z):
    activation = as_activation(function)
    assert_allclose(activate(activation, z), function(z), rtol=1e-12, atol=1e-14)
    assert_allclose(slopes_of(activation, z), (function(z + 1e-6) - function(z - 1e-6)) / 2e-6, rtol=1e-6, atol=1e-8)


def check_loss(function, outputs, targets, random):
    p, y = random.normal(size=(3, outputs)), random.normal(size=(3, targets))
    loss = trace_loss(function, outputs, targets, LINEAR)
    values, derivatives = (part / loss.terms_per_row(outputs) for part in loss.measure(p, y))
    for row in range(3):
        assert values[row].sum() == pytest.approx(np.mean(function(p[row].copy(), y[row])), rel=1e-11, abs=1e-13)
        expected = differences(lambda values, row=row: np.mean(function(values, y[row])), p[row])
        assert_allclose(derivatives[row], expected, rtol=1e-5, atol=1e-7)
    return loss


def test_each_elementwise_function_and_random_ones():
    random = np.random.default_rng(0)
    rounding = [np.floor, np.ceil, np.rint, np.trunc, np.sinc, lambda z: z % 1.5 + z // 2 + np.fmod(z, 2) + z.round(1)]
    others = [lambda z: np.heaviside(z, 0.5) + np.copysign(2, z) + np.fmax(z, 0.3), lambda z: np.cbrt(z + 9)]
    others += [lambda z: np.select([z < -1, z < 1], [-z, z * z], z), lambda z: np.polyval([0.1, -2, 3], z)]
    for function in [*SMOOTH, *KINKED, *rounding, *others, *(random_activation(random) for _ in range(60))]:
        check_activation(function, random.normal(0, 2, (4, 5)))


@pytest.mark.parametrize("of_rows", [False, True])
def test_random_losses(of_rows):
    random = np.random.default_rng(1)
    for _ in range(40):
        outputs = random.integers(1 + of_rows, 7)
        loss = check_loss(random_loss(random, of_rows), outputs, random.integers(1, 9) if of_rows else outputs, random)
        assert loss.needs_row == of_rows


def written_in_place(p, y):
    error = p - y
    error[0] *= 3
    error[error < 0] = 0.1
    error += np.zeros_like(p)
    parts = np.ones_like(p)
    parts[1:3] = error[:2] ** 2
    return error * parts


def mixture_density(p, y):
    logits, means, logarithms = np.split(p, 3)
    terms = logits - np.logaddexp(*logits) - logarithms - 0.5 * ((y[0] - means) / np.exp(logarithms)) ** 2
    return -(terms.max() + np.log(np.exp(terms - terms.max()).sum()))


def negative_binomial(p, y):
    mean, size, count = np.exp(p[0]), np.exp(p[1]), np.abs(y[0])
    ways = special.gammaln(count + size) - special.gammaln(size)
    return -(ways + size * np.log(size / (size + mean)) + special.xlogy(count, mean / (size + mean)))


@pytest.mark.parametrize(
    "function",
    [
        *(lambda p, y, across=across: across(p) * y for across in ACROSS_A_ROW),
        written_in_place,
        mixture_density,
        negative_binomial,
        lambda p, y: special.gammaln(p - 5) * y[0],
        lambda p, y: 1 - p.dot(y) / np.linalg.norm(p) / np.linalg.norm(y),
        lambda p, y: np.linalg.norm((p - y).reshape(2, 3), axis=1) + np.linalg.norm(p, 1) + np.linalg.norm(p, np.inf),
        lambda p, y: [np.prod(p), np.std(p, ddof=1), np.average(p, weights=y**2), np.trace(p[:4].reshape(2, 2).T)],
        lambda p, y: np.where(np.any(y > 1) & np.all(y > -2), p[[0, 0, 5]], sum(p)),
        lambda p, y: np.log(np.exp(p) * np.array([1, -1, 1, -1, 1, -1]))[::2] * ((y[0] > 0) + (y[1] > 0)),
        lambda p, y: np.add.reduce(np.hstack([p, 2.0, y[:2] * p[3]]).reshape(3, 3)) ** 2,
    ],
)
def test_losses_of_whole_rows(function):
    check_loss(function, 6, 6, np.random.default_rng(2))


@pytest.mark.parametrize(
    ("function", "needs_row"),
    [
        (lambda p, y: (p - y) ** 2, False),
        (lambda p, y: np.mean((p - y) ** 2), False),
        (lambda p, y: 1 - np.sum(p * y) / 2 + 0.1 * np.abs(p).mean(), False),
        (lambda p, y: np.sqrt(np.mean((p - y) ** 2)), True),
        (lambda p, y: [1, 2, 3] * (p - y) ** 2, True),
    ],
)
def test_a_mean_of_equal_terms_runs_as_the_squared_error_does(function, needs_row):
    assert check_loss(function, 3, 3, np.random.default_rng(3)).needs_row == needs_row


def test_tracing_costs_the_same_for_any_width():
    narrow, wide = (trace_loss(lambda p, y: np.mean(np.exp(p) - y * p), width, width, LINEAR) for width in (2, 10**5))
    assert narrow == wide


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("tanh", np.tanh),
        ("relu", lambda z: np.maximum(0, z)),
        ("sigmoid", lambda z: 1 / (1 + np.exp(-z))),
        ("softplus", lambda z: np.log(np.exp(z) + 1)),
        ("exp", np.exp),
    ],
)
def test_a_known_function_keeps_no_sums_and_starts_from_the_same_weights(name, function):
    assert not needs_sum(as_activation(function))
    z = np.array([[-800.0, -3, 0, 0.5, 700]])
    assert_allclose(slopes_of(as_activation(function), z), slopes_of(eg.Activation(name), z), rtol=1e-13)
    assert_array_equal(*(eg.FlatNetwork([3, 4, 1], activation=given, seed=0).weights for given in (name, function)))


def test_a_dropped_branch_does_not_spoil_the_derivative():
    z = np.array([[-4.0, 0, 4, 1000]])
    assert_array_equal(slopes_of(as_activation(lambda z: np.where(z > 0, np.sqrt(z), 0)), z)[0, :3], [0, 0, 0.25])
    assert slopes_of(as_activation(lambda z: np.where(z > 0, z, np.exp(z) - 1)), z)[0, 3] == 1
    assert_array_equal(slopes_of(as_activation(lambda z: np.sqrt(np.maximum(z - 1, 0))), z)[0, :2], 0)


def test_the_stable_cross_entropy_has_its_true_derivative_at_0():
    loss = trace_loss(lambda p, y: np.maximum(p, 0) - p * y + np.log1p(np.exp(-np.abs(p))), 1, 1, LINEAR)
    assert loss.measure(np.zeros((1, 1)), np.ones((1, 1)))[1] == -0.5


def through_a_view(p, y):
    first = p[:1]
    first += 1
    return p - y


def into_a_plain_array(p, y):
    errors = np.zeros(2)
    errors[0] = p[0] - y[0]
    return errors


def doubling(p, y):
    for _ in range(1100):
        p = np.sin(p) + y
    return p


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p, y: p if p[0] > 0 else y, r"Python's `if`.*np\.where.*`\(lambda p, y: p if p\[0\] > 0 else y"),
        (lambda p, y: max(p[0], 0), "np.maximum"),
        (lambda p, y: math.exp(p[0]), "the math module"),
        (into_a_plain_array, "np.zeros_like"),
        (lambda p, y: np.asarray(p) - y, "np.asarray.*np.stack"),
        (lambda p, y: np.sort(p) - y, "uses np.sort, which"),
        (lambda p, y: np.fft.fft(p), "uses np.fft"),
        (lambda p, y: special.j0(p), "uses j0"),
        (lambda p, y: p.argmax(), "the method argmax"),
        (lambda p, y: np.add.accumulate(p), "add.accumulate"),
        (lambda p, y: p[p > 0], "indexes by a value.*np.where"),
        (lambda p, y: p[2:], "empty slice"),
        (lambda p, y: p * 1j, "real numbers"),
        (lambda p, y: None, "returns nothing"),
        (lambda p, y: y, "does not use its first argument"),
        (lambda p, y: p[:, 0], r"gets as \(2,\) and \(2,\): IndexError"),
        (lambda p: p, "TypeError"),
        (lambda p, y: p + np.random.default_rng().normal(), "no random numbers"),
        (through_a_view, "must not write into a slice"),
        (doubling, "operations, and the limit is 2,000"),
        (lambda p, y: np.tile(p, 3000)[:, None] * np.ones(3000), "18,000,000 values for each row"),
    ],
)
def test_a_loss_that_cannot_be_traced_is_refused_by_name(function, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.Trainer(eg.FlatNetwork([1, 2]), eg.Dataset([[0]], [[0, 0]]), loss=function, device="numpy")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda z: z if z > 0 else 0, "Python's `if`"),
        (lambda z: z / np.sum(z), "each neuron alike"),
        (lambda z: z / len(z), "each neuron alike"),
        (np.mean, "each neuron alike"),
        (np.log, "at 0, and this one has -inf"),
        (lambda z: np.sin(z) / z, "np.where"),
    ],
)
def test_an_activation_that_cannot_be_traced_is_refused_by_name(function, message):
    with pytest.raises(eg.OptionError, match=message):
        eg.FlatNetwork([1, 2, 1], activation=function)
