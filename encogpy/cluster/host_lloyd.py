"""The reference for the k-means kernels, in NumPy and float64."""

import numpy as np

from encogpy.cluster.lloyd import BLOCK_ROWS, Lloyd, LloydStop
from encogpy.cluster.points import Points
from encogpy.runtime.devices import NUMPY
from encogpy.support.arrays import Floats, Integers, row_blocks


def squared_distances(x: Floats, centres: Floats) -> Floats:
    """Points by centres, from differences, which do not cancel."""
    result = np.empty((len(x), len(centres)))
    for rows in row_blocks(0, len(x), 8 * centres.size):
        offsets = x[rows, None] - centres
        result[rows] = np.einsum("ijk,ijk->ij", offsets, offsets)
    return result


class HostLloyd(Lloyd):
    """Lloyd's steps on the host, over blocks of points."""

    device, precision = NUMPY, "float64"

    def __init__(self, points: Points, clusters: int, kernel: str) -> None:
        super().__init__(points, clusters)
        self.kernel = "direct" if kernel == "direct" else "product"
        self._blocks = list(row_blocks(0, len(points), max(points.dimensions, clusters)))
        self._labels = np.zeros(len(points), np.int32)
        self._trials: Floats = np.empty((0, len(points)))

    def iterate(self, centres: Floats, iterations: int, tolerance: float) -> tuple[int, LloydStop]:
        for done in range(1, iterations + 1):
            earlier = self.labels()
            self.assign(centres)
            masses = np.bincount(self._labels, self.points.weights, self.clusters)
            sums = np.zeros(centres.size)
            for rows in self._blocks:
                offsets = (self.points[rows] - centres[self._labels[rows]]) * self.points.weights_of(rows)[:, None]
                places = self._labels[rows, None] * centres.shape[1] + np.arange(centres.shape[1])
                sums += np.bincount(places.ravel(), offsets.ravel(), centres.size)
            shifts = sums.reshape(centres.shape) / np.where(masses > 0, masses, 1)[:, None]
            self._move = centres, centres + shifts, masses.astype(float)
            centres = self._move[1]
            if not masses.all():
                return done, LloydStop.EMPTY_CLUSTER
            if np.square(shifts).sum() <= tolerance or (done > 1 and np.array_equal(earlier, self._labels)):
                return done, LloydStop.CONVERGED
        return iterations, LloydStop.RUNNING

    def last_move(self) -> tuple[Floats, Floats, Floats]:
        return self._move

    def assign(self, centres: Floats) -> None:
        norms = np.square(centres).sum(axis=1) / 2
        for rows in self._blocks:
            x = self.points[rows]
            scores = squared_distances(x, centres) if self.kernel == "direct" else norms - x @ centres.T
            self._labels[rows] = scores.argmin(axis=1)

    def labels(self) -> Integers:
        return self._labels.copy()

    def measure(self, centres: Floats) -> float:
        offsets = (self.points[rows] - centres[self._labels[rows]] for rows in self._blocks)
        self._trials = np.concatenate([np.einsum("ij,ij->i", offset, offset) for offset in offsets])[None]
        return float(self._trials[0] @ self.points.weights_of(slice(None)))

    def try_out(self, candidates: Floats, kept: int | None) -> Floats:
        trials = np.concatenate([squared_distances(self.points[rows], candidates) for rows in self._blocks]).T
        self._trials = trials if kept is None else np.minimum(trials, self._trials[kept])
        weighted = self._trials * self.points.weights_of(slice(None))
        return np.add.reduceat(weighted.T, np.arange(0, len(self.points), BLOCK_ROWS))

    def distances(self, trial: int, rows: slice) -> Floats:
        return self._trials[trial, rows]
