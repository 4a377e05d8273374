"""The columns that tell a table's series apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Integers
from encogpy.tables.table import Table


class Keys(NamedTuple):
    """Each row's `series`, and each series' `labels` and first row. Series are in the order of their labels."""

    series: Integers
    labels: list[tuple[str, ...]]
    first_rows: Integers

    @property
    def names(self) -> list[str]:
        """What messages and plots call each series."""
        return [", ".join(labels) for labels in self.labels]


def read_keys(table: Table, columns: Sequence[str]) -> Keys:
    """Tell the series apart by these columns. With none, all rows are of one.

    Raises
    ------
    DataError
        If a row names no series.
    """
    series = np.zeros(len(table), np.intp)
    read = []
    for index in map(table.find, columns):
        labels = replace(table, gaps=()).labels(index)  # NA may well be a country.
        if (is_missing := labels.is_missing()).any():
            raise table.fault(index, int(np.argmax(is_missing)), "names no series, and every row needs one.")
        ranks = np.argsort(np.argsort(np.array(labels.texts, object)))
        series = np.unique(series * len(ranks) + ranks[labels.codes], return_inverse=True)[1]
        read.append(labels)
    first_rows = np.unique(series, return_index=True)[1]
    return Keys(series, [tuple(texts[codes[row]] for codes, texts in read) for row in first_rows], first_rows)


def number_rows(series: Integers, order: Integers | None = None) -> Integers:
    """Each row's number within its series, in the table's order or in one that has the series one after another."""
    order = np.argsort(series, kind="stable") if order is None else order
    counts = np.empty(len(series), np.intp)
    counts[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return counts
