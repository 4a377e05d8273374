"""A forecaster in HDF5. docs/file-format.md describes the layout."""

import json
from typing import Any

from encogpy.errors import ModelFileError
from encogpy.forecasting.forecaster import Forecaster
from encogpy.forecasting.inputs.layout_record import layout_from, record_of
from encogpy.forecasting.model_group import read_model, write_model
from encogpy.forecasting.plot import Tested
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5 import model_file
from encogpy.formats.hdf5.encoding_group import read_encoding, write_encoding
from encogpy.formats.hdf5.io import get_group, get_texts, put_array, text
from encogpy.formats.hdf5.migrate import forecaster_times
from encogpy.formats.models import suffix_of
from encogpy.support.paths import PathLike


def require_suffix(path: PathLike) -> None:
    if suffix_of(path) not in hdf5.SUFFIXES:
        raise ModelFileError(f"A forecaster is saved as HDF5, so {path} must end in {' or '.join(hdf5.SUFFIXES)}.")


def write(path: PathLike, forecaster: Forecaster) -> None:
    require_suffix(path)
    with hdf5.writing(path, ModelFileError) as file:
        model_file.mark(file, write_group(file, forecaster))


def write_group(file: Any, forecaster: Forecaster) -> list[str]:
    """Write the group `forecaster`, and return the features that a reader needs."""
    layout = forecaster._layout
    group = file.create_group(model_file.FORECASTER)
    model_settings, model_features = write_model(group, forecaster._model, forecaster._bands)
    settings = {"layout": record_of(layout)}
    for name, record in (("settings", settings | model_settings), ("scores", forecaster.scores)):
        put_array(group, name, text(json.dumps(record, default=str))[None])
    features = write_encoding(group.create_group("encoding"), layout.encoding)
    return [model_file.FORECASTER, model_file.FORECAST_CALENDAR, *model_features, *features]


def unsaved_backtest_of(forecaster: Forecaster) -> Tested:
    """The part of the backtest that plots show, which the group does not hold."""
    return forecaster._tested


def read(path: PathLike) -> Forecaster | None:
    """None if the file holds something else."""
    if suffix_of(path) not in hdf5.SUFFIXES:
        return None
    with hdf5.reading(path, ModelFileError) as file:
        return read_group(file) if model_file.FORECASTER in model_file.features_of(file) else None


def read_group(file: Any, tested: Tested = ()) -> Forecaster:
    """Read what `write_group` wrote. `tested` is from `unsaved_backtest_of`."""
    group = get_group(file, model_file.FORECASTER)
    settings, scores = (dict(json.loads(get_texts(group, name, 1)[0])) for name in ("settings", "scores"))
    record = settings["layout"] if "layout" in settings else forecaster_times.layout_record(settings)
    layout = layout_from(record, read_encoding(get_group(group, "encoding")))
    model, bands = read_model(group, settings, *layout.widths)
    return Forecaster(layout, model, bands, scores, tested)
