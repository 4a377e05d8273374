"""The box that a neural field's inputs lie in, and how finely its rows sample it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from encogpy.errors import DataError
from encogpy.nn.encoders.encoder import Description, described
from encogpy.support.arrays import Floats, as_numbers, require_finite
from encogpy.support.faults import Unreadable

# Up to this many rows give only the corners of the box. They then stand for this many scattered ones.
_CORNER_ROWS, _ASSUMED_ROWS = 16, 1 << 18


class Bounds(NamedTuple):
    lows: Floats
    spans: Floats

    def unit(self, x: Floats) -> Floats:
        """Rows as they lie in a box from 0 to 1."""
        return (np.asarray(x, np.float64) - self.lows) / self.spans

    def describe(self) -> Description:
        return self._asdict()

    @classmethod
    def from_description(cls, description: Description, inputs: int) -> Self:
        bounds = cls(*(described(description, name, np.float64, (inputs,)) for name in cls._fields))
        if not np.all(bounds.spans > 0):
            raise Unreadable("the bounds of its encoder are empty")
        return bounds


def survey(x: ArrayLike, encoder: str) -> tuple[Bounds, Floats]:
    """The bounds of some rows, and for each input about how many steps from row to row span them."""
    values = as_numbers(x, "x")
    values = values.reshape(-1, 1) if values.ndim == 1 else values
    if values.ndim != 2 or not values.size:
        raise DataError(f"{encoder} needs x as rows by columns, not of shape {values.shape}.")
    require_finite(values, "x")
    rows, inputs = values.shape
    distinct = [np.unique(values[:, column]).astype(np.float64) for column in range(inputs)]
    lows, highs = np.array([(levels[0], levels[-1]) for levels in distinct]).T
    bounds = Bounds(lows, np.where(highs > lows, highs - lows, 1.0))
    if rows <= _CORNER_ROWS:
        return bounds, np.full(inputs, _ASSUMED_ROWS ** (1 / inputs))
    # Inputs with few values, such as the frames of a video, leave the more rows to tell the others apart.
    counts, points, left = np.array([len(levels) for levels in distinct]), np.empty(inputs), float(rows)
    for place, column in enumerate(np.argsort(counts)):
        points[column] = min(counts[column], left ** (1 / (inputs - place)) + 1e-6)
        left /= points[column]
    return bounds, np.maximum(points - 1, 1)
