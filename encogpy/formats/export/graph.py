"""A model as the exports to C and ONNX see it: columns in, an input stage, affine layers, and columns out."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from encogpy.nn.activations import Activation, needs_row
from encogpy.nn.encoders.embedding import Embedding, EmbeddingParts
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import Stack, stacks_of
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


@dataclass(frozen=True)
class Waves:
    """Members by waved columns by waves, with the mixes before the waves. Frequencies are in radians."""

    frequencies: Floats
    phases: Floats
    mixes: Floats


class Networks:
    """Networks of one topology, whose mean is a `proportion` of the model's outputs."""

    def __init__(self, stack: Stack, language: str) -> None:
        self.proportion, topology, weights = stack
        if topology.is_recurrent:
            raise Unwritable(f"the {language} export keeps nothing between rows, and this network has context layers")
        if whole_row := [a.name for a in topology.activations if needs_row(a) and a.name != "softmax"]:
            raise Unwritable(f"the {language} export has no {whole_row[0]} activation")
        self.topology, self.members, self.shortcut = topology, len(weights), topology.wiring.shortcut
        self.layers = []
        for layer in topology.layers:
            matrices, biases = zip(*(topology.affine(layer, member) for member in weights), strict=True)
            self.layers.append(Dense(np.array(matrices), np.array(biases), layer.activation))
        if not isinstance(encoder := topology.encoder, Embedding | None):
            raise Unwritable(f"the {language} export has no form for the encoder {type(encoder).__name__}")
        self.stage, self.waves = encoder.parts if encoder else None, None
        if encoder and self.stage:
            blocks = (encoder.parameters(member).values() for member in weights)
            gates, frequencies, phases, mixes = map(np.array, zip(*blocks, strict=True))
            self.layers[0] = _with_factors(self.layers[0], self.stage, gates)
            self.waves = Waves(2 * math.pi * frequencies, phases, mixes) if len(self.stage.periodic.columns) else None


class Export:
    """The columns of a model, and its `parts`, of which only a mixture has several."""

    def __init__(self, model: Model, language: str) -> None:
        encoding = encoding_of(model)
        self.parts = [Networks(stack, language) for stack in stacks_of(model)]
        self.is_scaled = encoding is not None
        self.imputes = encoding is not None and encoding.matches_by_name
        self.inputs = encoding.input_columns if encoding else _unnamed("x", model.sizes[0])
        self.targets = _predicted_columns(encoding) if encoding else _unnamed("y", model.sizes[-1])
        self.classes = self.targets[0].categories
        self.input_forms = [column.exported() for column in self.inputs]
        self.numeric_targets = [column for column in self.targets if isinstance(column, NumberColumn)]


def _with_factors(layer: Dense, stage: EmbeddingParts, gates: Floats) -> Dense:
    """The first layer takes over the gate, and the ramps' means and gains."""
    weights, ramps = (
        layer.weights * (gates[:, None] if stage.has_gate else 1),
        slice(stage.periodic_features.stop, None),
    )
    weights[..., ramps] *= stage.piecewise.gains
    return Dense(weights, layer.biases - weights[..., ramps] @ stage.piecewise.means, layer.activation)


def _predicted_columns(encoding: Encoding) -> tuple[Column, ...]:
    """The centre of a logarithm takes over its factor of the mean."""
    if not encoding.mean_factors or encoding.class_column:
        return encoding.target_columns
    pairs = zip(encoding.numeric_targets, encoding.mean_factors, strict=True)
    return tuple(replace(column, center=column.center + math.log(factor)) for column, factor in pairs)


def _unnamed(letter: str, count: int) -> tuple[Column, ...]:
    return tuple(NumberColumn(name) for name in plain_names(letter, count))


@np.errstate(all="ignore")
def rounded(values: ArrayLike, dtype: DTypeLike) -> Floats:
    array: Floats = np.asarray(values, dtype)
    if not np.isfinite(array).all():
        raise Unwritable(f"it would hold a number that is too large for {array.dtype}")
    return array


def require_scales_fit(columns: tuple[Column, ...], dtype: DTypeLike) -> None:
    forms = ((column.name, column.exported()) for column in columns)
    scales = {name: form.scale for name, form in forms if isinstance(form, Scaled | Calendar)}
    least = np.finfo(rounded(list(scales.values()), dtype).dtype).tiny
    if tiny := [name for name, scale in scales.items() if abs(scale) < float(least)]:
        raise Unwritable(f"the values of {tiny[0]!r} are too small for {np.dtype(dtype)}")
