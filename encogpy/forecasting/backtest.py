"""A rolling backtest: each stretch of the last third is forecast by a model of what came before it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from encogpy.errors import DataError
from encogpy.forecasting.bands import Bands
from encogpy.forecasting.history import History, at_most
from encogpy.forecasting.models.blend import Parts, weigh_blends
from encogpy.forecasting.models.model import Learner, SeriesModel, Views
from encogpy.support.arrays import Flags, Floats, Integers

# Testing starts at this quantile of the times, and what follows is cut into so many stretches.
_FIRST_CUT = 2 / 3
_STRETCHES = 3
# From so many values on, one more third changes a model little, and one stretch serves.
_MANY_VALUES = 20_000
# Beyond this many origins, or forecast values, the origins are sampled.
_MOST_ORIGINS = 30_000
_MOST_FORECASTS = 1 << 19
# The networks of each kind, in a model that is tested and in the one that is kept.
_TESTED_MEMBERS, _KEPT_MEMBERS = 1, 3
# The bands go by this proportion of the tested values, and by so many at least.
_RECENT, _LEAST_RECENT_VALUES = 0.2, 1500


@dataclass(frozen=True, eq=False)
class Backtest:
    """Origins by steps: the `forecasts` in the table's units, and their `errors` as `Bands` takes them."""

    origins: Integers
    forecasts: Floats
    errors: Floats


class _Stretch(NamedTuple):
    """A model, and what it sees from the origins that it is tested on."""

    model: SeriesModel
    origins: Integers
    views: Views


def _scale_past(history: History, cut: float) -> History:
    """Standardise the past inputs by the rows before a cut, since their encoding has seen the later ones too."""
    if not len(seen := history.past[history.is_present & (history.times < cut)]):
        return history
    deviations = np.where(np.ptp(seen, axis=0) > 0, seen.std(axis=0), np.inf)
    return replace(history, past=(history.past - seen.mean(axis=0)) / deviations * history.is_present[:, None])


def _view_stretches(history: History, learner: Learner) -> Iterator[_Stretch]:
    """Fit a model to the history before each stretch."""
    horizon, times = learner.horizon, history.times[history.is_present]
    stretches = 1 if len(times) > _MANY_VALUES else _STRETCHES
    cuts = np.unique(np.quantile(times, np.linspace(_FIRST_CUT, 1, stretches + 1)[:-1], method="higher"))
    every_origin = history.origins(1, horizon)
    for cut, end in pairwise([*cuts.tolist(), np.inf]):
        known_then = _scale_past(history, cut)
        seen = known_then.before(cut)
        seen = seen.take(seen.has_begun)
        origins = every_origin[(history.times[every_origin] + 1 >= cut) & (history.times[every_origin] + 1 < end)]
        if len(origins) and len(seen.origins(4, horizon)):
            origins = at_most(origins, min(_MOST_ORIGINS, _MOST_FORECASTS // horizon) // stretches)
            model = learner.learn(seen, _TESTED_MEMBERS)
            yield _Stretch(model, origins, model.view(known_then, origins))


def run_backtest(history: History, learner: Learner) -> tuple[Backtest, Floats]:
    """Forecast the last third of a history, and return that with the evidence for each blend of the parts."""
    stretches = list(_view_stretches(history, learner))
    if all(stretch.views.is_new.all() for stretch in stretches):
        raise DataError("No series goes on long enough into the last third of the rows to be tested there.")
    origins = np.concatenate([stretch.origins for stretch in stretches])
    truth = history.values[origins[:, None] + np.arange(1, learner.horizon + 1)]
    # Events and new series have bands of their own, and no blend.
    truth[np.concatenate([(views.events >= 0) | views.is_new[:, None] for _, _, views in stretches])] = np.nan
    parts = Parts._make(map(np.concatenate, zip(*(stretch.views.parts for stretch in stretches), strict=True)))
    so_far, evidence = weigh_blends(parts, truth, history.times[origins], len(history.lengths))

    values, errors = np.empty((2, *truth.shape))
    rows = slice(0)
    for model, tested, views in stretches:
        rows = slice(rows.stop, rows.stop + len(tested))
        forecasts = model.conclude(views, so_far[rows])
        values[rows] = forecasts.values
        errors[rows] = (model.base.scaled(truth[rows]) - forecasts.centres) / forecasts.volatility
    return Backtest(origins, values, errors), evidence


def _find_recent(tested: Backtest, history: History) -> Flags:
    """Which errors are of the values nearest to their series' ends. Calm and rough times last, so those say most."""
    cells = tested.origins[:, None] + np.arange(1, tested.errors.shape[1] + 1)
    remaining = history.lengths[history.series] - history.ages
    distances = np.sort(remaining[np.unique(cells[~np.isnan(tested.errors)])])
    count = max(_LEAST_RECENT_VALUES, round(_RECENT * len(distances)))
    return np.asarray(remaining[cells] <= distances[:count][-1])


def fit_model(history: History, learner: Learner) -> tuple[SeriesModel, Bands, Backtest]:
    """Fit a model to all of a history, with the blend and the bands that its backtest gives."""
    tested, evidence = run_backtest(history, learner)
    model = replace(learner.learn(history, _KEPT_MEMBERS), evidence=evidence)
    return model, Bands.of(tested.errors, _find_recent(tested, history)), tested
