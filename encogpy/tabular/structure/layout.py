"""The split that suits a table: the held-out rows should differ from the others as new rows will."""

from dataclasses import dataclass

import numpy as np

from encogpy.support.arrays import Floats, Integers
from encogpy.tables.table import listed, shown
from encogpy.tabular.splits import FOLDS, join_groups, last_fifth
from encogpy.tabular.structure.identifiers import Identifier
from encogpy.tabular.structure.likeness import Pairs, ranks_of
from encogpy.tabular.structure.times import Order, find_order, find_times, group_moments
from encogpy.tabular.task import Task

_LEAST_GROUPS = 3
# Two columns' groups are joined unless that chains this proportion of the rows together, as users and items would.
_MOST_CHAINED = 0.2
# The last fifth of fewer rows could not even give a 90% interval.
_LEAST_ROWS_BY_TIME = 50
_MOST_HELD_OUT = 0.5
# Subjects come and go if at most this proportion of the latest rows are of earlier ones.
_MOST_RETURNING = 0.25
_PERIODS = 20
_NEGLIGIBLE = 0.05


@dataclass(frozen=True)
class Layout:
    """How a table's rows are to be held out. With neither groups nor times, that is at random.

    Parameters
    ----------
    reason : str
        Why, for the report. It is empty where there was nothing to find.
    groups : array of int or None
        In the table's order, a number that rows share if they stay together.
    times : array of float or None
        In the table's order, what puts the latest rows last.
    group_names, time_name : str
        The columns that those come from, as messages show them.
    """

    reason: str = ""
    groups: Integers | None = None
    times: Floats | None = None
    group_names: str = ""
    time_name: str = ""


def choose_layout(task: Task, identifiers: list[Identifier], *, by_time: bool = True) -> Layout:
    """Return the layout that a table's identifiers and dates call for.

    Parameters
    ----------
    task : Task
        The table and its targets.
    identifiers : list of Identifier
        Those of its subjects.
    by_time : bool
        Whether the order of the rows means anything.
    """
    dates = find_times(task)
    subjects = {task.table.names[column]: groups for column, groups in identifiers if groups is not None}
    order = find_order(dates) if by_time else None
    # The days of a panel would chain its subjects together, so those come first.
    moments = {name: groups for name, days in dates if (groups := group_moments(task, days)) is not None}
    grouped = _by_groups(task, subjects, moments)
    if order is None:
        return grouped

    name = shown(order.name)
    reason = f"the rows are in order of {name}" if order.is_overall else f"each series is in order of {name}"
    times, groups = order.days, grouped.groups
    if groups is not None and subjects:
        if order.is_overall and (arrivals := _time_arrivals(order.days, groups)) is not None:
            times, reason = arrivals, f"{reason}, and those that share {grouped.group_names} stay together"
        elif not _time_says_more(task, order, groups):
            return grouped
    if obstacle := _find_obstacle(task, times):
        return grouped if groups is not None else Layout(f"{obstacle}, though {reason}")
    return Layout(reason, groups, times, grouped.group_names, name)


def _by_groups(task: Task, subjects: dict[str, Integers], moments: dict[str, Integers]) -> Layout:
    """Keep together the rows of as many of these columns' groups as still leave enough groups."""

    def by_likeness(columns: dict[str, Integers]) -> list[tuple[str, Integers]]:
        return sorted(columns.items(), key=lambda column: -Pairs(task, column[1]).target_likeness)

    joined: Integers | None = None
    names, too_few = [], []
    for name, groups in (*by_likeness(subjects), *by_likeness(moments)):
        if groups.max() + 1 < _LEAST_GROUPS:
            too_few.append(name)
            continue
        if joined is not None:
            largest = max(_MOST_CHAINED * len(groups), np.bincount(joined).max())
            groups = join_groups(joined, groups)
            if np.bincount(groups).max() > largest:
                continue
        joined = groups
        names.append(name)
    if joined is None:
        return Layout(f"{listed(too_few, 3)} has too few groups to hold some out" if too_few else "")
    return Layout(f"rows that share {listed(names, 3)} are not independent", joined, group_names=listed(names, 3))


def _time_arrivals(days: Floats, groups: Integers) -> Floats | None:
    """For each row the first time of its group, or None if the latest rows are often of groups that came earlier."""
    firsts = np.full(int(groups.max()) + 1, np.inf)
    np.minimum.at(firsts, groups, days)
    arrivals = firsts[groups]
    is_late = last_fifth(days)
    return arrivals if np.mean(arrivals[is_late] < days[is_late].min()) <= _MOST_RETURNING else None


def _time_says_more(task: Task, order: Order, groups: Integers) -> bool:
    """In a panel, whether the period says more of the target than the subject does, and so would flatter more."""
    periods = (ranks_of(order.days) * _PERIODS / len(groups)).astype(np.intp)
    return Pairs(task, periods).target_likeness > max(Pairs(task, groups).target_likeness, _NEGLIGIBLE)


def _find_obstacle(task: Task, times: Floats) -> str:
    """Why the latest rows cannot score a model of the earlier ones, or the empty text."""
    if len(times) < _LEAST_ROWS_BY_TIME:
        return "the last fifth would be too few rows"
    is_late = last_fifth(times)
    if is_late.mean() > _MOST_HELD_OUT:
        return "most rows have one date"
    if task.classes is None:
        earlier = (task.table.numbers(index)[~is_late] for index in task.targets)
        varies = all(np.fmin.reduce(values) < np.fmax.reduce(values) for values in earlier)
        return "" if varies else "the target varies only in the last fifth"
    early, late = (np.bincount(task.classes[rows], minlength=task.classes.max() + 1) for rows in (~is_late, is_late))
    # A model of the earlier rows must know most of the later ones' classes, and these must have two to tell apart.
    is_suited = min(np.count_nonzero(early), np.count_nonzero(late)) > 1 and FOLDS * late[early == 0].sum() < late.sum()
    return "" if is_suited else "the last fifth does not have the classes of the others"
