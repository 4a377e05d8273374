"""Rows that are copies of each other. In different folds, a network would be scored on rows that it trained on."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from encogpy.model.data.table import Table
from encogpy.support.arrays import Integers

# Equal rows count as copies if a table of independent columns would have fewer than this many like them. Tables of
# a few labels repeat their rows by nature, and new rows will repeat them too.
_BY_CHANCE = 0.01
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def _values(table: Table, index: int) -> NDArray[np.uint64]:
    if table.kind(index) in "biuf":
        return np.asarray(np.nan_to_num(table.reading(index).values + 0.0, nan=math.inf)).view(np.uint64)
    return table.labels(index).codes.astype(np.uint64)


def copies_in(table: Table, indices: Iterable[int]) -> Integers | None:
    """Each row's first copy, by these columns, or None if there is none. Most tables show that within a few columns."""
    rows, keys, used = np.arange(len(table)), np.zeros(len(table), np.uint64), list[int]()

    def narrow() -> bool:
        nonlocal rows, keys
        ordered = np.sort(keys)
        if len(repeated := ordered[1:][ordered[1:] == ordered[:-1]]):
            shared = np.isin(keys, repeated)
            rows, keys = rows[shared], keys[shared]
        return bool(len(repeated))

    for index in indices:
        keys = (keys ^ _values(table, index)[rows]) * _MIXER
        keys ^= keys >> np.uint64(29)
        used.append(index)
        if len(used) > 2 and len(used).bit_count() == 1 and not narrow():
            return None
    if not narrow():
        return None
    _, firsts, groups, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    # A value's share is taken without the row's own copies, which would make any value look common.
    expected = np.full(len(rows), math.log(len(table)))
    for index in used:
        _, codes, counts = np.unique(_values(table, index), return_inverse=True, return_counts=True)
        expected += np.log((counts[codes[rows]] - sizes[groups] + 1) / (len(table) - sizes[groups] + 1))
    is_copy, originals = expected < math.log(_BY_CHANCE), np.arange(len(table))
    originals[rows[is_copy]] = rows[firsts[groups[is_copy]]]
    return originals if is_copy.any() else None
