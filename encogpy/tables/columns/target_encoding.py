"""Columns of many labels, each of which stands for the targets of its training rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.category import MAX_CATEGORIES, CategoryColumn
from encogpy.tables.columns.column import Column, Decision, require_sound
from encogpy.tables.columns.forms import Lookup, Stored
from encogpy.tables.columns.ignored import IgnoredColumn
from encogpy.tables.columns.labels import LabelColumn, Vocabulary, find_vocabulary
from encogpy.tables.columns.raw import RawColumn

# Labels say something of their rows if each comes back this often, on average.
_LEAST_REPEATS = 3
# A mean is shrunk as if its label had this many more rows with the target 0, at least and at most.
_PRIOR_ROWS = (0.1, 100)
_TINY = 1e-12


@dataclass(frozen=True)
class TargetEncodedColumn(LabelColumn):
    """A label becomes the shrunk means of the targets in its training rows, and the logarithm of 1 + their count.

    `values` has those of each category in turn. A label that training did not see has zeros.
    """

    values: tuple[float, ...] = ()

    kind = "means"
    refines = CategoryColumn
    purpose = "its many labels"
    learns_from_targets = True
    unseen_as = "an average one"

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Identifiers that come back often."""
        return _LEAST_REPEATS * raw.distinct_count <= len(raw.table)

    @classmethod
    def fit(cls, raw: RawColumn) -> Decision:
        """Find the labels, whose values come with `fit_to_targets`. A column of few labels becomes a category."""
        if (found := _many_labels(raw)) is None:
            return CategoryColumn.fit(raw)
        column = cls(raw.name, found.categories, found.proportions, found.case_matters)
        return Decision(column, f"{len(found.categories):,} labels, by their targets")

    @classmethod
    def is_needed_by(cls, raw: RawColumn) -> bool:
        """Whether a category would drop some of the labels."""
        return _many_labels(raw) is not None

    @classmethod
    def why_left_out(cls, raw: RawColumn) -> str:
        """Without this kind, it is an identifier like any other."""
        return IgnoredColumn.why_left_out(raw)

    def fit_to_targets(self, values: NDArray[Any], targets: Floats, weights: Floats) -> Column:
        """Take each label's means and its count."""
        return replace(self, values=tuple(self._statistics(values, targets, weights).ravel().tolist()))

    def cross_fit(self, values: NDArray[Any], targets: Floats, weights: Floats, folds: Integers, out: Floats) -> None:
        """Give each fold's rows the means and the counts of the other folds."""
        for fold in np.unique(folds[weights > 0]):
            rows = (folds == fold) & (weights > 0) & (values >= 0)
            other_weights = weights * (folds != fold)
            statistics = self._statistics(values, targets, other_weights)
            # The counts are scaled back up to those that new rows will meet.
            counts = np.expm1(statistics[:, -1]) * weights.sum() / max(other_weights.sum(), _TINY)
            statistics[:, -1] = np.log1p(counts)
            out[rows] = statistics[values[rows]]

    @property
    def width(self) -> int:
        """It makes an input for each mean, and one for the count."""
        return len(self.values) // len(self.categories)

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Look each code up."""
        out[:] = self._rows[values].T

    def stored(self) -> Stored:
        """Its labels, and their values."""
        return super().stored()._replace(numbers=self.values)

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back the labels, which must all have as many values."""
        labels, values = len(stored.categories), len(stored.numbers)
        require_sound(stored, labels > 0 and values > 0 and values % labels == 0)
        return cls(stored.name, stored.categories, stored.shares, stored.case_matters, stored.numbers)

    def exported(self) -> Lookup:
        """A row of values for each code."""
        return Lookup(self._rows)

    @cached_property
    def _rows(self) -> Floats:
        """The inputs of each code. The last row is for the code -1."""
        return np.append(self.values, np.zeros(self.width)).reshape(-1, self.width)

    def _statistics(self, codes: Integers, targets: Floats, weights: Floats) -> Floats:
        """Labels by inputs. Empirical Bayes shrinks the means the more, the less the labels differ beyond chance."""
        weights = weights * (codes >= 0)
        codes = np.maximum(codes, 0)
        counts = np.bincount(codes, weights, len(self.categories))
        total = counts.sum()
        seen = np.count_nonzero(counts)
        means = []
        for target in targets.T:
            sums = np.bincount(codes, weights * target, len(self.categories))
            between_labels = np.sum(sums[counts > 0] ** 2 / counts[counts > 0])
            noise = max(weights @ target**2 - between_labels, _TINY) / max(total - seen, 1)
            signal = (between_labels - seen * noise) / max(total, _TINY)
            means.append(sums / (counts + np.clip(noise / max(signal, _TINY), *_PRIOR_ROWS)))
        return np.column_stack([*means, np.log1p(counts)])


def _many_labels(raw: RawColumn) -> Vocabulary | None:
    """The column's labels, if they are more than a category keeps."""
    if len(raw.table.labels(raw.index).texts) <= MAX_CATEGORIES:
        return None
    found = find_vocabulary(raw)
    return found if len(found.categories) > MAX_CATEGORIES else None
