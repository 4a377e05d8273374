"""A user's table in memory as a `Table`: a DataFrame, a dict of columns or a list of dicts."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from encogpy.errors import DataError
from encogpy.support.frames import as_pandas
from encogpy.tables.table import MAX_COLUMNS, Table, decode_bytes


def has_names(values: object) -> bool:
    """Whether the values are a table of named columns, and not an array."""
    # The class is asked first, because a LazyFrame warns if it has to work its columns out.
    is_table = isinstance(values, Table | Mapping) or hasattr(type(values), "columns") or hasattr(values, "columns")
    return is_table or _are_records(values)


def _are_records(values: object) -> bool:
    """Whether they are rows, each of which maps names to cells."""
    return isinstance(values, list | tuple) and bool(values) and all(isinstance(row, Mapping) for row in values)


def as_table(values: Any, wanted: frozenset[str] = frozenset()) -> Table:
    """Take a user's table.

    Parameters
    ----------
    values
        A DataFrame of pandas or polars, a table of Arrow, a mapping from names to columns, or a list of mappings from
        names to cells.
    wanted
        The names that a model knows. An index with one of them is a column too.

    Returns
    -------
    Table

    Raises
    ------
    DataError
        If the values are no table, or its columns are too many or differ in length.
    """
    if isinstance(values, Table):
        return values
    if isinstance(values, str | os.PathLike):
        raise DataError(f"Expected a DataFrame, not the name of a file. Use read_table({str(values)!r}).")
    if not has_names(values):
        raise DataError(f"Expected a DataFrame, a dict of columns or a list of dicts, not a {type(values).__name__}.")
    if _are_records(values):
        names = dict.fromkeys(name for row in values for name in row)
        values = {name: np.fromiter((row.get(name) for row in values), object, len(values)) for name in names}
    values = as_pandas(values)
    levels = getattr(getattr(values, "index", None), "names", ())
    if in_index := [name for name in levels if name in wanted and name not in values.columns]:
        values = values.reset_index(in_index)
    if (count := len(values if isinstance(values, Mapping) else values.columns)) > MAX_COLUMNS:
        raise DataError(f"A table has at most {MAX_COLUMNS:,} columns, not {count:,}. Give a Trainer arrays instead.")
    named = values.items() if hasattr(values, "items") else ((name, values[name]) for name in values.columns)
    pairs = [(decode_bytes(name, wanted), column) for name, column in named]
    if isinstance(values, Mapping):
        pairs = [(name, as_pandas(column)) for name, column in _align_series(pairs)]
    pairs = [(name, _as_column(column)) for name, column in pairs]
    if any(column.ndim != 1 for _, column in pairs) or len({len(column) for _, column in pairs}) > 1:
        raise DataError("A table's columns must be vectors of one length.")
    index = values.index if hasattr(values, "iloc") else None
    return Table([name for name, _ in pairs], [column for _, column in pairs], index=index)


def _align_series(pairs: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Pair Series by their index, as pandas does, in the order of the first."""
    indices = [column.index for _, column in pairs if hasattr(column, "reindex") and hasattr(column, "index")]
    if all(index.equals(indices[0]) for index in indices[1:]):
        return pairs
    if len(indices) < len(pairs) or not all(index.is_unique for index in indices):
        raise DataError("These Series have different indices, and cannot be paired by them. Make a DataFrame first.")
    rows = indices[0].append(indices[1:]).unique()
    return [(name, column.reindex(rows)) for name, column in pairs]


def _as_column(values: Any) -> Any:
    """A Series as it is, and anything else as a vector, with NaN for masked values."""
    if np.ma.is_masked(values):
        is_numeric = values.dtype.kind in "iuf"
        return np.ma.filled(values.astype(np.float64 if is_numeric else object), math.nan)
    if hasattr(values, "factorize"):
        return values
    # As objects, because NumPy would turn a list of numbers and text into text alone.
    column = np.atleast_1d(np.array(values, dtype=object) if isinstance(values, list | tuple) else values)
    return column.astype(object) if column.dtype.kind in "SU" else column
