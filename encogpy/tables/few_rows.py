"""A short cut for encoding a DataFrame of a few rows, where the fixed cost of each column outweighs all else.

It takes only cells that need no judgement: numbers in a column of numbers, and labels that the model knows. Any
other column goes the usual way, with its notes and its errors.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.support.frames import as_pandas
from encogpy.tables import cells
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.labels import LabelColumn, value_of
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table

_MOST_ROWS = 64
_TRUTH_TYPES = frozenset((bool, np.bool_))
_NUMBER_TYPES = _TRUTH_TYPES | {float, int, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}


class FewRows:
    """Encodes the input `columns` of a model, which lie at `places` among the network's inputs."""

    def __init__(self, columns: Sequence[Column], places: Sequence[slice], schema: Schema) -> None:
        self._columns, self._places, self._schema = columns, places, schema
        self._starts = np.array([place.start for place in places], np.intp)
        self._width = sum(column.width for column in columns)
        has_placeholders = any(map(cells.is_plain_number, schema.gaps or ()))
        numbers = {
            index: column
            for index, column in enumerate(columns)
            if isinstance(column, NumberColumn) and not (column.is_logarithmic or has_placeholders)
        }
        self._numbers = np.array(list(numbers), np.intp)
        self._centers = np.array([column.center for column in numbers.values()])
        self._scales = np.array([column.scale for column in numbers.values()])
        self._codes = {
            index: _codes_of(column) for index, column in enumerate(columns) if isinstance(column, LabelColumn)
        }
        self._others = [index for index in range(len(columns)) if index not in numbers and index not in self._codes]

    @np.errstate(over="ignore")  # What overflows is refused further on.
    def encode(self, frame: Any) -> tuple[Floats, list[str]] | None:
        """As `Encoding.encode_table`. None unless this is a short DataFrame of pandas, with the columns' very names."""
        if (positions := self._find_columns(frame)) is None:
            return None
        # One row is three times as quick to take by itself, where columns of text are stored apart.
        values = (frame.iloc[0].to_numpy(object)[None] if len(frame) == 1 else frame.to_numpy(object))[:, positions]
        x = np.zeros((len(values), self._width))
        with_gaps, unread = self._encode_numbers(values, x)
        unread += self._others + self._encode_labels(values, x)
        rest = with_gaps | {index: as_pandas(frame.iloc[:, positions[index]]) for index in unread}
        return x, self._encode_as_usual(dict(sorted(rest.items())), x, are_numbers=not unread) if rest else []

    def _find_columns(self, frame: Any) -> list[int] | None:
        """Where each input stands in the frame."""
        kind = type(frame)
        is_frame = kind.__name__ == "DataFrame" and kind.__module__.partition(".")[0] == "pandas"
        if not (is_frame and 0 < len(frame) <= _MOST_ROWS):
            return None
        names = frame.columns.tolist()
        positions = {name: position for position, name in enumerate(names) if type(name) is str}
        found = [positions[column.name] for column in self._columns if column.name in positions]
        return found if len(positions) == len(names) and len(found) == len(self._columns) else None

    def _encode_numbers(self, values: NDArray[Any], x: Floats) -> tuple[dict[int, Any], list[int]]:
        """Return the numbers of the columns that have some that are not finite, and the columns with other cells."""
        values = values[:, self._numbers]
        is_read = np.ones(len(self._numbers), np.bool_)
        if not _NUMBER_TYPES.issuperset(map(type, values.flat)):
            is_read[:] = [_NUMBER_TYPES.issuperset(map(type, column)) for column in values.T]
            values = np.where(is_read, values, 0.0)
        try:
            numbers = values.astype(np.float64)
        except OverflowError:
            return {}, self._numbers.tolist()
        x[:, self._starts[self._numbers]] = (numbers - self._centers) / self._scales
        not_finite = np.flatnonzero(~np.isfinite(numbers).all(axis=0))
        return {int(self._numbers[place]): numbers[:, place] for place in not_finite}, self._numbers[~is_read].tolist()

    def _encode_labels(self, values: NDArray[Any], x: Floats) -> list[int]:
        """Return the columns that have a cell which is none of their labels."""
        unread = []
        for (index, known), labels in zip(self._codes.items(), values.T[list(self._codes)].tolist(), strict=True):
            codes = [_code_of(label, known) for label in labels]
            column, place = self._columns[index], self._places[index]
            if -1 in codes:
                unread.append(index)
            elif isinstance(column, CategoryColumn):
                for row, code in enumerate(codes):
                    x[row, place.start + code] = 1
            else:
                column.encode(np.array(codes), x[:, place].T)
        return unread

    def _encode_as_usual(self, rest: dict[int, Any], x: Floats, *, are_numbers: bool) -> list[str]:
        """Encode the cells of these columns, and return their notes. Those that `are_numbers` need no schema."""
        names = [self._columns[index].name for index in rest]
        table = Table(names, list(rest.values()))
        table = table if are_numbers else self._schema.apply(table, names)
        notes: list[str] = []
        for position, index in enumerate(rest):
            column = self._columns[index]
            column.encode(column.read(table, position, notes), x[:, self._places[index]].T)
        return notes


def _code_of(cell: object, codes: dict[object, int]) -> int:
    """A cell's code, or -1."""
    code = codes.get(_key_of(cell), -1)
    return codes.get(cells.cleaned(cell), -1) if code < 0 and type(cell) is str else code


def _key_of(cell: Any) -> object:
    """What a cell is looked up by. A missing one is the empty text, and one of an unusual type has no key."""
    if type(cell) is str:
        return cell
    if type(cell) not in _NUMBER_TYPES:
        return "" if cell is None else None
    return "" if cell != cell else (type(cell) in _TRUTH_TYPES, cell)


def _codes_of(column: LabelColumn) -> dict[object, int]:
    """The code of each cell that can stand for one label alone."""
    labels = {label: code for code, label in enumerate(column.categories) if cells.cleaned(label) == label}
    codes: dict[object, int] = dict(labels.items())
    values = [value for value in map(value_of, column.categories) if value is not None]
    # A number has lost its spelling, so it is ambiguous between such labels as 7 and 07.
    if len(set(values)) == len(values):
        whole = (int(value) for value in values if value.is_integer())
        codes |= {_key_of(cell): labels[str(cell)] for cell in (*whole, False, True) if str(cell) in labels}
    return codes
