"""The held-out residuals that intervals and quantiles rest on, and their own quantiles."""

import hashlib
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from encogpy.errors import OptionError
from encogpy.nn.novelty import Drift, Unknowns
from encogpy.nn.shape import Shape
from encogpy.nn.spread import Spread
from encogpy.support.arrays import Floats

# With this many residuals, a 90% interval's coverage is known to a fifth of a point.
MOST_RESIDUALS = 20_000


def digest_of(weights: Floats) -> bytes:
    """A hash of a model's weights, by which what was measured on them is known to be current."""
    return hashlib.sha256(np.ascontiguousarray(weights, "<f8").data).digest()


class Sample:
    """Weighted values in order, whose quantiles are those of a new value. NaN is left out."""

    def __init__(self, values: Floats, weights: Floats) -> None:
        order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
        self.values, weights = values[order], weights[order]
        # Unequal weights make the rows fewer.
        self.rows = float(weights.sum() ** 2 / (weights @ weights)) if len(weights) else 0.0
        self._covered = np.cumsum(weights)
        # Of n values with equal weights, the k-th stands at k / (n + 1).
        middles = (self._covered - weights / 2) / weights.sum()
        self._levels = (middles * self.rows + 0.5) / (self.rows + 1)

    def require_level(self, level: float, what: str) -> None:
        """Refuse a level that so few rows cannot show. `what` names the thing that has it."""
        # The new row counts as one more, which could be the largest.
        if level * (self.rows + 1) - 1e-9 * self.rows > self.rows:
            raise OptionError(
                f"{what} needs {math.ceil(level / (1 - level) - 1e-6):,} held-out rows, and this model has "
                f"{self.rows:,.0f}. Its highest level is {math.floor(1e5 * self.rows / (self.rows + 1)) / 1e5:g}."
            )

    def bound(self, level: float) -> float:
        """The value that a new one stays within with at least this probability, by the split conformal method."""
        self.require_level(level, f"An interval of {level:g}")
        share = level * (self.rows + 1) / self.rows - 1e-9
        return float(self.values[np.searchsorted(self._covered, share * self._covered[-1])])

    def quantiles(self, levels: Floats) -> Floats:
        """Those at any levels. They are infinite at 0 and 1, and beyond."""
        found = np.interp(levels, self._levels, self.values) if len(self.values) else np.zeros(levels.shape)
        return np.where(levels <= 0, -np.inf, np.where(levels >= 1, np.inf, found))

    def levels_of(self, values: Floats) -> Floats:
        """The inverse of `quantiles`."""
        return np.interp(values, self.values, self._levels) if len(self.values) else np.full(values.shape, 0.5)


@dataclass(frozen=True, eq=False)
class Calibration:
    """What held-out rows have shown of a model. It holds for the weights of `digest`.

    Parameters
    ----------
    residuals : ndarray
        Rows by targets, and NaN where a target was missing or at its atom. With a `shape` they are from its centres,
        on its working scale. Without one they are from the predictions, in the targets' units or between their
        logarithms. Each is divided by its row's deviation.
    row_weights : ndarray
        The largest is 1.
    digest : bytes
        Of the model's weights.
    spread : Spread, optional
        Gives each row's deviation, which is otherwise 1.
    shape : Shape, optional
        `fit` gives one.
    atom_chances : ndarray, optional
        If a target has an atom: its chance in each of those rows, and NaN where the target was missing.
    unknowns, drift : optional
        For rows unlike those of the training.
    """

    residuals: Floats
    row_weights: Floats
    digest: bytes
    spread: Spread | None = None
    shape: Shape | None = None
    atom_chances: Floats | None = None
    unknowns: Unknowns | None = None
    drift: Drift | None = None

    def with_rows(self, residuals: Floats, row_weights: Floats | None, atom_chances: Floats) -> "Calibration":
        """Return the same, resting on a sample of these rows."""
        row_weights = np.ones(len(residuals)) if row_weights is None else np.asarray(row_weights, np.float64)
        rows = np.random.default_rng(0).permutation(np.flatnonzero(row_weights))[:MOST_RESIDUALS]
        has_atoms = self.shape is not None and not np.isnan(self.shape.atoms).all()
        return replace(
            self,
            residuals=residuals[rows],
            row_weights=row_weights[rows] / row_weights[rows].max(),
            atom_chances=atom_chances[rows] if has_atoms else None,
        )

    @cached_property
    def noise(self) -> list[Sample]:
        """Each target's residuals."""
        return [Sample(residuals, self.row_weights) for residuals in self.residuals.T]

    @cached_property
    def sizes(self) -> list[Sample]:
        """For each target, how far out its rows lay.

        That is the size of the residual. For a target with an atom, it is the least level whose `tails` hold the row.
        """
        sizes = np.abs(self.residuals)
        if self.shape is not None and self.atom_chances is not None:
            for target in np.flatnonzero(~np.isnan(self.shape.atoms)).tolist():
                sizes[:, target] = self._least_levels(target, self.atom_chances[:, target], self.shape)
        return [Sample(values, self.row_weights) for values in sizes.T]

    def _least_levels(self, target: int, chances: Floats, shape: Shape) -> Floats:
        residuals = self.residuals[:, target]
        rank = (1 - chances) * self.noise[target].levels_of(residuals)
        if shape.atoms[target] != shape.floors[target]:
            return np.where(np.isnan(residuals), 0 * chances, np.abs(2 * (rank + chances * (residuals > 0)) - 1))
        level = chances + rank
        upper, lower = np.minimum(level, 2 * (level + chances) - 1), 1 - 2 * (level + chances)
        return np.where(np.isnan(residuals), np.maximum(1 - 4 * chances, 0), np.maximum(upper, lower))


def tails(level: Floats, floor_chances: Floats) -> Floats:
    """The levels of an interval's two ends. As rows at the floor fill the lower tail, it moves down to begin there."""
    lower = np.maximum((1 - level) / 2 - floor_chances, 0)
    return np.array([lower, lower + level])


def conformal_quantile(sizes: Floats, weights: Floats, level: float) -> float:
    """The size that a new residual stays within with the probability `level`, given these sizes and row weights."""
    return Sample(sizes, weights).bound(level)
