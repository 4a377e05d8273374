"""What `fit` is asked to learn from a table: its targets, whether they are classes, and which rows can be used."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER
from encogpy.tables.columns.kinds import kind_named
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_numbers, looks_like_classes
from encogpy.tables.encoding import row_weights, without_missing_targets
from encogpy.tables.fitting import fit_target
from encogpy.tables.table import Table, shown
from encogpy.tabular.roles import given_kinds, indices_of, monotonic_columns, with_dates_as_numbers
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS

# More whole numbers than this may be counts or ratings, so the user is told if they are taken for classes.
_MOST_EVIDENT_CLASSES = 3


@dataclass(frozen=True)
class Task:
    """A table with the roles of its columns. Columns go by their indices.

    Parameters
    ----------
    table : Table
        The usable rows: those that have a target, and a weight above 0.
    targets : list of int
        The columns to predict.
    target_kind : str
        `NUMBER`, or `CATEGORY` for one column of classes.
    given_kinds : dict
        For each column that the user has spoken for, the name of its kind and the reason.
    directions : dict
        For each monotonic input's name, +1 or -1.
    weights : ndarray or None
        Of the rows.
    notes : list of str
        What the user should know of how the table was read.
    """

    table: Table
    targets: list[int]
    target_kind: str
    given_kinds: dict[int, tuple[str, str]]
    directions: dict[str, int]
    weights: Floats | None
    notes: list[str]

    @property
    def inputs(self) -> list[int]:
        """All the columns that are not targets, ignored ones included."""
        return [index for index in range(len(self.table.names)) if index not in self.targets]

    @cached_property
    def classes(self) -> Integers | None:
        """Each row's class, or None for a regression."""
        if self.target_kind != CATEGORY:
            return None
        target = fit_target(RawColumn(self.table, self.targets[0]), CATEGORY).column
        assert isinstance(target, CategoryColumn)
        return target.codes(self.table, self.targets[0])


def read_task(table: Table, settings: FitSettings) -> Task:
    """Return what the settings ask of a table.

    Raises
    ------
    OptionError
        If there is no target, or the settings do not suit it.
    DataError
        If a named column is missing, or too few rows can be used.
    """
    if not settings.target:
        raise OptionError(f"Name the column to predict with {option('target')}.")
    targets = indices_of(table, settings.target)
    directions = monotonic_columns(table, settings.monotonic, targets)
    kinds = _collect_given_kinds(table, settings, targets, directions)
    notes = [*table.notes]
    table = with_dates_as_numbers(table, kinds)

    target_kind = _decide_target_kind(table, targets, settings.task, kinds)
    _require_suited_options(settings, target_kind)
    first = targets[0]
    is_guessed = not settings.task and targets[0] not in kinds
    if (
        is_guessed
        and target_kind == CATEGORY
        and holds_numbers(table, first)
        and len(table.labels(first).texts) > _MOST_EVIDENT_CLASSES
    ):
        notes.append(
            f"The whole numbers in {shown(table.names[first])} are taken for classes. If they are counts or "
            f"ratings, {option('task', 'regression')} predicts a number."
        )

    table, dropped = without_missing_targets(table, [kind_named(target_kind)(table.names[index]) for index in targets])
    weights = row_weights(table, table.find(settings.weight)) if settings.weight else None
    if weights is not None and not weights.all():
        table = table.take(np.flatnonzero(weights))
        weights = weights[weights != 0]
    if len(table) < 2 * FOLDS:
        raise DataError(f"There are {len(table)} usable rows in {table.source}, and fit needs {2 * FOLDS} at least.")
    return Task(table, targets, target_kind, kinds, directions, weights, notes + dropped)


def _collect_given_kinds(
    table: Table, settings: FitSettings, targets: list[int], directions: dict[str, int]
) -> dict[int, tuple[str, str]]:
    """The kind of each column that an option names, with the reason."""
    numeric = (*settings.numeric, *directions)
    kinds = given_kinds(table, settings.ignore, settings.categorical, numeric, settings.weight, targets)
    for name, reason in ((settings.group, "the groups"), (settings.time, "the order of the rows")):
        if name is not None:
            kinds.setdefault(table.find(name), (IGNORED, reason))
    if len(set(targets)) < len(targets):
        raise OptionError("A target is named twice.")
    return kinds


def _decide_target_kind(table: Table, targets: list[int], task: str | None, kinds: dict[int, tuple[str, str]]) -> str:
    """`NUMBER` or `CATEGORY`: by the user's word, or else by the values."""
    if len(targets) > 1:
        has_labels = any(table.kind(index) != "b" and not holds_numbers(table, index) for index in targets)
        if has_labels or task == "classification":
            raise OptionError("Several targets must all be numbers. Fit a model for each column of classes.")
        return NUMBER
    if task:
        return NUMBER if task == "regression" else CATEGORY
    if targets[0] in kinds:
        return kinds[targets[0]][0]
    return CATEGORY if looks_like_classes(table, targets[0]) else NUMBER


def _require_suited_options(settings: FitSettings, target_kind: str) -> None:
    """Refuse an option that is for the other kind of target."""
    if settings.balanced and target_kind == NUMBER:
        raise OptionError(
            f"{option('balanced', True)} weighs classes, and this is a regression. "
            f"Add {option('task', 'classification')} if it is not."
        )
    if settings.transform == "log" and target_kind != NUMBER:
        raise OptionError(
            f"{option('transform', 'log')} is for numbers, and these are classes. "
            f"Add {option('task', 'regression')} if not."
        )
