"""The model of a forecaster, which joins the parts, and the learner, which fits them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.base import Base, Smoothed, base_for, find_seasons
from encogpy.forecasting.models.blend import PARTS, Parts, mean_proportions, without_evidence
from encogpy.forecasting.models.events import (
    REFERENCES,
    Events,
    find_closures,
    fit_events,
    keep_better_events,
    suspect_events,
)
from encogpy.forecasting.models.networks import TEAMS, Pool, forecast_by_team, train_pools
from encogpy.forecasting.models.newcomers import Profile, fit_profile
from encogpy.forecasting.models.outlook import Lookout, fit_lookout
from encogpy.forecasting.models.regression import Regression, fit_regression
from encogpy.forecasting.models.response import Steps
from encogpy.forecasting.models.spikes import SpikeRule
from encogpy.nn.ensemble import Ensemble
from encogpy.support.arrays import Flags, Floats, Integers
from encogpy.tabular.learning.runner import Runner
from encogpy.training.options import Placement

# The networks learn from a sample of so many windows, with so many values in them, at most.
_MOST_WINDOWS = 30_000
_MOST_VALUES = 1 << 24
# A window counts as less by a factor of e for so many horizons, or steps, that it lies before its series' end.
_FADING_HORIZONS, _FADING_STEPS = 5, 30
# Networks need so many windows of several series, or many more of a few.
_LEAST_WINDOWS, _LEAST_SERIES, _LEAST_WINDOWS_OF_FEW = 500, 8, 4000


class Views(NamedTuple):
    """All that a model sees from some origins before its parts are blended. Each array has a row for each origin.

    Attributes
    ----------
    parts
        The forecasts of ordinary steps.
    volatility
        The recent size of the errors of one step, in the learned scale.
    is_new
        Whether the series is too short to be forecast by its own past.
    events, references
        Each step's event or -1, and what that is forecast from.
    """

    parts: Parts
    volatility: Floats
    is_new: Flags
    events: Integers
    references: Floats


class Forecasts(NamedTuple):
    """Origins by steps. The `values` are the forecasts, and the rest is what a band about them needs.

    `centres` are the forecasts of ordinary steps in the learned scale, as `volatility` is. At an event the band is
    `spreads` times the ordinary one, and lies about the event's value.
    """

    values: Floats
    centres: Floats
    volatility: Floats
    is_event: Flags
    spreads: Floats


@dataclass(frozen=True, eq=False)
class SeriesModel:
    """Events and spikes are taken out of a history, several parts forecast the rest, and a blend of those is taken.

    Attributes
    ----------
    regression : Regression
        The part that every model has. Its base gives the others their scale and the known inputs' effects.
    events : Events
    profile : Profile
        For new series.
    spikes : SpikeRule or None
    lookout : Lookout or None
        Without one, the regression is the only part.
    pools : tuple of Pool
        The networks that all series share.
    response : Ensemble or None
        The networks that correct each step for its known inputs.
    evidence : ndarray
        For each blend of the parts, from a backtest.
    """

    regression: Regression
    events: Events
    profile: Profile
    spikes: SpikeRule | None = None
    lookout: Lookout | None = None
    pools: tuple[Pool, ...] = ()
    response: Ensemble | None = None
    evidence: Floats = field(default_factory=without_evidence)

    @classmethod
    def of_regression(cls, regression: Regression) -> "SeriesModel":
        """The model that has no other part. A new series gets its own mean, with a wide band."""
        base = regression.base
        profile = Profile(np.zeros(base.smoothing.season), is_relative=True, scatter=0.25, level=0.0)
        return cls(regression, Events.none(len(base.effects) - len(base.bends)), profile)

    @property
    def base(self) -> Base:
        """The scale, the shared effects of known inputs, and the smoothers."""
        return self.regression.base

    @property
    def horizon(self) -> int:
        """How many steps it forecasts."""
        return self.regression.windowing.horizon

    @property
    def least(self) -> float:
        """The lowest value that it forecasts."""
        return self.regression.least

    def list_proportions(self) -> dict[str, Floats]:
        """The proportion of each of the `PARTS`, for the kinds of series that the backtest had: steady and lumpy."""
        found = {}
        for is_lumpy, kind in enumerate(("steady", "lumpy")):
            teams = {pool.team for pool in self.pools if TEAMS[pool.team].is_for_lumpy == is_lumpy}
            serving = {"regression", "classical", *teams, *(["response"] if self.response else [])}
            if np.any(self.evidence[is_lumpy] != without_evidence()[is_lumpy]):
                found[kind] = mean_proportions(self.evidence, np.isin(PARTS, list(serving)), is_lumpy=bool(is_lumpy))
        return found

    def clean(self, history: History, origins: Integers | None = None) -> History:
        """The history without its events and its spikes, as they are seen from these origins."""
        hidden = self.events.hide(history)
        return self.spikes.remove_spikes(hidden, origins) if self.spikes else hidden

    def forecast(self, history: History, origins: Integers) -> Forecasts:
        """Forecast the steps after each origin, from the cells up to it and the known inputs."""
        return self.conclude(self.view(history, origins), self.evidence)

    def conclude(self, views: Views, evidence: Floats) -> Forecasts:
        """Blend the parts by this evidence, and put the events back."""
        ordinary = views.parts.blend(evidence)
        references = np.dstack([np.maximum(ordinary, self.least), views.references[..., 1:]])
        values = np.maximum(self.events.apply(views.events, references), self.least)
        spreads = self.events.spreads_of(views.events)
        return Forecasts(values, self.base.scaled(ordinary), views.volatility, views.events >= 0, spreads)

    def view(self, history: History, origins: Integers) -> Views:
        """Let each part forecast from the origins. No value after one reaches what is forecast from it."""
        horizon, count = self.horizon, len(origins)
        events = self.events.match(history)[origins[:, None] + np.arange(1, horizon + 1)]
        history = self.clean(history, origins)
        has_begun = history.has_begun
        is_new = history.totals(1.0 * has_begun)[origins] < self.regression.least_steps
        can_serve = np.tile(np.arange(len(PARTS)) == 0, (count, 1))
        parts = Parts(np.empty((count, horizon, len(PARTS))), can_serve, np.ones((count, 1)), np.zeros(count, np.bool_))
        views = Views(parts, np.empty((count, 1)), is_new, events, np.ones((count, horizon, REFERENCES)))
        if is_new.any():
            forecasts, views.volatility[is_new] = self.profile.forecast(history, self.base, origins[is_new], horizon)
            parts.forecasts[is_new] = forecasts[..., None]
            self._refer_to_forecasts(views, forecasts)
        if not is_new.all():
            history, origins = history.take(has_begun), np.cumsum(has_begun)[origins[~is_new]] - 1
            smoothed = self.base.smoothed(history)
            views.volatility[~is_new] = smoothed.volatility[origins, None]
            for whole, part in zip(parts, self._forecast_parts(history, smoothed, origins), strict=True):
                whole[~is_new] = part
            if len(self.events):
                ordinary = parts.forecasts[~is_new, :, 0]
                views.references[~is_new] = self.events.read_references(self.base, smoothed, origins, ordinary)
        return views

    def _refer_to_forecasts(self, views: Views, forecasts: Floats) -> None:
        """A new series has no smoothers, so its events go by its level and by the others' quietest step."""
        level = forecasts.mean(axis=1, keepdims=True)
        lowest = self.profile.shape.min()
        views.references[views.is_new, :, 1] = level
        views.references[views.is_new, :, 2] = level * (1 + lowest) if self.profile.is_relative else level + lowest

    def _forecast_parts(self, history: History, smoothed: Smoothed, origins: Integers) -> Parts:
        """The parts' forecasts for series that are not new."""
        base, count = self.base, len(origins)
        forecasts = np.empty((count, self.horizon, len(PARTS)))
        forecasts[:] = base.unscaled(self.regression.forecast(history, smoothed, origins))[..., None]
        can_serve = np.tile(np.arange(len(PARTS)) == 0, (count, 1))
        if not self.lookout:
            return Parts(forecasts, can_serve, np.ones((count, 1)), np.zeros(count, np.bool_))

        outlook = self.lookout.look(history, base, smoothed, origins, self.horizon)
        forecasts[..., 1:] = outlook.restore(base, outlook.classical)[..., None]
        # Until a window has two seasons, it shows none.
        shows_season = history.ages[origins] + 1 >= min(2 * base.smoothing.season, 2 * self.lookout.season + 24)
        can_serve[:, PARTS.index("classical")] = shows_season
        for name, team in TEAMS.items():
            rows = shows_season & (outlook.is_lumpy == team.is_for_lumpy)
            if rows.any() and (pools := [pool for pool in self.pools if pool.team == name]):
                seen = outlook.take(rows)
                forecasts[rows, :, PARTS.index(name)] = seen.restore(
                    base, forecast_by_team(pools, seen, self.lookout.season)
                )
                can_serve[:, PARTS.index(name)] = rows
        if self.response:
            steps = Steps(history, base, smoothed, origins, outlook)
            forecasts[..., PARTS.index("response")] = steps.forecast(self.response)
            can_serve[:, PARTS.index("response")] = shows_season
        units = np.maximum(outlook.units * outlook.sizes, 1e-300)
        return Parts(np.maximum(forecasts, self.least), can_serve, units, outlook.is_lumpy)


@dataclass(frozen=True)
class Learner:
    """Fits models to histories.

    Attributes
    ----------
    seasons, cycles : sequence
        The calendar's, in steps.
    horizon : int
        The steps to forecast.
    lags : int or None
        The past values that the regression reads. With None, the history decides.
    seed : int
        Of the networks.
    placement : Placement
        Where they train.
    """

    seasons: Sequence[int]
    cycles: Sequence[float]
    horizon: int
    lags: int | None = None
    seed: int = 0
    placement: Placement = field(default_factory=Placement)

    def learn(self, history: History, members: int) -> SeriesModel:
        """Fit every part, with so many networks of each kind. The blend is left to a backtest."""
        least = 0.0 if np.nanmin(history.values) >= 0 else -np.inf
        events, base = self._explain_known(self._make_spike_rule(history, find_seasons(history)).remove_spikes(history))
        season = base.smoothing.season
        spikes = self._make_spike_rule(history, {season} - {1})
        history = spikes.remove_spikes(events.hide(history))
        history = history.take(history.has_begun)
        smoothed = base.smoothed(history)
        runner = Runner(self.placement)
        regression = fit_regression(history, base, smoothed, self.cycles, self.horizon, self.lags, self.seed, runner)
        seasons = sorted({*self.seasons, season} - {1})
        lookout = fit_lookout(
            history, base, smoothed, tuple(each for each in seasons if self._is_seen(history, each, 2))
        )
        model = SeriesModel(
            replace(regression, least=least), events, fit_profile(history, base, smoothed), spikes, lookout
        )

        origins, weights = self._sample_origins(history, lookout)
        if len(origins) < (_LEAST_WINDOWS if len(history.lengths) >= _LEAST_SERIES else _LEAST_WINDOWS_OF_FEW):
            return model
        outlook = lookout.look(history, base, smoothed, origins, self.horizon)
        truth = history.values[origins[:, None] + np.arange(1, self.horizon + 1)]
        pools = train_pools(outlook, outlook.remove(base, truth), weights, lookout, members, self.seed, runner)
        response = None
        if np.ptp(history.known[history.is_present], axis=0).any():
            response = Steps(history, base, smoothed, origins, outlook).train(truth, 2 * members, self.seed, runner)
        return replace(model, pools=tuple(pools), response=response)

    @staticmethod
    def _is_seen(history: History, season: int, times: int) -> bool:
        """Whether some series has been through a season so many times."""
        return bool(history.ages[history.is_present].max() + 1 >= times * season)

    def _make_spike_rule(self, history: History, found: set[int]) -> SpikeRule:
        """Values are compared within the longest season that has come round often, or else within the shortest."""
        seasons = sorted(season for season in {*self.seasons, *found} if self._is_seen(history, season, 2))
        often = [season for season in seasons if self._is_seen(history, season, 5)]
        return SpikeRule(max([1, *seasons[:1], *often]), tuple(sorted({*self.seasons, *found, *self.cycles})))

    def _explain_known(self, history: History) -> tuple[Events, Base]:
        """Tell the events from the known inputs that keep the season, and fit a base to the ordinary steps."""

        def fit_without(events: Events) -> tuple[Events, Floats, Base]:
            hidden = events.hide(history)
            base = base_for(hidden.take(hidden.has_begun), self.seasons, self.horizon)
            if not len(events):
                return events, np.empty(0), base
            return *fit_events(events, history, base, self.seasons), base

        suspects, errors, base = fit_without(suspect_events(history))
        if suspects.coefficients.any():
            closures, _, rival = fit_without(find_closures(history))
            kept = keep_better_events(suspects, errors, history, rival.find_errors(closures.hide(history)))
            if len(kept) == len(closures):
                return closures, rival
            if len(kept) < len(suspects):
                suspects, _, base = fit_without(kept)
        return suspects, base

    def _sample_origins(self, history: History, lookout: Lookout) -> tuple[Integers, Floats]:
        """The origins that networks learn from, and their weights: alike for each series, and more for the newest."""
        origins = history.origins(max(2 * max(lookout.seasons, default=1), 5), self.horizon)
        series = history.series[origins]
        remaining = history.lengths[series] - history.ages[origins]
        weights = np.exp(-np.minimum(remaining / max(_FADING_HORIZONS * self.horizon, _FADING_STEPS), 3))
        weights /= np.bincount(series, weights)[series]
        most = min(_MOST_WINDOWS, _MOST_VALUES // lookout.length)
        if len(origins) <= most:
            return origins, weights
        # The heavier windows are likelier to be drawn, so their weights are evened out.
        kept = np.sort(np.argsort(np.random.default_rng(0).exponential(size=len(origins)) / weights)[:most])
        return origins[kept], np.sqrt(weights[kept])
