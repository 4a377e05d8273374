"""A forecaster in HDF5. docs/file-format.md describes the layout."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from encogpy.errors import ModelFileError
from encogpy.forecasting.backtest import Bands
from encogpy.forecasting.base import Base
from encogpy.forecasting.clock import DIGITS, UNITS, Clock
from encogpy.forecasting.forecaster import Forecaster
from encogpy.forecasting.history import History
from encogpy.forecasting.layout import Layout
from encogpy.forecasting.learning import WindowModel
from encogpy.forecasting.options import MAX_HORIZON, MAX_LAGS
from encogpy.forecasting.plot import Tested
from encogpy.forecasting.smoothing import Smoothing
from encogpy.forecasting.windows import Windowing
from encogpy.formats.hdf5 import io as hdf5
from encogpy.formats.hdf5 import model_file, network_group
from encogpy.formats.hdf5.encoding_group import read_encoding, write_encoding
from encogpy.formats.hdf5.io import get_finite, get_group, get_texts, put_array, text
from encogpy.formats.models import suffix_of
from encogpy.nn.ensemble import Ensemble, weights_of
from encogpy.nn.network import network_of
from encogpy.support.checks import one_of, real_number, whole_number
from encogpy.support.faults import Unreadable
from encogpy.support.paths import PathLike
from encogpy.tables.dates import ORDERS

_LONGEST = 100 * MAX_LAGS


def require_suffix(path: PathLike) -> None:
    if suffix_of(path) not in hdf5.SUFFIXES:
        raise ModelFileError(f"A forecaster is saved as HDF5, so {path} must end in {' or '.join(hdf5.SUFFIXES)}.")


def write(path: PathLike, forecaster: Forecaster) -> None:
    require_suffix(path)
    with hdf5.writing(path, ModelFileError) as file:
        model_file.mark(file, write_group(file, forecaster))


def write_group(file: Any, forecaster: Forecaster) -> list[str]:
    """Write the group `forecaster`, and return the features that a reader needs."""
    layout, model, base = forecaster._layout, forecaster._model, forecaster._model.base
    settings = {name: getattr(layout, name) for name in ("time", "series", "known")} | asdict(layout.clock)
    settings |= asdict(model.windowing) | {"season": base.smoothing.season, "floor": base.floor}
    settings |= {"network_unit": model.network_unit, "is_never_negative": model.least == 0}
    arrays = {
        "effects": base.effects,
        "bends": base.bends,
        "smoothers": base.smoothing.settings,
        "shares": base.shares,
        "linear": model.linear,
    }
    group = file.create_group(model_file.FORECASTER)
    for name, record in (("settings", settings), ("scores", forecaster.scores)):
        put_array(group, name, text(json.dumps(record, default=str))[None])
    for name, values in (arrays | vars(forecaster._bands)).items():
        put_array(group, name, values)
    features = write_encoding(group.create_group("encoding"), layout.encoding)
    if model.networks:
        network_group.write_topology(networks := group.create_group("networks"), model.networks.topology)
        put_array(networks, "weights", weights_of(model.networks))
    return [model_file.FORECASTER, *features]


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
    order = one_of("order of a date", settings["order"], (*ORDERS, DIGITS))
    clock = Clock(one_of("unit", settings["unit"], UNITS), real_number("step", settings["step"], above=0), order)
    time, series = (None if settings[name] is None else str(settings[name]) for name in ("time", "series"))
    encoding = read_encoding(get_group(group, "encoding"))
    layout = Layout(encoding, time, series, tuple(map(str, settings["known"])), clock)
    model = _read_model(group, settings, layout)
    bands = Bands(get_finite(group, "growth", (model.windowing.horizon,)), get_finite(group, "ratios", (None,)))
    return Forecaster(layout, model, bands, scores, tested)


def _read_model(group: Any, settings: dict[str, Any], layout: Layout) -> WindowModel:
    horizon = whole_number("horizon", settings["horizon"], at_least=1, at_most=MAX_HORIZON)
    lags, season = (whole_number(name, settings[name], at_least=1, at_most=MAX_LAGS) for name in ("lags", "season"))
    reach = whole_number("reach", settings["reach"], at_least=lags, at_most=_LONGEST)
    cycles = tuple(real_number("cycle", cycle, above=0) for cycle in settings["cycles"])
    windowing = Windowing(horizon, lags, reach, cycles, real_number("volatility", settings["usual_volatility"]))
    known, past = layout.widths
    shares = get_finite(group, "shares", (None,))
    smoothing = Smoothing(season, get_finite(group, "smoothers", (5, len(shares))))
    if not np.isin((bends := get_finite(group, "bends", (None, 2)))[:, 0], range(known)).all():
        raise Unreadable("its knots are of inputs that it does not have")
    floor = real_number("floor", settings["floor"], at_least=0)
    effects = get_finite(group, "effects", (known + len(bends),))
    base = Base(floor, bends, effects, smoothing, shares)

    # One window of a made-up history shows how many inputs these settings give.
    cells = season + horizon
    history = History(
        np.array([cells]), np.zeros(cells), np.ones(cells), np.zeros((cells, known)), np.zeros((cells, past))
    )
    inputs = windowing.at(np.array([season - 1]), history, base, base.smoothed(history)).inputs.shape[1]
    networks = None
    if "networks" in group:
        stored = get_group(group, "networks")
        topology = network_group.read_topology(stored, network_group.WITH_EMBEDDING)
        if (topology.sizes[0], topology.sizes[-1]) != (inputs, horizon):
            raise Unreadable("its networks do not suit its windows")
        networks = Ensemble(
            network_of(topology, weights) for weights in get_finite(stored, "weights", (None, topology.weight_count))
        )
    unit = real_number("unit", settings["network_unit"])
    least = 0.0 if settings["is_never_negative"] else -np.inf
    return WindowModel(base, windowing, get_finite(group, "linear", (inputs, horizon)), networks, unit, least)
