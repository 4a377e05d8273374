"""Ridge regression on terms. Every step costs as much as the rows have terms, whatever the vocabulary."""

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.tables.text.terms import Sparse

# From the strongest down, since a strong penalty is solved soonest.
_PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1)
_MOST_STEPS, _TOLERANCE = 40, 3e-3
_TINY = 1e-300


def ridge(matrix: Sparse, targets: Floats, weights: Floats, penalty: float, start: Floats | None = None) -> Floats:
    """Terms by targets, and a last row of intercepts, by conjugate gradients. Rows of weight 0 leave no trace."""
    shares = weights / max(weights.sum(), _TINY)
    mean, center = matrix.T @ shares, shares @ targets

    def times_normal(vectors: Floats) -> Floats:
        return np.asarray(matrix.T @ (weights[:, None] * (matrix @ vectors - mean @ vectors)) + penalty * vectors)

    right = matrix.T @ (weights[:, None] * (targets - center))
    solution = np.zeros(right.shape) if start is None else start[:-1].copy()
    direction = rest = right - times_normal(solution)
    for _ in range(_MOST_STEPS):
        if np.all((squares := np.sum(rest**2, axis=0)) <= _TOLERANCE**2 * np.sum(right**2, axis=0)):
            break
        product = times_normal(direction)
        length = squares / (np.sum(direction * product, axis=0) + _TINY)
        solution, rest = solution + length * direction, rest - length * product
        direction = rest + np.sum(rest**2, axis=0) / (squares + _TINY) * direction
    return np.vstack([solution, center - mean @ solution])


def best_penalty(matrix: Sparse, targets: Floats, weights: Floats) -> float:
    """The one by which four rows in five best predict the fifth."""
    is_held_out = np.random.default_rng(0).permutation(len(weights)) % 5 == 0
    solution, errors = None, list[float]()
    for penalty in _PENALTIES:
        solution = ridge(matrix, targets, weights * ~is_held_out, penalty, solution)
        errors.append(float(np.sum((weights * is_held_out) @ (matrix @ solution[:-1] + solution[-1] - targets) ** 2)))
        if errors[-1] > min(errors):
            break
    return _PENALTIES[int(np.argmin(errors))]
