"""Which split a table gets from its settings and its layout, and which of its rows must stay together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.column import IGNORED
from encogpy.tables.columns.kinds import recognise
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates
from encogpy.tables.table import shown
from encogpy.tabular import splits
from encogpy.tabular.copies import copies_in, repeats_by_nature, without_recurring_rows
from encogpy.tabular.roles import indices_of
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, Split
from encogpy.tabular.structure.identifiers import Identifier
from encogpy.tabular.structure.layout import Layout, choose_layout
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


def plan_layout(task: Task, settings: FitSettings, identifiers: list[Identifier], *, by_time: bool = True) -> Layout:
    """Return how the rows are to be held out: as the settings say, or else as the table shows.

    Parameters
    ----------
    task : Task
        The table and its targets.
    settings : FitSettings
        The kind of split, and its column.
    identifiers : list of Identifier
        Those of the rows' subjects.
    by_time : bool
        Whether a table may get a split by time that was not asked for.

    Raises
    ------
    DataError
        If the column of groups or of times cannot split the rows.
    """
    table = task.table
    if settings.split_kind == "auto":
        return choose_layout(task, identifiers, by_time=by_time)
    if settings.group is not None:
        return Layout(groups=splits.groups_of(table, table.find(settings.group)), group_names=shown(settings.group))
    if settings.split_kind == "random":
        return Layout()
    # By the named column, else by the one column of dates, else in the table's order.
    ignored = indices_of(table, settings.ignore)
    dated = [index for index in range(len(table.names)) if index not in ignored and holds_dates(table, index)]
    if not settings.time and len(dated) != 1:
        return Layout(times=np.arange(len(table), dtype=np.float64))
    column = table.find(settings.time) if settings.time else dated[0]
    return Layout(times=splits.times_of(table, column), time_name=shown(table.names[column]))


def divide_rows(task: Task, settings: FitSettings, layout: Layout, *, finds_copies: bool = True) -> Division:
    """Split a table by time, by groups or at random.

    Parameters
    ----------
    task : Task
        The table and its targets.
    settings : FitSettings
        Completed: the members, the folds and the seed.
    layout : Layout
        The times or the groups, if there are any.
    finds_copies : bool
        Whether the copies of a row stay in its fold, unless the user has named the groups.

    Raises
    ------
    DataError
        If most rows have the earliest time.
    """
    members = settings.ensemble or 1
    count = settings.folds
    groups = layout.groups
    if layout.times is not None:
        split = _split_by_time(layout.times, layout.time_name, members)
        return Division(split, None if groups is None else groups[split.order])

    random = np.random.default_rng([settings.seed, 0])
    originals = _find_originals(task, count) if finds_copies and settings.group is None else None
    if groups is not None:
        if originals is not None and _count_distinct(joined := splits.join_groups(groups, originals)) >= 2 * count:
            groups = joined
        description = f"{min(count, _count_distinct(groups))} folds by {layout.group_names}"
        draw = partial(splits.group_folds, groups, random, count, task.classes)
        split = splits.cross_validation(draw, members, description)
        return Division(split, groups[split.order])

    rows = len(task.table)
    if originals is not None and settings.effort != "quick" and _has_natural_copies(task, originals):
        return _deal_out_copies(task, settings, originals, random)
    draw = partial(splits.random_folds, rows, task.classes, random, count, originals)
    split = splits.cross_validation(draw, members, f"{count} random folds")
    if originals is None:
        return Division(split)
    note = f"Copies of other rows ({rows - _count_distinct(originals):,}) are held out together with those."
    return Division(split, originals[split.order], (note,))


def _has_natural_copies(task: Task, originals: Integers) -> bool:
    outcomes = task.table.numbers(task.targets[0]) if task.classes is None else task.classes
    return repeats_by_nature(originals, task.table, list(_compared_inputs(task)), outcomes)


def _deal_out_copies(task: Task, settings: FitSettings, originals: Integers, random: np.random.Generator) -> Division:
    """Let copies help to choose the model, as they will be met again, but score it on the other rows alone."""
    draw = partial(splits.random_folds, len(originals), task.classes, random, settings.folds)
    description = f"{settings.folds} random folds, on the rows that have no copy"
    split = splits.cross_validation(draw, settings.ensemble or 1, description)
    has_copy = np.bincount(originals)[originals] > 1
    note = f"Rows repeat throughout the table, as new ones may too. The {has_copy.sum():,} that do are not scored."
    return Division(replace(split, unscored=has_copy[split.order]), notes=(note,))


def _split_by_time(times: Floats, name: str, members: int) -> Split:
    """Hold out the last fifth. `name` is that of the times' column, if they have one."""
    count = int(splits.last_fifth(times).sum())
    if count == len(times):
        raise DataError("A split by time needs more distinct times: most rows have the earliest one.")
    description = f"the last fifth by {name}" if name else "the last fifth in the table"
    return splits.last_rows(np.argsort(times, kind="stable"), count, members, description)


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
