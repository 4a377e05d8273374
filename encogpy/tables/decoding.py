"""Between a table's targets and a network's outputs: the half of an `Encoding` that knows nothing of the inputs."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from encogpy.errors import DataError
from encogpy.nn.preprocessor import Preprocessor
from encogpy.support.arrays import Floats
from encogpy.support.spelling import option
from encogpy.tables.columns.category import CategoryColumn
from encogpy.tables.columns.column import CATEGORY, Column
from encogpy.tables.columns.labels import value_of
from encogpy.tables.columns.number import AmountColumn, NumberColumn, YesNoColumn, require_positive, require_yes_or_no
from encogpy.tables.table import Table, listed, rows_text, shown

Label: TypeAlias = str | bool | int | float


class Decoding(Preprocessor):
    """How targets become what the networks are to output, and their outputs the user's units or labels."""

    # `Encoding` has these as fields, and describes them.
    target_columns: tuple[Column, ...]
    label_type: str
    chosen_positive: int | None
    mean_factors: tuple[float, ...]
    never_negative: tuple[int, ...]

    # The columns

    @property
    def targets(self) -> tuple[str, ...]:
        """The names of the columns that the network predicts."""
        return tuple(column.name for column in self.target_columns)

    @property
    def classes(self) -> NDArray[Any] | None:
        """A classifier's labels, in the order of its outputs. None for regression."""
        if self.class_column is None:
            return None
        labels = np.array(self.class_column.categories, dtype=object)
        if self.label_type == "number":
            return np.array([int(label) if label.lstrip("-").isdigit() else float(label) for label in labels])
        return labels if self.label_type == "text" else np.equal(labels, "True")

    @property
    def positive(self) -> Label | None:
        """Of two classes, the label that precision, recall, thresholds and explanations speak of. Otherwise None."""
        if self.positive_index is None or self.classes is None:
            return None
        labels: list[Label] = self.classes.tolist()
        return labels[self.positive_index]

    @cached_property
    def positive_index(self) -> int | None:
        """Of two classes, the output of the positive one: the user's, or 1 or True, or the rarer. Otherwise None."""
        target = self.target_columns[0]
        if len(target.categories) != 2:
            return None
        if self.chosen_positive is not None:
            return self.chosen_positive
        values = [value_of(label) for label in target.categories]
        is_flag = set(values) in ({0, 1}, {-1, 1})
        return values.index(1) if is_flag else int(target.proportions[1] <= target.proportions[0])

    @cached_property
    def numeric_targets(self) -> tuple[NumberColumn, ...]:
        """The targets of a regression. Empty for a classifier."""
        return tuple(column for column in self.target_columns if isinstance(column, NumberColumn))

    @cached_property
    def class_column(self) -> CategoryColumn | None:
        """The target of a classifier. None for regression."""
        return next((column for column in self.target_columns if isinstance(column, CategoryColumn)), None)

    @property
    def usual_outputs(self) -> tuple[float, ...]:
        """What a model that knew nothing of a row would predict: the targets' means, or the classes' proportions."""
        return self.target_columns[0].proportions or tuple(column.usual for column in self.numeric_targets)

    @property
    def has_log_link(self) -> bool:
        """Whether the networks' sums are the logarithms of the targets' means."""
        return isinstance(self.target_columns[0], AmountColumn)

    @property
    def is_multilabel(self) -> bool:
        """Whether each target is yes or no, and each output its probability."""
        return isinstance(self.target_columns[0], YesNoColumn)

    @property
    def output_activation(self) -> str:
        """The name of the activation that the networks' last layer must have."""
        if self.is_multilabel:
            return "sigmoid"
        return "softmax" if self.class_column else "exp" if self.has_log_link else "linear"

    # Targets and outputs

    def read_targets(self, table: Table) -> NDArray[Any]:
        """The targets in the user's units, as rows by targets, or each row's index among the classes.

        Raises
        ------
        DataError
            If a cell is no number, has no logarithm where one is needed, or is not among the classes.
        """
        indices = [table.find(column.name) for column in self.target_columns]
        if self.class_column is None:
            for target in self.logarithmic_targets:
                require_positive(table, indices[target])
            for index in indices if self.is_multilabel else ():
                require_yes_or_no(table, index)
            return np.column_stack([table.numbers(index) for index in indices])
        codes = self.class_column.codes(table, indices[0])
        if codes.min() < 0:
            known = listed(self.class_column.categories)
            raise table.fault(indices[0], int(np.argmin(codes)), f"is not among the model's classes: {known}.")
        return codes

    @cached_property
    def target_scaling(self) -> tuple[Floats, Floats]:
        """The centre and the scale of each target, or of its logarithm. Those of classes are 0 and 1."""
        centers, scales = np.array([(column.center, column.scale) for column in self.numeric_targets] or [(0.0, 1.0)]).T
        return centers, scales

    @cached_property
    def logarithmic_targets(self) -> list[int]:
        """The targets that the network learns the logarithm of."""
        return [index for index, column in enumerate(self.target_columns) if column.is_logarithmic]

    def scale_targets(self, truth: NDArray[Any]) -> NDArray[Any]:
        """What the network is to output for what `read_targets` gave. Indices of classes stay as they are.

        Raises
        ------
        DataError
            If a target has no logarithm where one is needed.
        """
        if self.class_column:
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
        """The inverse of `scale_targets`."""
        if self.class_column:
            return outputs
        center, scale = self.target_scaling
        values: Floats = outputs * scale + center
        if logged := self.logarithmic_targets:
            values[..., logged] = np.maximum(np.exp(values[..., logged]), np.finfo(np.float64).tiny)
        return values

    def within_range(self, values: Floats) -> Floats:
        """Predictions or bounds in the user's units, with 0 in place of less for a target that is never negative."""
        if not self.never_negative:
            return values
        floors = np.full(len(self.target_columns), -np.inf)
        floors[list(self.never_negative)] = 0
        return np.asarray(np.maximum(values, floors))

    def note_negative(self, truth: NDArray[Any]) -> list[str]:
        """Say so if a target that was never negative in training is negative in these rows."""
        counts = {self.targets[index]: int(np.sum(truth[:, index] < 0)) for index in self.never_negative}
        return [
            f"{shown(name)} is negative in {rows_text(count)}. It never was when the model was fitted, so the model "
            "predicts no less than 0 however it is trained. Fit a new one to change that."
            for name, count in counts.items()
            if count
        ]

    @np.errstate(over="ignore")  # What overflows is refused further on.
    def decode_outputs(self, outputs: Floats) -> Floats:
        """What a network's outputs predict, in the user's units."""
        values = self.unscale_targets(outputs)
        return self.within_range(values * self.mean_factors if self.mean_factors else values)

    def output_slopes(self, outputs: Floats) -> Floats:
        """The derivative of `decode_outputs` at these outputs."""
        if self.class_column:
            return np.ones(outputs.shape)
        is_logged = [column.is_logarithmic for column in self.target_columns]
        values = self.unscale_targets(outputs)
        is_free = self.within_range(values) == values
        return self.target_scaling[1] * np.where(is_logged, self.decode_outputs(outputs), is_free)


def without_missing_targets(table: Table, targets: Sequence[Column]) -> tuple[Table, list[str]]:
    """Leave out the rows that have none of the targets, and return a note of that too.

    Raises
    ------
    DataError
        If no row is left.
    """
    missing = np.ones(len(table), np.bool_)
    for column in targets:
        missing &= column.missing_rows(table, table.find(column.name))
    names = " or ".join(shown(column.name) for column in targets)
    if missing.all():
        raise DataError(f"There are no rows with a value for {names} in {table.source}.")
    if not missing.any():
        return table, []
    note = f"Left out {rows_text(missing.sum())} with no {names}, the first at {table.place(int(np.argmax(missing)))}."
    if targets[0].kind == CATEGORY and table.gaps is None:
        note += f" If a text such as NA is a class, say what counts as missing, as in {option('gaps', '')}."
    return table.take(np.flatnonzero(~missing)), [note]
