"""How alike the rows of a group are, measured on a few thousand pairs of them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.columns.column import IGNORED, NUMBER
from encogpy.tables.contents import holds_dates, holds_numbers
from encogpy.tabular.task import Task

_SAMPLED_ROWS = 4000
_LEAST_SAMPLED_GROUPS = 100
_MOST_TARGETS = 8
_MOST_INPUTS = 30
# From this likeness on, an input is about the same in all rows of a group.
_NEAR_COPY = 0.9


def ranks_of(values: Floats | Integers) -> Floats:
    """Return each value's rank. Equal ones share their mean rank, and NaN comes last."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts + 1) / 2)[places])


class Pairs:
    """Random pairs of rows that are in one group.

    A column's **likeness** is 1 less the difference within the pairs over that between any two rows: 0 if the groups
    say nothing of it, and 1 if their rows share it. For numbers that is the intraclass correlation of their ranks.

    Parameters
    ----------
    task : Task
        The table and its targets.
    groups : array of int
        Each row's group, from 0.
    """

    def __init__(self, task: Task, groups: Integers) -> None:
        random = np.random.default_rng(0)
        sizes = np.bincount(groups)
        repeats = sizes > 1
        # Whole groups are sampled first, since a sample of rows would seldom have two of a small one.
        chance = max(_SAMPLED_ROWS / max(sizes[repeats].sum(), 1), _LEAST_SAMPLED_GROUPS / max(repeats.sum(), 1))
        is_sampled = repeats & (random.random(len(sizes)) < chance)
        rows = random.permutation(np.flatnonzero(is_sampled[groups]))[: 2 * _SAMPLED_ROWS]
        self._task = task
        self._rows = rows[np.argsort(groups[rows], kind="stable")]
        self._is_pair = np.diff(groups[self._rows]) == 0

    def __len__(self) -> int:
        return int(self._is_pair.sum())

    @cached_property
    def target_likeness(self) -> float:
        """The mean likeness of the targets."""
        task = self._task
        found = [self._likeness(index, is_number=task.target_kind == NUMBER) for index in task.targets[:_MOST_TARGETS]]
        return float(np.mean([likeness or 0.0 for likeness in found]))

    def count_copied_inputs(self, without: int) -> tuple[int, int]:
        """Return how many of the other inputs are about the same within a group, and how many were compared."""
        found = [likeness for likeness in self._input_likenesses(without) if likeness is not None]
        return sum(likeness >= _NEAR_COPY for likeness in found), len(found)

    def _input_likenesses(self, without: int) -> Iterator[float | None]:
        task = self._task
        used = [index for index in task.inputs if index != without and task.given_kinds.get(index, "-")[0] != IGNORED]
        for index in used[:: 1 + len(used) // _MOST_INPUTS]:
            if not holds_dates(task.table, index):
                yield self._likeness(index, is_number=holds_numbers(task.table, index))

    def _likeness(self, index: int, *, is_number: bool) -> float | None:
        """None for a column that has one value in the sampled rows, or labels that never repeat."""
        if not len(self):
            return None
        table = self._task.table
        if is_number:
            ranks = ranks_of(table.reading(index).values[self._rows])
            within, overall = np.mean(np.diff(ranks)[self._is_pair] ** 2), 2 * ranks.var(ddof=1)
        else:
            codes = table.only(index).take(self._rows).labels(0).codes
            counts = np.bincount(codes)
            within = np.mean(np.diff(codes)[self._is_pair] != 0)
            overall = 1 - counts @ (counts - 1) / (len(codes) * (len(codes) - 1))
            if counts.max() == 1:
                return None
        return float(1 - within / overall) if overall > 0 else None
