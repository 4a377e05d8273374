"""Whether the arithmetic that gave a clustering was fine enough for it."""

from dataclasses import dataclass

import numpy as np

from encogpy.cluster.lloyd import Clustering
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats, row_blocks

# Squared lengths may be this many times the squared distances that matter before a product's rounding moves labels.
_PRODUCT_RANGE = {"half": 1e3, "float32": 1e4, "float64": 1e12}
# And this many times before float32 cannot even hold the points finely enough.
_FLOAT32_RANGE = 1e9


def _is_crowded(centres: Floats, most: float) -> bool:
    """Whether some centre's squared length is over `most` times its squared distance from another."""
    norms = np.square(centres).sum(axis=1)
    for rows in row_blocks(0, len(centres), len(centres)):
        squares = norms[rows, None] + norms - 2 * centres[rows] @ centres.T
        np.fill_diagonal(squares[:, rows], np.inf)
        if np.any(norms[rows] > most * squares.min(axis=1)):
            return True
    return False


@dataclass(frozen=True)
class Outcome:
    """`scatter` is the weighted sum of the points' squared lengths."""

    best: Clustering
    device: Device
    kernel: str
    precision: str
    scatter: float

    def _is_too_tight(self, most: float) -> bool:
        """Whether squared lengths are over `most` times the squared distances that decide the labels."""
        return self.scatter > most * self.best.inertia or _is_crowded(self.best.centres, most)

    def finer(self) -> tuple[str, str] | None:
        """The kernel and the precision to start again with, if these were too coarse."""
        if self.kernel != "direct":
            if not self._is_too_tight(_PRODUCT_RANGE[self.precision]):
                return None
            return ("auto", "float32") if self.precision == "half" else ("direct", self.precision)
        return ("direct", "float64") if self.precision == "float32" and self._is_too_tight(_FLOAT32_RANGE) else None
