"""The `network` group of a model file, but for its weights. docs/file-format.md describes the layout."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from encogpy.formats.hdf5 import encoder_group
from encogpy.formats.hdf5.graph_group import read_graph, write_graph
from encogpy.formats.hdf5.io import get_array, get_finite, get_group, get_texts, put_array, put_texts, text
from encogpy.nn.activations import (
    MAX_PARAMETERS,
    TRACED,
    Activation,
    PerNeuron,
    TracedActivation,
    traced_activation,
    with_parameters,
)
from encogpy.nn.encog.wiring import Context, Wiring
from encogpy.nn.topology import MAX_LAYERS, Monotonicity, Topology
from encogpy.support.checks import whole_number
from encogpy.support.faults import Unreadable
from encogpy.trace.stored import describe

_WIRINGS = _MASK, _SHORTCUT, _CONTEXT, _BIAS, _PER_NEURON = "mask", "shortcut", "context", "bias", "per_neuron"
_MONOTONIC = "monotonic"
# The activations that earlier releases lack. Each name is a feature too.
_NEWER_ACTIVATIONS = ("exp", "elu", "mish", TRACED)
FEATURES = (*_WIRINGS, *encoder_group.FEATURES, _MONOTONIC, *_NEWER_ACTIVATIONS)
# The features of a group that always has an embedding, whatever its file requires.
WITH_EMBEDDING = (encoder_group.EMBEDDING,)
_CONTEXT_TABLES = ("counts", "offsets", "sizes")


def write_topology(group: Any, topology: Topology) -> list[str]:
    """Return the features that a reader needs."""
    wiring = topology.wiring
    neurons = [neuron for layer in topology.activations if isinstance(layer, PerNeuron) for neuron in layer.neurons]
    used = {
        _MASK: bool(topology.missing_bits),
        _SHORTCUT: wiring.shortcut,
        _CONTEXT: topology.is_recurrent,
        _BIAS: wiring.biases != Wiring.usual(len(topology.sizes), wiring.shortcut).biases,
        _PER_NEURON: bool(neurons),
        _MONOTONIC: topology.monotonicity is not None,
        **{name: name in {a.name for a in (*topology.activations, *neurons)} for name in _NEWER_ACTIVATIONS},
    }
    put_array(group, "sizes", np.array(topology.sizes, dtype=np.int64))
    _write_activations(group, topology.activations)
    for index, activation in enumerate(topology.activations):
        if isinstance(activation, TracedActivation):
            write_graph(group.create_group(f"{TRACED}/{index}"), describe(activation.graph))
    if used[_PER_NEURON]:
        _write_activations(group.create_group("neurons"), neurons)
    if topology.encoder:
        used[encoder_group.write_encoder(group, topology.encoder)] = True
    if topology.monotonicity:
        put_array(group, "directions", np.concatenate(topology.monotonicity).astype(np.int8))
    if used[_MASK]:
        put_array(group, "missing", np.frombuffer(topology.missing_bits, np.uint8))
    if used[_BIAS]:
        put_array(group, "has_bias", np.array([bias is not None for bias in wiring.biases], np.uint8))
        put_array(group, "biases", np.array([bias or 0.0 for bias in wiring.biases]))
    if wiring.context:
        context = group.create_group("context")
        for name in (*_CONTEXT_TABLES, "start"):
            put_array(context, name, np.array(getattr(wiring.context, name)))
    return [name for name, is_used in used.items() if is_used]


def read_topology(group: Any, features: Collection[str]) -> Topology:
    stored = get_array(group, "sizes", "iu", (None,))
    if not 2 <= len(stored) <= MAX_LAYERS:
        raise Unreadable(f"its network has {len(stored):,} layers, and must have from 2 to {MAX_LAYERS:,}")
    sizes = tuple(whole_number("A layer's size", size, at_least=1) for size in stored)
    encoder = encoder_group.read_encoder(group, features, sizes[0])
    if encoder and any(name in features for name in _WIRINGS):
        raise Unreadable("it has an encoder, which only a plain stack of layers can have")
    wiring = _read_wiring(group, len(sizes), features)
    topology = Topology(sizes, _read_layers(group, sizes[1:]), wiring, encoder=encoder)
    if _MONOTONIC in features:
        directions = get_array(group, "directions", "i", (sizes[0] + sizes[-1],)).tolist()
        inputs, outputs = tuple(directions[: sizes[0]]), tuple(directions[sizes[0] :])
        if not (set(inputs) <= {-1, 0, 1} and set(outputs) <= {-1, 1}):
            raise Unreadable("the directions of its monotonic inputs are out of range")
        topology = replace(topology, monotonicity=Monotonicity(inputs, outputs))
    if _MASK not in features:
        return topology
    bits = get_array(group, "missing", "u", (-(-topology.weight_count // 8),))
    return topology.lacking(np.unpackbits(bits)[: topology.weight_count] > 0)


def _write_activations(group: Any, activations: Sequence[Activation]) -> None:
    parameters = np.zeros((len(activations), MAX_PARAMETERS))
    for row, activation in zip(parameters, activations, strict=True):
        row[: len(activation.parameters)] = activation.parameters
    put_array(group, "activations", text([activation.name for activation in activations]))
    put_array(group, "parameters", parameters)


def _stored_activations(group: Any, count: int) -> list[tuple[str, list[float]]]:
    names = get_texts(group, "activations", count)
    parameters = get_array(group, "parameters", "f", (count, MAX_PARAMETERS))
    return list(zip(names, parameters.tolist(), strict=True))


def _read_layers(group: Any, sizes: Sequence[int]) -> tuple[Activation, ...]:
    stored = _stored_activations(group, len(sizes))
    count = sum(size for size, (name, _) in zip(sizes, stored, strict=True) if name == _PER_NEURON)
    neurons = (
        with_parameters(*neuron)
        for neuron in (_stored_activations(get_group(group, "neurons"), count) if count else ())
    )

    def of_layer(index: int, name: str, parameters: list[float]) -> Activation:
        if name == TRACED:
            return traced_activation(read_graph(get_group(get_group(group, TRACED), str(index))))
        return (
            PerNeuron(list(islice(neurons, sizes[index]))) if name == _PER_NEURON else with_parameters(name, parameters)
        )

    return tuple(of_layer(index, *layer) for index, layer in enumerate(stored))


def _read_wiring(group: Any, layers: int, features: Collection[str]) -> Wiring:
    biases = Wiring.usual(layers, _SHORTCUT in features).biases
    context = None
    if _BIAS in features:
        present = get_array(group, "has_bias", "u", (layers,))
        values = get_finite(group, "biases", (layers,)).tolist()
        biases = tuple(value if has_bias else None for has_bias, value in zip(present, values, strict=True))
    if _CONTEXT in features:
        tables = get_group(group, "context")
        counts, offsets, sizes = (tuple(get_array(tables, name, "i", (layers,)).tolist()) for name in _CONTEXT_TABLES)
        context = Context(counts, offsets, sizes, tuple(get_finite(tables, "start", (None,)).tolist()))
    return Wiring(biases, _SHORTCUT in features, context)


def write_settings(group: Any, settings: Mapping[str, str]) -> list[str]:
    """Return the features that a reader needs."""
    if not settings:
        return []
    return put_texts(group, "setting_names", list(settings)) + put_texts(group, "settings", list(settings.values()))


def read_settings(group: Any) -> dict[str, str]:
    if "settings" not in group:
        return {}
    names = get_texts(group, "setting_names", None)
    return dict(zip(names, get_texts(group, "settings", len(names)), strict=True))
