"""The exposure of a row: the years, the people or the like that its target is in proportion to."""

from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError
from encogpy.support.arrays import Floats
from encogpy.tables.table import Table, shown


class Exposure(NamedTuple):
    """The column of exposures, and their mean in training. The networks give the target at that mean."""

    name: str
    mean: float

    def read(self, table: Table, *, takes_zeros: bool = False) -> Floats:
        """Each row's exposure over the mean.

        Raises
        ------
        DataError
            If the table lacks the column, or a cell is no exposure.
        """
        if not table.matches(self.name):
            raise DataError(
                f"The model predicts in proportion to the exposure {shown(self.name)}, and {table.source} has no such "
                "column. For the rate, give it as 1 in every row."
            )
        return read_exposures(table, table.find(self.name), takes_zeros=takes_zeros) / self.mean


def read_exposures(table: Table, index: int, *, takes_zeros: bool = False) -> Floats:
    """Read a column of exposures. A row with none can be predicted, but has no rate to learn or to score.

    Raises
    ------
    DataError
        If one is missing, below 0, or 0 where that is not taken.
    """
    values = table.numbers(index)
    if not (is_sound := values >= 0 if takes_zeros else values > 0).all():
        needed = "of 0 or more" if takes_zeros else "above 0"
        raise table.fault(index, int(np.argmin(is_sound)), f"is no exposure. Each row needs one {needed}.")
    return values
