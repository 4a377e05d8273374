"""The scaling that a FANN file stores, as an encoding whose columns go by their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from encogpy.errors import OptionError
from encogpy.support.arrays import Floats, as_inputs
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.encoding import Encoding
from encogpy.tables.table import plain_names


@dataclass(frozen=True, repr=False)
class Scaling(Encoding):
    """FANN's scaling. `_lists` has its mean, deviation, new_min and factor for the inputs, then for the outputs."""

    matches_by_name: ClassVar[bool] = False
    _lists: tuple[tuple[float, ...], ...] = ()

    @classmethod
    def of(cls, inputs: Floats, outputs: Floats) -> "Scaling":
        """Make one from FANN's four lists by the inputs, and those by the outputs.

        Raises
        ------
        OptionError
            If a factor is 0, or a number is not finite.
        """
        lists = tuple(tuple(values) for side in (inputs, outputs) for values in side.tolist())
        return cls(_columns_of("x", inputs), _columns_of("y", outputs), _lists=lists)

    @np.errstate(over="ignore")  # What overflows is refused further on.
    def encode_inputs(self, values: Any, *, lazily: bool = False) -> Floats:
        """Scale an array's columns by their order. Nothing is imputed."""
        center, scale = np.array([(column.center, column.scale) for column in self.numeric_columns]).T
        scaled: Floats = (as_inputs(values, len(center)) - center) / scale
        return scaled

    @property
    def sides(self) -> Sequence[Floats]:
        """The four lists by the inputs, and those by the outputs."""
        return np.array(self._lists[:4]), np.array(self._lists[4:])


@np.errstate(all="ignore")
def _columns_of(letter: str, lists: Floats) -> tuple[NumberColumn, ...]:
    """The columns that scale as one side's four lists do, named by a letter and their index."""
    mean, deviation, new_min, factor = lists
    # FANN 2.2.0 gives NaN for a column that never varied. Later versions leave it alone.
    scale = np.where(deviation == 0, 1, deviation / factor)
    center = np.where(deviation == 0, 0, mean - (factor + new_min) * scale)
    if not (np.isfinite([*lists, scale, center]).all() and scale.all()):
        raise OptionError("The stored scaling has a factor of 0, or a number that is not finite.")
    names = plain_names(letter, len(mean))
    return tuple(map(NumberColumn, names, center.tolist(), scale.tolist()))
