"""Rounding of what a model keeps of a small table, whose quantiles, ends and residuals would be its very values."""

import math
from dataclasses import replace
from typing import TypeVar

import numpy as np

from encogpy.nn.calibration import Calibration
from encogpy.nn.spread import Head
from encogpy.support.arrays import Floats
from encogpy.tables.encoding import Encoding

# From this many rows on, the statistics are a small part of the values, and knots gain by being exact.
SMALL_TABLE = 200
# In encoded units, where a column's deviation or its interquartile range is 1.
_STEP = 1 / 16
_STEPS_IN_A_RANGE = 8
_AnyHead = TypeVar("_AnyHead", bound=Head)


def round_inputs(x: Floats) -> Floats:
    """Return encoded rows as encoders may see them: those of a small table on a grid."""
    return x if len(x) >= SMALL_TABLE else np.asarray(np.round(x / _STEP) * _STEP)


def round_ranges(encoding: Encoding, rows: int) -> Encoding:
    """Return the encoding of so many rows, with a small table's ranges widened to round numbers."""
    if rows >= SMALL_TABLE:
        return encoding
    return replace(encoding, ranges=tuple(_widen(low, high) for low, high in encoding.ranges))


def _widen(low: float, high: float) -> tuple[float, float]:
    """The nearest multiples outside a range of a step of 1, 2 or 5 times a power of ten. No end reaches 0 anew."""
    most = high / _STEPS_IN_A_RANGE - low / _STEPS_IN_A_RANGE
    if not 1e-300 < most < 1e300:
        return low, high

    def round_down(value: float, most: float) -> float:
        power = 10.0 ** math.floor(math.log10(most))
        step = max(factor * power for factor in (0.5, 1, 2, 5) if factor * power <= most)
        return min(value, float(f"{math.floor(value / step + 1e-9) * step:.15g}"))

    # A column that is taken by its logarithm must stay above 0.
    return round_down(low, min(most, low) if low > 1e-300 else most), 0.0 - round_down(-high, most)


def round_calibration(calibration: Calibration, rows: int) -> Calibration:
    """Return the calibration of so many rows. A small table's residuals move by 3% of their median size or less."""
    if rows >= SMALL_TABLE:
        return calibration
    present = (np.abs(column[~np.isnan(column)]) for column in calibration.residuals.T)
    sizes = np.array([np.median(column) if len(column) else 0 for column in present])
    steps = np.where(sizes > 0, _STEP * sizes, 1)
    # To the middle of a step, so that no interval shrinks to nothing.
    residuals = np.where(sizes > 0, (np.floor(calibration.residuals / steps) + 0.5) * steps, calibration.residuals)
    row_weights = np.exp2(np.round(np.log2(calibration.row_weights) / _STEP) * _STEP)
    spread, shape = calibration.spread, calibration.shape
    if shape:
        # The least amount of a power is a part of the least value.
        powers = replace(shape.powers, least=np.exp2(np.floor(np.log2(shape.powers.least))))
        shape = replace(shape, powers=powers, head=shape.head and _widen_ends(shape.head))
    return replace(
        calibration, residuals=residuals, row_weights=row_weights, spread=spread and _widen_ends(spread), shape=shape
    )


def _widen_ends(head: _AnyHead) -> _AnyHead:
    low, high = head.ends / _STEP
    return replace(head, ends=_STEP * np.array([np.floor(low), np.ceil(high)]))
