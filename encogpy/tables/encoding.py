"""Between a table's columns and a network's inputs and outputs."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from itertools import accumulate, compress
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from encogpy.errors import DataError, warn
from encogpy.nn.dataset import Dataset, marked
from encogpy.nn.predictor import Predictor
from encogpy.nn.preprocessor import Preprocessor
from encogpy.support.arrays import Floats, Integers, in_threads, row_blocks
from encogpy.support.frames import as_pandas
from encogpy.support.piecewise import mapped
from encogpy.tables.columns.column import ARRAY, CATEGORY, IGNORED, NUMBER, Column, rows_text, value_of
from encogpy.tables.encoded_twice import is_view_of_encoded, looks_encoded, remember_as_encoded
from encogpy.tables.schema import Notation, Schema
from encogpy.tables.table import Table, as_table, has_names, listed, shown

# How a classifier's labels were typed in the table, and so how `predict_labels` returns them.
LABEL_TYPES = ("text", "number", "boolean")
_SAMPLE_ROWS = 2000
_ENCODED_ALREADY = (
    "{} encoded already, and this model takes the table's own units. Take rows of an encoded data set with "
    "data.take(rows). To encode rows whatever they look like, use model.encoding.dataset(frame)."
)


def _warn(notes: Sequence[str]) -> None:
    if notes:
        warn(" ".join(notes[:10]) + (" And so on." if len(notes) > 10 else ""))


@dataclass(frozen=True, repr=False)
class Encoding(Preprocessor):
    """How a table's columns become a network's inputs, and its outputs the user's units or labels. `fit` makes it."""

    all_columns: tuple[Column, ...]
    target_columns: tuple[Column, ...]
    label_type: str = "text"
    # The name of the column of row weights, if there was one.
    weight_column: str = ""
    # The least and the greatest training value of each numeric input, if they are known.
    ranges: tuple[tuple[float, float], ...] = field(default=(), compare=False)
    # How the numeric columns were written, by name, and the user's own texts for a gap.
    notations: tuple[tuple[str, str, str], ...] = field(default=(), compare=False)
    missing_texts: tuple[str, ...] | None = field(default=None, compare=False)
    # The index of the positive class, if the user chose it.
    chosen_positive: int | None = field(default=None, compare=False)
    # For each target, what takes the exponential of a learned logarithm to the mean. Empty for none.
    mean_factors: tuple[float, ...] = ()
    matches_by_name: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"<Encoding: {listed(self.targets)} from {listed(self.inputs, 8)}>"

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the columns that the network uses."""
        return tuple(column.name for column in self.input_columns)

    @property
    def numeric_inputs(self) -> tuple[str, ...]:
        """The names of the inputs that are numbers, in the order of a Jacobian's last axis."""
        return tuple(column.name for column in self.input_columns if column.kind == NUMBER)

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.target_columns)

    @property
    def classes(self) -> NDArray[Any] | None:
        """A classifier's labels, in the order of its outputs. None for regression."""
        if self.target_columns[0].kind != CATEGORY:
            return None
        labels = np.array(self.target_columns[0].categories, dtype=object)
        if self.label_type != "number":
            return labels if self.label_type == "text" else np.equal(labels, "True")
        return np.array([int(label) if label.lstrip("-").isdigit() else float(label) for label in labels])

    @property
    def positive(self) -> Any:
        """Of two classes, the label that precision, recall, thresholds and explanations speak of. Otherwise None."""
        return (
            None if self.positive_index is None or self.classes is None else self.classes.tolist()[self.positive_index]
        )

    @cached_property
    def positive_index(self) -> int | None:
        target = self.target_columns[0]
        if len(target.categories) != 2:
            return None
        if self.chosen_positive is not None:
            return self.chosen_positive
        values = [value_of(label) for label in target.categories]
        is_flag = set(values) in ({0, 1}, {-1, 1})
        return values.index(1) if is_flag else int(target.shares[1] <= target.shares[0])

    @cached_property
    def input_columns(self) -> tuple[Column, ...]:
        return tuple(column for column in self.all_columns if column.kind != IGNORED)

    @cached_property
    def schema(self) -> Schema:
        columns, stored = (
            (*self.input_columns, *self.target_columns),
            {name: Notation(*rest) for name, *rest in self.notations},
        )
        numeric = [column for column in columns if column.kind == NUMBER]
        return Schema(
            {column.name: stored.get(column.name, Notation()) for column in numeric},
            {column.name: column.categories for column in columns if column.kind != NUMBER},
            {column.name: abs(column.usual) + abs(column.scale) * (not column.is_logarithmic) for column in numeric},
            frozenset(column.name for column in (*self.all_columns, *self.target_columns)),
            self.missing_texts,
        )

    def apply_schema(self, table: Table, with_targets: bool = False) -> Table:
        """The table as this model reads it."""
        return self.schema.applied(table, (*self.inputs, *(self.targets if with_targets else ())))

    @cached_property
    def input_places(self) -> tuple[slice, ...]:
        """Where each used column lies among the network's inputs."""
        ends = accumulate(column.width for column in self.input_columns)
        return tuple(slice(end - column.width, end) for column, end in zip(self.input_columns, ends, strict=True))

    @property
    def _numeric(self) -> list[tuple[Column, int]]:
        return [
            (c, place.start) for c, place in zip(self.input_columns, self.input_places, strict=True) if c.kind == NUMBER
        ]

    @property
    def widths(self) -> tuple[int, int]:
        return sum(column.width for column in self.input_columns), sum(column.width for column in self.target_columns)

    @cached_property
    def digest(self) -> bytes:
        """Marks the data sets that this has encoded."""
        columns = [astuple(column) for column in (*self.input_columns, *self.target_columns)]
        return hashlib.sha256(ascii(columns).encode()).digest()

    def dataset(self, table: Any) -> Dataset:
        """Encode a DataFrame that has the targets too. A trainer knows not to encode the result again."""
        data = self._dataset(as_table(table, self.schema.names), np.float64)
        remember_as_encoded(data.x)
        return data

    def _dataset(self, table: Table, dtype: DTypeLike) -> Dataset:
        table, notes = without_missing_targets(self.apply_schema(table, with_targets=True), self.target_columns)
        x, more = self.encode_table(table, dtype)
        _warn([*notes, *more])
        weighted = self.weight_column and table.matches(self.weight_column)
        weights = row_weights(table, table.find(self.weight_column)) if weighted else None
        return self.mark_encoded(x, self.scale_targets(self.read_targets(table)), weights)

    def mark_encoded(self, x: Any, y: Any, weights: Floats | None, allow_gaps: bool = False) -> Dataset:
        allow_gaps |= any(column.keeps_gaps for column in self.input_columns)
        allow_gaps |= len(self.target_columns) > 1 and isinstance(y, np.ndarray) and bool(np.isnan(y).any())
        return marked(Dataset(x, y, sample_weight=weights, allow_gaps=allow_gaps), self.digest)

    def encode_dataset(self, data: Dataset) -> Dataset:
        """Encode a data set of the original columns. For labels that are text, its y holds their indices."""
        x_names, y_names = data._names if self.matches_by_name else ((), ())
        x, y, target = self._in_order(data.x, x_names, self.inputs), data.y, self.target_columns[0]
        y = self._in_order(y, y_names, self.targets) if len(y_names) > 1 else y
        if target.kind == NUMBER and y.size != len(y) * len(self.target_columns):
            raise DataError(f"y needs a column for each of {listed(self.targets)}, but its shape is {y.shape}.")
        if self.matches_by_name:
            self._refuse_encoded(x, y)
        if target.kind == CATEGORY and self.label_type == "number" and y.size == len(y):
            y = mapped(y, lambda rows: self.read_targets(Table([target.name], [rows.ravel()], "y")))
        elif target.kind == NUMBER:
            y = mapped(y, lambda rows: self.scale_targets(rows.reshape(len(rows), -1)))
        return self.mark_encoded(mapped(x, self.encode_inputs), y, data.sample_weight, data._allows_gaps)

    def _refuse_encoded(self, x: NDArray[Any], y: NDArray[Any]) -> None:
        """Copies of encoded arrays have lost their mark, but their centres and scales still give them away."""
        rows = slice(None, None, 1 + len(x) // _SAMPLE_ROWS) if isinstance(x, np.ndarray) else slice(_SAMPLE_ROWS)
        x, y = np.asarray(x[rows]), np.asarray(y[rows])
        if x.shape[1] == self.widths[0] and self._numeric:
            columns, places = [column for column, _ in self._numeric], [place for _, place in self._numeric]
            encoded = self.encode_table(self.apply_schema(self._named(x)), np.float64)[0]
            if looks_encoded(columns, x[:, places], encoded[:, places]):
                raise DataError(_ENCODED_ALREADY.format("x looks"))
        if self.target_columns[0].kind == NUMBER:
            y = y.reshape(len(y), -1)
            if looks_encoded(self.target_columns, y, self.scale_targets(y)):
                raise DataError(_ENCODED_ALREADY.format("y looks"))

    def _in_order(self, values: NDArray[Any], names: Sequence[str], wanted: Sequence[str]) -> NDArray[Any]:
        """Columns that came with names go by them, unless none of those is the model's."""
        header = Table(list(names), [], "the data set", reserved=self.schema.names)
        return values[:, [header.find(name) for name in wanted]] if any(map(header.matches, wanted)) else values

    def encode_inputs(self, values: Any) -> Floats:
        """Encode a table by its names, or an array by the order of its columns."""
        table = as_table(values, self.schema.names) if has_names(values) else self._named(values)
        x, notes = self.encode_table(self.apply_schema(table), np.float64)
        _warn(notes)
        return x

    def _named(self, values: Any) -> Table:
        if isinstance(values, str | os.PathLike):
            return as_table(values)
        if is_view_of_encoded(values):
            raise DataError(_ENCODED_ALREADY.format("x is"))
        if hasattr(values, "to_dict") and len(self.input_columns) > 1:
            return as_table(values.to_dict())  # One row of a DataFrame, whose names must not give way to their order.
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(object), np.nan)
        values = as_pandas(values)
        array = np.asarray(values, dtype=None if hasattr(values, "dtype") else object)
        if array.ndim == 1:
            array = array[:, None] if len(self.input_columns) == 1 else array[None]
        unweighted = [column for column in self.all_columns if column.name != self.weight_column]
        choices = (self.all_columns, unweighted, self.input_columns)
        names = {len(columns): [column.name for column in columns] for columns in choices}
        if array.ndim != 2 or array.shape[1] not in names:
            raise DataError(
                f"The model needs a DataFrame, or an array with the columns {listed(self.inputs)}. "
                f"This array's shape is {array.shape}."
            )
        return Table(names[array.shape[1]], list(array.T), ARRAY)

    def encode_table(self, table: Table, dtype: DTypeLike, places: Integers | None = None) -> tuple[Floats, list[str]]:
        """Return the network's inputs, with row i at places[i], and notes of what had to be filled in."""
        found = [(column, table.find(column.name)) for column in self.input_columns]
        notes: list[str] = []
        sources = [column.read(table, index, notes) for column, index in found]
        x = np.empty((len(table), self.widths[0]), dtype)

        @np.errstate(over="ignore")  # What overflows is refused further on.
        def encode(rows: slice) -> None:
            block = np.empty((x.shape[1], rows.stop - rows.start), dtype)
            for column, source, place in zip(self.input_columns, sources, self.input_places, strict=True):
                column.encode(source[rows], block[place])
            x[rows if places is None else places[rows]] = block.T

        in_threads(encode, row_blocks(0, len(x), min(x.shape[1], 64)))
        return x, notes

    def read_targets(self, table: Table) -> NDArray[Any]:
        """The targets in the user's units, or the class indices."""
        indices = [table.find(column.name) for column in self.target_columns]
        if self.classes is None:
            for column, index in zip(self.target_columns, indices, strict=True):
                if column.is_logarithmic:
                    require_positive(table, index)
            return np.column_stack([table.numbers(index) for index in indices])
        codes = self.target_columns[0].codes(table, indices[0])
        if codes.min() < 0:
            known = listed(self.target_columns[0].categories)
            raise table.fault(indices[0], int(np.argmin(codes)), f"is not among the model's classes: {known}.")
        return codes

    @cached_property
    def target_scaling(self) -> tuple[Floats, Floats]:
        return np.array([c.center for c in self.target_columns]), np.array([c.scale for c in self.target_columns])

    @cached_property
    def logarithmic_targets(self) -> list[int]:
        """The targets that the network learns the logarithm of."""
        return [index for index, column in enumerate(self.target_columns) if column.is_logarithmic]

    def scale_targets(self, truth: NDArray[Any]) -> NDArray[Any]:
        if self.target_columns[0].kind == CATEGORY:
            return truth
        center, scale = self.target_scaling
        if logged := self.logarithmic_targets:
            truth = truth.astype(np.float64)
            if (truth[:, logged] <= 0).any():
                raise DataError("The model learns the logarithm of its target, so y must be above 0.")
            truth[:, logged] = np.log(truth[:, logged])
        return np.asarray((truth - center) / scale)

    @np.errstate(over="ignore")  # What overflows is refused further on.
    def unscale_targets(self, outputs: Floats) -> Floats:
        if self.target_columns[0].kind == CATEGORY:
            return outputs
        center, scale = self.target_scaling
        values: Floats = outputs * scale + center
        if logged := self.logarithmic_targets:
            values[..., logged] = np.maximum(np.exp(values[..., logged]), np.finfo(np.float64).tiny)
        return values

    def with_mean_factors(self, factors: Mapping[int, float]) -> "Encoding":
        return replace(self, mean_factors=tuple(factors.get(index, 1.0) for index in range(len(self.target_columns))))

    @np.errstate(over="ignore")  # What overflows is refused further on.
    def decode_outputs(self, outputs: Floats) -> Floats:
        """What a network's outputs predict, in the user's units."""
        values = self.unscale_targets(outputs)
        return values * self.mean_factors if self.mean_factors else values

    def output_slopes(self, outputs: Floats) -> Floats:
        """The derivative of `decode_outputs` at these outputs."""
        if self.target_columns[0].kind == CATEGORY:
            return np.ones(outputs.shape)
        is_logged = [column.is_logarithmic for column in self.target_columns]
        return self.target_scaling[1] * np.where(is_logged, self.decode_outputs(outputs), 1)

    def derivatives_by_columns(self, jacobian: Floats, x: Floats) -> Floats:
        """Take rows by outputs by the network's inputs, and return the derivatives by the numeric columns."""
        slopes = np.array([column.slopes(x[:, place]) for column, place in self._numeric]).reshape(-1, len(x))
        by_columns: Floats = jacobian[..., [place for _, place in self._numeric]] * slopes.T[:, None]
        return by_columns

    @cached_property
    def _encoded_ranges(self) -> tuple[list[int], Floats]:
        """The numeric inputs' places, and their least and their greatest values there."""
        ends = np.empty((len(self.ranges), 2))
        for index, ((column, _), own) in enumerate(zip(self._numeric, self.ranges, strict=False)):
            column.encode(np.array(own), ends[index : index + 1])
        return [place for _, place in self._numeric][: len(ends)], ends.T

    def range_note(self, x: Floats, margin: float = 1e-6, place: Callable[[int], str] | None = None) -> str:
        """Of the encoded rows that leave the training range by more than this share of it, if there are any."""
        places, (low, high) = self._encoded_ranges
        low, high = low - margin * (high - low), high + margin * (high - low)
        rows, columns = np.zeros(len(x), np.bool_), np.zeros(len(places), np.bool_)
        for block in row_blocks(0, len(x), len(places)) if places else ():
            values = x[block][:, places]
            outside = (values < low) | (values > high)
            rows[block], columns = outside.any(axis=1), columns | outside.any(axis=0)
        if not (count := int(np.count_nonzero(rows))):
            return ""
        names, first = list(compress(self.numeric_inputs, columns)), int(rows.argmax())
        return (
            f"{rows_text(count)} {'lies' if count == 1 else 'lie'} outside the training range of "
            f"{listed(names, 5)}, the first at "
            f"{place(first) if place else f'row {first} (counting from 0)'}. "
            "Predictions and intervals are less sure there."
        )


def require_positive(table: Table, index: int) -> None:
    if (wrong := table.numbers(index) <= 0).any():
        problem = "has no logarithm. A model with the transform 'log' needs targets above 0."
        raise table.fault(index, int(np.argmax(wrong)), problem)


def without_missing_targets(table: Table, targets: Sequence[Column]) -> tuple[Table, list[str]]:
    """Leave out the rows that have none of the targets."""
    missing = np.ones(len(table), np.bool_)
    for column in targets:
        index = table.find(column.name)
        if column.kind == NUMBER:
            missing &= np.isnan(table.numbers(index))
        else:
            missing &= table.labels(index).gaps()
    names = " or ".join(shown(column.name) for column in targets)
    if missing.all():
        raise DataError(f"There are no rows with a value for {names} in {table.source}.")
    if not missing.any():
        return table, []
    note = f"Left out {rows_text(missing.sum())} with no {names}, the first at {table.place(int(np.argmax(missing)))}."
    if targets[0].kind == CATEGORY and table.gaps is None:
        note += " If a text such as NA is a class, say what counts as a gap, as in --gaps ''."
    return table.take(np.flatnonzero(~missing)), [note]


def row_weights(table: Table, index: int) -> Floats:
    weights = table.numbers(index)
    if not (weights >= 0).all():
        raise table.fault(index, int(np.argmin(weights >= 0)), "is no row weight. Each row needs one of 0 or more.")
    return weights


def encoding_of(model: Predictor) -> Encoding | None:
    """A model's preprocessor, as the kind that has columns."""
    assert isinstance(model.encoding, Encoding | None)
    return model.encoding
