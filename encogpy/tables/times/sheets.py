"""Sheets with a column for each period, which are melted into a row for each."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from encogpy.tables import cells
from encogpy.tables.contents import holds_numbers
from encogpy.tables.dates import can_be_dates
from encogpy.tables.month_names import month_named
from encogpy.tables.table import Table
from encogpy.tables.times import digits
from encogpy.tables.times.parts import HOUR, Name, counter_in, part_counted
from encogpy.tables.times.periods import are_years, read_codes

_LEAST_COLUMNS = 4
_PREFIXED = re.compile(r"(\D+)\d.*")
_REMARK = re.compile(r" ?(?:\[.*\]|\(.*\)|\*)$")


def find_period_columns(table: Table) -> tuple[str, dict[int, str]]:
    """The columns whose names are periods, with those periods, and a name for a column of them. There may be none."""
    names = [_REMARK.sub("", cells.cleaned(name)) for name in table.names]
    # As in sales_2024_01, or R's X2024.01.
    prefixes = Counter(found[1] for found in map(_PREFIXED.fullmatch, names) if found)
    prefix = cells.commonest(prefixes) or ""
    for texts in (names, [name.removeprefix(prefix) for name in names]):
        numbers = np.array([float(text) if cells.is_plain_number(text) else np.nan for text in texts])
        is_number = ~np.isnan(numbers)
        is_code = [bool(read_codes([text])) for text in texts]
        counted = np.array([part_counted(counter) if (counter := counter_in(text)) else "" for text in texts])
        kinds = {
            "year": are_years(numbers),
            "period": is_number & bool(digits.find_form(numbers[is_number], Name())),
            "time": (can_be_dates(texts) & ~is_number) | is_code | ~np.isin(counted, ("", HOUR)),
            "month": np.array([month_named(text) is not None for text in texts]),
            "hour": np.array([":" in text and cells.is_number(text) for text in texts]) | (counted == HOUR),
        }
        kind = max(kinds, key=lambda kind: kinds[kind].sum())
        found = {index: texts[index] for index in np.flatnonzero(kinds[kind]).tolist()}
        if len(found) >= _LEAST_COLUMNS and 2 * sum(holds_numbers(table, index) for index in found) > len(found):
            return kind, found
    return "", {}


def melted(table: Table, value_name: str, period_name: str, periods: dict[int, str], kept: Sequence[int]) -> Table:
    """A row for each filled cell of the periods' columns, with the `kept` columns of its row.

    Raises
    ------
    DataError
        If such a cell is no number.
    """
    values = np.column_stack([table.numbers(index) for index in periods])
    rows, places = np.nonzero(~np.isnan(values))
    texts = np.array([*periods.values()], object)
    names = [table.names[index] for index in kept]
    while period_name in (*names, value_name):
        period_name += "_"
    return replace(
        table,
        names=[*names, period_name, value_name],
        columns=[*(table.columns[index].take(rows) for index in kept), texts[places], values[rows, places]],
        place=lambda row: f"{table.place(int(rows[row]))} under {texts[places[row]]}",
        known_labels={},
        index=table.index_of(rows),
    )
