"""Lloyd's algorithm and its starts, on whatever holds the points. All coordinates here are in the points' frame."""

import enum
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from encogpy.cluster.points import Points
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats, Integers

# The points whose distances one group sums, as in cl/cluster/kmeans_move.cl.
BLOCK_ROWS = 1024
# The most candidates at once, as there too.
MOST_TRIALS = 8


class LloydStop(enum.IntEnum):
    """Why iterations ended. The codes are those of cl/cluster/kmeans.cl."""

    RUNNING = 0
    CONVERGED = 1
    EMPTY_CLUSTER = 2


class Lloyd(ABC):
    """The steps of k-means on one device, which holds the points, their labels and the centres."""

    device: Device
    kernel: str
    precision: str

    def __init__(self, points: Points, clusters: int) -> None:
        self.points, self.clusters = points, clusters

    @abstractmethod
    def iterate(self, centres: Floats, iterations: int, tolerance: float) -> tuple[int, LloydStop]:
        """Assign and move until no label changes, the squared shifts sum to `tolerance`, or a cluster is empty."""

    @abstractmethod
    def last_move(self) -> tuple[Floats, Floats, Floats]:
        """The centres before it and after it, and the clusters' weights."""

    @abstractmethod
    def assign(self, centres: Floats) -> None:
        """Label each point with its nearest centre."""

    @abstractmethod
    def labels(self) -> Integers:
        """Return the points' present labels."""

    @abstractmethod
    def measure(self, centres: Floats) -> float:
        """Return the inertia of the present labels. The points' squared distances become trial 0."""

    @abstractmethod
    def try_out(self, candidates: Floats, kept: int | None) -> Floats:
        """Make each candidate's squared distances a trial, capped by those of the earlier trial `kept`.

        Return their weighted sums, as blocks of BLOCK_ROWS points by trials.
        """

    @abstractmethod
    def distances(self, trial: int, rows: slice) -> Floats:
        """Return some points' squared distances in a trial."""


@dataclass(frozen=True)
class Clustering:
    """The result of one run."""

    centres: Floats
    labels: Integers
    inertia: float
    iterations: int


def _draw_indices(weights: Floats, random: np.random.Generator, count: int) -> Integers:
    """Indices with chances in proportion to the weights, or with equal chances if all are 0."""
    ends = np.cumsum(weights if weights.any() else np.ones(len(weights)), dtype=float)
    return np.asarray(np.searchsorted(ends, (1 - random.random(count)) * ends[-1]))


def random_start(lloyd: Lloyd, random: np.random.Generator) -> Floats:
    """Draw distinct points as centres, with chances in proportion to their weights."""
    points = lloyd.points
    chances = None if points.weights is None else points.weights / points.weights.sum()
    return points[random.choice(len(points), lloyd.clusters, replace=False, p=chances)]


def spread_start(lloyd: Lloyd, random: np.random.Generator) -> Floats:
    """Greedy k-means++: each centre is the best of a few points, drawn by their squared distance from the others."""
    points = lloyd.points
    trials = min(MOST_TRIALS, 2 + int(math.log(lloyd.clusters)))
    centres = [points[_draw_indices(points.weights_of(slice(None)), random, 1)][0]]
    kept = 0
    block_sums = lloyd.try_out(np.array(centres), None)
    while len(centres) < lloyd.clusters:
        rows = []
        for start in BLOCK_ROWS * _draw_indices(block_sums[:, kept], random, trials):
            block = slice(start, min(start + BLOCK_ROWS, len(points)))
            rows.append(start + _draw_indices(lloyd.distances(kept, block) * points.weights_of(block), random, 1)[0])
        candidates = points[np.array(rows)]
        block_sums = lloyd.try_out(candidates, kept)
        kept = int(block_sums.sum(axis=0).argmin())
        centres.append(candidates[kept])
    return np.array(centres)


def _fill_empty_clusters(lloyd: Lloyd, before: Floats, centres: Floats, masses: Floats) -> bool:
    """Give each the point that lay farthest from its centre. Return False if all points lie on theirs."""
    points = lloyd.points
    empty = np.flatnonzero(masses == 0)
    labels = lloyd.labels()
    lloyd.measure(before)
    distances = lloyd.distances(0, slice(0, len(points)))
    rows = np.argpartition(distances, -len(empty))[-len(empty) :]
    rows = rows[np.argsort(-distances[rows])][: np.count_nonzero(distances[rows])]
    for cluster, donor, point, weight in zip(empty, labels[rows], points[rows], points.weights_of(rows), strict=False):
        centres[cluster] = point
        masses[donor] -= weight
        if masses[donor] > 1e-3 * weight:  # Less would be a rounding error, or divide one.
            centres[donor] += (centres[donor] - point) * weight / masses[donor]
    return len(rows) > 0


def converge(lloyd: Lloyd, centres: Floats, iterations: int, tolerance: float) -> Clustering:
    """Run from these centres until they settle, and refill any cluster that empties on the way."""
    done = 0
    while done < iterations:
        more, stop = lloyd.iterate(centres, iterations - done, tolerance)
        done += more
        before, centres, masses = lloyd.last_move()
        if stop != LloydStop.EMPTY_CLUSTER or not _fill_empty_clusters(lloyd, before, centres, masses):
            break
    return labelled(lloyd, centres, done)


def labelled(lloyd: Lloyd, centres: Floats, iterations: int = 0) -> Clustering:
    """Return the clustering that these centres give."""
    lloyd.assign(centres)
    return Clustering(centres, lloyd.labels(), lloyd.measure(centres), iterations)
