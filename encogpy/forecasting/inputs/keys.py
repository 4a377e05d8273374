"""The columns that tell a table's series apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Integers
from encogpy.tables.spellings import group_spellings
from encogpy.tables.table import Labels, Table, shown


class Keys(NamedTuple):
    """Each row's `series`, and each series' `labels` and first row. Series are in the order of their labels."""

    series: Integers
    labels: list[tuple[str, ...]]
    first_rows: Integers
    notes: list[str]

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
    read, notes, has_slip = [], [], np.zeros(len(table), np.bool_)
    for index in map(table.find, columns):
        labels = replace(table, gaps=()).labels(index)  # NA may well be a country.
        if (is_missing := labels.is_missing()).any():
            raise table.fault(index, int(np.argmax(is_missing)), "names no series, and every row needs one.")
        if not table.is_literal:
            # A slip would otherwise be a new series, and leave a hole in its own.
            usual = _find_usual_spellings(labels)[labels.codes]
            if len(slips := np.flatnonzero(usual != labels.codes)):
                written, meant = labels.texts[labels.codes[slips[0]]], labels.texts[usual[slips[0]]]
                notes.append(
                    f"In {shown(table.names[index])}, rare spellings are read as the usual one: "
                    f"{shown(written)} as {shown(meant)}."
                )
            has_slip[slips] = True
            labels = Labels(usual, labels.texts)
        ranks = np.argsort(np.argsort(np.array(labels.texts, object)))
        series = np.unique(series * len(ranks) + ranks[labels.codes], return_inverse=True)[1]
        read.append(labels)
    # A forecast takes its labels from these rows, so they must have the usual spelling.
    order = np.argsort(has_slip, kind="stable")
    first_rows = order[np.unique(series[order], return_index=True)[1]]
    return Keys(series, [tuple(texts[codes[row]] for codes, texts in read) for row in first_rows], first_rows, notes)


def _find_usual_spellings(labels: Labels) -> Integers:
    """For each text its own code, or that of the label of which it is a slip."""
    usual = np.arange(len(labels.texts))
    for group in group_spellings(labels.texts, labels.counts().astype(np.float64), are_classes=True):
        usual[group] = group[0]
    return usual


def number_rows(series: Integers, order: Integers | None = None) -> Integers:
    """Each row's number within its series, in the table's order or in one that has the series one after another."""
    order = np.argsort(series, kind="stable") if order is None else order
    counts = np.empty(len(series), np.intp)
    counts[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return counts
