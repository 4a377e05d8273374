"""`save` and `load`, for every kind of model."""

from typing import Any

from encogpy.errors import OptionError
from encogpy.forecasting import forecaster_file
from encogpy.forecasting.forecaster import Forecaster
from encogpy.formats import models
from encogpy.formats.atomic import PathLike
from encogpy.model.ensemble import Model


def save(net: Model | Forecaster, path: PathLike, *, precision: str | None = None) -> None:
    """Write a network or an ensemble as HDF5, for Encog (.eg) or FANN (.net), or as .onnx or .c; a forecaster as HDF5.

    `precision` is for .onnx and .c: "float32" or "float64". What a format cannot hold is refused. If writing
    fails, an earlier file of the same name is left as it was.
    """
    if not isinstance(net, Forecaster):
        models.save(net, path, precision=precision)
    elif precision is None:
        forecaster_file.write(path, net)
    else:
        raise OptionError("A forecaster has no choice of precision.")


def load(path: PathLike) -> Any:
    """Read a network, an ensemble or a forecaster from HDF5, .eg or .net. A checkpoint gives its best weights."""
    return forecaster_file.read(path) or models.load(path)
