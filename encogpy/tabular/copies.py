"""Rows that are copies of each other. In different folds, a network would be scored on rows that it trained on.

Not all equal rows are copies. A placeholder, such as -9 in every column, recurs in new rows too. Held out as one block,
it would be scored by a network that had never seen it, or had seen only its other outcome. A table of coarse
measurements may repeat its rows throughout, and a model does better for knowing those by heart.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Flags, Integers
from encogpy.tables.table import Table

# Equal rows count as copies if a table of independent columns would have fewer than this many like them. Tables of
# a few labels repeat their rows by nature, and new rows will repeat them too.
_BY_CHANCE = 0.01
# Oversampling copies many rows about equally often. A row recurs by nature if it is this many times as common as
# the row of _TYPICAL_RANK in its class.
_RECURRING_FACTOR = 10
_TYPICAL_RANK = 10
# A table repeats by nature only with this proportion of copies at least, and this many rows that have none to score it.
_LEAST_COPIES, _LEAST_SINGLE_ROWS = 0.05, 100
# Its triples are this many times as common as its pairs would suggest, if rows had been drawn with replacement.
_LEAST_EXCESS_OF_TRIPLES = 1.25
# No outcome of this proportion of its rows has under a third of the copies, in proportion, that another has.
_LEAST_STRATUM, _LEAST_EVENNESS = 0.02, 1 / 3
_TARGET_STRATA = 5
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _bits_of(table: Table, index: int) -> NDArray[np.uint64]:
    """A 64-bit word for each cell of a column, which is equal for equal cells."""
    if table.kind(index) in "biuf":
        return np.asarray(np.nan_to_num(table.reading(index).values + 0.0, nan=math.inf)).view(np.uint64)
    return table.labels(index).codes.astype(np.uint64)


def _mix_into(keys: NDArray[np.uint64], values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Hash one more column into the rows' keys."""
    keys = (keys ^ values) * _MIXER
    return keys ^ (keys >> np.uint64(29))


def _may_repeat(keys: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Marks all repeated keys, and the few others that share their leading bits: to be exact would need an argsort."""
    ordered = np.sort(keys)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    bits = len(repeated).bit_length() + 4
    marks = np.zeros(1 << bits, np.bool_)
    shift = np.uint64(64 - bits)
    marks[(repeated >> shift).view(np.int64)] = True
    return np.asarray(marks[(keys >> shift).view(np.int64)])


def _are_beyond_chance(table: Table, indices: list[int], firsts: Integers, sizes: Integers) -> NDArray[np.bool_]:
    """Which groups of equal rows are copies. A column can only make a group less likely, so a few often settle all."""
    expected = np.full(len(sizes), math.log(len(table)))
    unsettled = np.flatnonzero(sizes > 1)
    for index in indices:
        if not len(unsettled):
            break
        values = _bits_of(table, index)
        distinct, counts = np.unique(values, return_counts=True)
        # A value's proportion is taken without the row's own copies, which would make any value look common.
        others = counts[np.searchsorted(distinct, values[firsts[unsettled]])] - sizes[unsettled]
        expected[unsettled] += np.log((others + 1) / (len(table) - sizes[unsettled] + 1))
        unsettled = unsettled[expected[unsettled] >= math.log(_BY_CHANCE)]
    return expected < math.log(_BY_CHANCE)


def copies_in(table: Table, indices: Iterable[int]) -> Integers | None:
    """Each row's first copy, by these columns, or None if there is none. Most tables show that within a few columns."""
    rows, keys, used = np.arange(len(table)), np.zeros(len(table), np.uint64), list[int]()

    def narrow() -> bool:
        nonlocal rows, keys
        shared = _may_repeat(keys)
        rows, keys = rows[shared], keys[shared]
        return bool(len(rows))

    for index in indices:
        keys = _mix_into(keys, _bits_of(table, index)[rows])
        used.append(index)
        if len(used) > 2 and len(used).bit_count() == 1 and not narrow():
            return None
    if not narrow():
        return None
    _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    firsts = np.full(len(sizes), len(table))
    np.minimum.at(firsts, groups, rows)
    is_copy = _are_beyond_chance(table, used, firsts, sizes)[groups]
    originals = np.arange(len(table))
    originals[rows[is_copy]] = firsts[groups[is_copy]]
    return originals if is_copy.any() else None


def without_recurring_rows(
    originals: Integers, table: Table, inputs: Sequence[int], classes: Integers | None
) -> Integers | None:
    """Take what `copies_in` found, and make each row that recurs by nature an original again."""
    sizes = np.bincount(originals, minlength=len(table))
    recurs = _has_rival_outcome(sizes, table, inputs) | _is_outsize(sizes, classes)
    rows = np.arange(len(table))
    originals = np.where(recurs[originals], rows, originals)
    return originals if (originals != rows).any() else None


def _has_rival_outcome(sizes: Integers, table: Table, inputs: Sequence[int]) -> Flags:
    """The originals whose inputs also repeat with another target."""
    repeated = np.flatnonzero(sizes > 1)
    keys = np.zeros(len(repeated), np.uint64)
    for index in inputs:
        keys = _mix_into(keys, _bits_of(table, index)[repeated])
    _, groups, outcomes = np.unique(keys, return_inverse=True, return_counts=True)
    has_rival = np.zeros(len(sizes), np.bool_)
    has_rival[repeated] = outcomes[groups] > 1
    return has_rival


def _is_outsize(sizes: Integers, classes: Integers | None) -> Flags:
    """The originals with far more copies than the others of their class."""
    classes = np.zeros(len(sizes), np.intp) if classes is None else classes
    is_outsize = np.zeros(len(sizes), np.bool_)
    for label in np.unique(classes[sizes >= _RECURRING_FACTOR]):
        peers = np.flatnonzero((classes == label) & (sizes > 0))
        largest_first = np.sort(sizes[peers])[::-1]
        typical = largest_first[min(_TYPICAL_RANK - 1, len(peers) // 2)]
        is_outsize[peers] = sizes[peers] >= _RECURRING_FACTOR * typical
    return is_outsize


def repeats_by_nature(originals: Integers, table: Table, inputs: Sequence[int], outcomes: NDArray[Any]) -> bool:
    """Return whether the copies look like a habit of the table's source, which new rows will have too.

    Parameters
    ----------
    originals : array of int
        Each row's first copy.
    table : Table
        The rows.
    inputs : sequence of int
        The columns in which copies are equal. If one seldom repeats otherwise, copies are of one measurement.
    outcomes : array
        Each row's class as an integer, or else its first target. Oversampling copies some outcomes and not others.
    """
    is_copy = originals != np.arange(len(originals))
    sizes = np.bincount(originals)[~is_copy[: originals.max() + 1]].astype(np.float64)
    if is_copy.mean() < _LEAST_COPIES or np.sum(sizes == 1) < _LEAST_SINGLE_ROWS or not np.isin((2, 3), sizes).all():
        return False
    pairs, triples = sizes @ (sizes - 1), sizes @ ((sizes - 1) * (sizes - 2))
    return bool(
        triples * len(originals) >= _LEAST_EXCESS_OF_TRIPLES * pairs**2
        and _are_spread_evenly(is_copy, outcomes)
        and all(2 * len(np.unique(_bits_of(table, index))) <= len(sizes) for index in inputs)
    )


def _are_spread_evenly(is_copy: Flags, outcomes: NDArray[Any]) -> bool:
    """Whether each class, or each fifth of a target's values, has a like proportion of copies."""
    if outcomes.dtype.kind == "f":
        edges = np.nanquantile(outcomes[~is_copy], np.arange(1, _TARGET_STRATA) / _TARGET_STRATA)
        outcomes = np.searchsorted(edges, outcomes)
    counts = np.bincount(outcomes)
    is_common = counts >= _LEAST_STRATUM * len(outcomes)
    proportions = np.bincount(outcomes, is_copy)[is_common] / counts[is_common]
    return bool(is_common.any() and proportions.min() >= _LEAST_EVENNESS * proportions.max())
