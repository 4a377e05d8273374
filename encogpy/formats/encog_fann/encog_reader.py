"""Reading Encog's BasicNetwork from an .eg file."""

import re
from collections.abc import Iterator, Mapping
from itertools import takewhile

import numpy as np

from encogpy.errors import warn
from encogpy.formats.encog_fann import encog_names as names
from encogpy.formats.encog_fann.text import is_whole, lines_of, real_numbers, require_count, required, whole_numbers
from encogpy.nn.activations import FORMULAS, Activation, with_parameters
from encogpy.nn.encog.wiring import Context, Wiring
from encogpy.nn.network import FlatNetwork, network_of
from encogpy.nn.topology import Topology
from encogpy.support.arrays import Floats
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.table import shown

_ACTIVATION = re.compile(r'("?)(?:org\.encog\.engine\.network\.activation\.)?Activation(\w+)\1\s*(?:,(.*))?')
_PLAIN_RELU = Activation("encog_relu")


def read(path: PathLike) -> FlatNetwork:
    """Return the network in an Encog file (.eg)."""
    lines = (line for line in lines_of(path) if not line.startswith("//"))
    settings = _header(next(lines, ""))
    sections = _sections(lines)
    params, entries = (_entries(sections.get(f"[BASIC:{name}]", [])) for name in ("PARAMS", "NETWORK"))
    is_csharp = names.CSHARP in settings

    sizes = _table(entries, "layerFeedCounts")
    if len(sizes) < 2 or min(sizes) < 1:
        raise Unreadable("its layerFeedCounts must list two layers or more, each with a neuron at least")
    wiring = _wiring(entries, sizes)
    weights = _reals(entries, "weights")
    listed = sections.get("[BASIC:ACTIVATION]", [])
    require_count(len(listed), len(sizes), "activations")
    activations = [_activation(line, is_csharp) for line in reversed(listed)]
    topology = Topology(tuple(sizes[::-1]), tuple(activations[1:]), wiring)
    require_count(len(weights), topology.weight_count, "weights")

    if not is_csharp and "e" in entries["weights"]:
        message = f"{path} has numbers with exponents. They are read as written, but Encog for Java misreads them."
        warn(message)
    settings |= {names.PARAM + key: value for key, value in params.items()}
    settings |= {names.SETTING + key: str(_table(entries, key, 1)[0]) for key in names.TRAINED_LAYERS}
    settings[names.INPUT_ACTIVATION] = listed[-1]
    topology = topology.lacking(weights == 0) if names.CONNECTION_LIMIT in params else topology
    net = network_of(topology, weights, settings=settings)
    derived = {"layerIndex": net.layer_index, "weightIndex": net.weight_index}
    for key, expected in (derived | {"inputCount": sizes[-1:], "outputCount": sizes[:1]}).items():
        if _table(entries, key) != expected:
            raise Unreadable(f"its {key} contradicts its layerCounts and layerFeedCounts")
    return net


def _header(line: str) -> dict[str, str]:
    fields = [field.strip() for field in line.split(",")]
    if line.startswith("<"):
        raise Unreadable("it is XML, as Encog 2 wrote it. Only the text files of Encog 3 can be read")
    if fields[0] != "encog" or len(fields) < 6 or not (is_whole(fields[4]) and is_whole(fields[5])):
        found = f"its first line is {shown(line)}" if line else "it is empty"
        raise Unreadable(f"it is not an Encog network, or is cut short: {found}")
    if fields[1] != "BasicNetwork":
        raise Unreadable(f"it holds an Encog {shown(fields[1])}, and only a BasicNetwork can be read")
    if int(fields[4]) > 1:
        raise Unreadable(f"its file version is {fields[4]}, and only version 1 can be read")
    return {names.VERSION: fields[3]} | ({names.CSHARP: "t"} if int(fields[5]) > names.CSHARP_EPOCH else {})


def _sections(lines: Iterator[str]) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    current: list[str] = []
    for line in lines:
        if not line.startswith("["):
            current.append(line)
        elif line in sections:
            raise Unreadable(f"it has the section {shown(line)} twice")
        else:
            current = sections[line] = []
    return sections


def _entries(lines: list[str]) -> dict[str, str]:
    """A long array follows its key on lines of its own."""
    entries, rest = {}, iter(lines)
    for line in rest:
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals or key in entries:
            raise Unreadable(f"it is cut short or damaged at the line {shown(line)}")
        if re.fullmatch(r"##\d+", value):
            (length,) = whole_numbers([next(rest, "").removeprefix("##double#")], f"the length of {shown(key)}")
            value = ",".join(takewhile("##end".__ne__, rest))
            require_count(value.count(",") + bool(value), length, f"values in {shown(key)}")
        entries[key] = value
    return entries


def _table(entries: Mapping[str, str], key: str, length: int | None = None) -> list[int]:
    values = whole_numbers(required(entries, key).split(","), key)
    require_count(len(values), length or len(values), f"entries in {key}")
    return values


def _reals(entries: Mapping[str, str], key: str) -> Floats:
    return real_numbers(("nan" if word == "?" else word for word in required(entries, key).split(",")), key)


def _wiring(entries: Mapping[str, str], sizes: list[int]) -> Wiring:
    """The file's tables have the output layer first."""
    keys = ("layerCounts", "layerContextCount", "contextTargetOffset", "contextTargetSize")
    counts, contexts, offsets, copied = (_table(entries, key, len(sizes)) for key in keys)
    # Encog takes the biases and the context from the stored values of the slots, not from biasActivation.
    slots = _reals(entries, "output")
    require_count(len(slots), sum(counts), "values in output")
    require_count(len(_reals(entries, "biasActivation")), len(sizes), "entries in biasActivation")
    biases, start = [], []
    for layer, size, context in zip(np.split(slots, np.cumsum(counts)), sizes, contexts, strict=False):
        if len(layer) - size - context not in (0, 1):
            raise Unreadable("its layerCounts contradict its layerFeedCounts and layerContextCount")
        biases.append(float(layer[size]) if len(layer) > size + context else None)
        start += layer[len(layer) - context :].tolist()
    if not start and any(copied):
        raise Unreadable("its contextTargetSize fills context slots, and its layerContextCount has none")
    carried = Context(tuple(contexts[::-1]), tuple(offsets), tuple(copied), tuple(start)) if start else None
    return Wiring(tuple(biases[::-1]), context=carried)


def _activation(line: str, is_csharp: bool) -> Activation:
    found = _ACTIVATION.fullmatch(line)
    known = names.CSHARP_ACTIVATIONS if is_csharp else names.JAVA_ACTIVATIONS
    if not found or found[2] not in known:
        raise Unreadable(f"its activation {shown(line.split('.')[-1])} is cut short, or is not one of Encog's own")
    ours = known[found[2]]
    what = f"Activation{found[2]}"
    if isinstance(ours, Activation):
        return ours
    if is_csharp and ours == _PLAIN_RELU.name:
        return Activation("relu")  # C# does not read its parameters back.
    parameters = real_numbers(found[3].split(",") if found[3] else [], what).tolist()
    if len(parameters) != len(FORMULAS[ours].defaults):
        raise Unreadable(f"its {what} needs {len(FORMULAS[ours].defaults)} parameters, and has {len(parameters)}")
    activation = with_parameters(ours, parameters)
    return Activation("relu") if activation == _PLAIN_RELU else activation
