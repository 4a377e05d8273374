"""A model as the exports to C and ONNX see it: columns in, an encoder, affine layers, and columns out."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from encogpy.nn.activations import Activation, needs_row
from encogpy.nn.encoders.export_form import ExportForm, FeatureMap, GridMap
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import continued_trend, stacks_of
from encogpy.nn.stacked import Stack
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unwritable
from encogpy.tables.columns.column import Column
from encogpy.tables.columns.forms import Calendar, Scaled
from encogpy.tables.columns.number import NumberColumn
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.table import plain_names

PRECISIONS = ("float32", "float64")


@dataclass(frozen=True)
class Dense:
    """`weights` is members by neurons by sources. In a shortcut network, the nearest layer's sources come first."""

    weights: Floats
    biases: Floats
    activation: Activation


class Networks:
    """Networks of one topology, whose mean is a `proportion` of the model's outputs."""

    def __init__(self, stack: Stack, language: str) -> None:
        self.proportion, topology, weights = stack
        if topology.is_recurrent:
            raise Unwritable(f"the {language} export keeps nothing between rows, and this network has context layers")
        if whole_row := [a.name for a in topology.activations if needs_row(a) and a.name != "softmax"]:
            raise Unwritable(f"the {language} export has no {whole_row[0]} activation")
        self.topology = topology
        self.members = len(weights)
        self.shortcut = topology.wiring.shortcut
        self.layers = []
        for layer in topology.layers:
            matrices, biases = zip(*(topology.affine(layer, member) for member in weights), strict=True)
            self.layers.append(Dense(np.array(matrices), np.array(biases), layer.activation))
        # The first member's, and its maps that have any values. Those in `by_member` have tables for each member.
        self.encoder: ExportForm | None = None
        self.maps: list[FeatureMap | GridMap] = []
        self.by_member: set[str] = set()
        # What each member multiplies the encoder's features by.
        self.factors: Floats = np.empty((self.members, 0))
        if encoder := topology.encoder:
            forms = [form for member in weights if (form := encoder.export_form(encoder.parameters(member)))]
            if not forms:
                raise Unwritable(f"the {language} export has no form for the encoder {type(encoder).__name__}")
            self._take_encoder(forms)

    def _take_encoder(self, forms: list[ExportForm]) -> None:
        """Fold the encoder's offsets into the first layer, and find the maps that members share."""
        self.encoder, first = forms[0], self.layers[0]
        self.factors, offsets = np.array([(form.factors, form.offsets) for form in forms]).swapaxes(0, 1)
        self.layers[0] = replace(first, biases=first.biases + np.einsum("mjk,mk->mj", first.weights, offsets))
        for maps in zip(*(form.maps for form in forms), strict=True):
            if not (step := maps[0]).width:
                continue
            tables = {name: np.array([each.tables[name] for each in maps]) for name in step.tables}
            has_mixes = isinstance(step, FeatureMap) and step.mixes is not None
            mixes: dict[str, Any] = {"mixes": np.array([each.mixes for each in maps])} if has_mixes else {}
            if any(np.any(values != values[0]) for values in (*tables.values(), *mixes.values())):
                self.by_member.add(step.name)
                step = replace(step, tables=tables, **mixes)
            self.maps.append(step)


class Trend(NamedTuple):
    """After the `last` day of the input `column`, each output's sum rises by its slope in every `unit` of days.

    It also rises by one of the `constants`, and by the `factors` on the encoded inputs at these places.
    """

    column: int
    last: float
    unit: float
    slopes: Floats
    constants: Floats
    factors: dict[int, Floats]


class Export:
    """The columns of a model, and its `parts`, of which only a mixture has several."""

    def __init__(self, model: Model, language: str) -> None:
        encoding = encoding_of(model)
        self.parts = [Networks(stack, language) for stack in stacks_of(model)]
        self.is_scaled = encoding is not None
        self.imputes = encoding is not None and encoding.matches_by_name
        self.inputs = encoding.input_columns if encoding else _unnamed_columns("x", model.sizes[0])
        self.targets = _predicted_columns(encoding) if encoding else _unnamed_columns("y", model.sizes[-1])
        self.classes = self.targets[0].categories
        self.input_forms = [column.exported() for column in self.inputs]
        self.numeric_targets = [column for column in self.targets if isinstance(column, NumberColumn)]
        # A logarithm's exponential is above 0 as it is.
        self.floored = [i for i in (encoding.never_negative if encoding else ()) if not self.targets[i].is_logarithmic]
        # It follows the inputs, as one more.
        self.exposure = encoding.exposure if encoding else None
        self.input_count = len(self.inputs) + bool(self.exposure)
        self.has_log_link = bool(encoding and encoding.has_log_link)
        self.trends = _trends(model, encoding) if encoding else []


def _trends(model: Model, encoding: Encoding) -> list[Trend]:
    if not (drift := continued_trend(model)):
        return []
    starts = [place.start for place in encoding.input_places]
    trends = []
    for date in np.flatnonzero(drift.moves):
        column = starts.index(drift.inputs[date])
        form, (constants, *seasons) = encoding.input_columns[column].exported(), drift.seasons[:, date]
        assert isinstance(form, Calendar)
        factors = {place: row for place, row in enumerate(seasons, start=starts[column] + 1) if row.any()}
        trends.append(Trend(column, form.center + form.scale, form.scale, drift.slopes[date], constants, factors))
    return trends


def _predicted_columns(encoding: Encoding) -> tuple[Column, ...]:
    """The targets' columns, with each logarithm's retransformation factor folded into its centre."""
    if not encoding.mean_factors or encoding.class_column:
        return encoding.target_columns
    pairs = zip(encoding.numeric_targets, encoding.mean_factors, strict=True)
    return tuple(replace(column, center=column.center + math.log(factor)) for column, factor in pairs)


def _unnamed_columns(letter: str, count: int) -> tuple[Column, ...]:
    return tuple(NumberColumn(name) for name in plain_names(letter, count))


@np.errstate(all="ignore")
def rounded(values: ArrayLike, dtype: DTypeLike) -> Floats:
    """Round values to the type of the export, and refuse any that overflow."""
    array: Floats = np.asarray(values, dtype)
    if not np.isfinite(array).all():
        raise Unwritable(f"it would hold a number that is too large for {array.dtype}")
    return array


def require_scales_fit(columns: tuple[Column, ...], dtype: DTypeLike) -> None:
    """Refuse a column whose scale overflows or underflows the type of the export."""
    forms = ((column.name, column.exported()) for column in columns)
    scales = {name: form.scale for name, form in forms if isinstance(form, Scaled | Calendar)}
    least = np.finfo(rounded(list(scales.values()), dtype).dtype).tiny
    if tiny := [name for name, scale in scales.items() if abs(scale) < float(least)]:
        raise Unwritable(f"the values of {tiny[0]!r} are too small for {np.dtype(dtype)}")
