"""A model's `score`, `importance`, `partial_dependence` and `explain`: from the user's table to a DataFrame."""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError, OptionError, warn
from encogpy.formats.data import is_data_file, load_data
from encogpy.nn.bundle import current_provenance, provenance_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.losses import as_loss
from encogpy.nn.predictor import (
    check_encoded,
    chosen_threshold,
    encode_inputs,
    is_recurrent,
    positive_output,
    warn_if_out_of_range,
)
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.support.paths import PathLike
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.encoding import encoding_of, row_weights
from encogpy.tables.frames import data_frame
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.reader import load_table, schema_of
from encogpy.tables.table import Table, as_table, has_names, listed, plain_names, shown
from encogpy.tabular.insight import dependence, evaluation, plots
from encogpy.tabular.insight import importance as shuffling
from encogpy.tabular.insight.background import Background, background_of
from encogpy.tabular.insight.shapley import shapley_values
from encogpy.tabular.splits import FOLDS
from encogpy.training.prediction import device_for, raw_outputs

# More background rows than this are summarised.
_MOST_BACKGROUND = 100


def _read(model: Model, table: Any) -> Any:
    """A file's table or data set. Anything else is left as it is."""
    if not isinstance(table, str | os.PathLike):
        return table
    if is_data_file(table):
        return load_data(table)
    table = load_table(table, TableOptions(), schema=schema_of(model))
    for note in table.notes:
        warn(note)
    return table


def _examples(model: Model, table: Any) -> Dataset:
    """The encoded rows, with their targets."""
    if isinstance(table := _read(model, table), Dataset):
        return encoded_for(model.encoding, table)
    if model.encoding is None:
        raise OptionError(f"Expected a Dataset, not a {type(table).__name__}. Use Dataset(x, y).")
    return model.encoding.dataset(table)


def _inputs(model: Model, table: Any) -> Floats:
    """The encoded rows, without any targets."""
    if isinstance(table := _read(model, table), Dataset):
        return check_encoded(model, np.asarray(encoded_for(model.encoding, table).x))
    return encode_inputs(model, table)


def _columns(model: Model) -> dict[str, tuple[Column, slice]]:
    """Each input column by name, with its place among the encoded inputs."""
    if is_recurrent(model):
        raise OptionError("A network with context layers has no answer for one row: earlier rows act on it too.")
    if encoding := encoding_of(model):
        pairs = zip(encoding.input_columns, encoding.input_places, strict=True)
        return {column.name: (column, place) for column, place in pairs}
    names = plain_names("x", model.sizes[0])
    return {name: (NumberColumn(name), slice(index, index + 1)) for index, name in enumerate(names)}


def _unused(name: str, taken: Any) -> str:
    """The name, with underscores added until it is free."""
    return _unused(f"{name}_", taken) if name in taken else name


def score(model: Model, table: Any, device: str | Device, plot: PathLike | None) -> dict[str, Any]:
    """See `TableModel.score`."""
    plots.require_plottable(plot)
    data = _examples(model, table)
    loss = as_loss(None, model.activations[-1])
    Examples(data, members_of(model)[0].topology, loss)  # It refuses targets that do not suit.
    outputs = raw_outputs(model, data.x, device_for(model, len(data), device, "auto"), "float32", "auto")[0]
    predictions = evaluation.predictions_of(model, outputs, data, loss)
    if plot is not None:
        plots.draw(plot, predictions, f"{len(data):,} rows")
    source = str(table) if isinstance(table, str | os.PathLike) else "the table"
    return predictions.summary(source, np.arange(len(data)) % FOLDS, encoding_of(model), chosen_threshold(model))


def importance(model: Model, table: Any, device: str | Device, plot: PathLike | None) -> Any:
    """See `TableModel.importance`."""
    plots.require_plottable(plot)
    found = shuffling.importance(model, _examples(model, table), as_loss(None, model.activations[-1]), device, "auto")
    if plot is not None:
        plots.draw_importance(plot, found)
    columns = [("importance", np.array(found.rises)), ("spread", np.array(found.spreads))]
    return data_frame(columns, found.names, "column")


def dependence_columns(
    model: Model, x: Floats, table: Any, name: str, values: Any, device: str | Device, plot: PathLike | None
) -> list[tuple[str, NDArray[Any]]]:
    """`x` has the table's rows, encoded."""
    plots.require_plottable(plot)
    columns = _columns(model)
    encoding = encoding_of(model)
    if not (found := Table(list(columns), []).matches(str(name))):
        raise OptionError(
            f"The model does not use a column {shown(str(name))}. Its inputs are {listed(list(columns))}."
        )
    column, place = list(columns.values())[found[0]]
    weights = None
    if not len(x):
        raise DataError("Partial dependence is a mean over a table's rows, and this one has none.")
    if isinstance(table, Dataset):
        weights = table.sample_weight
    elif encoding and has_names(table):
        table = encoding.apply_schema(as_table(table, encoding.schema.names))
        is_weighted = encoding.weight_column and table.matches(encoding.weight_column)
        weights = row_weights(table, table.find(encoding.weight_column)) if is_weighted else None
    if values is None:
        is_named = encoding and isinstance(table, Table) and table.matches(column.name)
        read = column.read(table, table.find(column.name), []) if is_named else None
        values = column.grid(x[:, place], read)
    given = as_table({column.name: list(values) if isinstance(values, range) else values})
    if not len(given):
        raise OptionError("Partial dependence needs one value at least.")
    notes: list[str] = []
    encoded = np.empty((column.width, len(given)))
    known = encoding.apply_schema(given) if encoding else given
    column.encode(column.read(known, 0, notes), encoded)
    for note in notes:
        warn(note)
    means = dependence.mean_predictions(model, x, weights, place, encoded.T, device)
    names = evaluation.column_names(model)
    shown_outputs = [encoding.positive_index] if encoding and encoding.positive_index is not None else range(len(names))
    result = [(column.name, np.asarray(given.columns[0]))]
    result += [(names[output], means[:, output]) for output in shown_outputs]
    if plot is not None:
        plots.draw_dependence(plot, result)
    return result


def partial_dependence(model: Model, table: Any, name: str, values: Any, device: Any, plot: PathLike | None) -> Any:
    """See `TableModel.partial_dependence`."""
    table = _read(model, table)
    return data_frame(dependence_columns(model, _inputs(model, table), table, name, values, device, plot))


def _output_index(model: Model, output: object) -> int:
    names = evaluation.output_names(model)
    encoding = encoding_of(model)
    if output is None and (len(names) == 1 or (len(names) == 2 and model.activations[-1].name == "softmax")):
        return min(positive_output(model), len(names) - 1)
    if output is not None and encoding and encoding.class_column:
        index = int(encoding.class_column.codes(as_table({"output": [output]}), 0)[0])
    else:
        index = names.index(str(output)) if str(output) in names else -1
    if index < 0:
        raise OptionError(f"Name the output to explain, as one of {listed(names)}.")
    return index


def _background(model: Model, given: Floats | None, x: Floats, places: list[slice]) -> Background:
    """The encoded rows to compare with: those given, those that `fit` stored, the mean row, or `x` itself."""
    provenance = provenance_of(model)
    encoding = encoding_of(model)
    if given is None and provenance and provenance.background is not None:
        mean_prediction = provenance.mean_prediction if current_provenance(model) else None
        return Background(provenance.background, provenance.background_weights, mean_prediction)
    if given is None and encoding and encoding.matches_by_name:
        return Background(encoding.usual_inputs[None])
    rows = x if given is None else given
    if len(rows) < (2 if given is None else 1):
        raise DataError("An explanation compares a row with others, and this model has none stored. Give a background.")
    return Background(rows) if len(rows) <= _MOST_BACKGROUND else background_of(model, rows, None, places)


def explanation_columns(
    model: Model, x: Floats, output: object, background: Floats | None, device: str | Device, plot: PathLike | None
) -> list[tuple[str, NDArray[Any]]]:
    """The rows are encoded."""
    plots.require_plottable(plot)
    columns = _columns(model)
    index = _output_index(model, output)
    places = [place for _, place in columns.values()]
    base, values = shapley_values(model, x, _background(model, background, x, places), places, index, device)
    if plot is not None:
        plots.draw_explanation(plot, list(columns), base, values, evaluation.column_names(model)[index])
    return [(_unused("base", columns), np.full(len(x), base)), *zip(columns, values.T, strict=True)]


def explain(model: Model, rows: Any, output: object, background: Any, device: Any, plot: PathLike | None) -> Any:
    """See `TableModel.explain`."""
    others = None if background is None else _inputs(model, background)
    x = _inputs(model, rows)
    warn_if_out_of_range(model, x)
    columns = explanation_columns(model, x, output, others, device, plot)
    return data_frame(columns, rows.index if hasattr(rows, "iloc") and has_names(rows) else None)
