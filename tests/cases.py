"""Seeded networks and data, and the comparison with float64."""

from dataclasses import dataclass

import numpy as np
import pytest

import encogpy as eg
from encogpy.nn.activations import activate
from encogpy.nn.formulas import STANDARD
from encogpy.nn.network import topology_of

# Layers of exp overflow when they are stacked at random. test_deviances.py has that function.
ACTIVATIONS = [name for name in STANDARD if name != "exp"]
RULES = ["irprop+", "irprop-", "rprop+", "rprop-", "backprop", "adam", "manhattan", "quickprop"]
METHODS = [*RULES, "scg", "lm"]
TOLERANCES = {"float32": 1e-5, "float64": 1e-12, "half": 3e-3}
_KINK_MARGINS = {"float32": 2e-5, "float64": 1e-12, "half": 4e-3}


@dataclass(frozen=True)
class Case:
    sizes: tuple
    hidden: object = "tanh"
    output: object = "linear"
    loss: object = None
    rows: int = 50
    weighted: bool = False

    def __str__(self):
        return f"{'x'.join(map(str, self.sizes))}-{self.output}-{self.loss}-{self.rows}"

    def build(self, seed=0, precision="float32"):
        random = np.random.default_rng(seed)
        net = eg.FlatNetwork(self.sizes, activation=self.hidden, output=self.output, seed=seed)
        biases = ~topology_of(net).penalised()
        net.weights[biases] = random.normal(0, 0.3, biases.sum())
        x = random.normal(size=(self.rows, self.sizes[0]))
        y = random.random((self.rows, self.sizes[-1]))
        if self.output == "softmax":
            y = y**4 / (y**4).sum(axis=1, keepdims=True)
        elif self.loss != "cross_entropy":
            y = 3 * y - 1.5
        weights = random.uniform(0, 2, self.rows) if self.weighted else None
        smooth = ~near_a_kink(net, x, y, self.loss, _KINK_MARGINS[precision])
        if not smooth.any():
            return self.build(seed + 1, precision)
        if not smooth.all():
            weights = smooth * (1.0 if weights is None else weights)
        return net, eg.Dataset(x, y, sample_weight=weights)


def near_a_kink(net, x, y, loss, margin):
    near = np.zeros(len(x), dtype=bool)
    for layer in topology_of(net).layers:
        matrix = layer.matrix(net.weights)
        sums = x @ matrix[:, :-1].T + matrix[:, -1]
        x = activate(layer.activation, sums)
        if layer.activation.name in ("relu", "leaky_relu"):
            near |= (np.abs(sums) < margin).any(axis=1)
    return near | (np.abs(x - y) < margin).any(axis=1) if loss == "l1" else near


def random_cases(count, widest, most_rows, seed):
    """Shapes of 1 to 6 layers. Activations and losses take turns, so that a few cases cover them all."""
    random = np.random.default_rng(seed)
    endings = [(name, ["mse", "l1", "huber"][index % 3]) for index, name in enumerate(ACTIVATIONS)]
    endings = [("softmax", "cross_entropy"), ("sigmoid", "cross_entropy"), *endings]
    # Tiles have 1, 2 or 3 times a power of two rows.
    row_counts = [1, *(tile + side for tile in (16, 24, 32, 48, 64, 96, 128, 256, 768) for side in (-1, 1))]
    row_counts = [rows for rows in row_counts if rows <= most_rows]
    turn = 0
    for index in range(count):
        depth = index % 6 + 1
        output, loss = endings[index % len(endings)]
        hidden = [ACTIVATIONS[(turn + layer) % len(ACTIVATIONS)] for layer in range(depth - 1)]
        turn += depth - 1
        sizes = np.exp(random.uniform(0, np.log(widest + 1), depth + 1)).astype(int)
        if index % 7 == 3:
            sizes[random.integers(depth + 1)] = widest
        # A softmax of one value is constant, which leaves no gradient to compare.
        sizes[1:] = np.maximum(sizes[1:], [1 + (name == "softmax") for name in [*hidden, output]])
        rows = row_counts[index * 5 % len(row_counts)] if len(row_counts) % 5 else row_counts[index % len(row_counts)]
        yield Case(tuple(sizes.tolist()), hidden, output, loss, rows, weighted=index % 2 == 1)


def swept(cases, *usual):
    """Parameters of which `make test` runs those at the `usual` places, and `make test-all` the rest too."""
    rows = (case if isinstance(case, tuple) else (case,) for case in cases)
    return [pytest.param(*row, marks=() if index in usual else pytest.mark.sweep) for index, row in enumerate(rows)]


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected entry. A NaN fails."""
    assert np.shape(actual) == np.shape(expected)
    largest = np.max(np.abs(expected))
    assert largest > 0
    assert np.max(np.abs(actual - expected)) <= tolerance * largest


def outputs_of(trainer, x):
    """On the trainer's own engine, which saves building another."""
    return trainer._recovery.optimizer.engine.outputs(x, trainer.net.weights[None])[0]


def assert_matches_float64(net, data, place, *, loss=None, precision="float32", slices=((0, None),), **options):
    trainer = eg.Trainer(net, data, loss=loss, precision=precision, **place, **options)
    reference = eg.Trainer(net, data, loss=loss, device="numpy", **options)
    for start, size in slices:
        for actual, expected in zip(trainer.evaluate(start, size), reference.evaluate(start, size), strict=True):
            assert_close(actual, expected, TOLERANCES[trainer.precision])
    return trainer


def rows_cancel(net, data, loss, slices):
    """Whether rounding the weights to halves, even with exact arithmetic, takes a third of half's tolerance.

    That happens where the rows' gradients nearly cancel by chance, and then no half-precision code can pass.
    """
    rounded = net.copy()
    rounded.weights = net.weights.astype(np.float16)
    exact, moved = (eg.Trainer(network, data, loss=loss, device="numpy") for network in (net, rounded))
    pairs = ((exact.evaluate(*rows)[1], moved.evaluate(*rows)[1]) for rows in slices)
    return any(np.abs(a - b).max() > TOLERANCES["half"] / 3 * np.abs(a).max() for a, b in pairs)


def check_case(case, place, precision="float32"):
    """Compare the loss and gradient, whole and over a slice, and the outputs."""
    if "epoch" in place.get("engine", "") and "softmax" in case.hidden:
        with pytest.raises(eg.OptionError, match="does not support a hidden softmax layer"):
            eg.Trainer(*case.build(), **place)
        return None
    slices = [(0, None), *([(3, case.rows - 5)] if case.rows > 10 else [])]
    builds = (case.build(seed, precision) for seed in range(20))
    net, data = next(built for built in builds if precision != "half" or not rows_cancel(*built, case.loss, slices))
    trainer = assert_matches_float64(net, data, place, loss=case.loss, precision=precision, slices=slices)
    assert trainer.precision == precision
    assert_close(outputs_of(trainer, data.x), net.predict(data.x), TOLERANCES[precision])
    return trainer


def regression(rows=60, seed=0):
    """The small problem of most tests. Sharing a shape spares the compiler."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, 3))
    y = np.column_stack([np.sin(x[:, 0]) * x[:, 1], np.tanh(x[:, 2])]) + random.normal(0, 0.1, (rows, 2))
    return eg.FlatNetwork([3, 9, 2], seed=seed), eg.Dataset(x, y)


# For tests whose fresh rows may stray beyond the training rows.
straying = pytest.mark.filterwarnings("ignore:.* outside the training range")
