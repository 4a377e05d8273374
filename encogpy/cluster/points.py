"""Points in the frame where k-means works: centred, so that products do not cancel, and scaled to suit a half."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.support.arrays import Floats, Integers, in_threads, row_blocks

# The largest coordinate of the training points is scaled to just under this.
_REACH = 2.0**10
HALF_REACH = 2.0**15
# Past these, squared distances could overflow.
FLOAT32_REACH, FLOAT64_REACH = 2.0**48, 2.0**480
_SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Frame:
    """The offset is a median, because one wild value would drag a mean away and round all the others off."""

    offset: Floats
    scale: float

    def into(self, x: NDArray[Any]) -> Floats:
        """Return points in the frame's coordinates."""
        moved: Floats = np.asarray(x - self.offset, float)
        moved *= self.scale
        return moved

    def out_of(self, points: Floats) -> Floats:
        """Return points in the user's coordinates."""
        return points / self.scale + self.offset

    @np.errstate(over="ignore")
    def reach_of(self, x: NDArray[Any], name: str, most: float) -> float:
        """Return the largest coordinate of x in the frame, or raise DataError if it is over `most`."""
        reach = float(np.abs(self.into(_summary(x)[:2])).max())
        if not reach <= most:
            raise DataError(f"{name} lies over {most / _REACH:.0e} times as far out as any of the training points.")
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
    """Rows that are moved into their frame as they are read. The largest of the `weights` is 1."""

    x: NDArray[Any]
    frame: Frame
    weights: Floats | None = None

    @classmethod
    def framed(cls, x: NDArray[Any], weights: Floats | None) -> tuple[Self, Floats]:
        """Choose a frame for x. Return the points, and their mean in that frame."""
        low, high, mean = _summary(x)
        sample = np.sort(x[np.arange(0, len(x), 1 + len(x) // _SAMPLE_ROWS)].astype(float), axis=0)
        median = sample[len(sample) // 2].copy()
        with np.errstate(over="ignore"):
            reach = float(np.maximum(high - median, median - low).max()) or _REACH
        if not 1e-140 < reach < 1e140:
            raise DataError(f"The values of x spread over {reach:g}, whose square cannot be held. Scale them.")
        frame = Frame(median, _REACH / 2.0 ** math.frexp(reach)[1])
        return cls(x, frame, weights), frame.into(mean)

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Integers) -> Floats:
        return self.frame.into(self.x[rows])

    @property
    def dimensions(self) -> int:
        """The number of columns."""
        return int(self.x.shape[1])

    def weights_of(self, rows: slice | Integers) -> Floats:
        """Return these rows' weights, which are 1 if there are none."""
        if self.weights is not None:
            return self.weights[rows]
        return np.ones(len(range(len(self))[rows]) if isinstance(rows, slice) else len(rows))
