"""Saving and loading networks. The file's suffix picks the format."""

import os
import warnings
from pathlib import Path

from encogpy.errors import ModelFileError, OptionError
from encogpy.formats import onnx_reader
from encogpy.formats.atomic import replacing, require_writable
from encogpy.formats.contents import Content
from encogpy.formats.encog_fann import encog_reader, encog_writer, fann_reader, fann_writer
from encogpy.formats.export import c_source, graph, onnx_graph
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5 import model_file
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.formats.hdf5.model_file import Stage
from encogpy.methods.state import Stop
from encogpy.nn.ensemble import Model, weights_of, without
from encogpy.nn.network import require_finite_weights
from encogpy.support.checks import one_of
from encogpy.support.faults import while_reading, while_writing
from encogpy.support.paths import PathLike

_READERS = {".eg": encog_reader.read, ".net": fann_reader.read, ".onnx": onnx_reader.read}
_WRITERS = {".eg": encog_writer.render, ".net": fann_writer.render}
LEGACY_SUFFIXES = tuple(_WRITERS)
EXPORT_SUFFIXES = (".onnx", ".c")
MODEL_SUFFIXES = (*hdf5.SUFFIXES, *LEGACY_SUFFIXES, *EXPORT_SUFFIXES)


def suffix_of(path: PathLike) -> str:
    """The suffix that picks a file's format, in lower case."""
    return Path(path).suffix.lower()


def _checked_suffix(path: PathLike) -> str:
    if suffix_of(path) not in MODEL_SUFFIXES:
        raise ModelFileError(
            f"{path} is not named as a model file. Its suffix must be one of: {', '.join(MODEL_SUFFIXES)}."
        )
    return suffix_of(path)


def require_checkpoint_suffix(path: PathLike) -> None:
    """Only HDF5 can hold a checkpoint."""
    if suffix_of(path) not in hdf5.SUFFIXES:
        other = " For the network alone, use encogpy.save." if suffix_of(path) in MODEL_SUFFIXES else ""
        raise ModelFileError(
            f"{path} is not named as a checkpoint. Its suffix must be one of: {', '.join(hdf5.SUFFIXES)}.{other}"
        )


def require_model_destination(path: PathLike, model: Model | None = None) -> None:
    """Fail before long work. With a model, also if the format cannot hold one of its kind."""
    if _checked_suffix(path) not in hdf5.SUFFIXES and model is not None:
        with warnings.catch_warnings(action="ignore"):
            _rendered(model, path, None)
    require_writable(path, ModelFileError, Content.MODEL)


def require_no_fitted_model(checkpoint: PathLike) -> None:
    """Checkpoints of a run that may never end must not take the place of a finished model."""
    path = Path(checkpoint)
    if path.is_file() and path.stat().st_size and model_file.holds_a_result_of_fit(path):
        raise ModelFileError(
            f"{checkpoint} holds a finished model, which the first checkpoint would replace. "
            "Choose another name for the checkpoints, and save the model once the run has ended."
        )


def stage_of(path: PathLike) -> Stage:
    """Only an HDF5 file that is there can be unfinished."""
    is_hdf5 = suffix_of(path) in hdf5.SUFFIXES and os.path.lexists(path)
    return model_file.read_stage(path) if is_hdf5 else Stage.FINISHED


def _rendered(model: Model, path: PathLike, precision: str | None) -> bytes:
    with while_writing(path, ModelFileError):
        if suffix_of(path) == ".c":
            return c_source.render(model, Path(path).stem, precision)
        if suffix_of(path) == ".onnx":
            return onnx_graph.render(model, precision)
        return _WRITERS[suffix_of(path)](model)


def save(net: Model, path: PathLike, *, precision: str | None = None) -> None:
    """Write a model in the format of the suffix. See `encogpy.save`."""
    suffix = _checked_suffix(path)
    require_finite_weights(weights_of(net))
    if precision is not None and one_of("precision", precision, graph.PRECISIONS) and suffix not in EXPORT_SUFFIXES:
        raise OptionError(f"Only {' and '.join(EXPORT_SUFFIXES)} files have a choice of precision, not {path}.")
    if suffix in hdf5.SUFFIXES:
        model_file.write(path, net)
        return
    content = _rendered(net, path, precision)
    with replacing(path, ModelFileError) as file:
        file.write(content)


def load(path: PathLike) -> Model:
    """Read networks, in a `Bundle` if the file has their provenance."""
    suffix = _checked_suffix(path)
    if suffix in hdf5.SUFFIXES:
        return model_file.read_model(path)
    if suffix not in _READERS:
        raise ModelFileError(f"Cannot read {path}: {suffix} is only for export. Use the model that it was made from.")
    with while_reading(path, ModelFileError):
        return _READERS[suffix](path)


def load_with_checkpoint(path: PathLike) -> tuple[Model, Checkpoint | None]:
    """An ensemble's checkpoint comes with all its members, those that diverged too."""
    return model_file.read(path) if suffix_of(path) in hdf5.SUFFIXES else (load(path), None)


def predictor_of(model: Model, checkpoint: Checkpoint | None) -> Model:
    """What `load` gives for the same file."""
    return without(model, checkpoint.state.counters["stop"] == Stop.DIVERGED) if checkpoint else model
