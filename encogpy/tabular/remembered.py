"""What a model remembers of its table's rows, for as long as it stays in memory. None of it is saved."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from encogpy.nn.bundle import provenance_of
from encogpy.nn.ensemble import Model
from encogpy.support.arrays import Integers
from encogpy.tables.encoding import encoding_of
from encogpy.tables.frames import data_frame
from encogpy.tables.table import Table
from encogpy.tabular.insight.evaluation import column_names
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.problem import Problem

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class RememberedRows:
    """A long table is remembered by samples.

    Attributes
    ----------
    predictions, index
        Those of all the held-out rows in the table's order, and what the user knows the rows by.
    held_out, sampled
        Held-out rows as they were given, and their places among the predictions.
    training
        Rows that the model has learnt from.
    """

    predictions: Predictions
    index: Any
    held_out: Table
    sampled: Integers
    training: Table

    def as_frame(self, model: Model) -> "DataFrame":
        """See `TableModel.held_out_predictions`."""
        outputs, encoding = self.predictions.outputs, encoding_of(model)
        columns = list(zip(column_names(model), outputs.T.copy(), strict=True))
        if encoding and encoding.classes is not None:
            columns.insert(0, (encoding.targets[0], encoding.classes[outputs.argmax(axis=1)]))
        return data_frame(columns, self.index)


def sample_of(count: int) -> Integers:
    """Places among so many rows, in order: all of them, unless they are very many."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, _MOST_ROWS), replace=False))


def remembered_rows(problem: Problem, rows: Integers, predictions: Predictions) -> RememberedRows:
    """`rows` are those of the predictions, among the problem's."""
    table, places = problem.source_of(rows)
    order = np.argsort(places)
    places, sampled = places[order], sample_of(len(places))
    held_out = table.copy_of(places[sampled])
    is_all = table is problem.table and len(places) == len(table)
    training = held_out if is_all else problem.table.copy_of(sample_of(len(problem)))
    return RememberedRows(predictions.of(order), table.index_of(places), held_out, sampled, training)


def rows_remembered_by(model: Model) -> RememberedRows | None:
    """None for a model that was loaded, or that `fit` did not make."""
    provenance = provenance_of(model)
    return provenance.unsaved if provenance else None
