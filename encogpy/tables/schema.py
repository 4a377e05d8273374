"""What a model knows of its columns, so that new rows are read as the training rows were, whatever stands near them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.tables import cells
from encogpy.tables.dates import read_dates
from encogpy.tables.table import FRACTION, Labels, Table, shown

# The unit of dates that are used as numbers. Their order follows it.
DAYS = "days, "
# A column whose values are about this large holds no fractions of 1.
_PERCENTAGES = 5.0
_TRUTHS = {"false": 0.0, "true": 1.0, "": np.nan}
_ANSWERS = _TRUTHS | {"no": 0.0, "n": 0.0, "yes": 1.0, "y": 1.0}


class Notation(NamedTuple):
    """How a column's numbers were written: the decimal mark, and a symbol, FRACTION or DAYS. None is unknown."""

    decimal: str = ""
    unit: str | None = None


@dataclass(frozen=True)
class Schema:
    """How a model's training table was written. The empty one knows nothing.

    Attributes
    ----------
    numbers
        The notation of each numeric column, by name.
    labels
        For each other column that is used, the labels that are known.
    sizes
        About how large each column's numbers were.
    names
        Those of all columns, used or not.
    gaps
        The user's texts for a missing value, or None for the usual ones.
    yes_or_no
        The names of the numbers that may be written as those words.
    """

    numbers: Mapping[str, Notation] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sizes: Mapping[str, float] = field(default_factory=dict)
    names: frozenset[str] = frozenset()
    gaps: tuple[str, ...] | None = None
    yes_or_no: frozenset[str] = frozenset()

    def has_percentages(self, name: str) -> bool:
        """Whether the model learned 20 where a workbook shows 20% and holds 0.2."""
        unit = self.numbers[name].unit
        return unit == "%" or (not unit and self.sizes.get(name, 0) >= _PERCENTAGES)

    def apply(self, table: Table, wanted: Iterable[str]) -> Table:
        """The same rows, with the wanted columns ready to be read. Those that are absent are left to the caller.

        Raises
        ------
        DataError
            If a cell of a numeric column is no number, or is in another unit than the training rows were.
        """
        table = replace(table, reserved=self.names, gaps=self.gaps if table.gaps is None else table.gaps)
        found = {name: indices[0] for name in wanted if len(indices := table.matches(name)) == 1}
        numeric = {name: index for name, index in found.items() if name in self.numbers}
        written = {name: index for name, index in numeric.items() if table.kind(index) not in "biuf"}
        marks = table.marks.union(*(table.votes(index) for index in written.values()))
        columns = list(table.columns)
        units = dict(table.units)
        for name, index in written.items():
            columns[index] = self._read_numbers(table, index, name, marks)
            units[name] = self.numbers[name].unit or ""
        labels = {index: frozenset(self.labels[name]) for name, index in found.items() if name in self.labels}
        learned_decimal = cells.commonest(Counter(notation.decimal for notation in self.numbers.values()))
        likely_decimal = table.likely_decimal or learned_decimal or None
        return replace(table, columns=columns, known_labels=labels, units=units, likely_decimal=likely_decimal)

    def _read_numbers(self, table: Table, index: int, name: str, marks: frozenset[str]) -> Floats:
        """Read a column that is not typed as numbers, in the model's unit. `marks` are those that the table shows."""
        learned_decimal, unit = self.numbers[name]
        if unit and unit.startswith(DAYS):
            if table.has_numbers(index):
                return table.numbers(index)
            return read_dates(table, index, unit.removeprefix(DAYS)).days
        if unit == cells.CLOCK and table.kind(index) == "m":
            return table.numbers(index)
        labels = table.labels(index)
        other_unit = f"and the model learned {shown(name)} from plain numbers. Write it as those were."
        if unit != cells.CLOCK and table.holds_durations(index) and not labels.is_missing().all():
            raise table.fault(index, int(np.argmin(labels.is_missing())), f"is a duration, {other_unit}")
        if (truths := truths_in(labels, with_answers=name in self.yes_or_no)) is not None:
            return truths

        decimal = table.decimal or _choose_decimal(table, index, learned_decimal, marks)
        alone = replace(table.only(index), decimal=decimal)
        if unit:
            alone = replace(alone, symbols=frozenset({"", "%" if unit == FRACTION else unit}))
        values = alone.numbers(0)
        is_percent = alone.reading(0).is_percent
        if unit == "" and self.sizes[name] < 1 and is_percent.any():
            raise alone.fault(0, int(np.argmax(is_percent)), f"is a percentage, {other_unit}")
        return np.where(is_percent, values / 100, values) if unit == FRACTION else values

    def knows(self, text: str) -> bool:
        """Whether a text is one of the names, but for case and spacing."""
        return cells.name_key(text) in self._keys

    @cached_property
    def _keys(self) -> frozenset[str]:
        """The names' keys, without the numbers that a table with no header gets, which any row might hold."""
        counted = {str(number + 1) for number in range(len(self.names))}
        return frozenset(map(cells.name_key, self.names)) - counted - {""}


def truths_in(labels: Labels, *, with_answers: bool) -> Floats | None:
    """1 for true, 0 for false, NaN for a missing value, and perhaps so for yes and no. None for any other label."""
    known = _ANSWERS if with_answers else _TRUTHS
    if not all(text.casefold() in known for text in labels.texts):
        return None
    return np.array([known[text.casefold()] for text in labels.texts])[labels.codes]


def _choose_decimal(table: Table, index: int, learned: str, marks: frozenset[str]) -> str | None:
    """Only a cell such as 1,200 reads two ways. It follows the model's mark, unless the whole table says otherwise."""
    needed = table.votes(index)
    if len(marks) == 1 or (len(needed) == 1 and not table.reads_two_ways(index)):
        return next(iter(needed or marks))
    if learned == "." and table.may_group_by_points and not marks and table.holds(index, ","):
        return None  # Between semicolons, 1,200 is too likely to be 1.2 for the model's mark to settle it.
    return learned or None


def notations_of(table: Table, names: Iterable[str]) -> tuple[tuple[str, str, str], ...]:
    """Each column's name, decimal mark and unit, as an encoding stores them."""
    written = ((name, _notation_of(table, table.find(name))) for name in names)
    return tuple((name, decimal, unit or "") for name, (decimal, unit) in written)


def _notation_of(table: Table, index: int) -> Notation:
    """How a table writes the numbers of a column."""
    decimal = table.decimal or table.likely_decimal or ""
    symbol = ""
    if table.kind(index) not in "biuf":
        reading = table.reading(index)
        decimal, symbol = reading.decimal, reading.symbol
    return Notation(decimal, table.units.get(table.names[index], symbol))
