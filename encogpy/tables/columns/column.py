"""What every kind of column does: recognise its cells, fit, transform, describe, store and export itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.support.faults import Unreadable, Unwritable
from encogpy.tables.columns.forms import Exported, Stored
from encogpy.tables.columns.raw import RawColumn
from encogpy.tables.table import Table, rows_text, shown

# The kinds that a user's options can give to a column.
NUMBER = "number"
CATEGORY = "category"
TEXT = "text"
IGNORED = "ignored"
_GRID_STEPS = 20


@dataclass(frozen=True)
class Decision:
    """A fitted column, and what the report says of it.

    Attributes
    ----------
    column
        The fitted column.
    remark
        What was found in it and done to it, or why it is left out.
    ends
        The least and the greatest training value of a number.
    better_kind
        A kind that would make more of the column, and that the caller's networks cannot take.
    """

    column: "Column"
    remark: str
    ends: tuple[float, float] | None = None
    better_kind: "type[Column] | None" = None


@dataclass(frozen=True)
class Column(ABC):
    """A fitted column, which turns a table's cells into `width` inputs of a network.

    A new kind is a frozen dataclass with the abstract methods, and an entry in `kinds.KINDS`. The other methods have
    defaults that do nothing, or that refuse by the column's name.

    Attributes
    ----------
    name
        The column's name in the table.
    kind
        The kind's name, in reports and in files.
    refines
        A plainer kind, whose columns this one fits wherever the networks can take it.
    purpose
        Completes the sentence "The column needs this kind for ...".
    file_feature
        The entry of a model file's `requires` that a reader needs for this kind, if its stored fields do not say so.
    keeps_gaps
        Whether its inputs may be NaN, which only a network with an encoder can take.
    is_logarithmic
        Whether it encodes the logarithm of a number.
    is_one_hot
        Whether its inputs are indicators, most of which are 0.
    learns_from_targets
        Whether it needs `fit_to_targets` and `cross_fit`.
    most_targets
        From how many targets or classes it then learns.
    tells_rows_apart
        Whether a row's inputs are as good as its own, so that a model may store only means of them.
    """

    name: str

    kind: ClassVar[str]
    refines: ClassVar["type[Column] | None"] = None
    purpose: ClassVar[str] = "its values"
    file_feature: ClassVar[str] = ""
    keeps_gaps: ClassVar[bool] = False
    is_logarithmic: ClassVar[bool] = False
    is_one_hot: ClassVar[bool] = False
    learns_from_targets: ClassVar[bool] = False
    most_targets: ClassVar[int] = 8
    tells_rows_apart: ClassVar[bool] = False

    # Fitting

    @classmethod
    @abstractmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Whether a column that the user has not spoken for is of this kind. No earlier kind has taken it."""

    @classmethod
    @abstractmethod
    def fit(cls, raw: RawColumn) -> Decision:
        """Learn what the encoding needs from the training rows. The result may be of another kind, such as ignored."""

    @classmethod
    def is_needed_by(cls, raw: RawColumn) -> bool:
        """Whether the kind that this one `refines` would lose much of a column."""
        return False

    @classmethod
    def why_left_out(cls, raw: RawColumn) -> str:
        """The report's remark on a column of this kind, where the networks cannot take the kind."""
        return cls.kind

    def fit_to_targets(self, values: NDArray[Any], targets: Floats, weights: Floats) -> "Column":
        """Complete a column that `learns_from_targets`.

        Parameters
        ----------
        values
            What `read` gave for all rows.
        targets
            Rows by targets, centred on 0.
        weights
            Of each row, and 0 for those that must not be learned from.
        """
        return self

    def cross_fit(self, values: NDArray[Any], targets: Floats, weights: Floats, folds: Integers, out: Floats) -> None:
        """Overwrite the training rows' inputs with those that the other folds make, so that none knows its target.

        `folds` has each row's fold, and `out` is rows by inputs. The rest is as for `fit_to_targets`.
        """
        raise NotImplementedError(f"A column of the kind {self.kind!r} learns nothing from the targets.")

    # Transforming

    @property
    @abstractmethod
    def width(self) -> int:
        """How many inputs it makes."""

    @property
    def indicators(self) -> list[bool]:
        """Which of its inputs a network's encoder is to pass on as they are."""
        return [self.is_one_hot] * self.width

    @abstractmethod
    def read(self, table: Table, index: int, notes: list[str]) -> NDArray[Any]:
        """Parse a table's column into an entry for each row, and add to `notes` what will be imputed.

        Raises
        ------
        DataError
            If a cell cannot be read. The message names it.
        """

    @abstractmethod
    def encode(self, values: NDArray[Any], out: Floats) -> None:
        """Write the inputs for some rows of what `read` gave into `out`, which is inputs by rows."""

    def decode(self, inputs: Floats) -> NDArray[Any]:
        """The values that would be encoded as these rows of inputs.

        Raises
        ------
        DataError
            If the inputs do not tell.
        """
        raise DataError(f"The values of {shown(self.name)} cannot be told from encoded rows. Give a table.")

    def missing_rows(self, table: Table, index: int) -> Flags:
        """The rows of a table's column that have no value."""
        return table.labels(index).is_missing()

    def note_missing(self, missing: Flags, filling: str, notes: list[str]) -> None:
        """Add a note if any rows are `missing`. `filling` names the statistic that takes their place."""
        if count := int(np.count_nonzero(missing)):
            notes.append(f"{missing_note_start(self.name)} {rows_text(count)}, imputed with its {filling}.")

    # Describing

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels that it knows, in the order of their codes. Empty unless it holds labels."""
        return ()

    @property
    def proportions(self) -> tuple[float, ...]:
        """Each category's proportion of the training rows."""
        return ()

    @property
    def usual_inputs(self) -> Floats:
        """The inputs of a row of which nothing is known."""
        return np.zeros(self.width)

    def grid(self, inputs: Floats, values: NDArray[Any] | None) -> NDArray[Any]:
        """The cells that a partial dependence steps through, as a table would hold them.

        Parameters
        ----------
        inputs
            The column's inputs for a table's rows.
        values
            What `read` gave for those rows, unless they came encoded.

        Raises
        ------
        DataError
            If the rows have no value to go by.
        """
        values = self.decode(inputs) if values is None else values
        present = values[~np.isnan(values)]
        distinct = np.unique(present)
        if not len(distinct):
            raise DataError(f"The table has no value of {self.name!r} to take steps between. Give the values.")
        if len(distinct) <= _GRID_STEPS:
            return distinct
        low, high = np.quantile(present, [0.05, 0.95])
        if low == high:
            low, high = distinct[0], distinct[-1]
        return np.linspace(float(low), float(high), _GRID_STEPS)

    # Storing and exporting

    @abstractmethod
    def stored(self) -> Stored:
        """Its form in a model file."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: Stored) -> "Column":
        """Read back what `stored` gave. The file may be damaged, so check it with `require_sound`."""

    @property
    def identity(self) -> tuple[object, ...]:
        """What `Encoding.digest` is taken of. Users' stored data sets carry that, so it must never change."""
        stored = self.stored()
        always = (stored.name, stored.kind, stored.center, stored.scale, stored.categories, stored.shares)
        if_used = (stored.log_mean, stored.numbers, stored.date_order, stored.case_matters, stored.is_tick_box)
        return (*always, *filter(None, if_used))

    def exported(self) -> Exported:
        """Its form in ONNX and C.

        Raises
        ------
        Unwritable
            If it has none.
        """
        raise Unwritable(f"the exports have no column of the kind {self.kind!r}, and {shown(self.name)} is one")


def missing_note_start(name: str) -> str:
    """How the note on a column's missing values begins."""
    return f"{shown(name)} has a missing value in"


def require_sound(stored: Stored, is_sound: bool) -> None:
    """Refuse a file whose stored column is not as its kind would have written it.

    Raises
    ------
    Unreadable
        Unless `is_sound`.
    """
    if not is_sound:
        raise Unreadable(f"the encoding of its column {stored.name!r} contradicts itself")
