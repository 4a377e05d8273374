"""A model's `score`, `importance`, `partial_dependence` and `explain`: from the user's table to a DataFrame."""

import os
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from encogpy.engines.data.examples import Examples
from encogpy.errors import DataError, OptionError, warn
from encogpy.formats.data import is_data_file, load_data
from encogpy.nn.bundle import current_provenance, provenance_of
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Model, members_of
from encogpy.nn.exposures import from_rates
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.loss import Loss
from encogpy.nn.predictor import (
    check_encoded,
    chosen_threshold,
    encode_inputs,
    exposures_of,
    gives_probabilities,
    is_recurrent,
    positive_output,
    predict_encoded,
    warn_if_out_of_range,
)
from encogpy.nn.preprocessor import encoded_for
from encogpy.runtime.devices import Device
from encogpy.support.arrays import Floats
from encogpy.tables.columns.column import TEXT, Column
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.encoding import encoding_of, row_weights
from encogpy.tables.frames import data_frame
from encogpy.tables.in_memory import as_table, has_names
from encogpy.tables.read.options import TableOptions
from encogpy.tables.read.reader import load_table, schema_of
from encogpy.tables.table import Table, listed, plain_names, shown, unused_name
from encogpy.tabular.insight import dependence, evaluation, plots
from encogpy.tabular.insight import importance as shuffling
from encogpy.tabular.insight.background import Background, background_of
from encogpy.tabular.insight.canvas import Canvas, draw_panels, require_plottable
from encogpy.tabular.insight.scores import Predictions
from encogpy.tabular.insight.shapley import shapley_values
from encogpy.tabular.splits import FOLDS
from encogpy.training.prediction import device_for, raw_outputs

# More background rows than this are summarised.
_MOST_BACKGROUND = 100


class EncodedRows(NamedTuple):
    """The networks' inputs for some rows, and the rows' exposures if the model has one."""

    x: Floats
    exposures: Floats | None


def read_rows(model: Model, table: Any) -> Any:
    """A file's table or data set. Anything else is left as it is."""
    if not isinstance(table, str | os.PathLike):
        return table
    if is_data_file(table):
        return load_data(table)
    table = load_table(table, TableOptions(), schema=schema_of(model))
    for note in table.notes:
        warn(note)
    return table


def examples_of(model: Model, table: Any) -> Dataset:
    """The encoded rows, with their targets."""
    if isinstance(table := read_rows(model, table), Dataset):
        return encoded_for(model.encoding, table)
    if model.encoding is None:
        raise OptionError(f"Expected a Dataset, not a {type(table).__name__}. Use Dataset(x, y).")
    return model.encoding.dataset(table)


def _inputs(model: Model, table: Any) -> Floats:
    """The encoded rows, without any targets."""
    if isinstance(table := read_rows(model, table), Dataset):
        return check_encoded(model, np.asarray(encoded_for(model.encoding, table).x))
    return encode_inputs(model, table)


def _encode_rows(model: Model, table: Any) -> EncodedRows:
    table = read_rows(model, table)
    return EncodedRows(_inputs(model, table), exposures_of(model, table))


def _columns(model: Model) -> dict[str, tuple[Column, slice]]:
    """Each input column by name, with its place among the encoded inputs."""
    if is_recurrent(model):
        raise OptionError("A network with context layers has no answer for one row: earlier rows act on it too.")
    if encoding := encoding_of(model):
        pairs = zip(encoding.input_columns, encoding.input_places, strict=True)
        return {column.name: (column, place) for column, place in pairs}
    names = plain_names("x", model.sizes[0])
    return {name: (NumberColumn(name), slice(index, index + 1)) for index, name in enumerate(names)}


def shares_of(column: Column) -> dict[str, float]:
    """Each label's share of the training rows."""
    return dict(zip(column.categories, column.proportions, strict=True))


def predictions_for(model: Model, data: Dataset, device: str | Device) -> Predictions:
    """Those for encoded rows, beside their targets."""
    loss = loss_of(model)
    Examples(data, members_of(model)[0].topology, loss)  # It refuses targets that do not suit.
    outputs = raw_outputs(model, data.x, device_for(model, len(data), device, "auto"), "float32", "auto")[0]
    return evaluation.predictions_of(model, outputs, data, loss)


def loss_of(model: Model) -> Loss:
    """The one that judges a model's answers, whatever it was trained by."""
    return as_loss(CrossEntropy.name if gives_probabilities(model) else None, model.activations[-1])


def score(model: Model, table: Any, device: str | Device, plot: Canvas | None) -> dict[str, Any]:
    """See `TableModel.score`."""
    require_plottable(plot)
    data = examples_of(model, table)
    predictions = predictions_for(model, data, device)
    if plot is not None:
        plots.draw(plot, predictions, f"{len(data):,} rows")
    source = str(table) if isinstance(table, str | os.PathLike) else "the table"
    return predictions.summary(source, np.arange(len(data)) % FOLDS, encoding_of(model), chosen_threshold(model))


def importance(model: Model, table: Any, device: str | Device, plot: Canvas | None) -> Any:
    """See `TableModel.importance`."""
    require_plottable(plot)
    found = shuffling.importance(model, examples_of(model, table), loss_of(model), device, "auto")
    if plot is not None:
        draw_panels(plot, [partial(plots.importance_bars, found)])
    columns = [("importance", np.array(found.rises)), ("spread", np.array(found.spreads))]
    return data_frame(columns, found.names, "column")


def dependence_columns(
    model: Model, x: Floats, table: Any, name: str, values: Any, device: str | Device, plot: Canvas | None
) -> list[tuple[str, NDArray[Any]]]:
    """`x` has the table's rows, encoded."""
    require_plottable(plot)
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
    exposures = exposures_of(model, table)
    if isinstance(table, Dataset):
        weights = from_rates(table.y.reshape(len(x), -1), table.sample_weight, exposures)[1]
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
    means = dependence.mean_predictions(model, x, weights, exposures, place, encoded.T, device)
    names = evaluation.column_names(model)
    shown_outputs = [encoding.positive_index] if encoding and encoding.positive_index is not None else range(len(names))
    result = [(column.name, np.asarray(given.columns[0]))]
    result += [(names[output], means[:, output]) for output in shown_outputs]
    if plot is not None:
        draw_panels(plot, plots.dependence_panels(result, shares_of(column)))
    return result


def partial_dependence(model: Model, table: Any, name: str, values: Any, device: Any, plot: Canvas | None) -> Any:
    """See `TableModel.partial_dependence`."""
    table = read_rows(model, table)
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
    model: Model,
    rows: EncodedRows,
    output: object,
    background: EncodedRows | None,
    device: str | Device,
    plot: Canvas | None,
) -> list[tuple[str, NDArray[Any]]]:
    """The base, and each column's effect on each row. An exposure has an effect of its own, which comes last."""
    require_plottable(plot)
    columns = _columns(model)
    index = _output_index(model, output)
    places = [place for _, place in columns.values()]
    compared = _background(model, background and background.x, rows.x, places)
    base, values = shapley_values(model, rows.x, compared, places, index, device)
    names = list(columns)
    if rows.exposures is not None and (encoding := encoding_of(model)) and encoding.exposure:
        predicted, usual = (base + values.sum(axis=1)) * rows.exposures, 1.0
        if background and background.exposures is not None:
            base, usual = float(predict_encoded(model, *background)[:, index].mean()), background.exposures.mean()
        # The exposure changes before a column on half of the paths, and after it on the others.
        values = values * (rows.exposures[:, None] + usual) / 2
        values = np.column_stack([values, predicted - base - values.sum(axis=1)])
        names.append(encoding.exposure.name)
    if plot is not None:
        inputs = np.full(values.shape, np.nan)
        for position, (column, place) in enumerate(columns.values()):
            inputs[:, position] = np.nan if column.categories or column.kind == TEXT else rows.x[:, place.start]
        output_name = evaluation.column_names(model)[index]
        draw_panels(plot, [partial(plots.explanation, names, base, values, inputs, output_name)])
    return [(unused_name("base", names), np.full(len(values), base)), *zip(names, values.T, strict=True)]


def explain(model: Model, rows: Any, output: object, background: Any, device: Any, plot: Canvas | None) -> Any:
    """See `TableModel.explain`."""
    others = None if background is None else _encode_rows(model, background)
    encoded = _encode_rows(model, rows)
    warn_if_out_of_range(model, encoded.x)
    columns = explanation_columns(model, encoded, output, others, device, plot)
    return data_frame(columns, rows.index if hasattr(rows, "iloc") and has_names(rows) else None)
