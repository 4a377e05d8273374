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
from encogpy.tables.columns.column import CATEGORY, IGNORED, NUMBER, Column
from encogpy.tables.columns.derived_columns import MEANS, MeansColumn
from encogpy.tables.encoding import Encoding, row_weights, without_missing_targets
from encogpy.tables.schema import Schema, notations_of
from encogpy.tables.table import Table, shown
from encogpy.tabular import columns, derived, splits
from encogpy.tabular.columns import Decision
from encogpy.tabular.copies import copies_in, without_recurring_rows
from encogpy.tabular.roles import (
    given_kinds,
    indices_of,
    monotonic_columns,
    monotonicity_of,
    positive_index,
    with_dates_as_numbers,
)
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, Split

# The most numbers that the encoded inputs may hold.
MAX_VALUES = 1 << 32


def require_encodable(table: Table, encoding: Encoding) -> None:
    if len(table) * encoding.widths[0] > MAX_VALUES:
        raise DataError(
            f"Encoded, the table has {len(table):,} rows of {encoding.widths[0]:,} inputs, and may have at "
            f"most {MAX_VALUES:,} values. Use fewer rows, or --ignore the columns with many categories."
        )


class Problem:
    """`data`, `truth` and `weights` have the rows in the split's order. `weights` lacks the balancing of classes."""

    encoding: Encoding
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
        variant._encode(None if any(own.kind == MEANS for own in self.encoding.input_columns) else self.data.x)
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
            labelled = [i for i in self._targets if table.kind(i) != "b" and not columns.holds_numbers(table, i)]
            if labelled or task == "classification":
                raise OptionError("Several targets must all be numbers. Fit a model for each column of classes.")
            kind = NUMBER
        elif task or first in self._kinds:
            kind = (NUMBER if task == "regression" else CATEGORY) if task else self._kinds[first][0]
        else:
            kind = CATEGORY if columns.looks_like_classes(table, first) else NUMBER
            if kind == CATEGORY and columns.holds_numbers(table, first) and len(table.labels(first).texts) > 3:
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
            table, [Column(table.names[index], self._kind) for index in self._targets]
        )
        self.notes += notes
        weights = self._weights_in(table)
        return table if weights is None or weights.all() else table.take(np.flatnonzero(weights))

    def _split(self, members: int, seed: int, groups: Integers | None) -> Split:
        table, settings, random = self._table, self.settings, np.random.default_rng([seed, 0])
        if settings.split_kind == "time":
            dated = [index for index in range(len(table.names)) if columns.holds_dates(table, index)]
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
        target = columns.decide_target(self._table, self._targets[0], CATEGORY, slice(None), None).column
        return target.codes(self._table, self._targets[0])

    def _inputs_of_copies(self) -> Iterator[int]:
        """Identifiers, which a copy may have got anew, do not count."""
        for index in range(len(self._table.names)):
            if index not in self._targets:
                kind, _ = self._kinds.get(index) or columns.kind_of_input(self._table, index, False)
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
        table, weights, training, groups = self._table, self._weights_in(self._table), self._training, self._groups
        some = slice(None) if training.all() else training
        self._decide(some, None if weights is None else weights[some] / weights.max(), same_x is not None)

        # The notes of what was imputed are left out, because the decisions say it.
        self.truth: NDArray[Any] = self.encoding.read_targets(table)
        cross_fit = self._add_means(training * (1.0 if weights is None else weights / weights.mean()))
        require_encodable(table, self.encoding)
        self.monotonicity = monotonicity_of(self.encoding, self._directions)
        order = np.arange(len(table)) if self._validation else self.split.order
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        dtype, self.truth = real_type(self.settings.precision), self.truth[order]
        x = self.encoding.encode_table(table, dtype, places)[0] if same_x is None else same_x[: len(table)]
        self.weights = None if weights is None else weights[order]
        self.groups = groups if groups is not None else self._originals
        self.groups = None if self.groups is None else self.groups[order]
        cross_fit(x, order)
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
        used = self.encoding.input_columns
        return np.repeat([own.kind == CATEGORY for own in used], [own.width for own in used])

    @cached_property
    def scoring_folds(self) -> splits.ScoringFolds:
        return self.split.scoring_folds(self.strata, self.groups)

    def score_nothing(self) -> None:
        no_rows = np.zeros((0, len(self.data)), np.bool_)
        self.scoring_folds = splits.ScoringFolds(no_rows, no_rows)

    @property
    def strata(self) -> Integers | None:
        return self.truth if self._kind == CATEGORY else None

    def _add_means(self, weights: Floats) -> Callable[[Floats, Integers], None]:
        """Complete the columns of many labels. Return what then takes each row's own target out of its inputs."""
        table, encoding = self._table, self.encoding
        codes = {own.name: own.codes(table, table.find(own.name)) for own in encoding.all_columns if own.kind == MEANS}
        if not codes:
            return lambda *_: None
        y = derived.mean_targets(encoding.scale_targets(self.truth), encoding.target_columns[0])
        completed = (
            derived.with_means(own, codes[own.name], y, weights) if own.kind == MEANS else own
            for own in encoding.all_columns
        )
        self.encoding = replace(encoding, all_columns=tuple(completed))

        def cross_fit(x: Floats, order: Integers) -> None:
            has_folds = not self._validation and self.settings.split_kind != "time" and len(self.split.held_out) > 1
            folds = (
                self.split.parts if has_folds else (np.arange(len(x)) if self.groups is None else self.groups) % FOLDS
            )
            for column, place in zip(self.encoding.input_columns, self.encoding.input_places, strict=True):
                if isinstance(column, MeansColumn):
                    derived.cross_fit(column, codes[column.name][order], y[order], weights[order], folds, x[:, place])

        return cross_fit

    def _input_decisions(self, training: Flags | slice, weights: Floats | None, is_rich: bool) -> list[Decision]:
        return columns.decide_inputs(self._table, self._kinds, self._targets, training, weights, is_rich)

    def _target_decision(self, index: int, training: Flags | slice, weights: Floats | None) -> Decision:
        return columns.decide_target(self._table, index, self._kind, training, weights, index in self._logged_targets)

    def _decide(self, training: Flags | slice, weights: Floats | None, keeps_inputs: bool) -> None:
        table, logged = self._table, self._logged_inputs
        self.targets = [self._target_decision(index, training, weights) for index in self._targets]
        if not keeps_inputs:
            self.inputs = [
                columns.log_column(own.column.name, table.numbers(table.find(own.column.name))[training], weights)
                if own.column.name in (logged or ())
                else own
                for own in self._input_decisions(training, weights, self.settings.effort != "quick" and logged is None)
            ]
        inputs, targets = (tuple(decision.column for decision in side) for side in (self.inputs, self.targets))
        ranges = tuple(decision.ends for decision in self.inputs if decision.ends)
        notations = notations_of(table, (own.name for own in (*inputs, *targets) if own.kind == NUMBER))
        label_type, weight = columns.label_type(targets[0]), self.settings.weight or ""
        positive = None if self.settings.positive is None else positive_index(targets[0], self.settings.positive)
        self.encoding = Encoding(inputs, targets, label_type, weight, ranges, notations, table.gaps, positive)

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
