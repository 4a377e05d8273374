"""Where the targets jump along a column. A ramp between quantiles would blur such a threshold."""

import numpy as np

from encogpy.support.arrays import Floats

# A cut must explain this many rows' variance. On noise, the best cut of a column explains about ten.
_LEAST_GAIN = 40
_DEPTH = 2
_LEAST_ROWS = 5


def threshold_edges(values: Floats, targets: Floats) -> Floats:
    """The two values on either side of each cut of a small regression tree on this column. NaN is left out."""
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    return np.array(_cuts(values[order], targets[order], _DEPTH))


def _cuts(values: Floats, targets: Floats, depth: int) -> list[float]:
    rows = len(values)
    if not depth or rows < 2 * _LEAST_ROWS:
        return []
    # Standardised, so that a rare class counts as much as a common one.
    deviations = targets.std(axis=0)
    sums = np.cumsum((targets - targets.mean(axis=0)) / np.where(deviations > 1e-9, deviations, np.inf), axis=0)[:-1]
    below = np.arange(1, rows)
    is_allowed = (np.diff(values) > 0) & (np.minimum(below, rows - below) >= _LEAST_ROWS)
    gains = np.square(sums).max(axis=1) * rows / (below * (rows - below)) * is_allowed
    if gains[cut := int(gains.argmax())] < _LEAST_GAIN:
        return []
    sides = (_cuts(values[side], targets[side], depth - 1) for side in (slice(cut + 1), slice(cut + 1, None)))
    return [*next(sides), *values[cut : cut + 2], *next(sides)]
