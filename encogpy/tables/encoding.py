"""Between a table's columns and a network's inputs. Its outputs are the matter of decoding.py."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.errors import DataError, warn
from encogpy.nn.dataset import Dataset, marked, stored_exposures, with_exposures
from encogpy.nn.exposures import as_rates
from encogpy.nn.predictor import Predictor
from encogpy.support.arrays import Flags, Floats, Integers, in_threads, row_blocks
from encogpy.support.frames import as_pandas
from encogpy.support.piecewise import Piecewise, mapped
from encogpy.support.portable import Portable
from encogpy.tables.columns.column import IGNORED, NUMBER, Column, missing_note_start
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.decoding import Decoding, without_missing_targets
from encogpy.tables.encoded_twice import is_view_of_encoded, looks_encoded, remember_as_encoded
from encogpy.tables.exposure import Exposure
from encogpy.tables.few_rows import FewRows
from encogpy.tables.in_memory import as_table, has_names
from encogpy.tables.schema import Notation, Schema
from encogpy.tables.table import ARRAY, Table, listed, rows_text, shown

# How a classifier's labels were typed in the table, and so how `predict_labels` returns them.
LABEL_TYPES = ("text", "number", "boolean")
_SAMPLE_ROWS = 2000
_MOST_NOTES = 10
_MOST_VALUES_AT_ONCE = 1 << 24
_ENCODED_ALREADY = (
    "{} encoded already, and this model takes the table's own units. Take rows of an encoded data set with "
    "data.take(rows). To encode rows whatever they look like, use model.encoding.dataset(frame)."
)


@dataclass(frozen=True, repr=False)
class Encoding(Decoding, Portable):
    """How a table's columns become a network's inputs, and its outputs the user's units or labels.

    `fit` makes one and leaves it as `model.encoding`, and it is saved with the model. Most programs need only
    `inputs`, `numeric_inputs`, `targets`, `classes`, `positive` and `dataset`.

    Parameters
    ----------
    all_columns
        The table's columns but the targets, in its order. Those that are ignored keep their places.
    target_columns
        Columns of numbers, or one of classes.
    label_type
        What classes are returned as: "text", "number" or "boolean".
    weight_column
        The name of the column of row weights, or the empty text.
    ranges
        The least and the greatest training value of each numeric input, if they are known.
    notations
        For each numeric column its name, its decimal mark and its unit, as the training table wrote them.
    missing_texts
        The texts that the user has said stand for a missing value, or None for the usual ones.
    chosen_positive
        The index of the positive class, if the user chose it.
    mean_factors
        For each target, what takes the exponential of a learned logarithm to the mean. Empty for none.
    never_negative
        The indices of the targets that get no prediction or bound below 0.
    exposure
        The name of the column that the targets are in proportion to, and its mean in training. None if there is none.
    had_missing
        The names of the inputs that had missing values in training, and so get no warning of them.

    Examples
    --------
    >>> import encogpy as eg
    >>> table = {"size": [1, 2, 4, 8] * 3, "wood": ["oak", "elm", "elm"] * 4, "price": [3.5, 4, 6.5, 9] * 3}
    >>> model = eg.fit(table, "price", effort="quick", iterations=1, ensemble=1, device="numpy", verbose=False)
    >>> model.encoding.inputs, model.encoding.numeric_inputs, model.encoding.targets
    (('size', 'wood'), ('size',), ('price',))
    >>> model.encoding.dataset(table).x.shape
    (12, 3)
    """

    all_columns: tuple[Column, ...]
    target_columns: tuple[Column, ...]
    label_type: str = "text"
    weight_column: str = ""
    ranges: tuple[tuple[float, float], ...] = field(default=(), compare=False)
    notations: tuple[tuple[str, str, str], ...] = field(default=(), compare=False)
    missing_texts: tuple[str, ...] | None = field(default=None, compare=False)
    chosen_positive: int | None = field(default=None, compare=False)
    mean_factors: tuple[float, ...] = ()
    never_negative: tuple[int, ...] = ()
    exposure: Exposure | None = None
    had_missing: tuple[str, ...] = field(default=(), compare=False)
    # Whether a table's columns are found by their names, and not by their order.
    matches_by_name: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"<Encoding: {listed(self.targets)} from {listed(self.inputs, 8)}>"

    def with_mean_factors(self, factors: Mapping[int, float]) -> "Encoding":
        """The same encoding, whose predictions of the targets of these indices are multiplied."""
        return replace(self, mean_factors=tuple(factors.get(index, 1.0) for index in range(len(self.target_columns))))

    # The columns

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the columns that the network uses."""
        return tuple(column.name for column in self.input_columns)

    @property
    def numeric_inputs(self) -> tuple[str, ...]:
        """The names of the inputs that are numbers, in the order of a Jacobian's last axis."""
        return tuple(column.name for column in self.numeric_columns)

    @cached_property
    def input_columns(self) -> tuple[Column, ...]:
        """The columns that the network uses."""
        return tuple(column for column in self.all_columns if column.kind != IGNORED)

    @cached_property
    def numeric_columns(self) -> tuple[NumberColumn, ...]:
        """The inputs that are numbers."""
        return tuple(column for column in self.input_columns if isinstance(column, NumberColumn))

    @cached_property
    def input_places(self) -> tuple[slice, ...]:
        """Where each used column lies among the network's inputs."""
        ends = accumulate(column.width for column in self.input_columns)
        return tuple(slice(end - column.width, end) for column, end in zip(self.input_columns, ends, strict=True))

    @cached_property
    def _numeric_places(self) -> list[int]:
        """The network's input for each of the `numeric_columns`."""
        pairs = zip(self.input_columns, self.input_places, strict=True)
        return [place.start for column, place in pairs if isinstance(column, NumberColumn)]

    @property
    def widths(self) -> tuple[int, int]:
        """The inputs and the outputs that a network must have."""
        return sum(column.width for column in self.input_columns), sum(column.width for column in self.target_columns)

    @property
    def indicators(self) -> Flags:
        """Which of the network's inputs need no encoder, as those that are 1 for a label and otherwise 0."""
        return np.array([flag for column in self.input_columns for flag in column.indicators], np.bool_)

    @property
    def usual_inputs(self) -> Floats:
        """The network's inputs for a row of which nothing is known."""
        return np.concatenate([column.usual_inputs for column in self.input_columns])

    @cached_property
    def digest(self) -> bytes:
        """Marks the data sets that this has encoded."""
        identities = [column.identity for column in (*self.input_columns, *self.target_columns)]
        identities += [tuple(self.exposure)] if self.exposure else []
        return hashlib.sha256(ascii(identities).encode()).digest()

    @cached_property
    def schema(self) -> Schema:
        """What a reader must know of the columns, to read new rows as the training rows were read."""
        numbers = (*self.numeric_columns, *self.numeric_targets)
        if self.exposure:
            numbers += (NumberColumn(self.exposure.name, self.exposure.mean, self.exposure.mean),)
        others = [column for column in (*self.input_columns, *self.target_columns) if column.kind != NUMBER]
        notations = {name: Notation(decimal, unit) for name, decimal, unit in self.notations}
        return Schema(
            numbers={column.name: notations.get(column.name, Notation()) for column in numbers},
            labels={column.name: column.categories for column in others},
            sizes={column.name: column.magnitude for column in numbers},
            names=frozenset(column.name for column in (*self.all_columns, *self.target_columns)),
            gaps=self.missing_texts,
            yes_or_no=frozenset(self.targets if self.target_columns and self.is_multilabel else ()),
        )

    def apply_schema(self, table: Table, with_targets: bool = False) -> Table:
        """The table as this model reads it. Its targets are prepared only if `with_targets`."""
        wanted = (*self.inputs, *self.targets) if with_targets else self.inputs
        return self.schema.apply(table, (*wanted, self.exposure.name) if self.exposure else wanted)

    # Data sets

    def dataset(self, table: object) -> Dataset:
        """Encode a table that has the targets too, to train or to score on.

        Rows with no target are left out, and missing or unseen values are imputed, each with a warning.

        Parameters
        ----------
        table : DataFrame or mapping
            Columns are found by their names. Those that the model does not use may be absent.

        Returns
        -------
        Dataset
            In float64, with the row weights if the table has their column. A trainer knows not to encode it again.
            If the model has an exposure, the targets are per exposure and the weights are multiplied by it.

        Raises
        ------
        DataError
            If a column is absent, a cell cannot be read, or a class is not among the model's.
        """
        rows = self.apply_schema(as_table(table, self.schema.names), with_targets=True)
        rows, target_notes = without_missing_targets(rows, self.target_columns)
        x, input_notes = self.encode_table(rows, np.float64)
        truth, exposures = self.read_targets(rows), self.read_exposures(rows)
        _warn_of([*target_notes, *self._unexpected(input_notes), *self.note_negative(truth)])
        y, weights = as_rates(self.scale_targets(truth), self.read_weights(rows), exposures)
        data = with_exposures(self.mark_encoded(x, y, weights), exposures)
        remember_as_encoded(data.x)
        return data

    def mark_encoded(self, x: Any, y: Any, weights: Floats | None, allow_gaps: bool = False) -> Dataset:
        """A data set of arrays that this has encoded. It may have NaN where the columns allow, or if `allow_gaps`."""
        allow_gaps |= any(column.keeps_gaps for column in self.input_columns)
        allow_gaps |= len(self.target_columns) > 1 and isinstance(y, np.ndarray) and bool(np.isnan(y).any())
        return marked(Dataset(x, y, sample_weight=weights, allow_gaps=allow_gaps), self.digest)

    def encode_dataset(self, data: Dataset) -> Dataset:
        """Encode a data set of the original columns. For labels that are text, its y holds their indices.

        Raises
        ------
        DataError
            If it has other columns than the model, or looks encoded already.
        """
        if self.exposure:
            raise DataError(
                f"The model has the exposure {shown(self.exposure.name)}, which a plain data set has no place for. "
                "Give a table, or use model.encoding.dataset(table)."
            )
        x_names, y_names = data.column_names if self.matches_by_name else ((), ())
        x = self._order_columns(data.x, x_names, self.inputs)
        y = self._order_columns(data.y, y_names, self.targets) if len(y_names) > 1 else data.y
        if self.numeric_targets and y.size != len(y) * len(self.target_columns):
            raise DataError(f"y needs a column for each of {listed(self.targets)}, but its shape is {y.shape}.")
        if self.matches_by_name:
            self._refuse_encoded(x, y)
        if self.numeric_targets:
            y = mapped(y, lambda rows: self.scale_targets(rows.reshape(len(rows), -1)))
        elif self.label_type == "number" and y.size == len(y):
            y = mapped(y, lambda rows: self.read_targets(Table(list(self.targets), [rows.ravel()], "y")))
        return self.mark_encoded(mapped(x, self.encode_inputs), y, data.sample_weight, allow_gaps=data.allows_gaps)

    def _refuse_encoded(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        """Copies of encoded arrays have lost their mark, but their centres and scales still give them away."""
        rows = slice(None, None, 1 + len(x) // _SAMPLE_ROWS) if isinstance(x, np.ndarray) else slice(_SAMPLE_ROWS)
        x, y = np.asarray(x[rows]), np.asarray(y[rows])
        if x.shape[1] == self.widths[0] and self.numeric_columns:
            encoded, _ = self.encode_table(self.apply_schema(self._name_columns(x)), np.float64)
            if looks_encoded(self.numeric_columns, x[:, self._numeric_places], encoded[:, self._numeric_places]):
                raise DataError(_ENCODED_ALREADY.format("x looks"))
        if self.numeric_targets:
            y = y.reshape(len(y), -1)
            if looks_encoded(self.numeric_targets, y, self.scale_targets(y)):
                raise DataError(_ENCODED_ALREADY.format("y looks"))

    def _order_columns(self, values: NDArray[Any], names: Sequence[str], wanted: Sequence[str]) -> NDArray[Any]:
        """Pick the wanted columns of an array by its names, unless none of those is the model's."""
        header = Table(list(names), [], "the data set", reserved=self.schema.names)
        return values[:, [header.find(name) for name in wanted]] if any(map(header.matches, wanted)) else values

    # Inputs

    def encode_inputs(self, values: object, *, lazily: bool = False) -> Floats:
        """The network's inputs, in float64, for a table by its names or for an array by the order of its columns.

        If `lazily`, a very long table's rows are encoded only as ranges of them are indexed, which saves the memory.

        Raises
        ------
        DataError
            If a column is absent, or a cell cannot be read.
        """
        if (encoded := self._few_rows.encode(values)) is None:
            table = self.apply_schema(self._as_table(values))
            is_lazy = lazily and len(table) * self.widths[0] > _MOST_VALUES_AT_ONCE
            encoded = self._encode_lazily(table) if is_lazy else self.encode_table(table, np.float64)
        x, notes = encoded
        _warn_of(self._unexpected(notes))
        return x

    def _unexpected(self, notes: list[str]) -> list[str]:
        return [note for note in notes if not note.startswith(self._expected_notes)]

    @cached_property
    def _expected_notes(self) -> tuple[str, ...]:
        return tuple(map(missing_note_start, self.had_missing))

    def exposures_in(self, values: object) -> Floats | None:
        """For the rows that `encode_inputs` takes, what their outputs are multiplied by. None without an exposure.

        It takes what `dataset` gave too. None stands for rows that came encoded, and is refused.

        Raises
        ------
        DataError
            If the column is absent, or a cell is no exposure.
        """
        if not self.exposure:
            return None
        if isinstance(values, Dataset) or values is None:
            if values is None or (exposures := stored_exposures(values)) is None:
                raise DataError(f"These rows have lost their exposure {shown(self.exposure.name)}. Give a table.")
            return exposures
        table = self.schema.apply(self._as_table(values), [self.exposure.name])
        return self.exposure.read(table, takes_zeros=True)

    def read_exposures(self, table: Table) -> Floats | None:
        """The exposures over their mean, for rows that have been through `apply_schema` and have their targets."""
        return self.exposure.read(table) if self.exposure else None

    def _as_table(self, values: object) -> Table:
        return as_table(values, self.schema.names) if has_names(values) else self._name_columns(values)

    @cached_property
    def _few_rows(self) -> FewRows:
        return FewRows(self.input_columns, self.input_places, self.schema)

    def _name_columns(self, values: Any) -> Table:
        """Make a table of an array that has the used columns, or all of the training table's."""
        if isinstance(values, str | os.PathLike):
            return as_table(values)
        if is_view_of_encoded(values):
            raise DataError(_ENCODED_ALREADY.format("x is"))
        if hasattr(values, "to_dict") and (len(self.input_columns) > 1 or self.exposure):
            return as_table(values.to_dict())  # One row of a DataFrame, whose names must not give way to their order.
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(object), np.nan)
        values = as_pandas(values)
        array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
        if array.ndim == 1:
            array = array[:, None] if len(self.input_columns) == 1 and not self.exposure else array[None]
        unweighted = [column for column in self.all_columns if column.name != self.weight_column]
        used = self.input_columns
        if self.exposure:
            used = tuple(column for column in self.all_columns if column in used or column.name == self.exposure.name)
        layouts = (self.all_columns, unweighted, used)
        names_by_count = {len(columns): [column.name for column in columns] for columns in layouts}
        if array.ndim != 2 or array.shape[1] not in names_by_count:
            needed = listed([column.name for column in used])
            raise DataError(
                f"The model needs a DataFrame, or an array with the columns {needed}. "
                f"This array's shape is {array.shape}."
            )
        return Table(names_by_count[array.shape[1]], list(array.T), ARRAY)

    def encode_table(self, table: Table, dtype: DTypeLike, places: Integers | None = None) -> tuple[Floats, list[str]]:
        """Encode a table that has been through `apply_schema`.

        Parameters
        ----------
        table
            The rows.
        dtype
            The type of the inputs.
        places
            The row of the result for each row of the table. By default the order stays.

        Returns
        -------
        x : ndarray
            Rows by the network's inputs.
        notes : list of str
            What had to be imputed or guessed.

        Raises
        ------
        DataError
            If a column is absent, or a cell cannot be read.
        """
        sources, notes = self._read_inputs(table)
        return self._encode_sources(sources, len(table), dtype, places), notes

    def _encode_lazily(self, table: Table) -> tuple[Any, list[str]]:
        """As `encode_table`, but the inputs are a `Piecewise`."""
        sources, notes = self._read_inputs(table)

        def encode(rows: slice) -> Floats:
            return self._encode_sources([source[rows] for source in sources], rows.stop - rows.start, np.float64)

        return Piecewise((len(table), self.widths[0]), np.float64, encode), notes

    def _read_inputs(self, table: Table) -> tuple[list[NDArray[Any]], list[str]]:
        """What each used column reads of a table, and the notes on that."""
        indices = [table.find(column.name) for column in self.input_columns]
        notes: list[str] = []
        sources = [column.read(table, index, notes) for column, index in zip(self.input_columns, indices, strict=True)]
        return sources, notes

    def _encode_sources(
        self, sources: Sequence[NDArray[Any]], count: int, dtype: DTypeLike, places: Integers | None = None
    ) -> Floats:
        """The inputs for `count` rows of what the columns have read."""
        x = np.empty((count, self.widths[0]), dtype)

        @np.errstate(over="ignore")  # What overflows is refused further on.
        def encode(rows: slice) -> None:
            block = np.empty((x.shape[1], rows.stop - rows.start), dtype)
            for column, source, place in zip(self.input_columns, sources, self.input_places, strict=True):
                column.encode(source[rows], block[place])
            x[rows if places is None else places[rows]] = block.T

        in_threads(encode, row_blocks(0, len(x), min(x.shape[1], 64)))
        return x

    def read_weights(self, table: Table) -> Floats | None:
        """The row weights, if the model was fitted with some and the table has their column.

        Raises
        ------
        DataError
            If one is missing or below 0.
        """
        is_weighted = self.weight_column and table.matches(self.weight_column)
        return row_weights(table, table.find(self.weight_column)) if is_weighted else None

    def derivatives_by_columns(self, jacobian: Floats, x: Floats) -> Floats:
        """Take rows by outputs by the network's inputs, and return the derivatives by the numeric columns."""
        pairs = zip(self.numeric_columns, self._numeric_places, strict=True)
        slopes = np.array([column.slopes(x[:, place]) for column, place in pairs]).reshape(-1, len(x))
        by_columns: Floats = jacobian[..., self._numeric_places] * slopes.T[:, None]
        return by_columns

    @cached_property
    def _encoded_ranges(self) -> Floats:
        """Two rows: the least and the greatest input of each numeric column that has a range."""
        ends = np.empty((len(self.ranges), 2))
        for index, (column, low_and_high) in enumerate(zip(self.numeric_columns, self.ranges, strict=False)):
            column.encode(np.array(low_and_high), ends[index : index + 1])
        return ends.T

    def range_note(self, x: Floats, margin: float = 1e-6, place: Callable[[int], str] | None = None) -> str:
        """Say which encoded rows leave the training range.

        Parameters
        ----------
        x
            Rows by the network's inputs.
        margin
            How far a value may lie outside, as a proportion of the range.
        place
            Names a row, as in "line 7".

        Returns
        -------
        str
            A note, or the empty text if no row does.
        """
        low, high = self._encoded_ranges
        low, high = low - margin * (high - low), high + margin * (high - low)
        places = self._numeric_places[: len(low)]
        rows, columns = np.zeros(len(x), np.bool_), np.zeros(len(places), np.bool_)
        for block in row_blocks(0, len(x), x.shape[1]) if places else ():
            values = x[block][:, places]
            outside = (values < low) | (values > high)
            rows[block] = outside.any(axis=1)
            columns |= outside.any(axis=0)
        if not (count := int(np.count_nonzero(rows))):
            return ""
        names = list(compress(self.numeric_inputs, columns))
        first = int(rows.argmax())
        where = place(first) if place else f"row {first} (counting from 0)"
        return (
            f"{rows_text(count)} {'lies' if count == 1 else 'lie'} outside the training range of {listed(names, 5)}, "
            f"the first at {where}. Predictions and intervals are less sure there."
        )


def row_weights(table: Table, index: int) -> Floats:
    """Read a column of row weights.

    Raises
    ------
    DataError
        If one is missing or below 0.
    """
    weights = table.numbers(index)
    if not (weights >= 0).all():
        raise table.fault(index, int(np.argmin(weights >= 0)), "is no row weight. Each row needs one of 0 or more.")
    return weights


def encoding_of(model: Predictor) -> Encoding | None:
    """A model's preprocessor, as the kind that has columns."""
    assert isinstance(model.encoding, Encoding | None)
    return model.encoding


def _warn_of(notes: Sequence[str]) -> None:
    """Give one warning with the first notes, if there are any."""
    if notes:
        warn(" ".join(notes[:_MOST_NOTES]) + (" And so on." if len(notes) > _MOST_NOTES else ""))
