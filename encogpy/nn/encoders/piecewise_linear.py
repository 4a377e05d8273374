"""The piecewise-linear encoding of a number: a fixed feature for each bin, which rises from one edge to the next.

A column's value u gives gain · (clip((u - low) / (high - low), 0, 1) - mean) for each of its bins.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from encogpy.nn.encoders.encoder import Encoded
from encogpy.nn.encoders.export_form import FeatureMap
from encogpy.nn.encoders.thresholds import threshold_edges
from encogpy.support.arrays import Floats, Integers

# A bin spans this part of its distance from the center at least, or float32 could not resolve it.
_LEAST_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """For each bin its column, its two edges, and its feature's mean. Bins are listed column by column."""

    columns: Integers
    lows: Floats
    highs: Floats
    means: Floats

    @classmethod
    def fit(cls, values: Mapping[int, Floats], bins: int, targets: Floats | None) -> Self:
        """Cut each column's values at its quantiles. With `targets`, add narrow bins where those jump."""
        tables = [np.empty((4, 0))]
        for column, u in values.items() if bins else ():
            thresholds = np.empty(0) if targets is None else threshold_edges(u, targets)
            if len(edges := _choose_edges(u, bins, thresholds)) > 2:
                tables.append(np.array([np.full(len(edges) - 1, column), edges[:-1], edges[1:], _means(u, edges)]))
        columns, lows, highs, means = np.hstack(tables)
        return cls(columns.astype(np.intp), lows, highs, means)

    @property
    def width(self) -> int:
        """How many features it makes."""
        return len(self.columns)

    @cached_property
    def gains(self) -> Floats:
        """They keep a column's features at about the same length together, however many it has."""
        gains: Floats = 2 / np.sqrt(np.bincount(self.columns)[self.columns] + 1)
        return gains

    def rises(self, u: Floats) -> Floats:
        """For rows by all columns, how far each bin has risen from 0 to 1."""
        return _rise(u[:, self.columns], self.lows, self.highs - self.lows)

    def slopes(self, u: Floats) -> Floats:
        """The derivatives of `rises`. On an edge, that is the mean of the two sides."""
        values = u[:, self.columns]
        slopes: Floats = (np.sign(values - self.lows) + np.sign(self.highs - values)) / (2 * (self.highs - self.lows))
        return slopes

    def encode(self, u: Floats) -> Encoded:
        """Take rows by all columns forward."""
        features = self.rises(u)
        features -= self.means
        features *= self.gains

        def by_inputs(by_features: Floats) -> Floats:
            by_u = np.zeros(u.shape)
            np.add.at(by_u.T, self.columns, (by_features * self.gains * self.slopes(u)).T)
            return by_u

        return Encoded(features, lambda _: {}, by_inputs)

    def feature_map(self, source: str) -> FeatureMap:
        """Return its forward step for the exports, before the means and the gains."""
        return FeatureMap("bins", source, self.columns, _rise, {"lows": self.lows, "widths": self.highs - self.lows})


def _rise(u: Floats, low: Floats, width: Floats) -> Floats:
    return np.clip((u - low) / width, 0, 1)


def _choose_edges(u: Floats, bins: int, thresholds: Floats) -> Floats:
    """Quantiles at which a common value counts for one bin at most, so that the others get the rest."""
    distinct, found = np.unique(u[~np.isnan(u)], return_counts=True)
    if len(distinct) > bins + 1:
        counts = found.astype(np.float64)
        for _ in range(4):
            counts = np.minimum(counts, max(1, counts.sum() / bins))
        places = np.cumsum(counts) - counts / 2
        chosen = np.interp(np.linspace(places[0], places[-1], bins + 1), places, np.arange(len(distinct)))
        distinct = np.union1d(distinct[np.rint(chosen).astype(np.intp)], thresholds)
    return distinct.compress(np.append(True, np.diff(distinct) > _LEAST_STEP * np.maximum(np.abs(distinct[1:]), 0.01)))


def _means(u: Floats, edges: Floats) -> Floats:
    """The mean of each bin's rise from 0 to 1. A row's place among the edges is the sum of its rises."""
    places = np.interp(np.nan_to_num(u), edges, np.arange(len(edges)))
    whole = places.astype(np.intp)
    above = len(u) - np.cumsum(np.bincount(whole, minlength=len(edges)))
    means: Floats = (above + np.bincount(whole, places - whole, len(edges)))[:-1] / len(u)
    return means
