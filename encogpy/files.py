"""`save` and `load`, for every kind of model."""

from typing import Any

from encogpy.errors import OptionError, warn
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import Forecaster
from encogpy.formats import models
from encogpy.formats.hdf5.model_file import Stage
from encogpy.nn.ensemble import Model
from encogpy.support.paths import PathLike


def save(net: Model | Forecaster, path: PathLike, *, precision: str | None = None) -> None:
    """Write a network or an ensemble as HDF5, for Encog (.eg) or FANN (.net), or as .onnx or .c; a forecaster as HDF5.

    `precision` is for .onnx and .c: "float32" or "float64". What a format cannot hold is refused. Only a model
    is replaced, and none that is write-protected. If writing fails, an earlier file is left as it was.
    """
    if not isinstance(net, Forecaster):
        models.save(net, path, precision=precision)
    elif precision is None:
        forecaster_file.write(path, net)
    else:
        raise OptionError("A forecaster has no choice of precision.")


def load(path: PathLike) -> Any:
    """Read a network, an ensemble or a forecaster from HDF5, .eg or .net.

    A checkpoint gives its best weights. That of an unfinished `encogpy fit` gives all the networks that were being
    tried, with an `EncogWarning`.
    """
    model = forecaster_file.read(path) or models.load(path)
    if models.stage_of(path) == Stage.UNFINISHED_FIT:
        warn(
            f"{path} is an unfinished `encogpy fit`: its networks are half trained, and none has been chosen. "
            "Finish it with `encogpy train` before you rely on its answers."
        )
    return model
