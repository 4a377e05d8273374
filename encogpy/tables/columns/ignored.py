"""A column that the networks do not get."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.support.arrays import Floats
from encogpy.support.spelling import option
from encogpy.tables.columns.column import IGNORED, Column, Decision, require_sound
from encogpy.tables.columns.forms import Stored
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import Table

# The remarks on a column that has one value in its training rows, and none.
CONSTANT, EMPTY = "constant", "empty"


@dataclass(frozen=True)
class IgnoredColumn(Column):
    """Keeps a column's place, so that an array with all the table's columns can still be read by their order."""

    kind = IGNORED

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """What no other kind has taken: identifiers."""
        return True

    @classmethod
    def fit(cls, raw: RawColumn) -> Decision:
        """Say what the column was taken for."""
        return left_out(raw.name, cls.why_left_out(raw))

    @classmethod
    def why_left_out(cls, raw: RawColumn) -> str:
        """What its distinct values were taken for, and how to overrule that."""
        if raw.holds_numbers:
            return f"an identifier; {option('numeric')} would use it"
        if raw.is_named_as_identifier:
            return "an identifier"
        return f"an identifier or free text; {option('categorical')} would use it"

    @property
    def width(self) -> int:
        """It makes no inputs."""
        return 0

    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """Nothing, for each row."""
        return np.empty((len(table), 0))

    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """There is nothing to write."""

    def stored(self) -> Stored:
        """Its name alone."""
        return Stored(self.name, self.kind)

    @classmethod
    def from_stored(cls, stored: Stored) -> Column:
        """Read back its name."""
        require_sound(stored, not stored.categories)
        return cls(stored.name)


def left_out(name: str, reason: str, better_kind: type[Column] | None = None) -> Decision:
    """The decision to leave a column out. `better_kind` could have used it."""
    return Decision(IgnoredColumn(name), reason, better_kind=better_kind)
