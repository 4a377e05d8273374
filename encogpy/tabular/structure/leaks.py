"""Columns that alone give the target away, as one does that was worked out from it or recorded after it.

Each column predicts the target by held-out means on a sample of the rows. One that is nearly always right may still be
honest: a simulator's dominant input, or a threshold on a measurement. Two things tell a leak from those. The other
inputs predict it, since they predict the target; and they do not predict what it leaves over.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.column import IGNORED, NUMBER, Decision
from encogpy.tables.table import shown
from encogpy.tabular.structure.likeness import ranks_of
from encogpy.tabular.task import Task

_SAMPLED_ROWS = 2000
_LEAST_ROWS, _LEAST_IN_A_CLASS = 20, 5
_MOST_TARGETS = 8
_MOST_COMPARED = 50
# The proportion of each class that a leak gets right, and the proportion of the target's variance that it explains.
_RIGHT, _EXPLAINED = 0.98, 0.998
# The proportion of a number's variance that lies between the classes, if it is a class with some noise.
_APART = 0.95
_BINS = 8
# Means differ beyond chance if their F ratio is this many of its standard deviations above 1.
_DEVIATIONS = 6
# Where more columns than this give the target away, and they are most of the table, the task is just easy.
_MOST_LEAKS = 3


class _Sample(NamedTuple):
    """A column in the sampled rows: numbers, or the codes of labels, with NaN where one is missing."""

    name: str
    values: Floats
    is_number: bool


@dataclass(frozen=True)
class _Suspect:
    """An input, with the others that it is compared with."""

    column: _Sample
    others: Sequence[_Sample]

    def follow_others(self, values: Floats, rows: Flags | Integers) -> bool:
        """Whether any other input predicts these values of some rows."""
        ranks = ranks_of(values)
        return any(_means_differ(_bins_of(other, rows), ranks) for other in self.others)


def find_leaks(task: Task, inputs: Sequence[Decision]) -> dict[str, str]:
    """Return the names of the inputs that alone give a target away, each with how it does so.

    Parameters
    ----------
    task : Task
        The table and its targets.
    inputs : sequence of Decision
        How each of the task's inputs is used.
    """
    used = [(index, found) for index, found in zip(task.inputs, inputs, strict=True) if found.column.kind != IGNORED]
    if len(used) < 2 or len(task.table) < _LEAST_ROWS:
        return {}
    rows = _sample_rows(task)
    columns = [_sample_column(task, index, decision, rows) for index, decision in used]
    leaks: dict[str, str] = {}
    for column in columns:
        suspect = _Suspect(column, [other for other in columns[:_MOST_COMPARED] if other is not column])
        for target in task.targets[:_MOST_TARGETS]:
            if task.classes is None:
                how = _leaks_number(suspect, task.table.numbers(target)[rows])
            else:
                how = _leaks_class(suspect, task.classes[rows], tries=len(columns))
            if how:
                leaks.setdefault(column.name, how.format(target=shown(task.table.names[target])))
    is_easy = len(leaks) == len(columns) or len(leaks) > max(_MOST_LEAKS, len(columns) / 2)
    return {} if is_easy else leaks


def _sample_rows(task: Task) -> Integers:
    """Rows at random. Of classes, as many of each as there are, up to an equal share."""
    rows = np.random.default_rng(0).permutation(len(task.table))
    if task.classes is None or len(rows) <= _SAMPLED_ROWS:
        return rows[:_SAMPLED_ROWS]
    counts = np.bincount(task.classes)
    chances = max(_SAMPLED_ROWS / len(counts), 2 * _LEAST_IN_A_CLASS) / np.maximum(counts, 1)
    return np.flatnonzero(rows < len(rows) * chances[task.classes])


def _sample_column(task: Task, index: int, decision: Decision, rows: Integers) -> _Sample:
    column = decision.column
    if column.kind == NUMBER:
        return _Sample(column.name, task.table.numbers(index)[rows], is_number=True)
    labels = task.table.only(index).take(rows).labels(0)
    # Of dates and the like, only whether they are missing counts. A running total follows its date honestly.
    codes = labels.codes if column.categories else np.zeros(len(rows))
    return _Sample(column.name, np.where(labels.is_missing(), math.nan, codes), is_number=False)


def _leaks_class(suspect: _Suspect, classes: Integers, tries: int) -> str:
    """How a column gives the class away, or the empty text."""
    values = suspect.column.values
    counts = np.bincount(classes)
    judged = np.flatnonzero(counts >= _LEAST_IN_A_CLASS)
    if len(judged) < 2 or not _is_beyond_chance(len(classes), int(counts[judged].min()), tries):
        return ""
    is_missing = np.isnan(values)
    if is_missing.any() and _coincide(is_missing, classes == np.bincount(classes[is_missing]).argmax()):
        return "it is missing for one class of {target} alone"

    def is_right(guesses: Integers) -> bool:
        return bool(np.all(np.bincount(classes, guesses == classes)[judged] >= _RIGHT * counts[judged]))

    codes = np.unique(values, return_inverse=True)[1]
    sizes = np.bincount(codes)
    # Ratings from 1 to 10 with a pass mark are a threshold like any other.
    are_labels = not suspect.column.is_number or len(sizes) <= 2 * len(counts)
    if are_labels and np.mean(sizes[codes] > 1) >= _RIGHT and is_right(_vote_of_others(codes, classes)):
        return "each of its values goes with one class of {target}"
    if not suspect.column.is_number or is_missing.mean() > 0.5:
        return ""
    if _coincide(codes == sizes.argmax(), classes == np.bincount(classes[codes == sizes.argmax()]).argmax()):
        return "it has one value for one class of {target} alone"
    values, classes = values[~is_missing], classes[~is_missing]
    counts = np.bincount(classes, minlength=len(counts))
    if not is_right(_cut_between_classes(values, classes)):
        return ""
    is_leak = _explained(classes, values) >= _APART or suspect.follow_others(values, ~is_missing)
    return "its ranges are the classes of {target}" if is_leak else ""


def _leaks_number(suspect: _Suspect, target: Floats) -> str:
    """How a column gives a number away, or the empty text."""
    is_missing = np.isnan(suspect.column.values)
    is_partly_missing = _LEAST_ROWS <= is_missing.sum() <= len(target) - _LEAST_ROWS
    if is_partly_missing and _coincide(is_missing, target == np.median(target[is_missing])):
        return "it is missing for one value of {target} alone"
    rows = np.flatnonzero(~is_missing & ~np.isnan(target))
    if len(rows) < max(_LEAST_ROWS, len(target) / 4):
        return ""
    values, target = suspect.column.values[rows], target[rows]
    if values.min() == values.max() or target.min() == target.max():
        return ""
    if np.array_equal(values, target):
        return "it is a copy of {target}"
    ranks = ranks_of(target)
    if not suspect.column.is_number:
        codes = np.unique(values, return_inverse=True)[1]
        is_exact = 2 * codes.max() < len(codes) and _explained(codes, ranks) > 1 - 1e-9
        return "each of its labels goes with one value of {target}" if is_exact else ""

    correlation = np.corrcoef(ranks_of(values), ranks)[0, 1]
    if correlation**2 < _EXPLAINED:
        return ""
    how = f"it {'rises' if correlation > 0 else 'falls'} with {{target}} in nearly every row"
    order = np.argsort(values, kind="stable")
    steps = np.sign(np.diff(target[order])) * np.sign(correlation)
    if len(rows) >= 2 * _LEAST_ROWS and np.array_equal(steps, np.sign(np.diff(values[order]))):
        return how
    # What the column leaves over: each row's target beside those of its two neighbours.
    halves = target[order] / 2
    if suspect.follow_others(halves[1:-1] - halves[:-2] / 2 - halves[2:] / 2, rows[order[1:-1]]):
        return ""
    is_near_copy = np.median(np.abs(values / 2 - target / 2)) < 0.1 * np.median(np.abs(halves - np.median(halves)))
    return how if is_near_copy or suspect.follow_others(values, rows) else ""


def _is_beyond_chance(rows: int, rarest: int, tries: int) -> bool:
    """Whether none of so many random columns is likely to single out the rows of the rarest class."""
    return math.lgamma(rows + 1) - math.lgamma(rarest + 1) - math.lgamma(rows - rarest + 1) > math.log(1e4 * tries)


def _coincide(first: Flags, second: Flags) -> bool:
    """Whether two sets of rows are nearly the same, and so are the rows outside them."""
    smaller_side = min(int(second.sum()), int((~second).sum()))
    return smaller_side >= _LEAST_IN_A_CLASS and int(np.sum(first != second)) <= (1 - _RIGHT) * smaller_side


def _vote_of_others(codes: Integers, classes: Integers) -> Integers:
    """Each row's own class if most other rows of its code have that, and otherwise -1."""
    _, cells, agreeing = np.unique(codes * (classes.max() + 1) + classes, return_inverse=True, return_counts=True)
    return np.where(2 * (agreeing[cells] - 1) > np.bincount(codes)[codes] - 1, classes, -1)


def _cut_between_classes(values: Floats, classes: Integers) -> Integers:
    """Each row's class, if the classes took up one range of the values each."""
    counts = np.bincount(classes)
    ranks = ranks_of(values)
    in_order = np.argsort(np.bincount(classes, ranks) / np.maximum(counts, 1))
    return np.asarray(np.repeat(in_order, counts[in_order])[ranks.astype(np.intp)])


def _explained(codes: Integers, values: Floats) -> float:
    """The proportion of the values' variance that lies between the codes."""
    centred = values / (np.abs(values).max() or 1)
    centred -= centred.mean()
    between = np.sum(np.bincount(codes, centred) ** 2 / np.maximum(np.bincount(codes), 1))
    return float(between / (centred @ centred or 1))


def _bins_of(column: _Sample, rows: Flags | Integers) -> Integers:
    values = column.values[rows]
    if column.is_number:
        values = ranks_of(values) * min(_BINS, max(2, len(values) // _LEAST_ROWS)) // len(values)
    return np.unique(values, return_inverse=True)[1]


def _means_differ(codes: Integers, values: Floats) -> bool:
    """Whether the codes' means of the values differ far beyond chance."""
    freedom = int(codes.max())
    if not 0 < 2 * freedom < len(values):
        return False
    explained = _explained(codes, values)
    ratio = explained / freedom / max((1 - explained) / (len(values) - freedom - 1), 1e-12)
    return ratio > 1 + (_DEVIATIONS * math.sqrt(2 * freedom) + _DEVIATIONS) / freedom
