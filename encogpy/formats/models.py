"""Saving and loading networks. The file's suffix picks the format."""

from pathlib import Path

from encogpy.errors import ModelFileError
from encogpy.formats import hdf5, model_file
from encogpy.formats.atomic import PathLike, require_writable
from encogpy.formats.checkpoint import Checkpoint
from encogpy.model.ensemble import Model, weights_of
from encogpy.model.network import require_finite_weights


def require_model_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in hdf5.SUFFIXES:
        raise ModelFileError(
            f"{path} is not named as a model file. Its suffix must be one of: {', '.join(hdf5.SUFFIXES)}."
        )


def require_model_destination(path: PathLike) -> None:
    require_model_suffix(path)
    require_writable(path, ModelFileError)


def save(net: Model, path: PathLike) -> None:
    """Write a network or an ensemble. If that fails, an earlier file of the same name is left as it was."""
    require_model_suffix(path)
    require_finite_weights(weights_of(net))
    model_file.write(path, net)


def load(path: PathLike) -> Model:
    """Read a network or an ensemble. From a checkpoint, this gives the best weights so far."""
    require_model_suffix(path)
    return model_file.read_model(path)


def load_with_checkpoint(path: PathLike) -> tuple[Model, Checkpoint | None]:
    require_model_suffix(path)
    return model_file.read(path)
