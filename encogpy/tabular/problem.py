"""A table made ready to learn from: its rows split, its columns decided, and both encoded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.errors import DataError, OptionError
from encogpy.model.data.dates import days_of, order_of
from encogpy.model.data.schema import DAYS, Schema, notation_of
from encogpy.model.data.table import Table, shown
from encogpy.model.encoding import CATEGORY, IGNORED, NUMBER, Column, Encoding, row_weights, without_missing_targets
from encogpy.model.inputs.derived_columns import MEANS, MeansColumn
from encogpy.runtime.reals import real_type
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tabular import columns, derived, splits
from encogpy.tabular.columns import Decision
from encogpy.tabular.copies import copies_in
from encogpy.tabular.settings import FitSettings
from encogpy.tabular.splits import FOLDS, Split

# The most numbers that the encoded inputs may hold.
MAX_VALUES = 1 << 32


def indices_of(table: Table, names: Sequence[str]) -> list[int]:
    """An entry may list several names between commas, unless a column has that very name."""
    listed = (part for name in names for part in ([name] if table.matches(name) else name.split(",")))
    return [table.find(name) for name in listed]


def given_kinds(
    table: Table,
    ignore: Sequence[str],
    categorical: Sequence[str],
    numeric: Sequence[str],
    weight: str | None,
    targets: list[int],
) -> dict[int, tuple[str, str]]:
    """The kind of each column that the user has spoken for, and the reason."""
    given: dict[int, tuple[str, str]] = {}
    for names, kind, reason in (
        (ignore, IGNORED, "by --ignore"),
        (categorical, CATEGORY, "by --categorical"),
        (numeric, NUMBER, "by --numeric"),
        ([weight] if weight else [], IGNORED, "the row weights"),
    ):
        for index in indices_of(table, names):
            if given.get(index, (kind,))[0] != kind or (kind == IGNORED and index in targets):
                raise OptionError(f"The options give column {shown(table.names[index])} two uses. Keep one.")
            given[index] = kind, reason
    for name in filter(None, table.names):
        table.find(name)  # It refuses twins.
    return given


def with_dates_as_numbers(table: Table, given: dict[int, tuple[str, str]]) -> Table:
    """Those that the user calls numeric become days since 1970."""
    dated = [index for index, (kind, _) in given.items() if kind == NUMBER and columns.holds_dates(table, index)]
    values, units = list(table.columns), dict(table.units)
    for index in dated:
        order = order_of(table.labels(index).texts)
        values[index], units[table.names[index]] = days_of(table, index, order), DAYS + order
    return replace(table, columns=values, units=units) if dated else table


def require_encodable(table: Table, encoding: Encoding) -> None:
    if len(table) * encoding._widths[0] > MAX_VALUES:
        raise DataError(
            f"Encoded, the table has {len(table):,} rows of {encoding._widths[0]:,} inputs, and may have at "
            f"most {MAX_VALUES:,} values. Use fewer rows, or --ignore the columns with many categories."
        )


class Problem:
    """`data`, `truth` and `weights` have the rows in the split's order. `weights` lacks the balancing of classes."""

    encoding: Encoding

    def __init__(self, table: Table, validation: Callable[[Schema], Table] | None, settings: FitSettings) -> None:
        """The `validation` table is read once the columns are known."""
        if not settings.target:
            raise OptionError("Name the column to predict with --target.")
        self.notes = [*table.notes]
        self.settings, self._validation = settings, validation
        self._targets = indices_of(table, settings.target)
        self._given = self._given_kinds(table)
        table = with_dates_as_numbers(table, self._given)
        self._kind = self._target_kind(table)
        self._table = self._usable_rows(table)
        if len(self._table) < 2 * FOLDS:
            raise DataError(
                f"There are {len(self._table)} usable rows in {table.source}, and fit needs {2 * FOLDS} at least."
            )
        self.settings = settings.completed(len(self))
        self._prepare(self.settings.ensemble or 1, settings.seed, real_type(settings.precision))

    def __len__(self) -> int:
        return len(self._table)

    def _given_kinds(self, table: Table) -> dict[int, tuple[str, str]]:
        settings = self.settings
        given = given_kinds(
            table, settings.ignore, settings.categorical, settings.numeric, settings.weight, self._targets
        )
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
        elif task or first in self._given:
            kind = (NUMBER if task == "regression" else CATEGORY) if task else self._given[first][0]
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
        classes = None
        if self._kind == CATEGORY:
            target = columns.decide_target(table, self._targets[0], CATEGORY, slice(None), None).column
            classes = target.codes(table, self._targets[0])
        draw = partial(splits.random_folds, len(table), classes, random, count, self._originals)
        return splits.cross_validation(draw, members, f"{count} random folds")

    def _find_originals(self) -> Integers | None:
        """Identifiers, which a copy may have got anew, do not count."""
        table = self._table
        kinds = (
            (own, self._given.get(own) or columns.kind_of_input(table, own, False))
            for own in range(len(table.names))
            if own not in self._targets
        )
        originals = copies_in(table, chain(self._targets, (index for index, (kind, _) in kinds if kind != IGNORED)))
        if originals is None or (distinct := len(np.unique(originals))) < 2 * self.settings.folds:
            return None
        self.notes.append(f"Copies of other rows ({len(table) - distinct:,}) are held out together with those.")
        return originals

    def _prepare(self, members: int, seed: int, dtype: DTypeLike) -> None:
        table, weights, settings = self._table, self._weights_in(self._table), self.settings
        training = np.ones(len(table), np.bool_)
        groups = None if settings.group is None else splits.groups_of(table, table.find(settings.group))
        self._originals = (
            self._find_originals() if self._validation is None and settings.split_kind == "random" else None
        )
        if self._validation is None:
            self.split = self._split(members, seed, groups)
            training[self.split.order[self.split.held_out.all(axis=0)]] = False
        some = slice(None) if training.all() else training
        self._decide(some, None if weights is None else weights[some] / weights.max())

        # The notes of what was imputed are left out, because the decisions say it.
        self.truth: NDArray[Any] = self.encoding._truth(table)
        cross_fit = self._add_means(training * (1.0 if weights is None else weights / weights.mean()))
        require_encodable(table, self.encoding)
        order = np.arange(len(table)) if self._validation else self.split.order
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        x, self.truth = self.encoding._encoded(table, dtype, places)[0], self.truth[order]
        self.weights = None if weights is None else weights[order]
        self.groups = groups if groups is not None else self._originals
        self.groups = None if self.groups is None else self.groups[order]
        cross_fit(x, order)
        if self._validation is not None:
            x = self._append(self._validation(self.encoding._schema), x, weights, members)
        self.data = self.encoding._marked(x, self.encoding._scaled(self.truth), self._training_weights())

    @cached_property
    def scoring_folds(self) -> splits.ScoringFolds:
        return self.split.scoring_folds(self.strata, self.groups)

    @property
    def strata(self) -> Integers | None:
        return self.truth if self._kind == CATEGORY else None

    def _add_means(self, weights: Floats) -> Callable[[Floats, Integers], None]:
        """Complete the columns of many labels. Return what then takes each row's own target out of its inputs."""
        table, encoding = self._table, self.encoding
        codes = {own.name: own.codes(table, table.find(own.name)) for own in encoding._columns if own.kind == MEANS}
        if not codes:
            return lambda *_: None
        y = derived.mean_targets(encoding._scaled(self.truth), encoding._targets[0])
        completed = (
            derived.with_means(own, codes[own.name], y, weights) if own.kind == MEANS else own
            for own in encoding._columns
        )
        self.encoding = replace(encoding, _columns=tuple(completed))

        def cross_fit(x: Floats, order: Integers) -> None:
            has_folds = not self._validation and self.settings.split_kind != "time" and len(self.split.held_out) > 1
            folds = (
                self.split.parts if has_folds else (np.arange(len(x)) if self.groups is None else self.groups) % FOLDS
            )
            for column, place in zip(self.encoding._used, self.encoding._places, strict=True):
                if isinstance(column, MeansColumn):
                    derived.cross_fit(column, codes[column.name][order], y[order], weights[order], folds, x[:, place])

        return cross_fit

    def _decisions(self, training: Flags | slice, weights: Floats | None) -> tuple[list[Decision], list[Decision]]:
        targets = [columns.decide_target(self._table, index, self._kind, training, weights) for index in self._targets]
        return columns.decide_inputs(
            self._table, self._given, self._targets, training, weights, self.settings.effort != "quick"
        ), targets

    def _decide(self, training: Flags | slice, weights: Floats | None) -> None:
        self.inputs, self.targets = self._decisions(training, weights)
        inputs, targets = (tuple(decision.column for decision in side) for side in (self.inputs, self.targets))
        ranges = tuple(decision.ends for decision in self.inputs if decision.ends)
        table, numeric = self._table, (own.name for own in (*inputs, *targets) if own.kind == NUMBER)
        written = ((name, notation_of(table, table.find(name))) for name in numeric)
        notations = tuple((name, own.decimal, own.unit or "") for name, own in written)
        label_type, weight = columns.label_type(targets[0]), self.settings.weight or ""
        self.encoding = Encoding(inputs, targets, label_type, weight, ranges, notations, table.gaps)

    def _append(self, validation: Table, x: Floats, weights: Floats | None, members: int) -> Floats:
        self.notes += validation.notes
        validation = self.encoding._known(validation, with_targets=True)
        validation, notes = without_missing_targets(validation, self.encoding._targets)
        own_weights = (
            self._weights_in(validation) if weights is not None and validation.matches(self.encoding._weight) else None
        )
        more_x, more_notes = self.encoding._encoded(validation, x.dtype)
        self.notes += [f"In {validation.source}: {note}" for note in (*notes, *more_notes)]
        self.truth = np.concatenate([self.truth, self.encoding._truth(validation)])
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
        shares = np.array(self.encoding._targets[0].shares)
        balance: Floats = (1 / np.where(shares > 0, shares, shares[shares > 0].min()) / len(shares))[self.truth]
        return balance if self.weights is None else balance * self.weights
