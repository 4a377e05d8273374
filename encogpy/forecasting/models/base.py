"""The base forecast, which the learned parts correct: a scale, the effects of known inputs, and a mix of smoothers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.smoothing import Smoothing, States
from encogpy.support.arrays import Floats, Integers

# Smoothers are compared on the newest steps of some of the series.
_MOST_STEPS = 1500
_MOST_CELLS = 6000
# The mix keeps the best smoothers, which are judged at so many steps of the horizon.
_KEPT_SMOOTHERS = 12
_COMPARED_STEPS = 6
_LONGEST_FOUND_SEASON = 100
# The error of a season that the calendar does not have is multiplied by this, so it must be clearly there.
_UNEXPECTED_SEASON_PENALTY = 1.1
# Likewise for known effects that add the same amount to several series, where they could multiply.
_SHARED_AMOUNT_PENALTY = 1.3
# A known input's effect is piecewise linear, with knots at its quantiles.
_MOST_KNOTS = 7
_VALUES_PER_KNOT = 30
# The size of a series' errors is their mean over this many steps, and so many seasons at least.
_VOLATILITY_STEPS = 60
_VOLATILITY_SEASONS = 5


class Smoothed(NamedTuple):
    """The smoothers' view of each cell, in the learned scale.

    `values` are without the known inputs' `effects`, and a missing one is replaced by what was expected.
    """

    values: Floats
    effects: Floats
    volatility: Floats
    states: States


@dataclass(frozen=True, eq=False)
class Base:
    """The base forecast: the known inputs' effects, plus a mix of exponential smoothers of the rest.

    Attributes
    ----------
    floor
        If it is above 0, the learned scale is logarithmic, and a value of 0 or less counts as the floor.
    bends
        The knots: a row for each, with a known input's index and the value above which its slope may change.
    effects
        A coefficient for each known input, and then for each knot.
    smoothing
        The smoothers.
    shares
        Their proportions in the mix.
    """

    floor: float
    bends: Floats
    effects: Floats
    smoothing: Smoothing
    shares: Floats

    def scaled(self, values: Floats) -> Floats:
        """Convert values of the series to the learned scale."""
        return np.log(np.where(values <= 0, self.floor, values)) if self.floor else values

    def unscaled(self, values: Floats) -> Floats:
        """Convert values in the learned scale back."""
        return np.exp(np.minimum(values, 700)) if self.floor else values

    def slopes(self, values: Floats) -> Floats:
        """At values of the series, how much of it a unit of the learned scale is."""
        return np.maximum(values, self.floor) if self.floor else np.ones_like(values)

    def causes(self, history: History) -> Floats:
        """What `effects` multiply, for each cell: the known inputs, and how far each lies above its knots."""
        inputs, values = self.bends.T
        return np.hstack([history.known, np.maximum(history.known[:, inputs.astype(np.intp)] - values, 0)])

    def smoothed(self, history: History) -> Smoothed:
        """Run the smoothers over a history."""
        effects = self.causes(history) @ self.effects
        values = self.scaled(history.values) - effects
        states = self.smoothing.states(history, values)
        expected = states.expected @ self.shares
        filled = np.where(history.is_present, values, expected)
        return Smoothed(filled, effects, _volatility(history, filled, expected, self.smoothing.season), states)

    def find_errors(self, history: History) -> Floats:
        """For each cell, how far its value lies above the forecast of one step, in the series' units."""
        errors = np.full(len(history.values), np.nan)
        begun = history.take(history.has_begun)
        smoothed = self.smoothed(begun)
        errors[history.has_begun] = begun.values - self.unscaled(
            smoothed.states.expected @ self.shares + smoothed.effects
        )
        return errors

    def find_surprises(self, history: History, columns: Floats) -> Floats:
        """Cells by columns: what the best smoother misses of each."""
        settings = self.smoothing.settings[:, np.full(columns.shape[1], self.shares.argmax())]
        return columns - Smoothing(self.smoothing.season, settings).states(history, columns).expected

    def forecasts(self, smoothed: Smoothed, origins: Integers, horizon: int) -> Floats:
        """Origins by steps, in the learned scale and without the known inputs' effects."""
        each = (self.smoothing.forecast(smoothed.states, origins, step + 1) for step in range(horizon))
        return np.column_stack([forecasts @ self.shares for forecasts in each])


def _volatility(history: History, values: Floats, expected: Floats, season: int) -> Floats:
    """The recent mean size of the errors of one step. A calm spell must not make the next move look enormous."""
    sizes = np.abs(np.where(history.ages < season, np.diff(values, prepend=0), values - expected))
    counts = history.is_present & (history.ages > 0)
    totals = history.totals(np.column_stack([sizes * counts, counts]))
    span = max(_VOLATILITY_STEPS, _VOLATILITY_SEASONS * season)
    recent = totals - totals[np.arange(len(values)) - np.minimum(history.ages, span)]
    overall, lately = (sums[:, 0] / np.maximum(sums[:, 1], 1) for sums in (totals, recent))
    volatility: Floats = np.maximum(0.75 * lately + 0.25 * overall, np.maximum(1e-9 * np.abs(values), 1e-150))
    return volatility


def _sample_series(history: History, season: int, horizon: int) -> History:
    """The newest steps of a seeded sample of the series, few enough to try every smoother on."""
    last = np.maximum.reduceat(np.where(history.is_present, history.ages, -1), history.starts)
    steps = max(_MOST_STEPS, 6 * season)
    order = np.random.default_rng(0).permutation(len(last))
    # Series that are long enough to show a season come first.
    order = order[np.argsort(last[order] < min(3 * season, last.max()), kind="stable")]
    sizes = np.minimum(last[order] + 1, steps)
    is_chosen = np.isin(np.arange(len(last)), order[(np.cumsum(sizes) - sizes < _MOST_CELLS) & (sizes > 0)])
    ends = last[history.series]
    has_begun = history.totals(1.0 * (history.is_present & (history.ages > ends - steps))) > 0
    return history.take(is_chosen[history.series] & has_begun & (history.ages <= ends + horizon))


def _choose_knots(history: History) -> Floats:
    """A row for each knot: a known input's index, and one of its inner quantiles."""
    known = history.known[history.is_present]
    found = [np.empty((0, 2))]
    count = min(_MOST_KNOTS, len(known) // _VALUES_PER_KNOT // max(known.shape[1], 1))
    for index, column in enumerate(known.T):
        values = np.unique(np.quantile(column, np.linspace(0, 1, count + 2), method="nearest"))[1:-1]
        found.append(np.column_stack([np.full(len(values), index), values]))
    return np.vstack(found)


def _fit_effects(base: Base, history: History) -> Floats:
    """Regress what the best smoother misses of the values on what it misses of each known input."""
    missed = base.find_surprises(history, np.column_stack([base.scaled(history.values), base.causes(history)]))
    cells = history.is_present & (history.ages >= base.smoothing.season)
    sizes = np.sqrt(
        np.bincount(history.series[cells], missed[cells, 0] ** 2) / np.maximum(np.bincount(history.series[cells]), 1)
    )
    missed = missed[cells] / np.maximum(sizes, max(1e-6 * sizes.max(initial=0), 1e-150))[history.series[cells], None]
    y, x = missed[:, 0], missed[:, 1:]
    # Each is shrunk by its own evidence, as in MacKay (1992), so that one which says nothing drops out.
    gram = x.T @ x
    ridge = np.einsum("ij,ij->j", x, x) / max(len(y), 1) + 1e-300
    effects = np.zeros(x.shape[1])
    for _ in range(10):
        inverse = np.linalg.pinv(gram + np.diag(ridge), hermitian=True)
        effects = inverse @ (x.T @ y)
        determined = np.clip(1 - ridge * np.diag(inverse), 1e-9, 1)
        noise = np.sum((y - x @ effects) ** 2) / max(len(y) - determined.sum(), 1)
        by_evidence = noise * determined / np.maximum(effects**2, 1e-300)
        ridge = np.minimum(by_evidence, 1e6 * np.diag(gram)) + 1e-9 * np.diag(gram)
    return effects


def _mix_smoothers(base: Base, history: History, origins: Integers, horizon: int) -> tuple[Base, float]:
    """Weigh every smoother by its errors over the horizon, and return the mix with its own error."""
    smoothing = Smoothing.every(base.smoothing.season)
    effects = base.causes(history) @ base.effects
    states = smoothing.states(history, base.scaled(history.values) - effects)
    counts = np.bincount(history.series, history.is_present)
    centers = np.bincount(history.series, np.nan_to_num(history.values)) / counts
    moves = np.nan_to_num(np.abs(history.values - centers[history.series]))
    sizes = np.bincount(history.series, moves) / counts
    sizes = np.where(sizes > 0, sizes, np.inf)[history.series[origins], None]
    errors = []
    for step in np.unique(np.linspace(1, horizon, _COMPARED_STEPS).round().astype(int)).tolist():
        forecast = base.unscaled(smoothing.forecast(states, origins, step) + effects[origins + step, None])
        relative = np.clip((forecast - history.values[origins + step, None]) / sizes, -100, 100)
        errors.append(relative[history.is_present[origins + step]])
    stacked = np.vstack(errors)
    squares = np.square(stacked).sum(axis=0) + 1e-20
    kept = np.argsort(squares, kind="stable")[:_KEPT_SMOOTHERS]
    proportions = proportions_by_error(squares[kept], len(origins), horizon)
    mix = replace(base, smoothing=Smoothing(smoothing.season, smoothing.settings[:, kept]), shares=proportions)
    return mix, float(np.square(stacked[:, kept] @ proportions).sum() + 1e-20)


def proportions_by_error(squares: Floats, origins: int, horizon: int) -> Floats:
    """Proportions in which to mix forecasters, by the likelihoods of their summed squared errors."""
    # Forecasts from neighbouring origins overlap, so they count as fewer.
    likelihoods = (squares / squares.min()) ** (-min(origins / np.sqrt(horizon) / 4, 30))
    proportions: Floats = likelihoods / likelihoods.sum()
    return proportions


def find_seasons(history: History) -> set[int]:
    """The lags where the autocorrelation peaks, of the detrended values and of their differences."""
    history = _sample_series(history, 1, 0)
    found = set()
    parts = [series for series in np.split(history.values, history.starts[1:]) if np.isfinite(series).sum() > 8]
    for takes_differences in (False, True):
        total = np.zeros(_LONGEST_FOUND_SEASON + 2)
        for values in parts:
            values = np.diff(values) if takes_differences else values
            if len(steps := np.flatnonzero(~np.isnan(values))) > 4 and (size := np.ptp(values[steps])):
                left = np.zeros(len(values))
                scaled = (values[steps] - values[steps[0]]) / size
                left[steps] = scaled - np.polyval(np.polyfit(steps, scaled, 1), steps)
                power = np.abs(np.fft.rfft(left, len(left) + 2 * len(total))) ** 2
                autocovariance = np.fft.irfft(power, len(left) + 2 * len(total))[: len(total)]
                total += autocovariance / max(float(left @ left), 1e-20) / len(parts)
        lags = np.arange(2, min(_LONGEST_FOUND_SEASON, int(history.lengths.max()) // 3) + 1)
        heights = np.minimum(total[lags], total[lags] - np.minimum.accumulate(total)[lags])
        heights *= (total[lags] > total[lags - 1]) & (total[lags] >= total[lags + 1])
        if heights.max(initial=0) > 0.2 + 2 / np.sqrt(history.is_present.sum()):
            found.add(int(lags[np.argmax(heights > 0.9 * heights.max())]))  # Its multiples are about as high.
    return found


def base_for(history: History, seasons: Sequence[int], horizon: int) -> Base:
    """Try each of the seasons, any that the values show, and none, with logarithms too if all values are above 0."""
    least = float(np.nanmin(history.values))
    sample = _sample_series(history, max([1, *seasons]), horizon)
    expected = seasons
    longest = int(sample.ages[sample.is_present].max()) + 1
    seasons = [1, *(season for season in sorted({*seasons, *find_seasons(sample)}) if 2 * season + 2 <= longest)]
    # A season is judged once it has been seen twice, if that leaves steps to judge it on.
    origins = sample.origins(max(max(seasons), min(max(2 * max(seasons), 4), longest - max(seasons) - 2)), horizon)
    if not len(origins):
        seasons, origins = [1], sample.origins(1, horizon)
    tried = []
    knots = _choose_knots(sample)
    for season in seasons:
        for floor in (0.0, least / 2) if least > 0 else (0.0,):
            no_effects = np.zeros(history.known.shape[1] + len(knots))
            start = Base(floor, knots, no_effects, Smoothing(season, np.empty(0)), shares=np.empty(0))
            base, error = _mix_smoothers(start, sample, origins, horizon)
            for _ in range(2 if len(base.effects) else 0):
                base, error = _mix_smoothers(
                    replace(base, effects=_fit_effects(base, sample)), sample, origins, horizon
                )
            if season not in (1, *expected):
                error *= _UNEXPECTED_SEASON_PENALTY
            if not floor and len(base.effects) and len(history.lengths) > 1:
                error *= _SHARED_AMOUNT_PENALTY
            tried.append((error, base))
    return min(tried, key=lambda candidate: candidate[0])[1]
