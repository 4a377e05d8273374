"""Networks, ensembles and checkpoints in HDF5. docs/file-format.md describes the layout."""

from typing import Any

import numpy as np

from encogpy._version import __version__
from encogpy.errors import ModelFileError
from encogpy.formats import hdf5
from encogpy.formats.atomic import PathLike
from encogpy.formats.checkpoint import Checkpoint, read_checkpoint, read_diverged, write_checkpoint
from encogpy.formats.encoding_group import read_encoding, write_encoding
from encogpy.formats.hdf5 import Unreadable, get_array, get_attribute, get_finite, get_group, put_array, text
from encogpy.model.activations import FORMULAS, MAX_PARAMETERS, Activation
from encogpy.model.arrays import Floats
from encogpy.model.ensemble import MAX_MEMBERS, Ensemble, Model, members_of, weights_of
from encogpy.model.network import network_of, topology_of
from encogpy.model.options import one_of, whole_number
from encogpy.model.topology import Topology

FORMAT = "encogpy"
VERSION = 1
# The optional features that this release can read, if a file lists them in `requires`.
_ENSEMBLE, _ENCODING = "ensemble", "encoding"
_KNOWN_FEATURES = frozenset({_ENSEMBLE, _ENCODING})


def write(path: PathLike, model: Model, checkpoint: Checkpoint | None = None) -> None:
    topology, is_ensemble = topology_of(members_of(model)[0]), isinstance(model, Ensemble)
    parameters = np.zeros((len(topology.activations), MAX_PARAMETERS))
    for row, activation in zip(parameters, topology.activations, strict=True):
        row[: len(activation.parameters)] = activation.parameters
    features = [_ENSEMBLE] * is_ensemble + [_ENCODING] * (model.encoding is not None)
    with hdf5.writing(path, ModelFileError) as file:
        file.attrs.update(format=text(FORMAT), version=VERSION, requires=text(features))
        file.attrs["written_by"] = text(f"encogpy {__version__}")
        group = file.create_group("network")
        put_array(group, "sizes", np.array(topology.sizes, dtype=np.int64))
        put_array(group, "activations", text([activation.name for activation in topology.activations]))
        put_array(group, "parameters", parameters)
        put_array(group, "weights", checkpoint.best.weights if checkpoint and checkpoint.best else weights_of(model))
        if model.encoding is not None:
            write_encoding(file.create_group("encoding"), model.encoding)
        if checkpoint is not None:
            write_checkpoint(file.create_group("trainer"), checkpoint, is_ensemble)


def read_model(path: PathLike) -> Model:
    """Read what is fit to predict with: an ensemble's checkpoint also holds its members that diverged."""
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if not (isinstance(model, Ensemble) and "trainer" in file):
            return model
        diverged = read_diverged(get_group(file, "trainer"), len(model))
        return Ensemble(net for net, failed in zip(model, diverged, strict=True) if not failed)


def read(path: PathLike) -> tuple[Model, Checkpoint | None]:
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if "trainer" not in file:
            return model, None
        return model, read_checkpoint(get_group(file, "trainer"), topology_of(members_of(model)[0]), weights_of(model))


def _read_model(file: Any) -> Model:
    named = "format" in file.attrs and file.attrs.get_id("format").dtype.kind == "S"
    if not named or get_attribute(file, "format", "S") != FORMAT:
        hint = ". It looks like a data set" if "x" in file else ""
        raise Unreadable(f"it is an HDF5 file, but not an encogpy model{hint}")
    if (version := get_attribute(file, "version", "iu")) != VERSION:
        raise Unreadable(f"its format version is {version}, and this release reads {VERSION}. Upgrade encogpy")
    features = set(get_attribute(file, "requires", "S", listed=True))
    if unknown := sorted(features - _KNOWN_FEATURES):
        raise Unreadable(f"it requires {', '.join(map(repr, unknown))}, which this release lacks. Upgrade encogpy")

    group = get_group(file, "network")
    sizes = [whole_number("A layer's size", size, at_least=1) for size in get_array(group, "sizes", "iu", (None,))]
    if len(sizes) < 2:
        raise Unreadable("its network has fewer than two layers")
    names = get_array(group, "activations", "S", (len(sizes) - 1,))
    parameters = get_array(group, "parameters", "f", (len(names), MAX_PARAMETERS))
    topology = Topology(tuple(sizes), tuple(map(_activation, names, parameters)))
    weights = get_finite(group, "weights", (None if _ENSEMBLE in features else 1, topology.weight_count))
    if len(weights) > MAX_MEMBERS:
        raise Unreadable(f"it has {len(weights):,} networks, and an ensemble has at most {MAX_MEMBERS:,}")
    encoding = read_encoding(get_group(file, "encoding")) if _ENCODING in features else None
    nets = [network_of(topology, own, encoding) for own in weights]
    return Ensemble(nets) if _ENSEMBLE in features else nets[0]


def _activation(stored_name: bytes, parameters: Floats) -> Activation:
    name = one_of("activation", stored_name.decode(), FORMULAS)
    return Activation(name, **dict(zip(FORMULAS[name].defaults, parameters.tolist(), strict=False)))
