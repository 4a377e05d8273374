"""A checksum of a data set, to notice that a run goes on with other rows.

It is a sum over the rows, so it does not depend on their type or on how ranks share them out.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.nn.dataset import Dataset
from encogpy.support.arrays import in_threads, row_blocks
from encogpy.support.ranks import Ranks

_MODULUS = 1 << 63
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_SCRAMBLE = np.uint64(0xBF58476D1CE4E5B9)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Scramble words, so that each bit affects all others."""
    bits = (bits ^ (bits >> np.uint64(31))) * _SCRAMBLE
    return bits ^ (bits >> np.uint64(29))


def _row_sums(values: NDArray[Any], salt: int) -> NDArray[np.uint64]:
    """A word for each row, in which each column has a key of its own."""
    bits = np.add(values.reshape(len(values), -1), 0.0, dtype=np.float64).view(np.uint64)  # Adding turns -0 into 0.
    keys = _mixed(np.arange(salt, salt + 4 * bits.shape[1], 4, dtype=np.uint64) * _GOLDEN) | np.uint64(1)
    sums: NDArray[np.uint64] = (bits ^ (bits >> np.uint64(32))) @ keys
    return sums


def fingerprint_of(data: Dataset | None, ranks: Ranks) -> int:
    """Return the checksum of all ranks' rows. Stored checkpoints hold it, so the formula cannot change."""
    if data is None:  # Equations need no data.
        return 0
    totals: list[int] = []
    first_row = sum(ranks.gathered(len(data))[: ranks.rank])

    def add(rows: slice) -> None:
        weights = np.ones(rows.stop - rows.start) if data.sample_weight is None else data.sample_weight[rows]
        sums = _row_sums(data.x[rows], 1) + _row_sums(data.y[rows], 2) + _row_sums(weights, 3)
        if data.dy_dx is not None:
            sums += _row_sums(np.nan_to_num(data.dy_dx[rows]), 4)
        places = np.arange(first_row + rows.start, first_row + rows.stop, dtype=np.uint64)
        totals.append(int(_mixed(np.add(_mixed(sums), places * _GOLDEN, dtype=np.uint64)).sum()))

    in_threads(add, row_blocks(0, len(data), 8 * (data.x.shape[1] + data.y[:1].size)))
    return sum(ranks.gathered(sum(totals))) % _MODULUS
