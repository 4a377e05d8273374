"""Networks, ensembles and checkpoints in HDF5. docs/file-format.md describes the layout."""

from enum import Enum, auto
from typing import Any

from encogpy._version import __version__
from encogpy.errors import ModelFileError
from encogpy.formats.contents import FORMAT
from encogpy.formats.hdf5 import encoding_group, fitted_groups, migrate, network_group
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
from encogpy.nn.calibration import digest_of
from encogpy.nn.ensemble import MAX_MEMBERS, Ensemble, Model, members_of, weights_of, without
from encogpy.nn.network import network_of, topology_of
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.scaling import Scaling

VERSION = 1
# The optional features that this release can read, if a file lists them in `requires`.
_FEATURES = _ENSEMBLE, _ENCODING, _SCALING, FORECASTER = "ensemble", "encoding", "scaling", "forecaster"
_KNOWN_FEATURES = frozenset(
    _FEATURES + TRAINER_FEATURES + encoding_group.FEATURES + fitted_groups.FEATURES + network_group.FEATURES
).union(migrate.OLD_FEATURES)


class Stage(Enum):
    """How far the run that wrote a file had come."""

    UNFINISHED_FIT = auto()
    UNFINISHED_TRAINING = auto()
    FINISHED = auto()


def write(path: PathLike, model: Model, checkpoint: Checkpoint | None = None) -> None:
    first, is_ensemble = members_of(model)[0], isinstance(model, Ensemble)
    weights = checkpoint.best.weights if checkpoint and checkpoint.best else weights_of(model)
    with hdf5.writing(path, ModelFileError) as file:
        group = file.create_group("network")
        features = ([_ENSEMBLE] if is_ensemble else []) + network_group.write_topology(group, topology_of(first))
        features += network_group.write_settings(group, first._settings)
        put_array(group, "weights", weights)
        if isinstance(model.encoding, Scaling):
            write_scaling(file.create_group(_SCALING), model.encoding)
            features.append(_SCALING)
        elif model.encoding is not None:
            features += [_ENCODING, *write_encoding(file.create_group(_ENCODING), model.encoding)]
        if calibration := model._calibration_for(weights):
            features += fitted_groups.write_calibration(file.create_group("calibration"), calibration)
        if provenance := model._provenance:
            fitted_groups.write_provenance(
                file.create_group("provenance"), provenance, model.scores, digest_of(weights)
            )
        if checkpoint is not None:
            features += write_checkpoint(file.create_group("trainer"), checkpoint, is_ensemble)
        mark(file, features)


def mark(file: Any, features: list[str]) -> None:
    file.attrs.update(format=text(FORMAT), version=VERSION, requires=text(list(dict.fromkeys(features))))
    file.attrs["written_by"] = text(f"encogpy {__version__}")


def read_model(path: PathLike) -> Model:
    """Read what is fit to predict with: an ensemble's checkpoint also holds its members that diverged."""
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if not (isinstance(model, Ensemble) and "trainer" in file):
            return model
        diverged = read_diverged(get_group(file, "trainer"), len(model))
        return without(model, diverged)


def read(path: PathLike) -> tuple[Model, Checkpoint | None]:
    with hdf5.reading(path, ModelFileError) as file:
        model = _read_model(file)
        if "trainer" not in file:
            return model, None
        return model, read_checkpoint(get_group(file, "trainer"), topology_of(members_of(model)[0]), weights_of(model))


def read_stage(path: PathLike) -> Stage:
    with hdf5.reading(path, ModelFileError) as file:
        if "trainer" not in file:
            return Stage.FINISHED
        trainer = get_group(file, "trainer")
        if has_attachment(trainer):
            return Stage.UNFINISHED_FIT
        return Stage.UNFINISHED_TRAINING if get_attribute(trainer, "planned_iterations", "iu") else Stage.FINISHED


def holds_a_result_of_fit(path: PathLike) -> bool:
    """Whether it is a model of a table or a forecaster, as opposed to a plain network or any checkpoint."""
    with hdf5.reading(path, ModelFileError) as file:
        return "trainer" not in file and (_ENCODING in file or FORECASTER in file)


def features_of(file: Any) -> set[str]:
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
    group = get_group(file, "network")
    topology = network_group.read_topology(group, features)
    weights = get_finite(group, "weights", (None if _ENSEMBLE in features else 1, topology.weight_count))
    if len(weights) > MAX_MEMBERS:
        raise Unreadable(f"it has {len(weights):,} networks, and an ensemble has at most {MAX_MEMBERS:,}")
    encoding = read_scaling(get_group(file, _SCALING)) if _SCALING in features else None
    encoding = read_encoding(get_group(file, _ENCODING)) if _ENCODING in features else encoding
    settings = network_group.read_settings(group)
    nets = [network_of(topology, own, encoding, settings) for own in weights]
    model: Model = Ensemble(nets) if _ENSEMBLE in features else nets[0]
    if "calibration" in file:
        model._calibration = fitted_groups.read_calibration(
            get_group(file, "calibration"), topology, digest_of(weights)
        )
    if "provenance" in file:
        stored = fitted_groups.read_provenance(get_group(file, "provenance"), topology, digest_of(weights))
        model._provenance, model.scores = stored
    return model
