"""A table made ready to learn from: its rows divided, its columns fitted, and both encoded."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.nn.exposures import as_rates
from encogpy.nn.losses.catalog import deviance_of
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.deviances import Deviance, Tweedie
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.column import CATEGORY, Column, Decision
from encogpy.tables.columns.kinds import KINDS, PLAIN_KINDS
from encogpy.tables.encoding import Encoding
from encogpy.tables.fitting import FittedTable, Roles, fit_encoding
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table
from encogpy.tabular import splits
from encogpy.tabular.deviances import suited_deviance
from encogpy.tabular.division import divide_rows, plan_layout
from encogpy.tabular.privacy import round_ranges
from encogpy.tabular.roles import indices_of, monotonicity_of
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, ScoringFolds, Split
from encogpy.tabular.structure.identifiers import find_identifiers, without_identifiers
from encogpy.tabular.structure.layout import Layout
from encogpy.tabular.structure.leaks import find_leaks
from encogpy.tabular.task import Task, read_task, require_in_range
from encogpy.tabular.validation import ValidationTable

# Fits a task's columns: by their roles, from these kinds, on these rows.
ColumnFitter: TypeAlias = Callable[[Task, Roles, Collection[type[Column]], Flags], FittedTable]


def fit_columns(task: Task, roles: Roles, kinds: Collection[type[Column]], seen: Flags) -> FittedTable:
    """Fit the columns of a table, and refuse one that has none to learn from."""
    fitted = fit_encoding(task.table, roles, kinds=kinds, training=seen, weights=task.weights)
    fitted.require_an_input()
    return fitted


class Problem:
    """The encoded rows that recipes train on. It does not change: the `with_` methods give variants.

    Parameters
    ----------
    table : Table
        With its targets.
    validation : callable or None
        Gives a table that takes the place of a split, once the schema to read it by is known.
    settings : FitSettings
        As the user gave them.
    column_fitter : callable
        In place of `fit_columns`.
    finds_copies : bool
        Whether a random split keeps the copies of a row in its fold.
    is_scored : bool
        Whether the model is to have scores, for which some efforts train further networks. One without is of a
        matrix: its numbers are never identifiers, and the order of its rows means nothing.

    Attributes
    ----------
    given, settings : FitSettings
        As the user gave them, with the ignored columns spelt out; and completed for this table, with the
        `split` "time" if that was found for it, and the `loss` that was chosen for its targets.
    split : Split
        The rows that each member holds out. All arrays of rows are in its order, a validation table's last.
    data : Dataset
        The encoded rows. Its weights include the balancing of classes. With an exposure its targets are per
        exposure, and its weights include that too.
    truth, weights, groups : ndarray
        The targets in the table's units, the user's weights or None, and what keeps rows together or None.
    exposures : ndarray or None
        Over their mean. A row's outputs are multiplied by it before they are decoded.
    encoding : Encoding
        With `inputs` and `targets`, the decision on each column, and the `monotonicity` of the encoded inputs.
    split_reason : str
        Why the table has its split, or the empty text if it was named or nothing was found.
    leaks : dict
        The inputs that alone give the target away, each with how it does so.
    notes : list of str
        What the user should know of how the tables were read.
    """

    split: Split
    encoding: Encoding
    inputs: list[Decision]

    def __init__(
        self,
        table: Table,
        validation: Callable[[Schema], Table] | None,
        settings: FitSettings,
        *,
        column_fitter: ColumnFitter = fit_columns,
        finds_copies: bool = True,
        is_scored: bool = True,
    ) -> None:
        task = read_task(table, settings)
        identifiers = find_identifiers(task, among_numbers=is_scored)
        self._task = without_identifiers(task, identifiers)
        self._validation = ValidationTable(validation) if validation else None
        self._column_fitter, self._is_scored = column_fitter, is_scored
        self.given = replace(settings, ignore=tuple(table.names[index] for index in indices_of(table, settings.ignore)))
        self.settings = settings.completed(len(self))
        if task.is_multilabel:
            self.settings = replace(self.settings, loss=settings.loss or CrossEntropy.name, transform="none")
        self._layout, self._division = Layout(), None
        if not validation:
            self._layout = plan_layout(self._task, settings, identifiers, by_time=is_scored)
            self._division = divide_rows(self._task, self.settings, self._layout, finds_copies=finds_copies)
        if self._layout.times is not None:
            self.settings = replace(self.settings, split="time")
        self.split_reason = self._layout.reason
        # What the report adds to each target's line.
        self._target_remark = ""
        if settings.exposure and settings.loss is None:
            truth = np.column_stack([task.table.numbers(index) for index in task.targets])
            self.settings = replace(self.settings, loss=suited_deviance(truth, has_exposure=True))
        self._logged_targets = set(self._task.targets if settings.transform == "log" else ())
        # None for the inputs that suit the effort. Otherwise they are plain, and these are taken by their logarithms.
        self._logged_inputs: Collection[str] | None = None
        # What the networks are to learn beyond the encoded targets, as rows by targets.
        self._target_offsets: Floats | None = None
        self._encode()
        self.leaks = find_leaks(self._task, self.inputs) if is_scored else {}

    def __len__(self) -> int:
        """The usable rows of the table, without those of a validation table."""
        return len(self._task.table)

    @property
    def strata(self) -> Integers | None:
        """Each row's class, or None for a regression."""
        return self.truth if self._task.target_kind == CATEGORY else None

    @property
    def scoring_folds(self) -> ScoringFolds:
        """The rows of the networks that "quick" trains only to score them. A model without scores needs none."""
        if self._is_scored:
            return self.split.scoring_folds(self.strata, self.groups)
        no_rows = np.zeros((0, len(self.data)), np.bool_)
        return ScoringFolds(no_rows, no_rows)

    @property
    def table(self) -> Table:
        """The usable rows as they were given, without those of a validation table."""
        return self._task.table

    def source_of(self, held_out: Integers) -> tuple[Table, Integers]:
        """The table that these held-out rows of `data` come from, and their places in it."""
        if self._validation:
            return self._validation_rows, held_out - len(self)
        return self.table, self.split.order[held_out]

    def with_penalty(self, l2: float) -> Self:
        """Return the same problem, with this L2 penalty fixed."""
        variant = copy(self)
        variant.settings = replace(self.settings, l2=l2)
        return variant

    def with_logarithms(self, targets: Collection[str]) -> Self:
        """Return the same rows and folds, with these targets taken by their logarithms."""
        variant = copy(self)
        variant._logged_targets = set(map(self._task.table.find, targets))
        variant._encode_targets_again()
        return variant

    def with_deviance(self, deviance: Deviance, reason: str) -> Self:
        """Return the same rows and folds, to be learned by this loss. The report gives the `reason`."""
        variant = copy(self)
        variant.settings, variant._target_remark = replace(self.settings, loss=deviance), reason
        variant._encode_targets_again()
        return variant

    def with_plain_inputs(self, logged: Collection[str]) -> Self:
        """Return the same rows and folds for a network with no encoders, with these inputs' logarithms."""
        variant = copy(self)
        variant._logged_inputs = logged
        variant._encode()
        return variant

    def number_groups(self, rows: Integers) -> Integers:
        """Number these rows' groups from 0. Where the table has no groups, each row is one."""
        return np.arange(len(rows)) if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]

    def relative_weights(self, rows: Integers) -> Floats:
        """These rows' weights over the table's largest, or ones if it has none."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows] / self.weights.max()

    def with_target_offsets(self, offsets: Floats) -> Self:
        """Return the same rows and folds, with these added to the encoded targets. `truth` stays."""
        variant = copy(self)
        variant._target_offsets = offsets
        variant._make_dataset(self.data.x)
        return variant

    def with_mean_factors(self, factors: Mapping[int, float]) -> Self:
        """Return the same problem, whose predictions of these logarithmic targets are multiplied."""
        variant = copy(self)
        variant.encoding = self.encoding.with_mean_factors(factors)
        return variant

    def on_all_rows(self) -> Self:
        """Return the same table in folds, with any groups whole, so that the model sees all. It is not scored."""
        variant = copy(self)
        variant.settings = replace(self.settings, split="random", time=None, positive=self.encoding.positive)
        variant._layout = replace(self._layout, times=None)
        variant._division = divide_rows(self._task, variant.settings, variant._layout)
        variant._is_scored, variant._target_offsets = False, None
        variant._encode()
        return variant

    def _encode_targets_again(self) -> None:
        """Follow a change in how the targets are encoded. The inputs stay, unless they learn from the targets."""
        self._encode(keeps_inputs=not any(column.learns_from_targets for column in self.encoding.input_columns))

    def _encode(self, *, keeps_inputs: bool = False) -> None:
        """Fit the columns, and set all that follows from them. With `keeps_inputs`, only the targets are fitted."""
        task, division = self._task, self._division
        fitted = self._fit_columns(keeps_inputs=keeps_inputs)
        self.encoding = round_ranges(fitted.encoding, len(self))
        self.inputs, self.targets = fitted.inputs, fitted.targets
        if deviance := deviance_of(self.settings.loss):
            power = f" with the power {deviance.power:g}" if isinstance(deviance, Tweedie) else ""
            more = f"; by the loss {deviance.name}{power}{self._target_remark}"
            self.targets = [replace(decision, remark=decision.remark + more) for decision in self.targets]
        self.monotonicity = monotonicity_of(self.encoding, task.directions)

        if division:
            self.split, self.groups, self.notes = division.split, division.groups, [*task.notes, *division.notes]
            order, folds = division.split.order, division.cross_fitting_folds
        else:
            self.groups, self.notes = None, [*task.notes]
            order = np.arange(len(self))
            folds = np.arange(len(self)) % FOLDS
        self.truth: NDArray[Any] = self.encoding.read_targets(task.table)[order]
        self.weights = None if task.weights is None else task.weights[order]
        exposures = self.encoding.read_exposures(task.table)
        self.exposures = None if exposures is None else exposures[order]
        dtype = real_type(self.settings.precision)
        x = self.data.x[: len(self)] if keeps_inputs else fitted.encode(dtype, order, folds)
        if self._validation:
            x = self._append_validation(self._validation, x)
        if self.encoding.numeric_targets and not task.is_multilabel:
            never_negative = np.flatnonzero(~(self.truth < 0).any(axis=0))
            self.encoding = replace(self.encoding, never_negative=tuple(never_negative.tolist()))
        self._make_dataset(x)

    def _fit_columns(self, *, keeps_inputs: bool) -> FittedTable:
        """Fit the columns to the rows that some member trains on."""
        task, settings = self._task, self.settings
        roles = Roles(
            task.targets,
            task.target_kind,
            given=task.given_kinds,
            logged={*self._logged_targets, *map(task.table.find, self._logged_inputs or ())},
            decided=dict(zip(task.inputs, self.inputs, strict=True)) if keeps_inputs else {},
            weight=settings.weight or "",
            positive=settings.positive,
            has_log_link=settings.has_log_link,
            is_multilabel=task.is_multilabel,
            exposure=settings.exposure or "",
        )
        has_encoders = settings.effort != "quick" and self._logged_inputs is None
        seen = self._division.seen if self._division else np.ones(len(self), np.bool_)
        return self._column_fitter(task, roles, KINDS if has_encoders else PLAIN_KINDS, seen)

    def _append_validation(self, validation: ValidationTable, x: Floats) -> Floats:
        """Put the validation rows last, and hold them out of every member. Return the inputs of all the rows."""
        rows, members = validation.encode(self.encoding, x.dtype), self.settings.ensemble or 1
        if self.encoding.numeric_targets:
            require_in_range(rows.table, [*map(rows.table.find, self.encoding.targets)], self.settings)
        self._validation_rows = rows.table
        self.notes += [note for note in rows.notes if note not in self.notes]
        self.truth = np.concatenate([self.truth, rows.truth])
        self.weights = None if self.weights is None else np.append(self.weights, rows.weights)
        if (exposures := self.encoding.read_exposures(rows.table)) is not None:
            self.exposures = np.append(np.asarray(self.exposures), exposures)
        self.split = splits.last_rows(np.arange(len(self.truth)), len(rows.x), members, rows.table.source)
        return np.concatenate([x, rows.x])

    def _make_dataset(self, x: Floats) -> None:
        """Set `data` to these inputs, with the scaled targets and the weights to train by."""
        y = self.encoding.scale_targets(self.truth)
        weights = self.weights
        if self.settings.balanced:
            proportions = np.array(self.encoding.target_columns[0].proportions)
            # A class that only held-out rows have counts as the rarest of the others.
            proportions = np.where(proportions > 0, proportions, proportions[proportions > 0].min())
            balance = (1 / proportions / len(proportions))[self.truth]
            weights = balance if weights is None else balance * weights
        if self._target_offsets is not None:
            y = y + self._target_offsets
        self.data = self.encoding.mark_encoded(x, *as_rates(y, weights, self.exposures))
