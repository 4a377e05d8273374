"""From a table to its `Encoding`, in one call: `fit_encoding`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.errors import DataError, OptionError
from encogpy.nn.exposures import as_rates
from encogpy.support.arrays import Flags, Floats, Integers, in_threads, row_blocks
from encogpy.support.spelling import option, option_name
from encogpy.tables.columns.category import CategoryColumn, TickBoxColumn
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, TEXT, Column, Decision
from encogpy.tables.columns.ignored import CONSTANT, EMPTY, IgnoredColumn, left_out
from encogpy.tables.columns.kinds import KINDS, PLAIN_KINDS, kind_named, recognise
from encogpy.tables.columns.number import AmountColumn, LogColumn, NumberColumn, YesNoColumn
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates
from encogpy.tables.encoding import Encoding
from encogpy.tables.exposure import Exposure, read_exposures
from encogpy.tables.schema import notations_of
from encogpy.tables.table import Table, listed, shown

MAX_CLASSES = 1000
# The most numbers that the encoded inputs may hold.
MAX_VALUES = 1 << 32


@dataclass(frozen=True)
class Roles:
    """What is settled about a table's columns before they are fitted. Columns go by their indices.

    Attributes
    ----------
    targets
        The columns to predict. All others are inputs.
    target_kind
        `NUMBER`, or `CATEGORY` for one column of classes.
    given
        For each input that the user has spoken for, the name of its kind and the reason.
    logged
        The numbers, inputs or targets, that are taken by their logarithms.
    decided
        Columns that are fitted already, and are taken as they are.
    weight
        The name of the column of row weights, or the empty text.
    positive
        Of two classes, the one that the user has called positive.
    has_log_link
        Whether the targets are to be learned by a deviance.
    is_multilabel
        Whether the targets are all 0 or 1, and are to be learned as probabilities.
    exposure
        The name of the column of exposures, or the empty text.
    """

    targets: Sequence[int] = ()
    target_kind: str = NUMBER
    given: Mapping[int, tuple[str, str]] = field(default_factory=dict)
    logged: Collection[int] = ()
    decided: Mapping[int, Decision] = field(default_factory=dict)
    weight: str = ""
    positive: object = None
    has_log_link: bool = False
    is_multilabel: bool = False
    exposure: str = ""


class _Lessons(NamedTuple):
    """What columns learn from the targets by, in the table's order. `values` has what each of them read, by name."""

    values: dict[str, NDArray[Any]]
    targets: Floats
    weights: Floats


@dataclass(frozen=True)
class FittedTable:
    """A table with the encoding that was fitted to it, and the decision on each of its inputs and targets."""

    table: Table
    encoding: Encoding
    inputs: list[Decision]
    targets: list[Decision]
    _lessons: _Lessons | None = None

    @property
    def inputs_know_targets(self) -> bool:
        """Whether the inputs would change with the encoding of the targets."""
        return self._lessons is not None

    def require_an_input(self) -> None:
        """Refuse a table whose inputs are all left out.

        Raises
        ------
        DataError
            With the reasons, and what would help.
        """
        if self.encoding.input_columns:
            return
        sentences = [f"There is no column to learn from in {self.table.source}."]
        sentences += [f"{shown(left.column.name)} is ignored: {left.remark}." for left in self.inputs[:5]]
        if any(decision.better_kind for decision in self.inputs):
            sentences.append(f"The default {option_name('effort')} would use more.")
        if any(holds_dates(self.table, index) for index in range(len(self.table.names))):
            sentences.append("To predict a series from its own past, use `encogpy forecast` or fit_forecaster.")
        raise DataError(" ".join(sentences))

    def encode(self, dtype: DTypeLike, order: Integers | None = None, folds: Integers | None = None) -> Floats:
        """The inputs to train on. Unlike those of `Encoding.encode_table`, none knows the target of its own row.

        Parameters
        ----------
        dtype
            The type of the result.
        order
            The table's row for each row of the result. By default they are in the table's order.
        folds
            The fold of each row of the result. Needed if `inputs_know_targets`.

        Returns
        -------
        ndarray
            Rows by inputs.

        Raises
        ------
        DataError
            If they would be more than `MAX_VALUES` numbers.
        """
        rows = len(self.table)
        width = self.encoding.widths[0]
        if rows * width > MAX_VALUES:
            raise DataError(
                f"Encoded, the table has {rows:,} rows of {width:,} inputs, and may have at most {MAX_VALUES:,} "
                f"values. Use fewer rows, or leave out the columns with many categories with {option('ignore')}."
            )
        order = np.arange(rows) if order is None else order
        places = np.empty_like(order)
        places[order] = np.arange(rows)
        # The notes of what was imputed are left out, because the decisions say it.
        x, _ = self.encoding.encode_table(self.table, dtype, places)
        if self._lessons is not None:
            assert folds is not None, "Columns that learn from the targets need folds."
            values, targets, weights = self._lessons
            for column, place in zip(self.encoding.input_columns, self.encoding.input_places, strict=True):
                if column.learns_from_targets:
                    learnt = targets[order, : column.most_targets]
                    column.cross_fit(values[column.name][order], learnt, weights[order], folds, x[:, place])
        return x


def fit_encoding(
    table: Table,
    roles: Roles,
    *,
    kinds: Collection[type[Column]] = PLAIN_KINDS,
    training: Flags | None = None,
    weights: Floats | None = None,
) -> FittedTable:
    """Decide what each column of a table is, and fit it.

    Parameters
    ----------
    table
        The rows, each of which has a target.
    roles
        What is settled about the columns.
    kinds
        The kinds of input that the caller's networks can take: `PLAIN_KINDS` for any network, and `KINDS` for one with
        an encoder. A column that needs another kind is left out, and its decision names that kind.
    training
        The rows that statistics may be taken of. By default all.
    weights
        The weight of each row of the table.

    Returns
    -------
    FittedTable
        It may have no input. See `FittedTable.require_an_input`.

    Raises
    ------
    DataError
        If a cell cannot be read, or a target has nothing to learn.
    OptionError
        If the positive class is not one of two.

    Examples
    --------
    >>> from encogpy.tables.table import as_table
    >>> table = as_table({"size": [1, 3], "wood": ["oak", "elm"], "sold": ["2024-01", "2024-02"], "price": [5, 9]})
    >>> fitted = fit_encoding(table, Roles(targets=[3]))
    >>> [(decision.column.kind, decision.remark) for decision in fitted.inputs]
    [('number', '1 to 3'), ('category', "'elm', 'oak'"), ('ignored', 'dates')]
    >>> fitted.encode(float).tolist()
    [[-1.0, 0.0, 1.0], [1.0, 1.0, 0.0]]
    """
    rows = slice(None) if training is None or training.all() else training
    relative_weights = None if weights is None else weights[rows] / weights.max()
    indices = sorted(set(range(len(table.names))) - set(roles.targets))
    free_count = sum(roles.given.get(index, (NUMBER,))[0] != IGNORED for index in indices)

    def raw(index: int) -> RawColumn:
        return RawColumn(table, index, rows, relative_weights, is_only_input=free_count == 1)

    targets = [
        roles.decided.get(index) or fit_target(raw(index), _kind_of_target(index, roles)) for index in roles.targets
    ]
    by_index: dict[int, Decision] = {}

    def fit_inputs(block: slice) -> None:
        for index in indices[block]:
            by_index[index] = roles.decided.get(index) or _fit_input(raw(index), roles, kinds)

    in_threads(fit_inputs, row_blocks(0, len(indices), len(table)))
    inputs = [by_index[index] for index in indices]
    encoding = _assemble_encoding(table, roles, inputs, targets)
    if roles.exposure:
        index = table.find(roles.exposure)
        mean = float(np.average(read_exposures(table, index)[rows], weights=relative_weights))
        notations = (*encoding.notations, *notations_of(table, [table.names[index]]))
        encoding = replace(encoding, exposure=Exposure(table.names[index], mean), notations=notations)
    fitted = FittedTable(table, encoding, inputs, targets)
    if not any(decision.column.learns_from_targets for decision in inputs):
        return fitted
    row_weights = np.ones(len(table)) if weights is None else weights / weights.mean()
    return _fit_to_targets(fitted, row_weights if training is None else training * row_weights)


def _kind_of_target(index: int, roles: Roles) -> type[CategoryColumn | NumberColumn]:
    if roles.target_kind == CATEGORY:
        return CategoryColumn
    if roles.is_multilabel:
        return YesNoColumn
    return AmountColumn if roles.has_log_link else LogColumn if index in roles.logged else NumberColumn


def fit_target(raw: RawColumn, kind: type[CategoryColumn | NumberColumn]) -> Decision:
    """Fit a target.

    Raises
    ------
    DataError
        If it does not vary, has too many classes, or is logged and not above 0.
    """
    decision = kind.fit(raw, is_target=True)
    if decision.column.kind == IGNORED:
        value = "no value in any" if decision.remark == EMPTY else "the same value in every"
        raise DataError(f"The target {shown(raw.name)} has {value} training row, which leaves nothing to learn.")
    classes, rows = len(decision.column.categories), len(raw.table)
    if classes > MAX_CLASSES or 2 * classes > max(rows, 20):
        raise DataError(
            f"The target {shown(raw.name)} has {classes:,} different labels in {rows:,} rows. Classification needs "
            f"labels that repeat, and at most {MAX_CLASSES:,} of them."
        )
    return decision


def centred_targets(y: NDArray[Any], target: Column, most: int = Column.most_targets) -> Floats:
    """Rows by a few numbers with the mean 0: the first targets, or the commonest classes less their proportions.

    `y` has the encoded targets, and `target` is the first of their columns.
    """
    if isinstance(target, AmountColumn):
        deviations = np.nan_to_num(np.asarray(y[:, :most], np.float64) - 1)
        return np.asarray(deviations / np.maximum(deviations.std(axis=0), 1e-12))
    if isinstance(target, YesNoColumn):
        labels = np.ma.masked_invalid(y[:, :most])
        return np.asarray(np.ma.filled(labels - labels.mean(axis=0), 0), np.float64)
    if not target.categories:
        return np.nan_to_num(np.asarray(y[:, :most], np.float64))  # A missing one counts as its mean.
    proportions = np.array(target.proportions)
    classes = np.argsort(-proportions, kind="stable")[: 1 if len(proportions) == 2 else most]
    return np.asarray((y[:, None] == classes) - proportions[classes])


def _fit_input(raw: RawColumn, roles: Roles, kinds: Collection[type[Column]]) -> Decision:
    """Fit a column as the best of the `kinds` that suits it, or leave it out and say why."""
    if raw.index in roles.logged:
        return LogColumn.fit(raw)
    name, reason = roles.given.get(raw.index, ("", "it has no name"))
    kind = kind_named(name) if name else recognise(raw)
    if kind.kind == TEXT and not name and kind not in kinds and CategoryColumn.recognises(raw):
        kind = CategoryColumn
    if kind is IgnoredColumn:
        return left_out(raw.name, reason) if name or not raw.name else kind.fit(raw)
    # Any network takes a text's inputs, but they are many, so a plain one gets them only if the user asks.
    if kind not in kinds and name != TEXT:
        return left_out(raw.name, kind.why_left_out(raw), better_kind=kind)

    refinement = next((other for other in KINDS if other.refines is kind), None)
    decision = (refinement if refinement and refinement in kinds else kind).fit(raw)
    if decision.column.kind == IGNORED:
        return TickBoxColumn.fit(raw) if decision.remark == CONSTANT else decision
    if refinement and refinement not in kinds and refinement.is_needed_by(raw):
        return replace(decision, better_kind=refinement)
    return decision


def _assemble_encoding(table: Table, roles: Roles, inputs: list[Decision], targets: list[Decision]) -> Encoding:
    """The encoding of these fitted columns, with how the table wrote its numbers and its missing values."""
    first_target = targets[0].column if targets else None
    numbers = [decision.column.name for decision in (*inputs, *targets) if decision.column.kind == NUMBER]
    return Encoding(
        tuple(decision.column for decision in inputs),
        tuple(decision.column for decision in targets),
        label_type=first_target.label_type if isinstance(first_target, CategoryColumn) else "text",
        weight_column=roles.weight,
        ranges=tuple(decision.ends for decision in inputs if decision.ends),
        notations=notations_of(table, numbers),
        missing_texts=table.gaps,
        had_missing=tuple(decision.column.name for decision in inputs if _has_missing(table, decision.column)),
        chosen_positive=None if roles.positive is None else _find_positive(targets[0].column, roles.positive),
    )


def _has_missing(table: Table, column: Column) -> bool:
    return column.kind != IGNORED and bool(column.missing_rows(table, table.find(column.name)).any())


def _find_positive(target: Column, positive: object) -> int:
    """The index of the class that the user has called positive."""
    if not isinstance(target, CategoryColumn) or len(target.categories) != 2:
        has = f"has {len(target.categories)}" if target.categories else "is a number"
        raise OptionError(f"positive names one of two classes, and the target {shown(target.name)} {has}.")
    index = int(target.codes(Table([target.name], [np.fromiter([positive], object)], "positive"), 0)[0])
    if index < 0:
        raise OptionError(f"positive must be one of the classes {listed(target.categories)}, not {positive!r}.")
    return index


def _fit_to_targets(fitted: FittedTable, weights: Floats) -> FittedTable:
    """Complete the columns that learn from the targets. Rows that they must not learn from have the weight 0."""
    table, encoding = fitted.table, fitted.encoding
    y, rate_weights = as_rates(
        encoding.scale_targets(encoding.read_targets(table)), weights, encoding.read_exposures(table)
    )
    most = max(column.most_targets for column in encoding.input_columns)
    targets, weights = centred_targets(y, encoding.target_columns[0], most), np.asarray(rate_weights)
    values, inputs = {}, list(fitted.inputs)
    for place, decision in enumerate(inputs):
        if (column := decision.column).learns_from_targets:
            values[column.name] = column.read(table, table.find(column.name), [])
            learnt = column.fit_to_targets(values[column.name], targets[:, : column.most_targets], weights)
            inputs[place] = replace(decision, column=learnt)
    encoding = replace(encoding, all_columns=tuple(decision.column for decision in inputs))
    return FittedTable(table, encoding, inputs, fitted.targets, _Lessons(values, targets, weights))
