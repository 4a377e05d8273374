"""Seeded random functions in plain NumPy, as users might write them. Their values stay moderate for any argument."""

import numpy as np

# The suite sets SCIPY_ARRAY_API for scikit-learn's checks, under which SciPy wraps these ufuncs in other code.
from scipy.special import _ufuncs as special

SMOOTH = [
    np.sin,
    np.cos,
    np.tanh,
    np.arctan,
    np.arcsinh,
    np.negative,
    special.expit,
    special.erf,
    special.erfc,
    special.ndtr,
    special.log_expit,
    lambda a: np.exp(-a * a),
    lambda a: np.expm1(np.sin(a)),
    lambda a: np.log(1 + a**2),
    lambda a: np.log1p(np.exp(a)),
    lambda a: 1 / (1 + np.exp(-a)),
    lambda a: np.sqrt(np.square(a) + 0.5),
    lambda a: np.tan(np.cos(a)),
    lambda a: np.arcsin(0.8 * np.sin(a)) + np.arccos(0.7 * np.cos(a)),
    lambda a: np.sinh(np.sin(a)) - np.cosh(np.cos(a)),
    lambda a: np.arccosh(2 + np.sin(a)) * np.arctanh(0.6 * np.cos(a)),
    lambda a: np.sin(a) ** 3 - (2 + np.cos(a)) ** -2,
    lambda a: (1.5 + np.sin(a)) ** 1.7,
    lambda a: np.log2(2 + np.sin(a)) + np.log10(3 + np.cos(a)) - np.exp2(np.sin(a)),
    lambda a: special.gammaln(1.5 + np.sin(a)),
]
KINKED = [
    np.abs,
    lambda a: np.maximum(a, 0.1),
    lambda a: np.minimum(-0.2, a),
    lambda a: np.clip(a, -0.7, 0.9),
    lambda a: np.where(a > 0.3, np.log(a + 0.7), np.sin(a - 0.3)),
    lambda a: np.where((a < -0.5) | ~(a <= 0.5), np.abs(a) - 0.25, a * a),
    lambda a: (a - 0.2) * (a >= 0.2) + np.sign(a + 0.1) * (a + 0.1),
]
OF_TWO = [
    np.add,
    np.subtract,
    np.logaddexp,
    lambda a, b: a * np.sin(b),
    lambda a, b: a / (1.5 + np.cos(b)),
    lambda a, b: np.hypot(a, 2 + np.sin(b)),
    lambda a, b: np.arctan2(a, 2 + np.sin(b)),
    lambda a, b: (1.5 + np.sin(a)) ** np.cos(b),
    lambda a, b: np.maximum(a, b + 0.1),
]
# Each keeps the width of a row.
ACROSS_A_ROW = [
    lambda a: a - a.mean(),
    lambda a: a / np.sqrt(np.sum(a * a) + 1),
    lambda a: np.exp(a - np.max(a)) / np.exp(a - a.max()).sum(),
    lambda a: a[::-1] + a[0] * 0.5,
    lambda a: np.roll(a, 1) - a.min(),
    lambda a: np.cumsum(a) / len(a),
    lambda a: np.concatenate([a[-1:], np.diff(a)]) if len(a) > 1 else a,
    lambda a: np.stack([np.sin(value) * place for place, value in enumerate(a, start=1)]) / len(a),
    lambda a: np.cos(np.arange(a.size**2)).reshape(len(a), -1) @ a / len(a),
    lambda a: a * np.linspace(0.5, 1, len(a)) + np.var(a) / (1 + np.linalg.norm(a)),
    lambda a: np.sin(a[:, None] - a).mean(axis=0) + np.outer(np.tanh(a), a).max(axis=1) / 2,
]


def random_function(random, arguments, of_one, depth):
    """A tree of this depth, whose leaves are the arguments."""
    if not depth:
        place, factor = random.integers(arguments), random.uniform(0.5, 1.5)
        return lambda *values: factor * values[place]
    first = random_function(random, arguments, of_one, depth - 1)
    if random.random() < 0.6:
        outer = of_one[random.integers(len(of_one))]
        return lambda *values: outer(first(*values))
    second, join = random_function(random, arguments, of_one, depth - 1), OF_TWO[random.integers(len(OF_TWO))]
    return lambda *values: join(first(*values), second(*values))


def random_activation(random, of_one=(*SMOOTH, *KINKED)):
    inner = random_function(random, 1, of_one, depth=2)
    return lambda z: 0.5 * z + 0.5 * np.tanh(inner(z))


def random_loss(random, of_rows, of_one=(*SMOOTH, *KINKED)):
    """With `of_rows`, the targets may have any number of columns."""
    inner = random_function(random, 2, [*of_one, *ACROSS_A_ROW * (3 * of_rows)], depth=3)

    def loss(p, y):
        alike = y[np.arange(len(p)) % len(y)] + y[-1] if of_rows else y
        return (p - alike) ** 2 + inner(p, alike) * np.cos(p)

    return loss


def differences(function, values, step=1e-6):
    """The central differences of a function that returns one number, by each of the values."""
    moves = step * np.eye(np.size(values)).reshape(-1, *np.shape(values))
    return np.reshape(
        [(function(values + move) - function(values - move)) / (2 * step) for move in moves], values.shape
    )
