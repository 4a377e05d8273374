"""Writing a network as an .eg file that Encog for Java and for C# can read."""

import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

import numpy as np

from encogpy.errors import warn
from encogpy.formats.encog_fann import encog_names as names
from encogpy.formats.encog_fann.translation import Translation, lone_network
from encogpy.formats.export.graph import rounded
from encogpy.nn.activations import Activation, PerNeuron
from encogpy.nn.ensemble import Model
from encogpy.nn.network import FlatNetwork, file_settings_of
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unwritable
from encogpy.tables.encoding import Encoding, encoding_of

_LONG_ARRAY = 2048
# What Encog itself writes, in short and in long arrays.
_DECIMALS, _LONG_DECIMALS = 20, 10
_LIMIT = "0.0000000001"


def render(model: Model) -> bytes:
    """Return the bytes of an Encog file, with any scaling folded into the weights."""
    net = lone_network(model, "Encog")
    if net.topology.wiring.shortcut:
        raise Unwritable("Encog has no shortcut connections")
    settings = file_settings_of(net)
    written = Translation(net)
    params = {key.removeprefix(names.PARAM): value for key, value in settings.items() if key.startswith(names.PARAM)}
    written.into_encog()
    if net.topology.missing_bits or names.CONNECTION_LIMIT in params:
        params.setdefault(names.CONNECTION_LIMIT, _LIMIT)
        # Encog takes a weight below the limit for a missing link.
        written.weights[net.topology.links() & (np.abs(written.weights) < float(_LIMIT))] = 2 * float(_LIMIT)
    if encoding := encoding_of(net):
        written.fold_targets(encoding)
        written.fold_inputs(encoding)
        params |= _column_names(encoding)

    known = names.CSHARP_ACTIVATIONS if names.CSHARP in settings else names.JAVA_ACTIVATIONS
    milliseconds = int(1000 * time.time()) + names.CSHARP_EPOCH * (names.CSHARP in settings)
    lines = [
        f"encog,BasicNetwork,java,{settings.get(names.VERSION, '3.4.1')},1,{milliseconds}",
        *("[BASIC]", "[BASIC:PARAMS]", *(f"{key}={value}" for key, value in params.items())),
        *("[BASIC:NETWORK]", *_network(net, written.weights, params.get(names.CONNECTION_LIMIT, "0"))),
        "[BASIC:ACTIVATION]",
        *(_activation(activation, known) for activation in reversed(written.topology.activations)),
        settings.get(names.INPUT_ACTIVATION, '"ActivationLinear"').replace("org.encog.engine.network.activation.", ""),
    ]
    if any("\n" in line or "\r" in line for line in lines):
        raise Unwritable("a setting that was kept from an Encog file holds a line break")
    return "\n".join([*lines, ""]).encode()


def _column_names(encoding: Encoding) -> dict[str, str]:
    """Encog keeps such lines, and `getPropertyString` returns them."""
    lists = {"inputs": encoding.inputs, "targets": encoding.targets, "classes": encoding.target_columns[0].categories}
    return {
        f"encogpy.{key}": json.dumps(listed) for key, listed in lists.items() if listed and encoding.matches_by_name
    }


def _numbers(values: Iterable[float], decimals: int = _DECIMALS) -> str:
    """Java would read 1e-5 as 1."""
    return ",".join(np.format_float_positional(value + 0.0, decimals, trim="-").removesuffix(".") for value in values)


def _folded_decimals(encoding: Encoding | None) -> int:
    """Weights that meet large inputs, or give small outputs, need more for the same accuracy."""
    if encoding is None:
        return _LONG_DECIMALS
    largest = max(abs(column.center) + abs(column.scale) for column in encoding.numeric_columns)
    smallest = min((abs(column.scale) for column in encoding.numeric_targets), default=1)
    return _LONG_DECIMALS + max(0, round(math.log10(largest))) + max(0, -round(math.log10(smallest)))


def _network(net: FlatNetwork, weights: Floats, limit: str) -> Iterator[str]:
    wiring = net.topology.wiring
    places = net.topology.slots
    layers = len(net.sizes)
    context = wiring.context
    none = [0] * layers
    long_arrays = count()
    slots = np.zeros(places.total)
    slots[places.biases], slots[places.context] = places.bias_values, context.start if context else ()
    entries: dict[str, object] = {
        "beginTraining": file_settings_of(net).get(f"{names.SETTING}beginTraining", 0),
        "connectionLimit": limit,
        "contextTargetOffset": context.offsets if context else none,
        "contextTargetSize": context.sizes if context else none,
        "endTraining": file_settings_of(net).get(f"{names.SETTING}endTraining", layers - 1),
        "hasContext": "t" if context else "f",
        "inputCount": net.sizes[0],
        "layerCounts": net.layer_counts,
        "layerFeedCounts": net.layer_feed_counts,
        "layerContextCount": context.counts[::-1] if context else none,
        "layerIndex": net.layer_index,
        "output": slots,
        "outputCount": net.sizes[-1],
        "weightIndex": net.weight_index,
        "weights": rounded(weights, np.float64),
        "biasActivation": np.array([bias or 0.0 for bias in reversed(wiring.biases)]),
    }
    decimals = _folded_decimals(encoding_of(net))
    for key, value in entries.items():
        if not isinstance(value, np.ndarray):
            yield f"{key}={','.join(map(str, value)) if isinstance(value, list | tuple) else value}"
        elif len(value) < _LONG_ARRAY:
            yield f"{key}={_numbers(value, max(decimals, _DECIMALS))}"
        else:
            yield from (f"{key}=##{next(long_arrays)}", f"##double#{len(value)}")
            for start in range(0, len(value), _LONG_ARRAY):
                yield "   " + _numbers(value[start : start + _LONG_ARRAY], decimals)
            yield "##end"


def _activation(activation: Activation, known: Mapping[str, str | Activation]) -> str:
    if isinstance(activation, PerNeuron):
        raise Unwritable(
            f"Encog has one activation for a layer, and this network has one for each neuron: {activation}"
        )
    activation = Activation("encog_relu") if activation.name == "relu" else activation
    classes = {ours: name for name, ours in known.items()}
    if activation in classes:
        return f'"Activation{classes[activation]}"'
    if activation.name not in classes:
        raise Unwritable(f"Encog has no {activation} activation")
    if activation.name == "softplus" and known is names.JAVA_ACTIVATIONS:
        warn("Only Encog for C# has softplus, as SmoothReLU. Java cannot load it.")
    return ",".join(filter(None, [f'"Activation{classes[activation.name]}"', _numbers(activation.parameters)]))
