"""Reading a floating-point network of FANN from a .net file."""

import re
from collections.abc import Mapping
from functools import cache

import numpy as np

from encogpy.formats.encog_fann.fann_layout import (
    CONNECTIONS,
    NEURONS,
    SCALING_KEYS,
    SETTING,
    TRAINING_DEFAULTS,
    neurons_of_slots,
    slots_of_neurons,
)
from encogpy.formats.encog_fann.text import lines_of, real_numbers, require_count, required, whole_numbers
from encogpy.nn.activations import Activation, for_layer
from encogpy.nn.encog.legacy_formulas import FANN
from encogpy.nn.encog.wiring import Wiring
from encogpy.nn.network import FlatNetwork, network_of
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats, Integers
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.scaling import Scaling
from encogpy.tables.table import shown

# Missing links take memory too. Past this size, a network must have _LEAST_DENSITY of its links.
_SMALL_NETWORK = 1 << 22
_LEAST_DENSITY = 1e-3
_TUPLE = re.compile(r"\(([^()]*)\)")


def read(path: PathLike) -> FlatNetwork:
    """Return the network in a FANN file (.net), with its scaling if it has one."""
    lines = lines_of(path)
    _require_version(next(lines, ""))
    entries: dict[str, str] = {}
    for line in lines:
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or key in entries:
            raise Unreadable(f"it is cut short or damaged at the line {shown(line)}")
        entries[key] = value

    counts = whole_numbers(required(entries, "layer_sizes").split(), "layer_sizes")
    require_count(len(counts), _whole(entries, "num_layers"), "layers")
    if (kind := _whole(entries, "network_type")) > 1:
        raise Unreadable(f"its network_type is {kind}, which is neither layered (0) nor shortcut (1)")
    sizes = tuple(count - (not kind or not layer) for layer, count in enumerate(counts))
    if len(sizes) < 2 or min(sizes) < 1:
        raise Unreadable("its layer_sizes must list two layers or more, each with a neuron beside its bias")

    links, codes, steepnesses = _tuples(entries, NEURONS, 3, sum(counts))
    fan_in = whole_numbers(links, "a neuron")
    neurons = zip(fan_in, whole_numbers(codes, "a neuron"), real_numbers(steepnesses, "a neuron").tolist(), strict=True)
    wiring = Wiring.usual(len(sizes), shortcut=bool(kind))
    topology = Topology(sizes, _activations(list(neurons), counts, sizes), wiring)
    sources, values = _tuples(entries, CONNECTIONS, 2, sum(fan_in))
    if topology.weight_count > max(_SMALL_NETWORK, len(values) / _LEAST_DENSITY):
        raise Unreadable(f"it has {len(values):,} links of {topology.weight_count:,}, too few to hold as matrices")

    (rate,) = _reals(entries, "connection_rate", 1)
    places = _places(topology, fan_in, np.array(whole_numbers(sources, "a connection"), np.int64), in_order=rate >= 1)
    weights = np.zeros(topology.weight_count)
    missing = np.ones(topology.weight_count, np.bool_)
    weights[places], missing[places] = real_numbers(values, "a connection"), False
    settings = {SETTING + key: value for key, value in entries.items() if key in TRAINING_DEFAULTS}
    return network_of(topology.lacking(missing), weights, _scaling(entries, sizes), settings)


def _require_version(line: str) -> None:
    if line.startswith("FANN_FIX"):
        raise Unreadable("it is a fixed-point FANN network. Use the floating-point file that fann_save writes")
    if line.startswith("FANN_FLO_1"):
        raise Unreadable("it has the layout of FANN 1. Load it with FANN 2, and save it again")
    if line not in ("FANN_FLO_2.1", "FANN_FLO_2.0"):
        found = f"its first line is {shown(line)}" if line else "it is empty"
        raise Unreadable(f"it is not a FANN network, or is cut short: {found}")


def _whole(entries: Mapping[str, str], key: str) -> int:
    return whole_numbers([required(entries, key)], key)[0]


def _reals(entries: Mapping[str, str], key: str, count: int) -> Floats:
    values = real_numbers(required(entries, key).split(), key)
    require_count(len(values), count, f"values in {key}")
    return values


def _tuples(entries: Mapping[str, str], key: str, width: int, count: int) -> list[list[str]]:
    """Return the columns of a list such as (1, 2) (3, 4)."""
    what = key.split()[0]
    if key not in entries:
        raise Unreadable(f"it has no list of {what}, so it is cut short or damaged")
    found = _TUPLE.findall(entries[key])
    require_count(len(found), count, what)
    if rest := _TUPLE.sub("", entries[key]).strip():
        raise Unreadable(f"its {what} are damaged at {shown(rest)}")
    if odd := [entry for entry in found if entry.count(",") != width - 1]:
        hint = ". Decimals need a point, not a comma" if odd[0].count(",") == width else ""
        raise Unreadable(f"one of its {what}, {shown(odd[0])}, is not {width} numbers{hint}")
    words = ",".join(found).split(",") if found else []
    return [words[column::width] for column in range(width)]


def _activations(
    neurons: list[tuple[int, int, float]], counts: list[int], sizes: tuple[int, ...]
) -> tuple[Activation, ...]:
    @cache
    def activation(is_linked: bool, code: int, steepness: float) -> Activation:
        if not is_linked:
            return Activation("fann_threshold")  # FANN gives 1 for a neuron with no links, and so does this.
        if code >= len(FANN):
            raise Unreadable(f"it has the activation code {code}, and FANN's end at {len(FANN) - 1}")
        return Activation(list(FANN)[code], steepness=steepness)

    layers = (neurons[start : start + size] for start, size in zip(np.cumsum(counts), sizes[1:], strict=False))
    return tuple(for_layer([activation(links > 0, *rest) for links, *rest in layer]) for layer in layers)


def _places(topology: Topology, fan_in: list[int], sources: Integers, in_order: bool) -> Integers:
    """Where each link's weight lies in the flat vector."""
    slots = slots_of_neurons(topology)
    # For each slot, and last for the unused bias: where its row of weights starts, and the slots that it reads.
    row, first, stop = np.zeros((3, topology.slots.total + 1), np.int64)
    for layer in topology.layers:
        row[layer.neurons] = layer.offset + layer.columns * np.arange(layer.outputs)
        first[layer.neurons], stop[layer.neurons] = layer.sources.start, layer.sources.stop
    targets = np.repeat(slots, fan_in)
    read = np.append(slots, -1)[np.minimum(sources, len(slots))]
    if (stray := (read < first[targets]) | (read >= stop[targets])).any():
        neuron = np.searchsorted(np.cumsum(fan_in), np.argmax(stray), side="right")
        raise Unreadable(
            f"its neuron {neuron} has a link from neuron {sources[np.argmax(stray)]}, which it cannot read"
        )
    places: Integers = row[targets] + read - first[targets]
    if len(np.unique(places)) < len(places):
        raise Unreadable("it lists a link twice")
    # At a rate of 1, FANN takes a neuron's weights in the order of the neurons, whatever the list says.
    lowest = 0 if topology.wiring.shortcut else neurons_of_slots(topology)[first[targets]]
    rank = np.arange(len(sources)) - np.repeat(np.cumsum(fan_in) - fan_in, fan_in)
    if in_order and np.any(sources != lowest + rank):
        raise Unreadable("its connection_rate says that all links exist, and it does not list them in order")
    return places


def _scaling(entries: Mapping[str, str], sizes: tuple[int, ...]) -> Scaling | None:
    if "scale_included" not in entries or not _whole(entries, "scale_included"):
        return None
    sides = zip(SCALING_KEYS, (sizes[0], sizes[-1]), strict=True)
    return Scaling.of(*(np.array([_reals(entries, key, count) for key in keys]) for keys, count in sides))
