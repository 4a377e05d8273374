"""Columns of numbers: standardised, scaled robustly, or taken by their logarithm."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.nn.encoders.embedding import center_and_scale
from encogpy.support.arrays import Flags, Floats, row_blocks
from encogpy.tables import contents
from encogpy.tables.columns.column import NUMBER, Column, Decision, require_sound
from encogpy.tables.columns.forms import LEAST_LOGARITHM, Scaled, Stored
from encogpy.tables.columns.ignored import CONSTANT, EMPTY, left_out
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import Table, rows_text

# A column has far outliers if its range is this many times that of its middle nine tenths.
_FAR = 100


@dataclass(frozen=True)
class NumberColumn(Column):
    """A number becomes (value - center) / scale, by its mean and its deviation. A missing one becomes the mean."""

    center: float = 0.0
    scale: float = 1.0

    kind = NUMBER

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Numbers that measure something."""
        return raw.holds_numbers and not raw.holds_identifying_numbers

    @classmethod
    def fit(cls, raw: RawColumn, *, is_target: bool = False) -> Decision:
        """Take the centre and the scale of the training rows. A column that does not vary there is left out."""
        values, weights, missing_count = raw.training_numbers, raw.weights, 0
        low = float(values.min())
        if math.isnan(low):
            present = ~np.isnan(values)
            missing_count = len(values) - int(present.sum())
            values = values[present]
            weights = None if weights is None else weights[present]
            low = float(values.min(initial=math.inf))
        if not len(values) or low == (high := float(values.max())):
            return left_out(raw.name, CONSTANT if len(values) else EMPTY)

        remark = f"{low:.7g} to {high:.7g}"
        if contents.is_in_hours(raw.table, raw.index):
            meaning = "a duration" if raw.table.holds_durations(raw.index) else "a time of day"
            remark = f"{meaning}, in hours: {remark}"
        if missing_count:
            fate = "left out of the loss" if is_target else "flagged" if cls.keeps_gaps else "imputed with the mean"
            remark += f"; a missing value in {rows_text(missing_count)}, {fate}"
        return Decision(cls._of_values(raw.name, values, weights, max(-low, high)), remark, (low, high))

    @classmethod
    def _of_values(cls, name: str, values: Floats, weights: Floats | None, size: float) -> "NumberColumn":
        """The column for values that vary, and of which none is missing. `size` is the greatest magnitude."""
        return cls(name, *mean_and_deviation(values, weights, size))

    @property
    def width(self) -> int:
        """It makes one input."""
        return 1

    @property
    def usual(self) -> float:
        """What a model that knew nothing of a row would predict for this number."""
        return self.center

    @property
    def magnitude(self) -> float:
        """About how large the training values were."""
        return abs(self.usual) if self.is_logarithmic else abs(self.usual) + abs(self.scale)

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """The numbers, with NaN where one is missing."""
        values = table.numbers(index)
        self.note_missing(np.isnan(values), "median" if self.keeps_gaps else "mean", notes)
        return values

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Centre and scale the numbers."""
        np.divide(values - self.center, self.scale, out=out[0])
        # Only its sign tells this from a number at the mean, so that intervals can widen for a missing one.
        out[0, np.isnan(out[0])] = np.nan if self.keeps_gaps else -0.0

    def decode(self, inputs: Floats) -> NDArray[Any]:
        """The numbers in their own unit."""
        return inputs[:, 0] * self.scale + self.center

    def slopes(self, encoded: Floats) -> Floats:
        """The derivative of the input by the number, where the input has these values."""
        return np.full(len(encoded), 1 / self.scale)

    def missing_rows(self, table: Table, index: int) -> Flags:
        """The rows that have no number."""
        return np.isnan(table.numbers(index))

    def stored(self) -> Stored:
        """Its centre and its scale."""
        return Stored(self.name, self.kind, self.center, self.scale, keeps_gaps=self.keeps_gaps)

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back any of the columns of numbers, which files know by one name."""
        require_sound(stored, not stored.categories)
        if stored.has_log_link:
            require_sound(stored, stored.center == 0)
            return AmountColumn(stored.name, stored.center, stored.scale)
        if stored.numbers:
            require_sound(stored, (stored.center, stored.scale) == (0, 1) and 0 <= stored.numbers[0] <= 1)
            return YesNoColumn(stored.name, proportion=stored.numbers[0])
        if stored.log_mean > 0:
            return LogColumn(stored.name, stored.center, stored.scale, stored.log_mean)
        return (RobustColumn if stored.keeps_gaps else NumberColumn)(stored.name, stored.center, stored.scale)

    def exported(self) -> Scaled:
        """Its centre and its scale."""
        return Scaled(self.center, self.scale, self.is_logarithmic, self.keeps_gaps)


@dataclass(frozen=True)
class RobustColumn(NumberColumn):
    """A number by its median and interquartile range. A missing one stays NaN, for an encoder to fill and flag."""

    refines = NumberColumn
    purpose = "its far outliers"
    keeps_gaps = True

    @classmethod
    def is_needed_by(cls, raw: RawColumn) -> bool:
        """Whether a few values take up so much of the deviation that the usual ones would be scaled to nothing."""
        values = raw.training_numbers
        sample = values[:: 1 + len(values) // contents.SAMPLE_ROWS]
        if np.isnan(sample).all():
            return False
        # Halved, so that the differences of the largest floats fit.
        low, high = np.nanquantile(sample / 2, [0.05, 0.95])
        return bool(0 < _FAR * (high - low) < np.nanmax(values) / 2 - np.nanmin(values) / 2)

    @classmethod
    def _of_values(cls, name: str, values: Floats, weights: Floats | None, size: float) -> NumberColumn:
        """The column by the values' quantiles, in which the weights have no part."""
        return cls(name, *center_and_scale(values))


@dataclass(frozen=True)
class LogColumn(NumberColumn):
    """A positive number becomes (log(value) - center) / scale. `mean` is that of the values themselves."""

    mean: float = 1.0

    is_logarithmic = True

    @classmethod
    def fit(cls, raw: RawColumn, *, is_target: bool = False) -> Decision:
        """As for any number, but of the logarithms.

        Raises
        ------
        DataError
            If a target is not above 0 in every row. An input must be so in the training rows.
        """
        if is_target:
            require_positive(raw.table, raw.index)
        decision = super().fit(raw, is_target=is_target)
        return replace(decision, remark=f"{decision.remark}; by its logarithm") if decision.ends else decision

    @classmethod
    def _of_values(cls, name: str, values: Floats, weights: Floats | None, size: float) -> NumberColumn:
        """The column by the mean and the deviation of the values' logarithms."""
        logarithms = np.log(values)
        center, scale = mean_and_deviation(logarithms, weights, float(np.abs(logarithms).max()))
        return cls(name, center, scale, mean=mean_and_deviation(values, weights, size)[0])

    @property
    def usual(self) -> float:
        """The mean of the values, which the exponential of the centre falls short of."""
        return self.mean

    @np.errstate(divide="ignore")
    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Centre and scale the logarithms. A number that has none becomes `LEAST_LOGARITHM`."""
        super().encode(np.log(np.maximum(values, 0)), out)
        np.maximum(out, LEAST_LOGARITHM, out=out)

    def decode(self, inputs: Floats) -> NDArray[Any]:
        """The numbers in their own unit."""
        return np.asarray(np.exp(super().decode(inputs)))

    def slopes(self, encoded: Floats) -> Floats:
        """The derivative of the input by the number, which is 0 where the input stands still."""
        return np.where(encoded > LEAST_LOGARITHM, np.exp(-encoded * self.scale - self.center) / self.scale, 0)

    def stored(self) -> Stored:
        """The centre and the scale of the logarithms, and the mean of the values."""
        return super().stored()._replace(log_mean=self.mean)


@dataclass(frozen=True)
class AmountColumn(NumberColumn):
    """A target under a log link becomes its ratio to its mean, so networks whose sums are 0 predict that mean."""

    @classmethod
    def _of_values(cls, name: str, values: Floats, weights: Floats | None, size: float) -> NumberColumn:
        """The column by the values' mean."""
        return cls(name, 0.0, mean_and_deviation(values, weights, size)[0])

    @property
    def usual(self) -> float:
        """The mean."""
        return self.scale

    def stored(self) -> Stored:
        """The mean as its scale."""
        return super().stored()._replace(has_log_link=True)


@dataclass(frozen=True)
class YesNoColumn(NumberColumn):
    """One of several targets that are 0 or 1. It stays as it is, so a sigmoid output is its probability."""

    proportion: float = 0.5

    file_feature = "multilabel"

    @classmethod
    def fit(cls, raw: RawColumn, *, is_target: bool = False) -> Decision:
        """Find how often it is 1."""
        decision = super().fit(raw, is_target=is_target)
        if not isinstance(column := decision.column, YesNoColumn):
            return decision
        return replace(
            decision, remark=decision.remark.replace("0 to 1", f"yes in {100 * column.usual:.3g}% of the rows")
        )

    @classmethod
    def _of_values(cls, name: str, values: Floats, weights: Floats | None, size: float) -> NumberColumn:
        """The column by the values' mean."""
        return cls(name, proportion=float(np.average(values, weights=weights)))

    @property
    def usual(self) -> float:
        """The proportion of 1."""
        return self.proportion

    def stored(self) -> Stored:
        """Its proportion of 1."""
        return super().stored()._replace(numbers=(self.proportion,))


def require_yes_or_no(table: Table, index: int) -> None:
    """Refuse a label that is neither 0 nor 1.

    Raises
    ------
    DataError
        That names the first such cell.
    """
    values = table.numbers(index)
    if (wrong := (values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise table.fault(
            index, int(np.argmax(wrong)), "is neither 0 nor 1, as the targets of a multi-label model are."
        )


def require_positive(table: Table, index: int) -> None:
    """Refuse a target whose logarithm cannot be taken.

    Raises
    ------
    DataError
        If a number is 0 or less. The message names its cell.
    """
    if (wrong := table.numbers(index) <= 0).any():
        problem = "has no logarithm. A model with the transform 'log' needs targets above 0."
        raise table.fault(index, int(np.argmax(wrong)), problem)


def mean_and_deviation(values: Floats, weights: Floats | None, size: float) -> tuple[float, float]:
    """The weighted mean and standard deviation of values whose greatest magnitude is `size`, which is above 0."""
    # Divided first, because the squares of very large or very small values would not fit.
    mean = _mean_of(lambda part: part / size, values, weights)
    deviation = size * math.sqrt(_mean_of(lambda part: np.square(part / size - mean), values, weights))
    return size * mean, deviation or size


def _mean_of(function: Callable[[Floats], Floats], values: Floats, weights: Floats | None) -> float:
    """The weighted mean of a function of the values, taken in blocks that stay in the cache."""
    blocks = row_blocks(0, len(values), 8)
    if weights is None:
        return math.fsum(function(values[rows]).sum() for rows in blocks) / len(values)
    return math.fsum((function(values[rows]) * weights[rows]).sum() for rows in blocks) / float(weights.sum())
