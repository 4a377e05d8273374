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
from encogpy.tables.table import FRACTION, Table, shown

# The unit of dates that are used as numbers. Their order follows it.
DAYS = "days, "
# A column whose values are about this large holds no fractions of 1.
_PERCENTAGES = 5.0
_TRUTHS = {"false": 0.0, "true": 1.0, "": np.nan}


class Notation(NamedTuple):
    """How a column's numbers were written: the decimal mark, and a symbol, FRACTION or DAYS. None is unknown."""

    decimal: str = ""
    unit: str | None = None


@dataclass(frozen=True)
class Schema:
    """`sizes` says about how large each column's numbers were. `names` are those of all columns, used or not."""

    numbers: Mapping[str, Notation] = field(default_factory=dict)
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    sizes: Mapping[str, float] = field(default_factory=dict)
    names: frozenset[str] = frozenset()
    gaps: tuple[str, ...] | None = None

    def has_percentages(self, name: str) -> bool:
        """Whether the model learned 20 where a workbook shows 20% and holds 0.2."""
        unit = self.numbers[name].unit
        return unit == "%" or (not unit and self.sizes.get(name, 0) >= _PERCENTAGES)

    def applied(self, table: Table, wanted: Iterable[str]) -> Table:
        """The same rows, with the wanted columns ready to be read. Those that are missing are left to the caller."""
        table = replace(table, reserved=self.names, gaps=self.gaps if table.gaps is None else table.gaps)
        found = {name: own[0] for name in wanted if len(own := table.matches(name)) == 1}
        written = {name: index for name, index in found.items() if name in self.numbers}
        written = {name: index for name, index in written.items() if table.kind(index) not in "biuf"}
        marks = table.marks.union(*(table.votes(index) for index in written.values()))
        columns, units = list(table.columns), dict(table.units)
        for name, index in written.items():
            columns[index], units[name] = self._numbers(table, index, name, marks), self.numbers[name].unit or ""
        labels = {index: frozenset(self.labels[name]) for name, index in found.items() if name in self.labels}
        likely = table.likely_decimal or cells.commonest(Counter(own.decimal for own in self.numbers.values())) or None
        return replace(table, columns=columns, known_labels=labels, units=units, likely_decimal=likely)

    def _numbers(self, table: Table, index: int, name: str, marks: frozenset[str]) -> Floats:
        learned, unit = self.numbers[name]
        if unit and unit.startswith(DAYS):
            if table.has_numbers(index):
                return table.numbers(index)
            return read_dates(table, index, unit.removeprefix(DAYS)).days
        if unit == cells.CLOCK and table.kind(index) == "m":
            return table.numbers(index)
        codes, texts = labels = table.labels(index)
        if unit != cells.CLOCK and table.holds_durations(index) and not labels.gaps().all():
            problem = f"is a duration, and the model learned {shown(name)} from plain numbers. Write it as those were."
            raise table.fault(index, int(np.argmin(labels.gaps())), problem)
        if all(text.casefold() in _TRUTHS for text in texts):
            return np.array([_TRUTHS[text.casefold()] for text in texts])[codes]
        own = table.votes(index)
        # Only a cell such as 1,200 reads two ways. It follows the model, unless the whole table says otherwise.
        if len(marks) == 1 or (len(own) == 1 and not table.reads_two_ways(index)):
            learned = next(iter(own or marks))
        elif learned == "." and table.may_group_by_points and not marks and table.holds(index, ","):
            learned = ""  # Between semicolons, 1,200 is too likely to be 1.2 for the model's mark to settle it.
        one = replace(table.only(index), decimal=table.decimal or learned or None)
        if unit:
            one = replace(one, symbols=frozenset({"", "%" if unit == FRACTION else unit}))
        values, is_percent = one.numbers(0), one.reading(0).is_percent
        if unit == "" and self.sizes[name] < 1 and is_percent.any():
            problem = (
                f"is a percentage, and the model learned {shown(name)} from plain numbers. Write it as those were."
            )
            raise one.fault(0, int(np.argmax(is_percent)), problem)
        return np.where(is_percent, values / 100, values) if unit == FRACTION else values

    def knows(self, text: str) -> bool:
        return cells.name_key(text) in self._keys

    @cached_property
    def _keys(self) -> frozenset[str]:
        """Without the names that a table with no header gets, which any row might hold."""
        counted = {str(number + 1) for number in range(len(self.names))}
        return frozenset(map(cells.name_key, self.names)) - counted - {""}


def notations_of(table: Table, names: Iterable[str]) -> tuple[tuple[str, str, str], ...]:
    """Each column's name, decimal mark and unit, as an encoding stores them."""
    written = ((name, _notation_of(table, table.find(name))) for name in names)
    return tuple((name, own.decimal, own.unit or "") for name, own in written)


def _notation_of(table: Table, index: int) -> Notation:
    decimal, symbol = table.decimal or table.likely_decimal or "", ""
    if table.kind(index) not in "biuf":
        reading = table.reading(index)
        decimal, symbol = reading.decimal, reading.symbol
    return Notation(decimal, table.units.get(table.names[index], symbol))
