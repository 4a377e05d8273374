"""Signs that an array holds a network's inputs or targets already, and so must not be encoded again."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from encogpy.support.arrays import Floats
from encogpy.tables.columns.number import NumberColumn

# By their ids, the arrays that users have been given by `Encoding.dataset`.
_handed_out: WeakValueDictionary[int, Any] = WeakValueDictionary()
# By `_distance`, encoded rows lie within this on average.
_FARTHEST = 3.0
# Rows that are encoded a second time lie this many times further off.
_FACTOR = 3.0
# A column that its user has standardised gets a centre and a scale this far off from a few training rows.
_TOLERANCE = 0.8
_LEAST_ROWS_FOR_SCALE = 5


def _owner(array: Any) -> Any:
    """The array whose memory this one is a view of."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def remember_as_encoded(array: Floats) -> None:
    """Note that a user has been given this array of encoded inputs."""
    _handed_out[id(_owner(array))] = _owner(array)


def is_view_of_encoded(values: Any) -> bool:
    """Whether the values share their memory with an array that was noted as encoded."""
    return isinstance(values, np.ndarray) and id(_owner(values)) in _handed_out


def looks_encoded(columns: Sequence[NumberColumn], given: Floats, encoded: Floats) -> bool:
    """Whether these numeric columns are plainly closer to centre 0 and scale 1 as given than once they are encoded."""
    as_given, as_encoded = (
        np.array([_distance(column, values) for column, values in zip(columns, side.T, strict=True)])
        for side in (given, encoded)
    )
    chance = 4 * math.sqrt(len(columns) / len(given))
    excess = np.maximum(as_encoded - _TOLERANCE, 0).sum()
    return bool(as_given.mean() < _FARTHEST and excess > _FACTOR * as_given.sum() + chance)


@np.errstate(all="ignore")
def _distance(column: NumberColumn, values: Floats) -> float:
    """How far values are from centre 0 and scale 1, by the statistics that the column was scaled with."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return 0.0
    lower, median, upper = np.quantile(values, [0.25, 0.5, 0.75])
    center, scale = (median, upper - lower) if column.keeps_gaps else (values.mean(), values.std())
    has_scale = scale > 0 and len(values) >= _LEAST_ROWS_FOR_SCALE
    return float(abs(center) + (abs(np.log(scale)) if has_scale else 0))
