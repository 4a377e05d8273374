"""Prediction intervals from held-out residuals, by the split conformal method."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.arrays import Floats

# With this many residuals, a 90% interval's coverage is known to a fifth of a point.
_MOST_RESIDUALS = 20_000


def digest_of(weights: Floats) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(weights, "<f8").data).digest()


@dataclass(frozen=True, eq=False)
class Calibration:
    """Targets less predictions, as rows by targets, with their row weights. They hold for the weights of `digest`."""

    residuals: Floats
    row_weights: Floats
    digest: bytes

    @classmethod
    def of(cls, residuals: Floats, row_weights: Floats | None, weights: Floats) -> "Calibration":
        row_weights = np.ones(len(residuals)) if row_weights is None else np.asarray(row_weights, np.float64)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(row_weights))[:_MOST_RESIDUALS]
        return cls(residuals[rows], row_weights[rows] / row_weights[rows].max(), digest_of(weights))

    def half_widths(self, level: float) -> Floats:
        """For each target, the size that a new residual stays within with this probability."""
        weights = self.row_weights
        # The new row counts as one more residual, which could be the largest. Unequal weights make the rows fewer.
        rows = weights.sum() ** 2 / (weights @ weights)
        share = level * (rows + 1) / rows - 1e-9
        if share > 1:
            raise OptionError(
                f"An interval of {level:g} needs {math.ceil(level / (1 - level) - 1e-6):,} held-out rows, and this "
                f"model has {rows:,.0f}. Its highest level is {math.floor(1e5 * rows / (rows + 1)) / 1e5:g}."
            )
        widths = []
        for sizes in np.abs(self.residuals.T):
            order = np.argsort(sizes)
            covered = np.cumsum(weights[order])
            widths.append(sizes[order[np.searchsorted(covered, share * covered[-1])]])
        return np.array(widths)
