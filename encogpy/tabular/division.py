"""Which split a table gets from its settings, and which of its rows must stay together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Integers
from encogpy.tables.columns.column import IGNORED
from encogpy.tables.columns.kinds import recognise
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates
from encogpy.tables.table import Table, shown
from encogpy.tabular import splits
from encogpy.tabular.copies import copies_in, without_recurring_rows
from encogpy.tabular.roles import indices_of
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, Split
from encogpy.tabular.task import Task


@dataclass(frozen=True)
class Division:
    """A table's rows, divided among the members of a model.

    Parameters
    ----------
    split : Split
        The order of the rows, and those that each member holds out.
    groups : array of int or None
        In that order, a number that rows share if they must stay together: their group, or the row that they copy.
    notes : tuple of str
        What the user should know of it.
    """

    split: Split
    groups: Integers | None = None
    notes: tuple[str, ...] = ()

    @property
    def seen(self) -> Flags:
        """In the table's order, the rows that some member trains on. Only those may shape the encoding."""
        seen = np.empty(len(self.split.order), np.bool_)
        seen[self.split.order] = ~self.split.held_out.all(axis=0)
        return seen

    @property
    def cross_fitting_folds(self) -> Integers:
        """Each row's fold for the columns that learn from the targets: the split's own, if it has folds."""
        if not self.split.held_out.all(axis=0).any():
            return self.split.parts
        return (np.arange(len(self.split.order)) if self.groups is None else self.groups) % FOLDS


def divide_rows(task: Task, settings: FitSettings, *, finds_copies: bool = True) -> Division:
    """Split a table by time, by groups or at random, as the completed settings say.

    Parameters
    ----------
    task : Task
        The table and its targets.
    settings : FitSettings
        The kind of split, the members, the folds and the seed.
    finds_copies : bool
        Whether a random split keeps the copies of a row in its fold.

    Raises
    ------
    DataError
        If the column of groups or of times cannot split the rows.
    """
    table = task.table
    members = settings.ensemble or 1
    count = settings.folds
    if settings.split_kind == "time":
        return Division(_split_by_time(table, settings, members))

    random = np.random.default_rng([settings.seed, 0])
    if settings.group is not None:
        groups = splits.groups_of(table, table.find(settings.group))
        description = f"{min(count, len(np.unique(groups)))} folds by {shown(settings.group)}"
        split = splits.cross_validation(partial(splits.group_folds, groups, random, count), members, description)
        return Division(split, groups[split.order])

    originals = _find_originals(task, count) if finds_copies else None
    draw = partial(splits.random_folds, len(table), task.classes, random, count, originals)
    split = splits.cross_validation(draw, members, f"{count} random folds")
    if originals is None:
        return Division(split)
    note = f"Copies of other rows ({len(table) - _count_distinct(originals):,}) are held out together with those."
    return Division(split, originals[split.order], (note,))


def _split_by_time(table: Table, settings: FitSettings, members: int) -> Split:
    """Hold out the last fifth: by the named column, else by the one column of dates, else in the table's order."""
    ignored = indices_of(table, settings.ignore)
    dated = [index for index in range(len(table.names)) if index not in ignored and holds_dates(table, index)]
    column = dated[0] if len(dated) == 1 else None
    if settings.time:
        column = table.find(settings.time)
    times = np.arange(len(table)) if column is None else splits.times_of(table, column)
    order = np.argsort(times, kind="stable")
    # Rows of one moment stay on one side.
    count = int(np.sum(times >= times[order[-(len(table) // FOLDS)]]))
    if count == len(table):
        raise DataError("A split by time needs more distinct times: most rows have the earliest one.")
    by = "in the table" if column is None else f"by {shown(table.names[column])}"
    return splits.last_rows(order, count, members, f"the last fifth {by}")


def _find_originals(task: Task, folds: int) -> Integers | None:
    """For each row, the one that it is a copy of. None if there are no copies, or too few originals for the folds."""
    originals = copies_in(task.table, chain(task.targets, _compared_inputs(task)))
    if originals is not None:
        originals = without_recurring_rows(originals, task.table, list(_compared_inputs(task)), task.classes)
    return None if originals is None or _count_distinct(originals) < 2 * folds else originals


def _compared_inputs(task: Task) -> Iterator[int]:
    """The inputs in which a copy equals its original. Identifiers, which a copy may have got anew, do not count."""
    for index in task.inputs:
        given = task.given_kinds.get(index)
        if (given[0] if given else recognise(RawColumn(task.table, index)).kind) != IGNORED:
            yield index


def _count_distinct(originals: Integers) -> int:
    return int(np.count_nonzero(np.bincount(originals)))
