"""Named columns from a file, a DataFrame or an array, read as numbers or as labels."""

import difflib
import math
import numbers
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables import cells
from encogpy.tables.durations import hours_in, hours_of

MAX_COLUMNS = 100_000
# The source of a table whose columns came by their order.
ARRAY = "x"
# The unit of a workbook's column that shows 20% and holds 0.2.
FRACTION = "fraction"
# The decimal mark is found from this many of a column's distinct texts.
_VOTERS = 2000
_DURATIONS = (timedelta, np.timedelta64)


class Labels(NamedTuple):
    """A column as labels: each row's index among the distinct `texts`. A missing value is the empty text."""

    codes: Integers
    texts: list[str]

    def counts(self) -> Integers:
        """How many rows have each text."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def is_missing(self) -> Flags:
        """Which rows have a missing value."""
        is_missing: Flags = self.codes == self.texts.index("")
        return is_missing


class Reading(NamedTuple):
    """A column as numbers.

    Attributes
    ----------
    values
        NaN where a value is missing, and at the dirty cells.
    dirty
        The cells that hold something else than a number.
    is_percent
        The cells that had a percent sign.
    decimal, symbol
        The decimal mark that it was read with, and the symbol that most of its numbers had beside them.
    """

    values: Floats
    dirty: Flags
    is_percent: Flags
    decimal: str = ""
    symbol: str = ""


def _row_number(row: int) -> str:
    """Where a row stands in a table that has no lines."""
    return f"row {row} (counting from 0)"


def listed(names: Sequence[str], most: int = 30) -> str:
    """Users' texts for a message, with commas between them, and a count of those beyond the first `most`."""
    return ", ".join(map(shown, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def rows_text(count: int) -> str:
    """A count of rows, for a message."""
    return "1 row" if count == 1 else f"{count:,} rows"


def plain_names(letter: str, count: int) -> list[str]:
    """Names for columns that have none."""
    return [letter] if count == 1 else [f"{letter}{index}" for index in range(count)]


def unused_name(name: str, taken: Container[str]) -> str:
    """The name, with underscores added until it is free."""
    return unused_name(f"{name}_", taken) if name in taken else name


def shown(text: str) -> str:
    """Users' text for a message: quoted, on one line, and short."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, which are read as numbers or as labels when they are asked for, and once only.

    Attributes
    ----------
    names, columns
        Each column's name, and its cells as a vector or a pandas Series.
    source, place
        For messages: what the table is called, and where a row stands in that, as in "line 7".
    decimal, likely_decimal
        The decimal mark that the user gave, and the one that the other columns suggest.
    notes
        What was skipped or assumed in reading it.
    marks, may_group_by_points
        The decimal marks in a file's first lines, and whether it comes from where 1.200 is often a whole number.
    gaps
        The user's texts for a missing value, or None for the usual ones.
    is_literal
        Whether labels must keep their every difference.
    units
        Columns' units by name, where the cells do not show them.
    reserved, known_labels, symbols
        What a model knows: its columns' names, their labels by index, and the symbols that may stand beside a number.
    index
        That of a DataFrame, or the rows' places in the table that they were taken from. None counts from 0.
    """

    names: list[str]
    columns: list[Any]
    source: str = "the table"
    place: Callable[[int], str] = _row_number
    decimal: str | None = None
    likely_decimal: str | None = None
    notes: tuple[str, ...] = ()
    marks: frozenset[str] = frozenset()
    may_group_by_points: bool = False
    gaps: tuple[str, ...] | None = None
    is_literal: bool = False
    units: Mapping[str, str] = field(default_factory=dict)
    reserved: frozenset[str] = frozenset()
    known_labels: Mapping[int, frozenset[str]] = field(default_factory=dict)
    symbols: frozenset[str] = frozenset()
    index: Any = None
    _readings: dict[int, Reading] = field(default_factory=dict, init=False, repr=False)
    _numbers: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)
    _labels: dict[int, Labels] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_from_text(self) -> bool:
        """Whether its rows have lines in a file, or were taken from another table."""
        return self.place is not _row_number

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def take(self, rows: Integers) -> "Table":
        """A table of these rows, which messages still name by their places in this one."""
        columns = [column.take(rows) for column in self.columns]
        return replace(self, columns=columns, index=self.index_of(rows), place=lambda row: self.place(int(rows[row])))

    def copy_of(self, rows: Integers) -> "Table":
        """A table of these rows that holds nothing else of this one."""
        return replace(self.take(rows), place=_row_number)

    def index_of(self, rows: Integers) -> Any:
        """What the user knows these rows by."""
        return rows if self.index is None else self.index.take(rows)

    @property
    def index_dates(self) -> Any:
        """The index, if that holds dates. It is no column, but shows how the rows are ordered."""
        return self.index if self.index is not None and getattr(self.index.dtype, "kind", "") == "M" else None

    def only(self, index: int) -> "Table":
        """A table of this one column."""
        return replace(self, names=[self.names[index]], columns=[self.columns[index]], known_labels={})

    @cached_property
    def missing_texts(self) -> frozenset[str]:
        """The texts that stand for a missing value."""
        return cells.MISSING_TEXTS if self.gaps is None else frozenset({"", *self.gaps})

    def as_written(self, index: int) -> NDArray[np.object_]:
        """A column's cells, with the empty text for those that are missing."""
        codes, values = self._distinct(index)
        return np.array([*values[:-1], ""], dtype=object)[codes]

    @cached_property
    def _indices(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        """By name, and by what spellings of a name share. A model's own name never stands in for another of them."""
        exact, similar = defaultdict(list), defaultdict(list)
        shared = Counter(map(cells.name_key, self.reserved))
        for index, name in enumerate(self.names):
            exact[name].append(index)
            if name not in self.reserved and shared[key := cells.name_key(name)] < 2:
                similar[key].append(index)
        return dict(exact), dict(similar)

    def matches(self, name: str) -> list[int]:
        """The columns of this name, or else those whose name differs only in case and spacing."""
        exact, similar = self._indices
        return exact.get(name) or similar.get(cells.name_key(name), [])

    def find(self, name: str) -> int:
        """The index of the one column that `matches` a name.

        Raises
        ------
        DataError
            If there is none, or several.
        """
        found = self.matches(name)
        if len(found) > 1:
            raise DataError(f"There are {len(found)} columns named {shown(name)} in {self.source}. Rename them.")
        if not found:
            close = difflib.get_close_matches(name, self.names, n=1)
            hint = f" Did you mean {shown(close[0])}?" if close else ""
            remedies = f"{option('header', False)}, {option('skip_rows')} or {option('separator')}"
            advice = f" If those are not its names, pass {remedies}." if not close and self.is_from_text else ""
            raise DataError(
                f"There is no column {shown(name)} in {self.source}.{hint} "
                f"Its columns are {listed(self.names)}.{advice}"
            )
        return found[0]

    def fault(self, index: int, row: int, problem: str) -> DataError:
        """An error that names a cell and shows it. `problem` goes on from there, as in "is not a number"."""
        value = np.asarray(self.columns[index].take([row]), dtype=object)[0]
        where = f"In {self.source}, {self.place(row)}, column {shown(self.names[index])}"
        return DataError(f"{where}: {shown(_text_of(value))} {problem}")

    def kind(self, index: int) -> str:
        """NumPy's letter for the column's type, but "c" for pandas' categories and "O" for complex numbers."""
        dtype = self.columns[index].dtype
        if dtype.name == "category":
            return "c"
        return "O" if dtype.kind == "c" else str(dtype.kind)

    def _distinct(self, index: int) -> tuple[Integers, list[Any]]:
        """Each row's index among the distinct values, the last of which is None."""
        column = self.columns[index]
        try:
            if hasattr(column, "factorize"):
                codes, values = column.factorize()
                codes, values = np.where(codes < 0, len(values), codes), values.tolist()
            else:
                seen: dict[Any, int] = {}
                codes = [seen.setdefault(None if _is_nan(value) else value, len(seen)) for value in column.tolist()]
                values = list(seen)
        except TypeError as error:
            name = shown(self.names[index])
            raise DataError(f"Column {name} of {self.source} must hold one number or label in each cell.") from error
        known = self.known_labels.get(index, frozenset())
        decoded = (decode_bytes(value, known) if isinstance(value, bytes) else value for value in values)
        return np.asarray(codes, dtype=np.intp), [*decoded, None]

    def labels(self, index: int) -> Labels:
        """A column as cleaned texts.

        Raises
        ------
        DataError
            If a cell holds a list or the like.
        """
        if index not in self._labels:
            codes, values = self._distinct(index)
            seen: dict[str, int] = {}
            missing_texts = self.missing_texts - self.known_labels.get(index, frozenset())
            # A declared category is a label, whatever it is called.
            if self.kind(index) == "c" and index not in self.known_labels and not self.gaps:
                missing_texts = frozenset()
            texts = ("" if text in missing_texts else text for text in map(_text_of, values))
            merged = np.array([seen.setdefault(text, len(seen)) for text in texts])
            self._labels[index] = Labels(merged[codes], list(seen))
        return self._labels[index]

    def declared_order(self, index: int) -> dict[str, int]:
        """The place of each label of an ordered category. Empty for any other column."""
        dtype = self.columns[index].dtype
        declared = dtype.categories.tolist() if getattr(dtype, "ordered", False) else []
        return {_text_of(label): place for place, label in enumerate(declared)}

    def reading(self, index: int) -> Reading:
        """A column as numbers, with the cells that are none marked as dirty.

        Raises
        ------
        DataError
            If a cell such as 1,200 reads two ways, and nothing shows the decimal mark.
        """
        column = self.columns[index]
        no_rows = np.broadcast_to(False, len(column))
        if self.kind(index) in "biuf":
            plain = column.to_numpy(np.float64, na_value=math.nan) if hasattr(column, "to_numpy") else column
            values = np.asarray(plain, dtype=np.float64)
            if placeholders := [float(text) for text in self.gaps or () if cells.is_plain_number(text)]:
                values = np.where(np.isin(values, placeholders), math.nan, values)
            return Reading(values, dirty=no_rows, is_percent=no_rows)
        if self.kind(index) == "m":
            return Reading(hours_of(column), dirty=no_rows, is_percent=no_rows, symbol=cells.CLOCK)
        if index not in self._readings:
            self._readings[index] = self._read_text(index)
        return self._readings[index]

    def _cleaned_texts(self, index: int) -> list[str]:
        """A column's distinct cells that are text, cleaned."""
        return [cells.cleaned(value) for value in self._distinct(index)[1] if isinstance(value, str)]

    def votes(self, index: int) -> Counter[str]:
        """The decimal marks that a column's texts need."""
        values = self._distinct(index)[1][:_VOTERS]
        return cells.votes_of(cells.cleaned(value) for value in values if isinstance(value, str))

    def reads_two_ways(self, index: int) -> bool:
        """Whether any of a column's texts is another number with each decimal mark."""
        return any(map(cells.reads_two_ways, self._cleaned_texts(index)))

    def holds(self, index: int, character: str) -> bool:
        """Whether any of a column's texts has this character."""
        return any(character in text for text in self._cleaned_texts(index))

    def has_numbers(self, index: int) -> bool:
        """Whether any cell is a number, and not its text."""
        return any(isinstance(value, numbers.Real) for value in self._distinct(index)[1])

    def holds_durations(self, index: int) -> bool:
        """Whether any cell is a length of time that cannot be taken for a time of day."""
        if self.kind(index) in "biufmM":
            return self.kind(index) == "m"
        values = self._distinct(index)[1]
        return any(isinstance(value, _DURATIONS) or hours_in(_text_of(value)) is not None for value in values)

    @cached_property
    def _has_grouped_amounts(self) -> bool:
        """Whoever wrote $67,349 in one column meant thousands by 1,200 in the next."""
        texts = (self._cleaned_texts(index) for index in range(len(self.columns)) if self.kind(index) in "Oc")
        return not self.may_group_by_points and any(map(cells.are_grouped_amounts, texts))

    def _settle_decimal(self, index: int, codes: Integers, values: list[Any]) -> str | None:
        """With no mark to go by, a point is a decimal one unless there is a sign that it groups thousands."""
        written = {place: cells.cleaned(value) for place, value in enumerate(values) if isinstance(value, str)}
        ambiguous = {place: text for place, text in written.items() if cells.reads_two_ways(text)}
        if not ambiguous:
            return None
        if any("," in text for text in ambiguous.values()) and self._has_grouped_amounts:
            return "."
        # Whatever wrote 950 with no point would not write 1.2 as 1.200, nor $1.234 beside $950.
        has_whole = any(len(text) > 1 and text.isdigit() for text in written.values())
        has_whole_amount = any(_is_amount(text) and not {".", ","} & set(text) for text in written.values())
        for place, text in ambiguous.items():
            if "," in text or self.may_group_by_points or has_whole_amount or (has_whole and text.endswith("0")):
                problem = f"has a {'comma' if ',' in text else 'point'} for decimals or for thousands."
                advice = f"Name the decimal mark with {option('decimal', ',')} or {option('decimal', '.')}."
                raise self.fault(index, int(np.argmax(codes == place)), f"{problem} {advice}")
        return None

    def _read_text(self, index: int) -> Reading:
        """Read a column that is not typed as numbers. Each distinct cell is parsed once."""
        codes, values = self._distinct(index)
        texts = ["" if text in self.missing_texts else text for text in map(_text_of, values)]
        decimal = self.decimal or cells.commonest(self.votes(index)) or self.likely_decimal
        decimal = decimal or self._settle_decimal(index, codes, values)
        pairs = zip(texts, values, strict=True)
        found = [_number_of(value, text, decimal or ".") if text else None for text, value in pairs]

        # A lone 5% among plain numbers, or one other currency, is not on their scale.
        symbols = [number.symbol if number else None for number in found]
        usual = cells.commonest(Counter(symbol for symbol in symbols if symbol is not None)) or ""
        allowed = self.symbols or {usual}
        read = np.array([number.value if number and number.symbol in allowed else math.nan for number in found])
        dirty = np.isnan(read) & ~np.array([cells.is_missing_among_numbers(text) for text in texts])
        is_percent = np.array([symbol == "%" for symbol in symbols])
        return Reading(read[codes], dirty[codes], is_percent[codes], decimal or "", usual)

    def numbers(self, index: int, advice: str = "") -> Floats:
        """A column's values, with NaN where one is missing. `advice` ends the error about a dirty cell.

        Raises
        ------
        DataError
            If any other cell is no finite number.
        """
        if index in self._numbers:
            return self._numbers[index]
        values, dirty, *_ = self.reading(index)
        if (self.kind(index) not in "biuf" and dirty.any()) or np.isinf(values).any():
            wrong = dirty | np.isinf(values)
            row = int(np.argmax(wrong))
            others = int(wrong.sum()) - 1
            more = f" Nor {'is 1 more cell' if others == 1 else f'are {others:,} more cells'}." if others else ""
            problem = f"is not a {'number' if dirty[row] else 'finite number'}.{more} Mend the cell or leave it empty."
            raise self.fault(index, row, f"{problem} {advice}".rstrip() if dirty[row] else problem)
        self._numbers[index] = values
        return values


def _is_nan(value: object) -> bool:
    """Whether a cell of any type is NaN."""
    return isinstance(value, float) and math.isnan(value)


def _is_amount(text: str) -> bool:
    """Whether a text is an amount of money, and of 10 at least."""
    number = cells.number_in(text, ".")
    return number is not None and number.symbol not in ("", "%", cells.CLOCK) and abs(number.value) >= 10


def _number_of(value: object, text: str, decimal: str) -> cells.Number | None:
    """The number or the hours in a cell, given both as it is and as cleaned text."""
    # NumPy counts its timedeltas among the whole numbers.
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, np.timedelta64):
        return cells.Number(float(value), "")
    if number := cells.number_in(text, decimal):
        return number
    return None if (hours := hours_in(text)) is None else cells.Number(hours, cells.CLOCK)


def decode_bytes(value: object, known: frozenset[str]) -> str:
    """Bytes as text. A model that knows the name or the label "b'oak'", as pandas writes it to CSV, gets that."""
    if isinstance(value, bytes) and cells.cleaned(str(value)) not in known:
        return value.decode(errors="backslashreplace")
    return str(value)


def _text_of(value: object) -> str:
    """A cell as cleaned text, which is empty for a missing one. A whole float has no point."""
    if value is None or _is_nan(value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, np.timedelta64):
        return _text_of(value.astype("m8[us]").item())
    return cells.cleaned(str(value))
