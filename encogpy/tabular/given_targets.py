"""`fit(x, y)`: targets that come as values, joined to their inputs in one table."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from encogpy.errors import DataError
from encogpy.support.frames import as_pandas
from encogpy.tables.in_memory import as_table, has_names
from encogpy.tables.table import Table, plain_names, unused_name


def with_targets_joined(table: Any, target: Any) -> tuple[Any, Any]:
    """Return a table and the names of its targets. If `target` holds names already, both come back as they are."""
    target = as_pandas(target)
    has_values = hasattr(target, "iloc") or has_names(target)
    if isinstance(table, str | os.PathLike) or not (
        has_values or isinstance(target, list | tuple | range | np.ndarray)
    ):
        return table, target
    if not has_names(table) and not (hasattr(table, "shape") or isinstance(table, list | tuple)):
        return table, target
    inputs = _as_table(table, "x")
    if not has_values and has_names(table) and (len(target) != len(inputs) or _are_names(target, inputs)):
        return table, target
    targets = _as_table(target, "y")
    if len(targets) != len(inputs):
        raise DataError(f"x has {len(inputs):,} rows, and y has {len(targets):,}.")
    if hasattr(table, "iloc") and hasattr(target, "iloc"):
        _require_same_order(table.index, target.index)

    names, columns, found = list(inputs.names), list(inputs.columns), []
    for name, column in zip(targets.names, targets.columns, strict=True):
        # As in fit(frame, frame["price"]), where the target must not be an input too.
        is_there = name in names and hasattr(column, "equals") and column.equals(columns[names.index(name)])
        found.append(name if is_there else unused_name(name, names))
        if not is_there:
            names.append(found[-1])
            columns.append(column)
    return replace(inputs, names=names, columns=columns), found


def _are_names(values: Any, table: Table) -> bool:
    return all(table.matches(str(value)) for value in values) and len(set(map(str, values))) == len(values)


def _as_table(values: Any, letter: str) -> Table:
    """An array's columns are named by a letter and their places."""
    if has_names(values):
        return as_table(values)
    if hasattr(values := as_pandas(values), "to_frame"):
        return as_table(values.to_frame(letter if values.name is None else values.name))
    values = values.toarray() if hasattr(values, "toarray") else values
    array = np.asanyarray(values, dtype=None if hasattr(values, "dtype") else object)
    if array.ndim not in (1, 2) or not array.size:
        raise DataError(f"{letter} must be a vector, or rows by columns, and its shape is {array.shape}.")
    columns = array.reshape(len(array), -1).T
    return as_table(dict(zip(plain_names(letter, len(columns)), columns, strict=True)))


def _require_same_order(of_inputs: Any, of_targets: Any) -> None:
    """Rows are paired by their order, which is surely a slip if the index says otherwise."""
    if not of_inputs.equals(of_targets) and of_inputs.is_unique and of_inputs.isin(of_targets).all():
        raise DataError(
            "x and y have the same index in another order. To pair their rows by it, pass y.loc[x.index]. "
            "To pair them by their order, pass y.to_numpy()."
        )
