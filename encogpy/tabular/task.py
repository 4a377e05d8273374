"""What `fit` is asked to learn from a table: its targets, whether they are classes, and which rows can be used."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from encogpy.errors import DataError, OptionError, warn
from encogpy.nn.losses.catalog import deviance_of
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.support.arrays import Floats, Integers
from encogpy.support.spelling import option
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER
from encogpy.tables.columns.kinds import kind_named
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_numbers, looks_like_classes
from encogpy.tables.decoding import without_missing_targets
from encogpy.tables.encoding import row_weights
from encogpy.tables.exposure import read_exposures
from encogpy.tables.fitting import fit_target
from encogpy.tables.table import Table, shown
from encogpy.tabular.counts import why_counts
from encogpy.tabular.multilabel import as_multilabel
from encogpy.tabular.outliers import without_outliers
from encogpy.tabular.roles import given_kinds, indices_of, monotonic_columns, with_dates_as_numbers
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS

# More whole numbers than this may be ratings, so the user is told if they are taken for classes.
_MOST_EVIDENT_CLASSES = 3
_MOST_NAMED = 3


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
    is_multilabel : bool
        Whether the targets, which are then numbers, are all 0 or 1 and are to get probabilities.
    """

    table: Table
    targets: list[int]
    target_kind: str
    given_kinds: dict[int, tuple[str, str]]
    directions: dict[str, int]
    weights: Floats | None
    notes: list[str]
    is_multilabel: bool = False

    @property
    def inputs(self) -> list[int]:
        """All the columns that are not targets, ignored ones included."""
        return [index for index in range(len(self.table.names)) if index not in self.targets]

    @cached_property
    def classes(self) -> Integers | None:
        """Each row's class, or None for a regression."""
        if self.target_kind != CATEGORY:
            return None
        target = fit_target(RawColumn(self.table, self.targets[0]), CategoryColumn).column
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
    with_labels = as_multilabel(table, targets, settings)
    table = with_labels or table

    inputs = [index for index in range(len(table.names)) if index not in targets]
    inputs = [index for index in inputs if kinds.get(index, (NUMBER,))[0] != IGNORED]
    target_kind, kind_notes = _decide_target_kind(table, targets, inputs, settings, kinds)
    _require_suited_options(settings, target_kind)

    table, dropped = without_missing_targets(table, [kind_named(target_kind)(table.names[index]) for index in targets])
    if settings.weight and not (given_weights := row_weights(table, table.find(settings.weight))).all():
        table = table.take(np.flatnonzero(given_weights))
    if settings.exposure:
        read_exposures(table, table.find(settings.exposure))
        inputs.append(table.find(settings.exposure))
    if target_kind == NUMBER:
        require_in_range(table, targets, settings)
    if target_kind == NUMBER and settings.outliers == "auto" and not with_labels:
        table, outliers = without_outliers(table, targets, inputs)
        if outliers:
            warn(" ".join(outliers[:_MOST_NAMED]))
            # Without its placeholder, a target may turn out to hold classes.
            target_kind, kind_notes = _decide_target_kind(table, targets, inputs, settings, kinds)
            _require_suited_options(settings, target_kind)
    weights = row_weights(table, table.find(settings.weight)) if settings.weight else None
    if len(table) < 2 * FOLDS:
        raise DataError(f"There are {len(table)} usable rows in {table.source}, and fit needs {2 * FOLDS} at least.")
    return Task(
        table, targets, target_kind, kinds, directions, weights, notes + kind_notes + dropped, bool(with_labels)
    )


def require_in_range(table: Table, targets: list[int], settings: FitSettings) -> None:
    """Refuse a target that the loss cannot measure, or that is negative beside an exposure.

    Raises
    ------
    DataError
        That names the first such cell.
    """
    deviance = deviance_of(settings.loss)
    for index in targets if deviance or settings.exposure else ():
        values = table.numbers(index)
        if (wrong := deviance.outside_range(values) if deviance else values < 0).any():
            needed = deviance.range_text if deviance else f"0 or more, as {option('exposure')} needs"
            raise table.fault(index, int(np.argmax(wrong)), f"is not {needed}.")


def _collect_given_kinds(
    table: Table, settings: FitSettings, targets: list[int], directions: dict[str, int]
) -> dict[int, tuple[str, str]]:
    """The kind of each column that an option names, with the reason."""
    numeric = (*settings.numeric, *directions)
    kinds = given_kinds(table, settings.ignore, settings.categorical, numeric, settings.weight, targets, settings.text)
    for name, reason in ((settings.group, "the groups"), (settings.time, "the order of the rows")):
        if name is not None:
            kinds.setdefault(table.find(name), (IGNORED, reason))
    if settings.exposure is not None:
        if (index := table.find(settings.exposure)) in (*targets, *kinds):
            raise OptionError(f"The options give column {shown(table.names[index])} two uses. Keep one.")
        kinds[index] = IGNORED, "the exposure, which each prediction is in proportion to"
    if len(set(targets)) < len(targets):
        raise OptionError("A target is named twice.")
    return kinds


def _decide_target_kind(
    table: Table, targets: list[int], inputs: list[int], settings: FitSettings, kinds: dict[int, tuple[str, str]]
) -> tuple[str, list[str]]:
    """`NUMBER` or `CATEGORY`: by the user's word, or else by the values. A note says how a close call went."""
    task, first = settings.task, targets[0]
    if len(targets) > 1:
        has_labels = any(table.kind(index) != "b" and not holds_numbers(table, index) for index in targets)
        if has_labels:
            raise OptionError(
                "Several targets must all be numbers, or all yes or no. Fit a model for each column of classes."
            )
        return NUMBER, []
    if task:
        return NUMBER if task == "regression" else CATEGORY, []
    if first in kinds:
        return kinds[first][0], []
    if not looks_like_classes(table, first):
        return NUMBER, []
    if settings.has_log_link and (table.kind(first) == "b" or holds_numbers(table, first)):
        return NUMBER, []
    values = table.numbers(first) if holds_numbers(table, first) else np.empty(0)
    distinct = len(np.unique(values[~np.isnan(values)]))
    if distinct < 3 or settings.balanced or getattr(settings.loss, "name", settings.loss) == CrossEntropy.name:
        return CATEGORY, []
    taken = f"The whole numbers in {shown(table.names[first])} are taken for"
    if reason := why_counts(table, first, inputs):
        return NUMBER, [f"{taken} counts, since {reason}. If they are codes, pass {option('task', 'classification')}."]
    note = f"{taken} classes. If they are counts or ratings, {option('task', 'regression')} predicts a number."
    return CATEGORY, [note] if distinct > _MOST_EVIDENT_CLASSES else []


def _require_suited_options(settings: FitSettings, target_kind: str) -> None:
    """Refuse an option that is for the other kind of target."""
    if settings.balanced and target_kind == NUMBER:
        raise OptionError(
            f"{option('balanced', True)} weighs classes, and this is a regression. "
            f"Add {option('task', 'classification')} if it is not."
        )
    if settings.has_log_link:
        asking = (
            option("exposure") if settings.exposure else option("loss", getattr(settings.loss, "name", settings.loss))
        )
        if target_kind != NUMBER:
            raise OptionError(f"{asking} is for counts or amounts, and these are classes.")
        if settings.transform == "log":
            raise OptionError(f"{asking} has a log link of its own. Leave {option('transform', 'log')} out.")
        if settings.loss is not None and not deviance_of(settings.loss):
            raise OptionError(f"{asking} needs a loss with a log link: poisson, tweedie or gamma.")
    if settings.transform == "log" and target_kind != NUMBER:
        raise OptionError(
            f"{option('transform', 'log')} is for numbers, and these are classes. "
            f"Add {option('task', 'regression')} if not."
        )
