"""Which rows each member of an ensemble is validated on, and so does not train on."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.cells import key_of
from encogpy.tables.contents import holds_numbers
from encogpy.tables.dates import read_dates
from encogpy.tables.table import Table, shown

SPLITS = ("auto", "random", "time", "group")
FOLDS = 5
_ROWS_THAT_DO_NOT_FLATTER = 1000


class ScoringFolds(NamedTuple):
    """For each network, the rows that stop it and those that score it. It trains on all the others."""

    stopping: Flags
    scored: Flags


@dataclass(frozen=True)
class Split:
    """Arrays over the rows, once those are put in `order`. A fold's rows then lie together, which kernels can skip."""

    order: Integers
    # Members by rows.
    held_out: Flags
    # The parts over which the spread of the scores is taken.
    parts: Integers
    description: str
    # Held-out rows that would flatter the scores, since copies of them are trained on.
    unscored: Flags | None = None

    def scoring_folds(self, strata: Integers | None, groups: Integers | None) -> "ScoringFolds":
        """Plan networks that exist only to be scored. The arrays are in the split's order.

        Stopping at the best of many iterations flatters the rows that choose it, and the more so the fewer they
        are. So each small held-out set is halved, and a network that stops by one half is scored on the other.
        """
        stopping, scored = [], []
        seen = np.zeros(len(self.order), np.bool_)
        for rows in self.held_out if self.held_out.sum(axis=1).mean() < _ROWS_THAT_DO_NOT_FLATTER else ():
            if rows.sum() < 2 or (rows & seen).any():
                continue
            seen |= rows
            half = half_of(rows, strata, groups)
            stopping += [half, rows & ~half]
            scored += [rows & ~half, half]
        return ScoringFolds(*(np.array(masks, np.bool_).reshape(-1, len(self.order)) for masks in (stopping, scored)))


def half_of(rows: Flags, strata: Integers | None, groups: Integers | None) -> Flags:
    """Half of the marked rows: whole groups if there are several, and else every second row of each stratum."""
    members = np.flatnonzero(rows)
    half = np.zeros(len(rows), np.bool_)
    if groups is not None and len(distinct := np.unique(groups[members])) > 1:
        half[members] = np.isin(groups[members], distinct[::2])
    else:
        half[(members if strata is None else members[np.argsort(strata[members], kind="stable")])[::2]] = True
    return half


def cross_validation(draw: Callable[[], Integers], members: int, description: str) -> Split:
    """Each member has a fold of its own. When a draw's folds are used up, the rows are dealt again."""
    first = draw()
    order = np.argsort(first, kind="stable")
    folds = int(first.max()) + 1
    draws = [first[order], *(draw()[order] for _ in range((members - 1) // folds))]
    held_out = np.array([draws[member // folds] == member % folds for member in range(members)])
    description = description if members >= folds else f"{members} of {description}"
    # One fold has no spread, so that is taken over parts of it.
    return Split(order, held_out, draws[0] if members > 1 else np.arange(len(order)) % FOLDS, description)


def last_rows(order: Integers, count: int, members: int, description: str) -> Split:
    """Every member is validated on the last `count` rows in this order."""
    from_the_cut = np.arange(len(order)) - (len(order) - count)
    return Split(order, np.tile(from_the_cut >= 0, (members, 1)), from_the_cut * FOLDS // count, description)


def random_folds(
    rows: int,
    classes: Integers | None,
    random: np.random.Generator,
    count: int = FOLDS,
    originals: Integers | None = None,
) -> Integers:
    """Each row's fold. With classes, every fold gets its part of each. A row that is a copy goes with its original."""
    order = random.permutation(rows)
    if originals is not None:
        order = order[originals[order] == order]
    if classes is not None:
        order = order[np.argsort(classes[order].astype(np.int16), kind="stable")]
    folds = np.empty(rows, np.int8)
    folds[order] = np.arange(len(order)) % count
    return folds if originals is None else folds[originals]


def group_folds(
    groups: Integers, random: np.random.Generator, count: int = FOLDS, classes: Integers | None = None
) -> Integers:
    """Each row's fold. Whole groups go to the emptiest fold, largest first. With classes, that is done for each."""
    sizes = np.bincount(groups)
    order = random.permutation(np.flatnonzero(sizes))
    strata = np.zeros(len(sizes), np.intp) if classes is None else _rarest_classes(groups, classes)
    order = order[np.lexsort([-sizes[order], strata[order]])]
    fold_of = np.zeros(len(sizes), np.int8)
    # A heap of each fold's rows of the stratum in hand, its rows in all, and its number.
    loads = [(0, 0, fold) for fold in range(min(count, len(order)))]
    for members in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1):
        loads = sorted((0, total, fold) for _, total, fold in loads)
        folds = []
        for size in sizes[members].tolist():
            load, total, fold = loads[0]
            heapq.heapreplace(loads, (load + size, total + size, fold))
            folds.append(fold)
        fold_of[members] = folds
    return fold_of[groups]


def _rarest_classes(groups: Integers, classes: Integers) -> Integers:
    """For each group, the rank of the rarest class that it has."""
    ranks = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    rarest = np.full(int(groups.max()) + 1, len(ranks))
    np.minimum.at(rarest, groups, ranks[classes])
    return rarest


def join_groups(first: Integers, second: Integers) -> Integers:
    """The smallest groups, numbered from 0, that keep together the rows of each group of both kinds."""
    # Each row links its group of the first kind to that of one fixed row of its group of the second.
    anchors = np.zeros(int(second.max()) + 1, np.intp)
    anchors[second] = first
    ends = np.array([first, anchors[second]])
    roots = np.arange(int(first.max()) + 1)
    while (ends := ends[:, ends[0] != ends[1]]).size:
        np.minimum.at(roots, ends.max(axis=0), ends.min(axis=0))
        while not np.array_equal(roots[roots], roots):
            roots = roots[roots]
        ends = roots[ends]
    joined = roots[first]
    return np.asarray((np.cumsum(np.bincount(joined) > 0) - 1)[joined])


def last_fifth(times: Floats) -> Flags:
    """The latest fifth of the rows, and any others of the same moment."""
    cut = len(times) - len(times) // FOLDS
    return np.asarray(times >= np.partition(times, cut)[cut])


def groups_of(table: Table, index: int) -> Integers:
    """Each row's group, as a number. Spellings of one label are one group.

    Raises
    ------
    DataError
        If a row has none, or all have the same.
    """
    codes, texts = labels = table.labels(index)
    if (is_missing := labels.is_missing()).any():
        raise table.fault(index, int(np.argmax(is_missing)), "is no group. A split by groups needs one in every row.")
    groups = np.unique([key_of(text) for text in texts], return_inverse=True)[1][codes]
    if groups.min() == groups.max():
        raise DataError(f"A split by groups needs two at least, and {shown(table.names[index])} has one.")
    return groups


def times_of(table: Table, index: int) -> Floats:
    """Numbers in the order of a column of numbers or of dates. Times with a zone go by UTC.

    Raises
    ------
    DataError
        If a cell is missing, or is neither a number nor a date.
    """
    advice = f"Or sort the rows, leave {option('time')} out, and pass the column to {option('ignore')}."
    if holds_numbers(table, index):
        times = table.numbers(index)
    else:
        times = read_dates(table, index, advice=advice, in_utc=True).days
    if (missing := np.isnan(times)).any():
        raise table.fault(index, int(np.argmax(missing)), f"is not a number or a date. Mend it. {advice}")
    return times
