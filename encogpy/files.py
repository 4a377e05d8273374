"""`save` and `load`, for every kind of model."""

from typing import TypeAlias, cast

from encogpy.errors import OptionError, warn
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import Forecaster
from encogpy.formats import models
from encogpy.formats.hdf5.model_file import Stage
from encogpy.nn.ensemble import Ensemble, Model
from encogpy.nn.mixture import Mixture
from encogpy.nn.network import FlatNetwork
from encogpy.support.paths import PathLike
from encogpy.tabular.model import TableModel, as_table_model

Stored: TypeAlias = TableModel | FlatNetwork | Ensemble | Mixture | Forecaster


def save(net: Model | Forecaster, path: PathLike, *, precision: str | None = None) -> None:
    """Write a model to a file, in the format that its suffix names.

    Only a model is replaced, and none that is write-protected. If writing fails, an earlier file is left as it was.

    Parameters
    ----------
    net : TableModel, FlatNetwork, Ensemble, Mixture or Forecaster
        The model. A forecaster can only be saved as HDF5.
    path : path
        Its suffix is .h5, .hdf5 or .hdf for HDF5, which holds everything; .eg for Encog; .net for FANN; or .onnx or
        .c to export the model.
    precision : {"float32", "float64"}, optional
        For .onnx, whose default is float32, and for .c, whose default is float64.

    Raises
    ------
    ModelFileError
        If the format cannot hold this model, or the file cannot be written.
    OptionError
        If `net` is no model, or the format has no choice of precision.
    DataError
        If a weight is not finite.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(FlatNetwork([2, 4, 1], seed=0), f"{folder}/net.h5")
    ...     load(f"{folder}/net.h5").sizes
    (2, 4, 1)
    """
    if not isinstance(net, Forecaster):
        models.save(net, path, precision=precision)
    elif precision is None:
        forecaster_file.write(path, net)
    else:
        raise OptionError("A forecaster has no choice of precision.")


def load(path: PathLike) -> Stored:
    """Read a model from an HDF5, Encog or FANN file, or a stack of dense layers from an ONNX file.

    Parameters
    ----------
    path : path
        The file. A checkpoint gives its best weights, without the networks that diverged.

    Returns
    -------
    TableModel, FlatNetwork, Ensemble, Mixture or Forecaster
        What was saved. Networks that have the encoding of a table come as a `TableModel`.

    Raises
    ------
    ModelFileError
        If the file is missing, damaged, of a later release or no model.

    Warns
    -----
    EncogWarning
        If the file is an unfinished `encogpy fit`. The model then has all the networks that were being tried.
    """
    model = forecaster_file.read(path) or as_table_model(models.load(path))
    if models.stage_of(path) == Stage.UNFINISHED_FIT:
        warn(
            f"{path} is an unfinished `encogpy fit`: its networks are half trained, and none has been chosen. "
            "Finish it with `encogpy train` before you rely on its answers."
        )
    return cast(Stored, model)
