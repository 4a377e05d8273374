"""Points in the frame where k-means works: centred, so that products do not cancel, and scaled to suit a half."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.model.arrays import Floats, Integers, in_threads, row_blocks

# The largest coordinate of the training points is scaled to just under this.
_REACH = 2.0**10
HALF_REACH = 2.0**15
# Past this, squared distances could overflow a float32.
_MOST_REACH = 2.0**48


@dataclass(frozen=True)
class Frame:
    offset: Floats
    scale: float

    def into(self, x: NDArray[Any]) -> Floats:
        moved: Floats = x - self.offset
        moved *= self.scale
        return moved

    def out_of(self, points: Floats) -> Floats:
        return points / self.scale + self.offset

    @np.errstate(over="ignore")
    def reach_of(self, x: NDArray[Any], name: str) -> float:
        reach = float(np.abs(self.into(_summary(x)[:2])).max())
        if not reach <= _MOST_REACH:
            raise DataError(f"{name} lies over 10¹¹ times as far from the training points' mean as any of those do.")
        return reach


def _summary(x: NDArray[Any]) -> Floats:
    """Each column's least value, greatest value and mean."""
    parts = {}

    def summarise(rows: slice) -> None:
        columns = np.ascontiguousarray(x[rows].T)  # NumPy reduces short rows slowly.
        with np.errstate(over="ignore", invalid="ignore"):
            parts[rows.start] = columns.min(axis=1), columns.max(axis=1), columns.sum(axis=1, dtype=float) / len(x)

    in_threads(summarise, row_blocks(0, len(x), 4 * x.shape[1]))
    low, high, mean = np.array([parts[start] for start in sorted(parts)], dtype=float).swapaxes(0, 1)
    return np.array([low.min(axis=0), high.max(axis=0), np.clip(mean.sum(axis=0), low.min(axis=0), high.max(axis=0))])


@dataclass(frozen=True)
class Points:
    """The largest of the `weights` is 1."""

    x: NDArray[Any]
    frame: Frame
    weights: Floats | None = None

    @classmethod
    @np.errstate(over="ignore", invalid="ignore")
    def framed(cls, x: NDArray[Any], weights: Floats | None) -> Self:
        low, high, mean = _summary(x)
        reach = float(np.maximum(high - mean, mean - low).max()) or _REACH
        if not 1e-140 < reach < 1e140:
            raise DataError(f"The values of x spread over {reach:g}, whose square cannot be held. Scale them.")
        return cls(x, Frame(mean, _REACH / 2.0 ** math.frexp(reach)[1]), weights)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Integers) -> Floats:
        return self.frame.into(self.x[rows])

    @property
    def dimensions(self) -> int:
        return int(self.x.shape[1])

    def weights_of(self, rows: slice | Integers) -> Floats:
        if self.weights is not None:
            return self.weights[rows]
        return np.ones(len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows))
