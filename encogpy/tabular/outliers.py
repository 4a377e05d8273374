"""Cells of a target that are no measurements: placeholders such as -999, and a few slips far beyond all others.

One of them would outweigh every other row in a squared error. A heavy tail is told from them by its spacing: its
largest values thin out as the next largest do, however far they reach.
"""

import re
from dataclasses import replace

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.contents import holds_numbers
from encogpy.tables.table import Table, shown

_PLACEHOLDER = re.compile(r"-?9{2,}[789]?(\.9+|\.25)?|-?3276[78]|65535")
_MOST_PLACEHOLDERS = 0.4
# An outlier lies this many times as far from the median as any other value.
_LEAST_RATIO = 3
_MOST_SLIPS, _ROWS_PER_SLIP = 10, 25
# The next values that show how the tail thins out, and the least that they are taken to show: a normal tail's.
_TAIL, _LEAST_TAIL, _LEAST_INDEX = 60, 8, 0.15
# The chance that a power law has such a gap.
_CHANCE = 1e-4
# Values do no harm whose squares are a smaller proportion of all the others'.
_LEAST_HARM = 0.1


def without_outliers(table: Table, targets: list[int], inputs: list[int]) -> tuple[Table, list[str]]:
    """Return the table without the targets' outliers, and a note that names the first of each target's.

    Of several targets, a row keeps its others.
    """
    columns, units, notes = list(table.columns), dict(table.units), []
    has_target = np.zeros(len(table), np.bool_)
    for index in targets:
        values = table.numbers(index)
        if (is_outlier := _find_outliers(table, values, inputs)).any():
            notes.append(_describe_outliers(table, index, is_outlier))
            if len(targets) > 1:
                units.setdefault(table.names[index], table.reading(index).symbol)
                columns[index] = np.where(is_outlier, np.nan, values)
        has_target |= ~np.isnan(values) & ~is_outlier
    if not notes:
        return table, []
    return replace(table, columns=columns, units=units).take(np.flatnonzero(has_target)), notes


def _describe_outliers(table: Table, index: int, is_outlier: Flags) -> str:
    first, others = int(np.argmax(is_outlier)), int(is_outlier.sum()) - 1
    rest = table.numbers(index)[~is_outlier]
    company = f", with {others:,} more like it" if others else ""
    return (
        f"In {table.source}, {table.place(first)}, column {shown(table.names[index])}: "
        f"{table.numbers(index)[first]:.10g} looks like a placeholder or a slip, since the other values lie from "
        f"{np.nanmin(rest):.7g} to {np.nanmax(rest):.7g}. It is left out of the training and the scores{company}. "
        f"If it is real, pass {option('outliers', 'keep')}."
    )


def _find_outliers(table: Table, values: Floats, inputs: list[int]) -> Flags:
    """The placeholders at either end, and then the slips among what is left, unless an input accounts for them."""
    is_outlier = np.zeros(len(values), np.bool_)
    rows = np.flatnonzero(~np.isnan(values))
    while len(placeholders := _find_placeholders(values[rows])):
        is_outlier[rows[placeholders]] = True
        rows = np.delete(rows, placeholders)
    slips = rows[_find_slips(values[rows])]
    if len(slips) and not any(_sets_apart(table, index, slips) for index in inputs):
        is_outlier[slips] = True
    return is_outlier


def _distances(values: Floats) -> Floats:
    """How far each value lies from the median. Halved, so that the differences of the largest floats fit."""
    return np.asarray(np.abs(values / 2 - np.median(values / 2)))


def _find_placeholders(values: Floats) -> Integers:
    """The rows of the least or the greatest value, if it is written as a placeholder and stands apart."""
    for end in (values.min(initial=0), values.max(initial=0)):
        if not _PLACEHOLDER.fullmatch(f"{end:.10g}"):
            continue
        # A column may have two, such as -999 and -998.
        near = [
            value for value in np.unique(values[np.abs(values - end) <= 2]) if _PLACEHOLDER.fullmatch(f"{value:.10g}")
        ]
        is_end = np.isin(values, near)
        others = values[~is_end]
        if is_end.mean() > _MOST_PLACEHOLDERS or others.min() == others.max():
            continue
        is_far = abs(end - np.median(others)) / 2 > _LEAST_RATIO * _distances(others).max()
        if is_far or end < 0 <= others.min():
            return np.flatnonzero(is_end)
    return np.empty(0, np.intp)


def _find_slips(values: Floats) -> Integers:
    """The rows of the few farthest values, if the gap behind them is wider than a heavy tail leaves by chance."""
    most = min(_MOST_SLIPS, max(1, len(values) // _ROWS_PER_SLIP))
    distances = _distances(values) if len(values) else values
    # Values at the median, such as the zeros of amounts, say nothing of the tail.
    rows = np.flatnonzero(distances)
    if len(rows) > most + _TAIL:
        rows = rows[np.argpartition(-distances[rows], most + _TAIL)[: most + _TAIL + 1]]
    rows = rows[np.argsort(-distances[rows], kind="stable")]
    logarithms = np.log(distances[rows])
    tail_size = min(_TAIL, max(_LEAST_TAIL, int(np.count_nonzero(distances)) // 4))
    for count in range(min(most, len(rows) - _LEAST_TAIL - 1), 0, -1):
        gap, tail = logarithms[count - 1] - logarithms[count], logarithms[count : count + tail_size + 1]
        if gap < np.log(_LEAST_RATIO):
            continue
        # Under a power law, count times this gap is exponential. Hill's estimator (1975) gives its mean.
        index, spacings = max(np.mean(tail[:-1] - tail[-1]), _LEAST_INDEX), len(tail) - 1
        chance = (1 + count * gap / index / spacings) ** -spacings
        squares = np.square(distances / distances.max())
        if chance < _CHANCE and squares[rows[:count]].sum() > _LEAST_HARM * np.delete(squares, rows[:count]).sum():
            return rows[:count]
    return np.empty(0, np.intp)


def _sets_apart(table: Table, index: int, rows: Integers) -> bool:
    """Whether an input singles these rows out too, by a rare label or by its own extremes."""
    if table.kind(index) == "M":
        return False
    if not holds_numbers(table, index):
        codes = table.labels(index).codes
        return len(rows) > 1 and len(set(codes[rows])) == 1 and np.sum(codes == codes[rows[0]]) <= 2 * len(rows)
    values = table.reading(index).values
    if np.isnan(values[rows]).any():
        return False
    others = np.delete(values, rows)
    if not len(others := others[~np.isnan(others)]):
        return True
    center = np.median(others)
    nearest, distances = np.abs(values[rows] - center).min(), np.abs(others - center)
    # One row is the extreme of some column by chance, so it must be far.
    if len(rows) == 1:
        return bool(nearest > 2 * distances.max())
    are_as_extreme = (distances >= nearest, others >= values[rows].min(), others <= values[rows].max())
    return bool(min(map(np.sum, are_as_extreme)) < len(rows))
