"""Prediction intervals from held-out residuals, by the split conformal method."""

import hashlib
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.spread import Spread
from encogpy.support.arrays import Floats

# With this many residuals, a 90% interval's coverage is known to a fifth of a point.
MOST_RESIDUALS = 20_000


def digest_of(weights: Floats) -> bytes:
    """A hash of a model's weights, by which what was measured on them is known to be current."""
    return hashlib.sha256(np.ascontiguousarray(weights, "<f8").data).digest()


@dataclass(frozen=True, eq=False)
class Calibration:
    """Targets less predictions, as rows by targets, with their row weights. They hold for the weights of `digest`.

    They are between logarithms where the model learns those, NaN where the target was missing, and divided by the
    row's deviation if there is a `spread`.
    """

    residuals: Floats
    row_weights: Floats
    digest: bytes
    spread: Spread | None = None

    @classmethod
    def of(
        cls, residuals: Floats, row_weights: Floats | None, weights: Floats, spread: Spread | None = None
    ) -> "Calibration":
        """Keep a sample of the residuals that were measured with these network `weights`."""
        row_weights = np.ones(len(residuals)) if row_weights is None else np.asarray(row_weights, np.float64)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(row_weights))[:MOST_RESIDUALS]
        return cls(residuals[rows], row_weights[rows] / row_weights[rows].max(), digest_of(weights), spread)

    def half_widths(self, level: float) -> Floats:
        """For each target, the size that a new residual stays within with this probability."""
        return np.array([conformal_quantile(sizes, weights, level) for sizes, weights in self._sorted_sizes])

    @cached_property
    def _sorted_sizes(self) -> list[tuple[Floats, Floats]]:
        """For each target, the sizes of its residuals in order and their weights. Sorting outlasts a prediction."""
        sizes = np.abs(self.residuals.T)
        orders = (np.argsort(of_target)[: np.count_nonzero(~np.isnan(of_target))] for of_target in sizes)
        return [(of_target[order], self.row_weights[order]) for of_target, order in zip(sizes, orders, strict=True)]


def conformal_quantile(sizes: Floats, weights: Floats, level: float) -> float:
    """The size that a new residual stays within with the probability `level`, given these sizes and row weights."""
    # The new row counts as one more residual, which could be the largest. Unequal weights make the rows fewer.
    rows = weights.sum() ** 2 / (weights @ weights) if len(weights) else 0
    if level * (rows + 1) - 1e-9 * rows > rows:
        raise OptionError(
            f"An interval of {level:g} needs {math.ceil(level / (1 - level) - 1e-6):,} held-out rows, and this "
            f"model has {rows:,.0f}. Its highest level is {math.floor(1e5 * rows / (rows + 1)) / 1e5:g}."
        )
    order = np.argsort(sizes, kind="stable")  # It only looks through sizes that are in order already.
    covered = np.cumsum(weights[order])
    return float(sizes[order[np.searchsorted(covered, (level * (rows + 1) / rows - 1e-9) * covered[-1])]])
