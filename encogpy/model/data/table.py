"""Named columns from a file, a DataFrame or an array, read as numbers or as labels."""

import difflib
import math
import numbers
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.model.data import cells
from encogpy.support.arrays import Flags, Floats, Integers

MAX_COLUMNS = 100_000


class Labels(NamedTuple):
    """Each row's index among the distinct `texts`. A gap is the empty text."""

    codes: Integers
    texts: list[str]

    def counts(self) -> Integers:
        return np.bincount(self.codes, minlength=len(self.texts))


class Reading(NamedTuple):
    """A column as numbers. The values are NaN at gaps, and at the `dirty` cells that hold something else."""

    values: Floats
    dirty: Flags


def _row_number(row: int) -> str:
    return f"row {row} (counting from 0)"


def listed(names: Sequence[str], most: int = 30) -> str:
    return ", ".join(map(shown, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def plain_names(letter: str, count: int) -> list[str]:
    """Names for columns that have none."""
    return [letter] if count == 1 else [f"{letter}{index}" for index in range(count)]


def shown(text: str) -> str:
    """Users' text for a message: quoted, on one line, and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


@dataclass(frozen=True, eq=False)
class Table:
    """Columns are vectors or pandas Series. `place` says where a row stands in the source, as in "line 7"."""

    names: list[str]
    columns: list[Any]
    source: str = "the table"
    place: Callable[[int], str] = _row_number
    # The decimal mark that the user gave, and else the one that the other columns suggest.
    decimal: str | None = None
    likely_decimal: str | None = None
    notes: tuple[str, ...] = ()
    _readings: dict[int, Reading] = field(default_factory=dict, init=False, repr=False)
    _numbers: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)
    _labels: dict[int, Labels] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def take(self, rows: Integers) -> "Table":
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, place=lambda row: self.place(int(rows[row])))

    def only(self, index: int) -> "Table":
        return replace(self, names=[self.names[index]], columns=[self.columns[index]])

    def as_written(self, index: int) -> NDArray[np.object_]:
        """The cells, with the empty text for those that are missing."""
        codes, values = self._distinct(index)
        return np.array([*values[:-1], ""], dtype=object)[codes]

    def matches(self, name: str) -> list[int]:
        """The columns of this name, or else those whose name differs only in case and spacing."""
        exact = [index for index, own in enumerate(self.names) if own == name] if name in self.names else []
        key = cells.cleaned(name).casefold()
        return exact or [index for index, own in enumerate(self.names) if cells.cleaned(own).casefold() == key]

    def find(self, name: str) -> int:
        found = self.matches(name)
        if len(found) > 1:
            raise DataError(f"There are {len(found)} columns named {shown(name)} in {self.source}. Rename them.")
        if not found:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f" Did you mean {shown(close[0])}?" if close else ""
            from_text = not close and self.place is not _row_number
            advice = " If those are not its names, pass --no-header, --skip-rows or --separator." if from_text else ""
            raise DataError(
                f"There is no column {shown(name)} in {self.source}.{hint} "
                f"Its columns are {listed(self.names)}.{advice}"
            )
        return found[0]

    def fault(self, index: int, row: int, problem: str) -> DataError:
        value = np.asarray(self.columns[index].take([row]), dtype=object)[0]
        where = f"In {self.source}, {self.place(row)}, column {shown(self.names[index])}"
        return DataError(f"{where}: {shown(_text_of(value))} {problem}")

    def kind(self, index: int) -> str:
        """NumPy's letter for the column's type, or "c" for pandas' categories."""
        dtype = self.columns[index].dtype
        return "c" if dtype.name == "category" else "O" if dtype.kind == "c" else str(dtype.kind)

    def _distinct(self, index: int) -> tuple[Integers, list[Any]]:
        """Each row's index among the distinct values, the last of which is None."""
        column = self.columns[index]
        try:
            if hasattr(column, "factorize"):
                codes, values = column.factorize()
                return np.where(codes < 0, len(values), codes), [*values.tolist(), None]
            seen: dict[Any, int] = {}
            codes = [seen.setdefault(None if _is_nan(value) else value, len(seen)) for value in column.tolist()]
        except TypeError as error:
            name = shown(self.names[index])
            raise DataError(f"Column {name} of {self.source} must hold one number or label in each cell.") from error
        return np.array(codes, dtype=np.intp), [*seen, None]

    def labels(self, index: int) -> Labels:
        if index not in self._labels:
            codes, values = self._distinct(index)
            seen: dict[str, int] = {}
            texts = ("" if text in cells.GAPS else text for text in map(_text_of, values))
            merged = np.array([seen.setdefault(text, len(seen)) for text in texts])
            self._labels[index] = Labels(merged[codes], list(seen))
        return self._labels[index]

    def reading(self, index: int) -> Reading:
        column = self.columns[index]
        if self.kind(index) in "biuf":
            plain = column.to_numpy(np.float64, na_value=math.nan) if hasattr(column, "to_numpy") else column
            return Reading(np.asarray(plain, dtype=np.float64), np.broadcast_to(False, len(column)))
        if index not in self._readings:
            self._readings[index] = self._read_text(index)
        return self._readings[index]

    def _read_text(self, index: int) -> Reading:
        codes, values = self._distinct(index)
        texts = [_text_of(value) for value in values]
        written = (text for text, value in zip(texts[:2000], values, strict=False) if isinstance(value, str))
        decimal = self.decimal or cells.decimal_mark_of(written) or self.likely_decimal
        found = [_number_of(value, text, decimal or ".") for text, value in zip(texts, values, strict=True)]
        if decimal is None and (open_ones := [i for i, text in enumerate(texts) if found[i] and "," in text]):
            advice = "Say which with --decimal ',' or --decimal '.'."
            raise self.fault(
                index, int(np.argmax(codes == open_ones[0])), f"has a comma for decimals or for thousands. {advice}"
            )

        # A lone 5% among plain numbers, or one other currency, is not on their scale.
        symbols = Counter(number.symbol for number in found if number)
        usual = max(symbols, key=symbols.__getitem__, default="")
        read = np.array([number.value if number and number.symbol == usual else math.nan for number in found])
        dirty = np.isnan(read) & ~np.array([cells.is_gap_among_numbers(text) for text in texts])
        return Reading(read[codes], dirty[codes])

    def numbers(self, index: int, advice: str = "") -> Floats:
        """The column's values, with NaN at its gaps. Any other cell that is no finite number is an error."""
        if index in self._numbers:
            return self._numbers[index]
        values, dirty = self.reading(index)
        if (self.kind(index) not in "biuf" and dirty.any()) or np.isinf(values).any():
            wrong = dirty | np.isinf(values)
            row, others = int(np.argmax(wrong)), int(wrong.sum()) - 1
            more = f" Nor {'is 1 more cell' if others == 1 else f'are {others:,} more cells'}." if others else ""
            problem = f"is not a {'number' if dirty[row] else 'finite number'}.{more} Mend the cell or leave it empty."
            raise self.fault(index, row, f"{problem} {advice}".rstrip() if dirty[row] else problem)
        self._numbers[index] = values
        return values


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


def _number_of(value: object, text: str, decimal: str) -> cells.Number | None:
    if isinstance(value, numbers.Real | Decimal):
        return cells.Number(float(value), "")
    return cells.number_in(text, decimal)


def _text_of(value: object) -> str:
    if value is None or _is_nan(value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return cells.cleaned(str(value))


def has_names(values: object) -> bool:
    return isinstance(values, Table | Mapping) or hasattr(values, "columns")


def as_table(values: Any) -> Table:
    """Take a DataFrame, or a mapping from names to columns."""
    if isinstance(values, Table):
        return values
    if isinstance(values, str | os.PathLike):
        raise DataError(f"Expected a DataFrame, not the name of a file. Use read_table({str(values)!r}).")
    if not has_names(values):
        raise DataError(f"Expected a DataFrame or a dict of columns, not a {type(values).__name__}.")
    if (count := len(values if isinstance(values, Mapping) else values.columns)) > MAX_COLUMNS:
        raise DataError(f"A table has at most {MAX_COLUMNS:,} columns, not {count:,}. Give a Trainer arrays instead.")
    named = values.items() if hasattr(values, "items") else ((name, values[name]) for name in values.columns)
    pairs = [(str(name), _as_column(column)) for name, column in named]
    if any(column.ndim != 1 for _, column in pairs) or len({len(column) for _, column in pairs}) > 1:
        raise DataError("A table's columns must be vectors of one length.")
    return Table([name for name, _ in pairs], [column for _, column in pairs])


def _as_column(values: Any) -> Any:
    if hasattr(values, "factorize"):
        return values
    # As objects, because NumPy would turn a list of numbers and text into text alone.
    column = np.atleast_1d(np.array(values, dtype=object) if isinstance(values, list | tuple) else values)
    return column.astype(object) if column.dtype.kind in "SU" else column
