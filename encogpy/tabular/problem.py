"""A table made ready to learn from: its rows split, its columns decided, and both encoded."""

from collections.abc import Callable, Collection, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError, OptionError
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, Column, Decision
from encogpy.tables.columns.kinds import KINDS, PLAIN_KINDS, kind_named, recognise
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.contents import holds_dates, holds_numbers, looks_like_classes
from encogpy.tables.encoding import Encoding, row_weights, without_missing_targets
from encogpy.tables.fitting import FittedTable, Roles, fit_encoding, fit_target
from encogpy.tables.schema import Schema
from encogpy.tables.table import Table, shown
from encogpy.tabular import splits
from encogpy.tabular.copies import copies_in, without_recurring_rows
from encogpy.tabular.roles import (
    given_kinds,
    indices_of,
    monotonic_columns,
    monotonicity_of,
    with_dates_as_numbers,
)
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, Split


class Problem:
    """`data`, `truth` and `weights` have the rows in the split's order. `weights` lacks the balancing of classes."""

    encoding: Encoding
    inputs: list[Decision]
    # None for the inputs that suit the effort. Otherwise they are plain, and these are taken by their logarithms.
    _logged_inputs: Collection[str] | None = None
    # What the networks are to learn beyond the encoded targets, as rows by targets.
    _target_offsets: Floats | None = None

    def __init__(self, table: Table, validation: Callable[[Schema], Table] | None, settings: FitSettings) -> None:
        """The `validation` table is read once the columns are known."""
        if not settings.target:
            raise OptionError("Name the column to predict with --target.")
        self.notes = [*table.notes]
        # `settings` is completed below. `given` stays as the user gave it, with the columns that it ignores spelt out.
        self.settings, self._validation = settings, validation
        self.given = replace(settings, ignore=tuple(table.names[own] for own in indices_of(table, settings.ignore)))
        self._targets = indices_of(table, settings.target)
        self._directions = monotonic_columns(table, settings.monotonic, self._targets)
        self._kinds = self._spoken_kinds(table)
        table = with_dates_as_numbers(table, self._kinds)
        self._kind = self._target_kind(table)
        self._table = self._usable_rows(table)
        if len(self._table) < 2 * FOLDS:
            raise DataError(
                f"There are {len(self._table)} usable rows in {table.source}, and fit needs {2 * FOLDS} at least."
            )
        self.settings = settings.completed(len(self))
        self._logged_targets = set(self._targets if settings.transform == "log" else ())
        self._divide()
        self._encode()

    def _variant(self, **changes: Any) -> Self:
        variant = copy(self)
        vars(variant).update(changes, notes=list(self.notes))
        return variant

    def with_logarithms(self, targets: Collection[str]) -> Self:
        """The same rows and folds, with these targets taken by their logarithms."""
        variant = self._variant(_logged_targets={self._table.find(name) for name in targets})
        inputs_change = any(column.learns_from_targets for column in self.encoding.input_columns)
        variant._encode(None if inputs_change else self.data.x)
        return variant

    def with_plain_inputs(self, logged: Collection[str]) -> Self:
        """The same rows and folds, encoded for a network with no input stage."""
        variant = self._variant(_logged_inputs=logged)
        variant._encode()
        return variant

    def with_target_offsets(self, offsets: Floats) -> Self:
        """The same rows and folds, with these added to the encoded targets. `truth` stays."""
        variant = self._variant(_target_offsets=offsets)
        variant._make_dataset(self.data.x)
        return variant

    def with_mean_factors(self, factors: Mapping[int, float]) -> Self:
        """The same problem, whose predictions of these logarithmic targets are multiplied."""
        return self._variant(encoding=self.encoding.with_mean_factors(factors))

    def on_all_rows(self) -> Self:
        """The same table in random folds, of which nothing is kept back from the model."""
        variant = self._variant(settings=replace(self.settings, split=None, time=None, positive=self.encoding.positive))
        variant._target_offsets = None
        variant._divide()
        variant._encode()
        variant.score_nothing()
        return variant

    def __len__(self) -> int:
        return len(self._table)

    def _spoken_kinds(self, table: Table) -> dict[int, tuple[str, str]]:
        settings = self.settings
        numeric = (*settings.numeric, *self._directions)
        given = given_kinds(table, settings.ignore, settings.categorical, numeric, settings.weight, self._targets)
        for name, reason in ((settings.group, "the groups"), (settings.time, "the order of the rows")):
            if name is not None:
                given.setdefault(table.find(name), (IGNORED, reason))
        if len(set(self._targets)) < len(self._targets):
            raise OptionError("A target is named twice.")
        return given

    def _target_kind(self, table: Table) -> str:
        first, task = self._targets[0], self.settings.task
        if len(self._targets) > 1:
            labelled = [i for i in self._targets if table.kind(i) != "b" and not holds_numbers(table, i)]
            if labelled or task == "classification":
                raise OptionError("Several targets must all be numbers. Fit a model for each column of classes.")
            kind = NUMBER
        elif task or first in self._kinds:
            kind = (NUMBER if task == "regression" else CATEGORY) if task else self._kinds[first][0]
        else:
            kind = CATEGORY if looks_like_classes(table, first) else NUMBER
            if kind == CATEGORY and holds_numbers(table, first) and len(table.labels(first).texts) > 3:
                self.notes.append(
                    f"The whole numbers in {shown(table.names[first])} are taken for classes. If they are counts or "
                    "ratings, --task regression predicts a number."
                )
        if self.settings.balanced and kind == NUMBER:
            raise OptionError(
                "--balanced weighs classes, and this is a regression. Add --task classification if it is not."
            )
        if self.settings.transform == "log" and kind != NUMBER:
            raise OptionError("--transform log is for numbers, and these are classes. Add --task regression if not.")
        return kind

    def _weights_in(self, table: Table) -> Floats | None:
        return row_weights(table, table.find(self.settings.weight)) if self.settings.weight else None

    def _usable_rows(self, table: Table) -> Table:
        table, notes = without_missing_targets(
            table, [kind_named(self._kind)(table.names[index]) for index in self._targets]
        )
        self.notes += notes
        weights = self._weights_in(table)
        return table if weights is None or weights.all() else table.take(np.flatnonzero(weights))

    def _split(self, members: int, seed: int, groups: Integers | None) -> Split:
        table, settings, random = self._table, self.settings, np.random.default_rng([seed, 0])
        if settings.split_kind == "time":
            dated = [index for index in range(len(table.names)) if holds_dates(table, index)]
            dated = [index for index in dated if index not in indices_of(table, settings.ignore)]
            index = table.find(settings.time) if settings.time else dated[0] if len(dated) == 1 else None
            times = np.arange(len(table)) if index is None else splits.times_of(table, index)
            order = np.argsort(times, kind="stable")
            # Rows of one moment stay on one side.
            count = int(np.sum(times >= times[order[-(len(table) // FOLDS)]]))
            if count == len(table):
                raise DataError("A split by time needs more distinct times: most rows have the earliest one.")
            by = "in the table" if index is None else f"by {shown(table.names[index])}"
            return splits.last_rows(order, count, members, f"the last fifth {by}")
        count = settings.folds
        if groups is not None:
            description = f"{min(count, len(np.unique(groups)))} folds by {shown(str(settings.group))}"
            return splits.cross_validation(partial(splits.group_folds, groups, random, count), members, description)
        draw = partial(splits.random_folds, len(table), self._classes, random, count, self._originals)
        return splits.cross_validation(draw, members, f"{count} random folds")

    @cached_property
    def _classes(self) -> Integers | None:
        """Each row's class, in the table's order."""
        if self._kind != CATEGORY:
            return None
        target = fit_target(RawColumn(self._table, self._targets[0]), CATEGORY).column
        assert isinstance(target, CategoryColumn)
        return target.codes(self._table, self._targets[0])

    def _inputs_of_copies(self) -> Iterator[int]:
        """Identifiers, which a copy may have got anew, do not count."""
        for index in range(len(self._table.names)):
            if index not in self._targets:
                kind = self._kinds[index][0] if index in self._kinds else recognise(RawColumn(self._table, index)).kind
                if kind != IGNORED:
                    yield index

    def _find_originals(self) -> Integers | None:
        table = self._table
        originals = copies_in(table, chain(self._targets, self._inputs_of_copies()))
        if originals is not None:
            originals = without_recurring_rows(originals, table, list(self._inputs_of_copies()), self._classes)
        if originals is None or (distinct := np.count_nonzero(np.bincount(originals))) < 2 * self.settings.folds:
            return None
        self.notes.append(f"Copies of other rows ({len(table) - distinct:,}) are held out together with those.")
        return originals

    def _divide(self) -> None:
        table, settings = self._table, self.settings
        self._training = np.ones(len(table), np.bool_)
        self._groups = None if settings.group is None else splits.groups_of(table, table.find(settings.group))
        self._originals = (
            self._find_originals() if self._validation is None and settings.split_kind == "random" else None
        )
        if self._validation is None:
            self.split = self._split(settings.ensemble or 1, settings.seed, self._groups)
            self._training[self.split.order[self.split.held_out.all(axis=0)]] = False

    def _encode(self, same_x: Floats | None = None) -> None:
        table, weights, groups = self._table, self._weights_in(self._table), self._groups
        fitted = self._fit_columns(weights, keeps_inputs=same_x is not None)
        self.encoding, self.inputs, self.targets = fitted.encoding, fitted.inputs, fitted.targets
        self.monotonicity = monotonicity_of(self.encoding, self._directions)

        order = np.arange(len(table)) if self._validation else self.split.order
        self.truth: NDArray[Any] = self.encoding.read_targets(table)[order]
        self.weights = None if weights is None else weights[order]
        self.groups = groups if groups is not None else self._originals
        self.groups = None if self.groups is None else self.groups[order]
        if same_x is None:
            x = fitted.encode(real_type(self.settings.precision), order, self._cross_fitting_folds())
        else:
            x = same_x[: len(table)]
        if self._validation is not None:
            x = self._append(self._validation_table, x, weights, self.settings.ensemble or 1)
        self._make_dataset(x)

    def _make_dataset(self, x: Floats) -> None:
        y = self.encoding.scale_targets(self.truth)
        y = y if self._target_offsets is None else y + self._target_offsets
        self.data = self.encoding.mark_encoded(x, y, self._training_weights())

    @cached_property
    def _validation_table(self) -> Table:
        assert self._validation
        return self._validation(self.encoding.schema)

    @property
    def indicators(self) -> Flags:
        """Which inputs stand for labels."""
        return self.encoding.indicators

    @cached_property
    def scoring_folds(self) -> splits.ScoringFolds:
        return self.split.scoring_folds(self.strata, self.groups)

    def score_nothing(self) -> None:
        no_rows = np.zeros((0, len(self.data)), np.bool_)
        self.scoring_folds = splits.ScoringFolds(no_rows, no_rows)

    @property
    def strata(self) -> Integers | None:
        return self.truth if self._kind == CATEGORY else None

    def _cross_fitting_folds(self) -> Integers:
        """Each row's fold, for the columns that learn from the targets."""
        if not self._validation and self.settings.split_kind != "time" and len(self.split.held_out) > 1:
            return self.split.parts
        return (np.arange(len(self._table)) if self.groups is None else self.groups) % FOLDS

    def _fit_columns(self, weights: Floats | None, *, keeps_inputs: bool) -> FittedTable:
        table, settings = self._table, self.settings
        inputs = [index for index in range(len(table.names)) if index not in self._targets]
        roles = Roles(
            self._targets,
            self._kind,
            given=self._kinds,
            logged={*self._logged_targets, *map(table.find, self._logged_inputs or ())},
            decided=dict(zip(inputs, self.inputs, strict=True)) if keeps_inputs else {},
            weight=settings.weight or "",
            positive=settings.positive,
        )
        has_encoder = settings.effort != "quick" and self._logged_inputs is None
        return self._fit_by_roles(roles, KINDS if has_encoder else PLAIN_KINDS, weights)

    def _fit_by_roles(self, roles: Roles, kinds: Collection[type[Column]], weights: Floats | None) -> FittedTable:
        fitted = fit_encoding(self._table, roles, kinds=kinds, training=self._training, weights=weights)
        fitted.require_an_input()
        return fitted

    def _append(self, validation: Table, x: Floats, weights: Floats | None, members: int) -> Floats:
        first_notes = validation.notes
        validation = self.encoding.apply_schema(validation, with_targets=True)
        validation, notes = without_missing_targets(validation, self.encoding.target_columns)
        own_weights = (
            self._weights_in(validation)
            if weights is not None and validation.matches(self.encoding.weight_column)
            else None
        )
        more_x, more_notes = self.encoding.encode_table(validation, x.dtype)
        own_notes = [*first_notes, *(f"In {validation.source}: {note}" for note in (*notes, *more_notes))]
        self.notes += [note for note in own_notes if note not in self.notes]
        self.truth = np.concatenate([self.truth, self.encoding.read_targets(validation)])
        self.weights = (
            None
            if weights is None
            else np.append(weights, np.ones(len(validation)) if own_weights is None else own_weights)
        )
        self.split = splits.last_rows(np.arange(len(self.truth)), len(validation), members, validation.source)
        return np.concatenate([x, more_x])

    def _training_weights(self) -> Floats | None:
        if not self.settings.balanced:
            return self.weights
        shares = np.array(self.encoding.target_columns[0].shares)
        balance: Floats = (1 / np.where(shares > 0, shares, shares[shares > 0].min()) / len(shares))[self.truth]
        return balance if self.weights is None else balance * self.weights
