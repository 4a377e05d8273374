"""Networks, ensembles and checkpoints in HDF5. docs/file-format.md describes the layout."""

from enum import Enum, auto
from typing import Any

import numpy as np

from encogpy._version import __version__
from encogpy.errors import ModelFileError
from encogpy.formats.contents import FORMAT
from encogpy.formats.hdf5 import calibration_group, encoding_group, fitted_groups, network_group
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5.checkpoint import (
    TRAINER_FEATURES,
    Checkpoint,
    has_attachment,
    read_checkpoint,
    read_diverged,
    write_checkpoint,
)
from encogpy.formats.hdf5.encoding_group import read_encoding, read_scaling, write_encoding, write_scaling
from encogpy.formats.hdf5.io import get_attribute, get_finite, get_group, put_array, text
from encogpy.formats.hdf5.migrate import unfinished_fits
from encogpy.formats.hdf5.mixture_checkpoint import best_weights, join_checkpoints
from encogpy.nn.bundle import Bundle, Networks, networks_of, parts_of, provenance_of
from encogpy.nn.calibration import digest_of
from encogpy.nn.ensemble import MAX_MEMBERS, Ensemble, Model, members_of, weights_of, without
from encogpy.nn.mixture import Mixture, Part, member_places
from encogpy.nn.network import file_settings_of, network_of, topology_of
from encogpy.nn.predictor import store_calibration, stored_calibration
from encogpy.nn.preprocessor import Preprocessor
from encogpy.support.arrays import Floats, as_narrow_as_exact
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.scaling import Scaling

VERSION = 1
# The optional features that this release can read, if a file lists them in `requires`.
_FEATURES = ("ensemble", "mixture", "encoding", "scaling", "forecaster", "forecast_blend", "forecast_calendar")
_ENSEMBLE, _MIXTURE, _ENCODING, _SCALING, FORECASTER, FORECAST_BLEND, FORECAST_CALENDAR = _FEATURES
_KNOWN_FEATURES = frozenset(
    _FEATURES
    + TRAINER_FEATURES
    + encoding_group.FEATURES
    + calibration_group.FEATURES
    + fitted_groups.FEATURES
    + network_group.FEATURES
).union(unfinished_fits.OLD_FEATURES)


class Stage(Enum):
    """How far the run that wrote a file had come."""

    UNFINISHED_FIT = auto()
    UNFINISHED_TRAINING = auto()
    FINISHED = auto()


def write(path: PathLike, model: Model, checkpoint: Checkpoint | None = None) -> None:
    """Replace the file by this model. With a checkpoint, its networks have the best weights so far."""
    networks = networks_of(model)
    encoding = encoding_of(model)
    weights = best_weights(checkpoint.of_each_part) if checkpoint else weights_of(model)
    with hdf5.writing(path, ModelFileError) as file:
        if isinstance(networks, Mixture):
            features = _write_mixture(file.create_group(_MIXTURE), networks, weights)
        else:
            features = _write_part(file.create_group("network"), networks, weights)
        features += write_preprocessor(file, encoding) if encoding is not None else []
        if (calibration := stored_calibration(model)) and calibration.digest == digest_of(weights):
            features += calibration_group.write_calibration(file.create_group("calibration"), calibration)
        if provenance := provenance_of(model):
            features += fitted_groups.write_provenance(file.create_group("provenance"), provenance, digest_of(weights))
        if checkpoint is not None:
            for index, (part, of_part) in enumerate(zip(parts_of(model), checkpoint.of_each_part, strict=True)):
                group = file.create_group(f"trainer/{index}" if isinstance(networks, Mixture) else "trainer")
                features += write_checkpoint(group, of_part, isinstance(part, Ensemble))
        mark(file, features)


def write_preprocessor(file: Any, encoding: Encoding) -> list[str]:
    """Write the group `encoding` or `scaling`, and return the features that a reader needs."""
    if isinstance(encoding, Scaling):
        write_scaling(file.create_group(_SCALING), encoding)
        return [_SCALING]
    return [_ENCODING, *write_encoding(file.create_group(_ENCODING), encoding)]


def read_preprocessor(file: Any, features: set[str]) -> Encoding | None:
    """Read what `write_preprocessor` wrote, if the file's `features` say that it did."""
    if _ENCODING in features:
        return read_encoding(get_group(file, _ENCODING))
    return read_scaling(get_group(file, _SCALING)) if _SCALING in features else None


def _write_part(group: Any, part: Part, weights: Floats) -> list[str]:
    """Return the features that a reader needs."""
    first = members_of(part)[0]
    features = [_ENSEMBLE] if isinstance(part, Ensemble) else []
    features += network_group.write_topology(group, topology_of(first))
    features += network_group.write_settings(group, file_settings_of(first))
    put_array(group, "weights", weights[:, : first.topology.weight_count])
    return features


def _write_mixture(group: Any, mixture: Mixture, weights: Floats) -> list[str]:
    """Each part lists its own features, and the file those of all."""
    put_array(group, "proportions", np.array(mixture.proportions))
    features = [_MIXTURE]
    for index, (part, place) in enumerate(zip(mixture.parts, member_places(mixture), strict=True)):
        part_group = group.create_group(str(index))
        part_features = _write_part(part_group, part, as_narrow_as_exact(weights[place]))
        part_group.attrs["requires"] = text(part_features)
        features += part_features
    return features


def mark(file: Any, features: list[str]) -> None:
    """Name the format, and the features that a reader needs."""
    file.attrs.update(format=text(FORMAT), version=VERSION, requires=text(list(dict.fromkeys(features))))
    file.attrs["written_by"] = text(f"encogpy {__version__}")


def read_model(path: PathLike) -> Model:
    """Read what is fit to predict with: an ensemble's checkpoint also holds its members that diverged."""
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if "trainer" not in file:
            return model
        diverged = [
            read_diverged(group, len(part)) if isinstance(part, Ensemble) else np.zeros(1, np.bool_)
            for part, group in _parts_and_trainers(file, model)
        ]
        return without(model, np.concatenate(diverged))


def read(path: PathLike) -> tuple[Model, Checkpoint | None]:
    """Read the model with all its members, and its checkpoint if it has one."""
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if "trainer" not in file:
            return model, None
        pairs = _parts_and_trainers(file, model)
        checkpoints = [read_checkpoint(group, part.topology, weights_of(part)) for part, group in pairs]
        return model, join_checkpoints(checkpoints) if isinstance(networks_of(model), Mixture) else checkpoints[0]


def _parts_and_trainers(file: Any, model: Model) -> list[tuple[Part, Any]]:
    """Each part of the model, with the group of its checkpoint."""
    trainer = get_group(file, "trainer")
    is_mixture = isinstance(networks_of(model), Mixture)
    return [
        (part, get_group(trainer, str(index)) if is_mixture else trainer) for index, part in enumerate(parts_of(model))
    ]


def read_stage(path: PathLike) -> Stage:
    """How far the run that wrote a file had come, without reading the model."""
    with hdf5.reading(path, ModelFileError) as file:
        if "trainer" not in file:
            return Stage.FINISHED
        trainer = get_group(file, "trainer")
        trainer = get_group(trainer, "0") if _MIXTURE in file else trainer
        if has_attachment(trainer):
            return Stage.UNFINISHED_FIT
        return Stage.UNFINISHED_TRAINING if get_attribute(trainer, "planned_iterations", "iu") else Stage.FINISHED


def holds_a_result_of_fit(path: PathLike) -> bool:
    """Whether it is a model of a table or a forecaster, as opposed to a plain network or any checkpoint."""
    with hdf5.reading(path, ModelFileError) as file:
        return "trainer" not in file and (_ENCODING in file or FORECASTER in file)


def features_of(file: Any) -> set[str]:
    """The features that an open file requires. One that this release cannot read is refused."""
    named = "format" in file.attrs and file.attrs.get_id("format").dtype.kind == "S"
    if not named or get_attribute(file, "format", "S") != FORMAT:
        hint = ". It looks like a data set" if "x" in file else ""
        raise Unreadable(f"it is an HDF5 file, but not an encogpy model{hint}")
    if (version := get_attribute(file, "version", "iu")) != VERSION:
        raise Unreadable(f"its format version is {version}, and this release reads {VERSION}. Upgrade encogpy")
    features = set(get_attribute(file, "requires", "S", listed=True))
    if unknown := sorted(features - _KNOWN_FEATURES):
        raise Unreadable(f"it requires {', '.join(map(repr, unknown))}, which this release lacks. Upgrade encogpy")
    return features


def _read_model(file: Any) -> Model:
    if FORECASTER in (features := features_of(file)):
        raise Unreadable("it holds a forecaster, not a network. Use `encogpy forecast --model`")
    encoding = read_preprocessor(file, features)
    networks: Networks
    if _MIXTURE in features:
        networks = _read_mixture(get_group(file, _MIXTURE), features, encoding)
    else:
        networks = _read_part(get_group(file, "network"), features, encoding)
    topology = members_of(networks)[0].topology
    if "calibration" in file:
        group = get_group(file, "calibration")
        digest = digest_of(weights_of(networks))
        store_calibration(networks, calibration_group.read_calibration(group, topology, digest))
    if "provenance" in file:
        group = get_group(file, "provenance")
        digest = digest_of(weights_of(networks))
        return Bundle(networks, fitted_groups.read_provenance(group, topology, digest))
    return networks


def _read_part(group: Any, features: set[str], encoding: Preprocessor | None) -> Part:
    topology = network_group.read_topology(group, features)
    weights = get_finite(group, "weights", (None if _ENSEMBLE in features else 1, topology.weight_count))
    if len(weights) > MAX_MEMBERS:
        raise Unreadable(f"it has {len(weights):,} networks, and an ensemble has at most {MAX_MEMBERS:,}")
    settings = network_group.read_settings(group)
    nets = [network_of(topology, member, encoding, settings) for member in weights]
    return Ensemble(nets) if _ENSEMBLE in features else nets[0]


def _read_mixture(group: Any, features: set[str], encoding: Preprocessor | None) -> Mixture:
    proportions = get_finite(group, "proportions", (len(group) - 1,))
    parts = []
    for index in range(len(proportions)):
        part_group = get_group(group, str(index))
        part_features = set(get_attribute(part_group, "requires", "S", listed=True))
        if not part_features <= features:
            raise Unreadable(f"part {index} of its mixture has features that the file does not list")
        parts.append(_read_part(part_group, part_features, encoding))
    return Mixture(parts, proportions)
