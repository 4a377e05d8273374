"""Saving and loading networks. The file's suffix picks the format."""

from pathlib import Path

from encogpy.errors import ModelFileError
from encogpy.formats import hdf5, model_file
from encogpy.formats.atomic import PathLike, require_writable
from encogpy.model.network import FlatNetwork, require_finite_weights, topology_of


def require_model_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in hdf5.SUFFIXES:
        raise ModelFileError(
            f"{path} is not named as a model file. Its suffix must be one of: {', '.join(hdf5.SUFFIXES)}."
        )


def require_model_destination(path: PathLike) -> None:
    require_model_suffix(path)
    require_writable(path, ModelFileError)


def save(net: FlatNetwork, path: PathLike) -> None:
    """Write a network. If that fails, an earlier file of the same name is left as it was."""
    require_model_suffix(path)
    topology_of(net)
    require_finite_weights(net.weights)
    model_file.write(path, net)


def load(path: PathLike) -> FlatNetwork:
    """Read a network. From a checkpoint, this gives the best weights so far."""
    require_model_suffix(path)
    return model_file.read_network(path)


def load_with_checkpoint(path: PathLike) -> tuple[FlatNetwork, model_file.Checkpoint | None]:
    require_model_suffix(path)
    return model_file.read(path)
