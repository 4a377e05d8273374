"""A table of rows that the user has set aside, which takes the place of a split."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.support.arrays import Floats
from encogpy.tables.decoding import without_missing_targets
from encogpy.tables.encoding import Encoding, row_weights
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table


class ValidationRows(NamedTuple):
    """The usable rows of a validation table, encoded, with what the user should know of them."""

    x: Floats
    truth: NDArray[Any]
    weights: Floats
    table: Table
    notes: list[str]


class ValidationTable:
    """A validation table, which is read once and as late as possible: it is read by the training table's columns.

    Parameters
    ----------
    read : callable
        Gives the table, for the schema of those columns.
    """

    def __init__(self, read: Callable[[Schema], Table]) -> None:
        self._read = read
        self._table: Table | None = None

    def encode(self, encoding: Encoding, dtype: DTypeLike) -> ValidationRows:
        """Return the rows that have a target. Without the column of weights, each weighs 1."""
        if self._table is None:
            self._table = self._read(encoding.schema)
        table = encoding.apply_schema(self._table, with_targets=True)
        table, dropped = without_missing_targets(table, encoding.target_columns)
        has_weights = encoding.weight_column and table.matches(encoding.weight_column)
        weights = row_weights(table, table.find(encoding.weight_column)) if has_weights else np.ones(len(table))
        x, imputed = encoding.encode_table(table, dtype)
        notes = [*self._table.notes, *(f"In {table.source}: {note}" for note in (*dropped, *imputed))]
        return ValidationRows(x, encoding.read_targets(table), weights, table, notes)
