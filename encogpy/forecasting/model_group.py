"""A forecaster's model and bands in HDF5. docs/file-format.md describes the layout."""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from encogpy.forecasting.bands import Bands
from encogpy.forecasting.history import History
from encogpy.forecasting.models.base import Base
from encogpy.forecasting.models.blend import without_evidence
from encogpy.forecasting.models.events import REFERENCES, Events
from encogpy.forecasting.models.model import SeriesModel
from encogpy.forecasting.models.networks import TEAMS, VIEWS, Pool, read_windows
from encogpy.forecasting.models.newcomers import Profile
from encogpy.forecasting.models.outlook import Lookout
from encogpy.forecasting.models.regression import Regression
from encogpy.forecasting.models.response import count_response_inputs
from encogpy.forecasting.models.smoothing import Smoothing
from encogpy.forecasting.models.spikes import SpikeRule
from encogpy.forecasting.models.windows import Windowing
from encogpy.forecasting.options import MAX_HORIZON, MAX_LAGS
from encogpy.formats.hdf5 import network_group
from encogpy.formats.hdf5.io import get_finite, get_group, get_texts, put_array, text
from encogpy.formats.hdf5.model_file import FORECAST_BLEND
from encogpy.nn.ensemble import Ensemble, weights_of
from encogpy.nn.network import network_of
from encogpy.support.checks import one_of, real_number, whole_number
from encogpy.support.faults import Unreadable

_LONGEST = 100 * MAX_LAGS
_MOST_SEASONS = 20


def write_model(group: Any, model: SeriesModel, bands: Bands) -> tuple[dict[str, Any], list[str]]:
    """Write into the forecaster's group. Return the model's entries of its settings, and the features it needs."""
    regression, base = model.regression, model.base
    arrays = {
        "effects": base.effects,
        "bends": base.bends,
        "smoothers": base.smoothing.settings,
        "shares": base.shares,
        "linear": regression.linear,
    }
    for name, values in (arrays | vars(bands)).items():
        put_array(group, name, values)
    _write_networks(group, "networks", regression.networks)
    settings = asdict(regression.windowing) | {"season": base.smoothing.season, "floor": base.floor}
    settings |= {"network_unit": regression.network_unit, "is_never_negative": model.least == 0}
    if not (model.spikes and model.lookout):
        return settings, []
    _write_blend(group.create_group("blend"), model, model.spikes, model.lookout)
    return settings, [FORECAST_BLEND]


def _write_networks(group: Any, name: str, networks: Ensemble | None) -> None:
    if networks:
        network_group.write_topology(stored := group.create_group(name), networks.topology)
        put_array(stored, "weights", weights_of(networks))


def _write_blend(group: Any, model: SeriesModel, spikes: SpikeRule, lookout: Lookout) -> None:
    events, profile = model.events, model.profile
    settings = {
        "spikes": asdict(spikes),
        "seasons": lookout.seasons,
        "stride": events.stride,
        "ordinary": [None if np.isnan(value) else value for value in events.ordinary.tolist()],
        "profile": {"is_relative": profile.is_relative, "scatter": profile.scatter, "level": profile.level},
        "pools": [{"team": pool.team, "view": pool.view, "steps": pool.steps} for pool in model.pools],
    }
    put_array(group, "settings", text(json.dumps(settings))[None])
    put_array(group, "events", np.column_stack([events.inputs, events.values, events.spreads, events.coefficients]))
    for name, values in (("shape", profile.shape), ("ridges", lookout.ridges), ("evidence", model.evidence)):
        put_array(group, name, values)
    for index, pool in enumerate(model.pools):
        _write_networks(group, f"pool_{index}", pool.networks)
    _write_networks(group, "response", model.response)


def read_model(group: Any, settings: dict[str, Any], known: int, past: int) -> tuple[SeriesModel, Bands]:
    """Read what `write_model` wrote, for so many known and past inputs."""
    horizon = whole_number("horizon", settings["horizon"], at_least=1, at_most=MAX_HORIZON)
    base = _read_base(group, settings, known)
    # One window of a made-up history shows how many inputs the settings give.
    cells = base.smoothing.season + horizon
    sample = History(
        np.array([cells]), np.zeros(cells), np.ones(cells), np.zeros((cells, known)), np.zeros((cells, past))
    )
    model = SeriesModel.of_regression(_read_regression(group, settings, base, horizon, sample))
    if "blend" in group:
        model = _read_blend(get_group(group, "blend"), model, sample)
    return model, Bands(get_finite(group, "growth", (horizon,)), get_finite(group, "ratios", (None,)))


def _read_steps(name: str, value: Any) -> int:
    return whole_number(name, value, at_least=1, at_most=MAX_LAGS)


def _read_base(group: Any, settings: dict[str, Any], known: int) -> Base:
    shares = get_finite(group, "shares", (None,))
    smoothing = Smoothing(_read_steps("season", settings["season"]), get_finite(group, "smoothers", (5, len(shares))))
    if not np.isin((bends := get_finite(group, "bends", (None, 2)))[:, 0], range(known)).all():
        raise Unreadable("its knots are of inputs that it does not have")
    floor = real_number("floor", settings["floor"], at_least=0)
    return Base(floor, bends, get_finite(group, "effects", (known + len(bends),)), smoothing, shares)


def _read_networks(group: Any, name: str, inputs: int, outputs: int, *, has_embedding: bool = True) -> Ensemble:
    stored = get_group(group, name)
    topology = network_group.read_topology(stored, network_group.WITH_EMBEDDING if has_embedding else ())
    if (topology.sizes[0], topology.sizes[-1]) != (inputs, outputs):
        raise Unreadable("its networks do not suit its windows")
    return Ensemble(network_of(topology, each) for each in get_finite(stored, "weights", (None, topology.weight_count)))


def _read_regression(group: Any, settings: dict[str, Any], base: Base, horizon: int, sample: History) -> Regression:
    lags = _read_steps("lags", settings["lags"])
    reach = whole_number("reach", settings["reach"], at_least=lags, at_most=_LONGEST)
    cycles = tuple(real_number("cycle", cycle, above=0) for cycle in settings["cycles"])
    windowing = Windowing(horizon, lags, reach, cycles, real_number("volatility", settings["usual_volatility"]))
    inputs = windowing.at(np.array([base.smoothing.season - 1]), sample, base, base.smoothed(sample)).inputs.shape[1]
    return Regression(
        base,
        windowing,
        get_finite(group, "linear", (inputs, horizon)),
        _read_networks(group, "networks", inputs, horizon) if "networks" in group else None,
        real_number("unit", settings["network_unit"]),
        least=0.0 if settings["is_never_negative"] else -np.inf,
    )


def _read_events(group: Any, settings: dict[str, Any], known: int, season: int) -> Events:
    rows = get_finite(group, "events", (None, 3 + REFERENCES))
    ordinary = np.array([np.nan if each is None else real_number("input", each) for each in settings["ordinary"]])
    stride = _read_steps("stride", settings["stride"])
    if not np.isin(rows[:, 0], range(known)).all() or len(ordinary) != known or season % stride:
        raise Unreadable("its events do not suit its inputs and its season")
    return Events(rows[:, 0].astype(np.intp), rows[:, 1], rows[:, 3:], rows[:, 2], ordinary, stride)


def _read_blend(group: Any, model: SeriesModel, sample: History) -> SeriesModel:
    settings = dict(json.loads(get_texts(group, "settings", 1)[0]))
    base, horizon, known = model.base, model.horizon, sample.known.shape[1]
    spikes, profile = settings["spikes"], settings["profile"]
    periods = tuple(real_number("period", period, above=0) for period in spikes["periods"][:_MOST_SEASONS])
    seasons = tuple(_read_steps("season", season) for season in settings["seasons"][:_MOST_SEASONS])
    lookout = Lookout(seasons, get_finite(group, "ridges", (2 * known,)))
    outlook = lookout.look(sample, base, base.smoothed(sample), np.array([base.smoothing.season - 1]), horizon)
    pools = []
    for index, pool in enumerate(settings["pools"]):
        team, view = one_of("team", pool["team"], tuple(TEAMS)), one_of("view", pool["view"], tuple(VIEWS))
        steps = whole_number("look-back", pool["steps"], at_least=1, at_most=outlook.values.shape[1] - lookout.season)
        inputs = read_windows(outlook, view, steps, lookout.season)[1].shape[1]
        pools.append(
            Pool(team, view, steps, _read_networks(group, f"pool_{index}", inputs, horizon, has_embedding=False))
        )
    return replace(
        model,
        events=_read_events(group, settings, known, base.smoothing.season),
        profile=Profile(
            get_finite(group, "shape", (base.smoothing.season,)),
            bool(profile["is_relative"]),
            real_number("scatter", profile["scatter"], at_least=0),
            real_number("level", profile["level"]),
        ),
        spikes=SpikeRule(_read_steps("season", spikes["season"]), periods),
        lookout=lookout,
        pools=tuple(pools),
        response=_read_networks(group, "response", count_response_inputs(known), 1) if "response" in group else None,
        evidence=get_finite(group, "evidence", without_evidence().shape),
    )
