"""A data set as one network and loss see it."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.engines.data.fingerprint import fingerprint_of
from encogpy.errors import DataError, OptionError
from encogpy.nn.dataset import Dataset, lacks_targets
from encogpy.nn.hashing import DRAWS
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.deviances import Deviance
from encogpy.nn.losses.loss import Loss
from encogpy.nn.topology import Topology
from encogpy.support.arrays import (
    MAX_ROWS,
    Flags,
    Floats,
    Integers,
    as_numbers,
    describe_first,
    require_finite,
    row_blocks,
)
from encogpy.support.ranks import ALONE, Ranks
from encogpy.support.subclasses import require_no_override

# A device takes its rows once, so a subclass cannot serve them anew for each step.
_READ_ONCE = ("x", "y", "sample_weight", "__getitem__", "__iter__", "__len__")


class Examples:
    """Rows checked against a network, served in blocks with one-hot targets and weights of mean 1.

    `member_weights` comes from `as_member_weights`, and multiplies the data's own row weights. Of several `ranks`, this
    one serves its own `rows`, from `first_row` on among `all_rows`. Means and totals are over them all.
    In those, a row counts by the proportion of its targets that are present.
    """

    _number_columns = 0
    _checks_targets = False

    def __init__(
        self, data: Dataset, topology: Topology, loss: Loss, member_weights: Floats | None = None, ranks: Ranks = ALONE
    ) -> None:
        if not isinstance(data, Dataset):
            raise OptionError(f"Expected a Dataset, not a {type(data).__name__}. Use Dataset(x, y).")
        require_no_override(data, "data set", _READ_ONCE, "Compute the rows first, and make a Dataset of them.")
        self.rows = len(data)
        self.data = data
        self.member_weights = member_weights
        self.ranks = ranks
        outputs = topology.sizes[-1]
        loss.require_suitable(outputs, topology.activations[-1])
        self._terms_per_row = loss.terms_per_row(outputs)
        self._targets = loss.target_width(outputs)
        self.lacks_targets = lacks_targets(data)
        if self.rows:
            self._require_suitable(topology, loss)

        largest = 1.0 if data.sample_weight is None else float(data.sample_weight.max(initial=0))
        scales = np.ones(1) if member_weights is None else member_weights.max(axis=1, initial=0).astype(float)
        is_weighted = data.sample_weight is not None or self.lacks_targets
        of_this_rank = (self.rows, is_weighted, largest if self.rows else 0.0, scales)
        counts, weighted, all_largest, all_scales = zip(*ranks.gathered(of_this_rank), strict=True)
        self.all_rows = sum(counts)
        self.first_row = sum(counts[: ranks.rank])
        self.most_rows = max(counts)
        if not 0 < self.all_rows <= MAX_ROWS:
            raise DataError(f"A data set has from 1 to {MAX_ROWS:,} rows, not {self.all_rows:,}.")
        # How many sets of row weights there are: none, one for all members, or one for each.
        self.weight_sets = int(any(weighted)) if member_weights is None else len(member_weights)
        # Two steps, because the plain sum of very large weights could overflow.
        self._largest_weight = max(all_largest) or 1.0
        self._member_scales = np.max(all_scales, axis=0)
        self._mean_weights = np.ones(max(1, self.weight_sets))
        self._mean_weights = self._total_weights(0, self.all_rows) / self.all_rows
        if not self._mean_weights.all():
            lacking = "with a target and a weight above 0" if self.lacks_targets else "whose weight is above 0"
            raise DataError(f"Member {np.argmin(self._mean_weights)} has no row {lacking}.")

    def _require_suitable(self, topology: Topology, loss: Loss) -> None:
        """Raise DataError if the rows do not suit the network and its loss."""
        data, inputs = self.data, topology.sizes[0]
        self._y = data.y.reshape(self.rows, -1)
        if data.x.shape[1] != inputs:
            raise DataError(f"x has {data.x.shape[1]} columns, but the {topology} network has {inputs} inputs.")
        if data.allows_gaps and not topology.takes_missing_values:
            require_finite(data.x, "x", "Only a network with an embedding takes missing values")
        softmax = topology.activations[-1].name == "softmax" and self._targets == topology.sizes[-1]
        self._class_indices = softmax and self._y.shape[1] == 1 and (self._targets > 1 or data.y.ndim == 1)
        if not self._class_indices and self._y.shape[1] != self._targets:
            hint = " Class indices need output='softmax'." if self._y.shape[1] == 1 else ""
            has = f"has {self._targets} outputs.{hint}"
            if self._targets != topology.sizes[-1]:
                has = f"takes {self._targets} under the loss {loss.name}."
            raise DataError(f"y has {self._y.shape[1]} columns, but the {topology} network {has}")
        if self.lacks_targets and (self._class_indices or not loss.takes_gaps):
            require_finite(data.y, "y", "This loss needs whole rows of targets. Leave such rows out")
        if self._class_indices:
            last = self._targets - 1
            self._refuse_targets(lambda y: (y < 0) | (y > last) | (y % 1 != 0), f"a class index from 0 to {last}")
        elif isinstance(loss, CrossEntropy):
            self._refuse_targets(lambda y: (y < 0) | (y > 1), "a probability from 0 to 1, as cross_entropy needs")
        elif isinstance(loss, Deviance):
            self._refuse_targets(loss.outside_range, loss.range_text)

    def _refuse_targets(self, are_wrong: Callable[[Floats], Flags], meaning: str) -> None:
        """Raise DataError for the first target that is wrong, and say what it should be."""
        self._checks_targets = True
        for rows in row_blocks(0, self.rows, self._y.shape[1]):
            y = self._y[rows]
            if (wrong := are_wrong(y)).any():
                raise DataError(f"y has {describe_first(y, wrong, rows.start)}, which is not {meaning}.")

    def successor(self, data: Dataset) -> "Examples | None":
        """Examples of other data, if that needs no check or sum that these have not had."""
        old = self.data
        if self.weight_sets or self._checks_targets or self.ranks.size > 1 or type(data) is not Dataset:
            return None
        if (
            data.sample_weight is not None
            or data.allows_gaps
            or (data.x.shape, data.y.shape) != (old.x.shape, old.y.shape)
        ):
            return None
        examples = object.__new__(Examples)
        examples.__dict__ = self.__dict__ | {"data": data, "_y": data.y.reshape(self.rows, -1)}
        examples.__dict__.pop("fingerprint", None)
        return examples

    def become(self, other: "Examples") -> None:
        """Take the other's rows, and all that follows from them. Whoever holds this one then has those."""
        self.__dict__ = other.__dict__

    def local_range(self, start: int, stop: int) -> tuple[int, int]:
        """This rank's part of a range of all the rows."""
        start, stop = (min(max(end - self.first_row, 0), self.rows) for end in (start, stop))
        return start, stop

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of the rows of all ranks."""
        return fingerprint_of(self.data, self.ranks)

    def x(self, rows: slice | Integers) -> Floats:
        """Return these rows' inputs."""
        return self.data.x[rows]

    def y(self, rows: slice | Integers) -> Floats:
        """Return these rows' targets, with a class index as a one-hot row."""
        y: Floats = self._y[rows]
        y = (y == np.arange(self._targets)).astype(np.float32) if self._class_indices else y
        if not self._number_columns:
            return y
        return np.column_stack([*[self.numbers(rows) % DRAWS] * self._number_columns, y])

    def numbers(self, rows: slice | Integers) -> Integers:
        """These rows' places among those of all ranks."""
        return self.first_row + (
            np.arange(*rows.indices(self.rows)) if isinstance(rows, slice) else rows.astype(np.int64)
        )

    def numbered(self, columns: int) -> Self:
        """The same rows, with each one's number in `columns` before its targets. So it follows it through a stream."""
        numbered = copy(self)
        numbered._number_columns = columns
        return numbered

    def row_weights(self, rows: slice | Integers, member: int = 0) -> Floats | None:
        """Return a member's weights for these rows, whose mean over all rows is 1, or None if all weigh the same."""
        if not self.weight_sets:
            return None
        given = np.broadcast_to(1.0, self.rows) if self.data.sample_weight is None else self.data.sample_weight
        weights: Floats = given[rows].astype(np.float64) / self._largest_weight
        if self.member_weights is None:
            member = 0
        else:
            weights *= self.member_weights[member, rows].astype(np.float64) / (self._member_scales[member] or 1)
        return weights / float(self._mean_weights[member])

    def _over_weights(self, start: int, stop: int, measure: Callable[[Floats], Any]) -> Floats:
        """Add a measure of each row's weight up, for each set of row weights."""
        totals = np.zeros(self.weight_sets)
        for rows in row_blocks(*self.local_range(start, stop), 1):
            present = 1 - np.isnan(self._y[rows]).mean(axis=1) if self.lacks_targets else 1.0
            for member in range(self.weight_sets):
                totals[member] += np.sum(measure(np.asarray(self.row_weights(rows, member))) * present)
        return self.ranks.total(totals)

    def _total_weights(self, start: int, stop: int) -> Floats:
        return self._over_weights(start, stop, np.asarray) if self.weight_sets else np.full(1, float(stop - start))

    @np.errstate(over="ignore")
    def given_mean_weights(self) -> Floats:
        """What the weights of `row_weights` were divided by, for each set."""
        given: Floats = self._mean_weights * self._member_scales * self._largest_weight
        return given

    @cached_property
    def present_rows(self) -> Floats:
        """How many rows weigh more than 0, for each set."""
        if not self.weight_sets:
            return np.full(1, float(self.all_rows))
        return self._over_weights(0, self.all_rows, np.sign)

    @property
    def terms(self) -> int:
        """What the summed loss of all rows is divided by to give their weighted mean."""
        return self._terms_per_row * self.all_rows

    def terms_between(self, start: int, stop: int) -> Floats:
        """The same for some of the rows, and for each set of row weights."""
        whole = stop - start == self.all_rows
        return self._terms_per_row * (np.full(1, float(self.all_rows)) if whole else self._total_weights(start, stop))

    def terms_in_batch(self, batch_size: int) -> float:
        """What a mini-batch's summed loss is divided by, however many rows it has and whatever they weigh."""
        return self._terms_per_row * batch_size


def as_member_weights(values: ArrayLike | None, name: str, members: int, data: Dataset) -> Floats | None:
    """Check a weight for each member and row."""
    if values is None or not isinstance(data, Dataset):
        return None
    weights = as_numbers(values, name)
    if weights.shape != (members, len(data)):
        raise DataError(
            f"{name} needs a number for each of {members} networks and {len(data)} rows, "
            f"so its shape must be {(members, len(data))}, not {weights.shape}."
        )
    require_finite(weights, name)
    if weights.min(initial=0) < 0:
        raise DataError(f"{name} has {describe_first(weights, weights < 0)}. It must not be negative.")
    return weights
