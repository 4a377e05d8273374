"""Writing a network as a floating-point .net file of FANN 2."""

import re
from collections.abc import Iterator

import numpy as np

from encogpy.errors import warn
from encogpy.formats.encog_fann import fann_layout as layout
from encogpy.formats.encog_fann.translation import Translation, lone_network
from encogpy.formats.export.graph import rounded
from encogpy.nn.activations import neurons_of
from encogpy.nn.encog.legacy_formulas import FANN
from encogpy.nn.ensemble import Model
from encogpy.nn.network import FlatNetwork, file_settings_of
from encogpy.support.faults import Unwritable
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.scaling import Scaling
from encogpy.tables.table import shown

_CODES = {name: code for code, name in enumerate(FANN)}
_LAST_RELEASED_CODE = 17
# With its mean this many deviations from 0, float32 leaves a column about four digits.
_FAR_FROM_ZERO = 1000


def render(model: Model) -> bytes:
    """Return the bytes of a FANN file, with a table's scaling folded into the weights."""
    net = lone_network(model, "FANN")
    if net.topology.is_recurrent:
        raise Unwritable("FANN has no context layers")
    written = Translation(net)
    scaling = net.encoding if isinstance(net.encoding, Scaling) else None
    folded = None if scaling else encoding_of(net)
    if folded:
        written.fold_targets(folded)
    written.into_fann()
    if folded:
        written.fold_inputs(folded)
        _warn_of_rounding(folded)

    neurons, connections = _neurons_and_connections(written)
    _warn_of_new_codes(net, [code for _, code, _ in neurons])
    sizes = layout.layer_sizes(net.topology)
    shortcut = net.topology.wiring.shortcut
    possible = net.topology.weight_count if shortcut else int(np.dot(sizes[:-1], net.sizes[1:]))
    learning_rate, *training = _training_settings(net)
    lines = [
        *("FANN_FLO_2.1", f"num_layers={len(sizes)}", learning_rate),
        f"connection_rate={1 if len(connections) == possible else min(len(connections) / possible, 0.999999):f}",
        *(f"network_type={shortcut:d}", *training, "layer_sizes=" + "".join(f"{size} " for size in sizes)),
        *(f"scale_included={scaling is not None:d}", *(_scaling_lines(scaling) if scaling else ())),
        f"{layout.NEURONS}=" + "".join(f"({links}, {code}, {steepness:.20e}) " for links, code, steepness in neurons),
        f"{layout.CONNECTIONS}=" + "".join(f"({source}, {weight:.20e}) " for source, weight in connections),
    ]
    return "\n".join([*lines, ""]).encode()


def _neurons_and_connections(written: Translation) -> tuple[list[tuple[int, int, float]], list[tuple[int, float]]]:
    topology = written.topology
    links = written.topology.links()
    numbers = layout.neurons_of_slots(topology)
    sizes = layout.layer_sizes(topology)
    neurons = [(0, 0, 0.0)] * sizes[0]
    connections = list[tuple[int, float]]()
    for layer, size in zip(topology.layers, sizes[1:], strict=True):
        matrix = layer.matrix(written.weights).copy()
        order = np.argsort(numbers[layer.sources])
        if bias := topology.bias_of(layer):
            matrix[:, bias[0]] *= bias[1]  # FANN's bias is always 1.
        rounded(matrix, np.float32)
        sources = numbers[layer.sources][order]
        activations = neurons_of(layer.activation, layer.outputs)
        for activation, row, exists in zip(activations, matrix[:, order], layer.matrix(links)[:, order], strict=True):
            incoming = list(zip(sources[exists].tolist(), row[exists].tolist(), strict=True))
            if not incoming and activation.name != "fann_threshold":
                incoming = [(int(sources[-1]), 0.0)]  # With no link at all, FANN would give 1.
            neurons.append((len(incoming), _CODES[activation.name], *activation.parameters))  # type: ignore[arg-type]
            connections += incoming
        neurons += [(0, *neurons[-1][1:])] * (size - layer.outputs)
    return neurons, connections


def _training_settings(net: FlatNetwork) -> Iterator[str]:
    for key, default in layout.TRAINING_DEFAULTS.items():
        value = file_settings_of(net).get(layout.SETTING + key, default)
        if not re.fullmatch(r"[-+.\deE ]*", value, re.ASCII):
            raise Unwritable(f"its {key} is {shown(value)}, which FANN could not read")
        yield f"{key}={value}" + (" " if key.endswith(("functions", "steepnesses")) else "")


def _scaling_lines(scaling: Scaling) -> Iterator[str]:
    for keys, lists in zip(layout.SCALING_KEYS, scaling.sides, strict=True):
        for key, values in zip(keys, lists, strict=True):
            yield f"{key}=" + "".join(f"{np.format_float_positional(value, min_digits=6)} " for value in values)


def _warn_of_rounding(encoding: Encoding) -> None:
    columns = encoding.numeric_columns
    if far := [column.name for column in columns if abs(column.center) > _FAR_FROM_ZERO * column.scale]:
        message = f"FANN computes in float32, which blurs {shown(far[0])}: it varies little beside its size."
        warn(f"{message} Subtract a constant from it before you fit.")


def _warn_of_new_codes(net: FlatNetwork, codes: list[int]) -> None:
    if max(codes) > _LAST_RELEASED_CODE and not any(key.startswith(layout.SETTING) for key in file_settings_of(net)):
        message = "Rectifiers need a FANN that is newer than 2.2.0. That release loads them, and gives wrong outputs."
        warn(message)
