"""Measuring what it does to a model that a value is missing, or is a label that its training lacked."""

import numpy as np

from encogpy.nn.novelty import Unknowns
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Floats, slices
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.labels import LabelColumn
from encogpy.tables.in_memory import as_table
from encogpy.tabular.learning.trained import Trained

# The rows that are predicted to measure all columns' effects, and the bounds on those of one column.
_BLANKED_ROWS, _LEAST_ROWS, _MOST_ROWS = 4000, 16, 400
# The least output whose logarithm is taken, in means of the target.
_LEAST_RATE = 1e-3


def measure_unknowns(trained: Trained) -> Unknowns:
    """Return how far the predictions move as each column's value gives way to an unknown one."""
    problem = trained.problem
    columns, places = problem.encoding.input_columns, problem.encoding.input_places
    unknown = np.concatenate([_unknown_inputs(column) for column in columns])
    count = int(np.clip(_BLANKED_ROWS // len(columns), _LEAST_ROWS, _MOST_ROWS))
    random = np.random.default_rng(0)
    sample = problem.data.x[random.permutation(len(problem.data))[:_BLANKED_ROWS]].astype(np.float64)
    usual = np.resize(sample, (count, len(unknown)))

    def known_and_unknown(column: Column, place: slice) -> tuple[Floats, float]:
        pair, inflation = np.array([usual, usual]), 1.0
        pair[1, :, place] = unknown[place]
        if isinstance(column, LabelColumn):
            # A new label is like any one of the known ones, however few rows that has, and they are only a sample.
            labels = random.permutation(np.unique(sample[:, place], axis=0))
            pair[0, :, place] = np.resize(labels, (count, column.width))
            inflation = (len(labels) + 1) / max(len(labels) - 1, 1)
        return pair, inflation

    found = []
    for some in slices(0, len(columns), _BLANKED_ROWS // count):
        pairs, inflations = zip(*map(known_and_unknown, columns[some], places[some]), strict=True)
        # One member is enough to tell the size of an effect.
        outputs = host_outputs(trained.nets[0], np.reshape(pairs, (-1, len(unknown))))[0]
        if problem.encoding.has_log_link:
            outputs = np.log(np.maximum(outputs, _LEAST_RATE))
        changes = np.diff(outputs.reshape(len(pairs), 2, count, -1), axis=1)[:, 0]
        found.append(np.mean(changes**2, axis=1) * np.array(inflations)[:, None])
    return Unknowns(unknown, np.array([place.start for place in places]), np.concatenate(found))


def _unknown_inputs(column: Column) -> Floats:
    """What a column makes of a missing value. It is NaN, which no label's inputs are, if that is a label too."""
    inputs = np.empty((column.width, 1))
    is_label = isinstance(column, LabelColumn)
    column.encode(np.array([-1]) if is_label else column.read(as_table({column.name: [None]}), 0, []), inputs)
    return np.full(column.width, np.nan) if column.is_one_hot and inputs.max() == 1 else inputs[:, 0]
