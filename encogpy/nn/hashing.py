"""Randomness that any device can compute for itself: the order of an epoch, and dropout's masks.

This is the reference for cl/common/hashing.cl, cl/update/shuffle.cl and cl/nn/dropout.cl.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encogpy.support.arrays import Floats, Integers
from encogpy.support.rounding import ceil_div

# A row's number is kept to this many values, which float32 holds exactly. So are the draws that decide a mask.
DRAWS = 1 << 24
_GOLDEN = 0x9E3779B9
_ROUNDS = 4


def _words(values: ArrayLike) -> NDArray[np.uint32]:
    return np.atleast_1d(values).astype(np.uint32)


def hashed(key: ArrayLike, index: ArrayLike) -> NDArray[np.uint32]:
    """A new key, from a key and a number. The mixer is Chris Wellons' lowbias32."""
    bits: NDArray[Any] = _words(key) + _words(index) * np.uint32(_GOLDEN)
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B)):
        bits ^= bits >> np.uint32(shift)
        bits *= np.uint32(factor)
    bits ^= bits >> np.uint32(16)
    return bits


def key_of(seed: int, purpose: int) -> int:
    return int(hashed(hashed(hashed(seed >> 32, 1), seed & 0xFFFFFFFF), purpose)[0])


def order_key(seed: int) -> int:
    return key_of(seed, 0)


def dropout_key(seed: int, member: int) -> int:
    return key_of(seed, member + 1)


def grid_width(rows: int) -> int:
    return math.isqrt(rows - 1) + 1


def shuffled(rows: int, seed: int, epoch: int) -> Integers:
    """A Feistel network permutes the cells of a square grid. A number that lands past the rows goes round again."""
    key = hashed(order_key(seed), epoch)
    across = grid_width(rows)
    sides = across, ceil_div(rows, across)
    draws = (hashed(hashed(key, turn), np.arange(sides[1 - turn % 2])).astype(np.int64) for turn in range(_ROUNDS))
    moves = [(draw * sides[turn % 2] >> 32).astype(np.int32) for turn, draw in enumerate(draws)]

    def permuted(numbers: NDArray[np.int32]) -> NDArray[np.int32]:
        cell = list(np.divmod(numbers, across))[::-1]
        for turn, move in enumerate(moves):
            cell[turn % 2] += move.take(cell[1 - turn % 2])
            cell[turn % 2] %= sides[turn % 2]
        return np.asarray(cell[1] * across + cell[0])

    order = permuted(np.arange(rows, dtype=np.int32))
    outside = np.flatnonzero(order >= rows)
    while len(outside):
        order[outside] = permuted(order[outside])
        outside = outside[order[outside] >= rows]
    return order


def dropout_masks(rate: float, key: int, step: int, rows: Integers, units: int) -> Floats:
    """Rows by the hidden units of all layers: 0 for one that is dropped, and 1 / (1 - rate) for the rest."""
    draws = hashed(hashed(hashed(key, step), rows % DRAWS)[:, None], np.arange(units)) >> np.uint32(8)
    return np.where(draws >= round(rate * DRAWS), 1 / (1 - rate), 0.0)
