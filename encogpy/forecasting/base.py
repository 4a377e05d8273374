"""The base forecast, which the learned parts correct: a scale, the effects of known inputs, and a mix of smoothers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.smoothing import Smoothing, States
from encogpy.support.arrays import Floats, Integers

# Smoothers are compared on the newest steps of some of the series.
_MOST_STEPS, _MOST_CELLS = 1500, 6000
_KEPT, _COMPARED_STEPS, _LONGEST_FOUND_SEASON = 12, 6, 100
_DOUBT = 1.1
_MOST_BENDS, _VALUES_PER_BEND = 7, 30
# The size of a series' errors is their mean over this many steps, and so many seasons at least.
_VOLATILITY_STEPS, _VOLATILITY_SEASONS = 60, 5


class Smoothed(NamedTuple):
    """For each cell, in the learned scale and without the known inputs' `effects`. Gaps in `values` are filled."""

    values: Floats
    effects: Floats
    volatility: Floats
    states: States


@dataclass(frozen=True, eq=False)
class Base:
    """With a `floor` above 0 it works on logarithms, and takes 0 or less for that.

    `effects` are those of the known inputs, and then of their `bends`. Each of those is an input's index and the value
    above which its slope may change.
    """

    floor: float
    bends: Floats
    effects: Floats
    smoothing: Smoothing
    shares: Floats

    def scaled(self, values: Floats) -> Floats:
        return np.log(np.where(values <= 0, self.floor, values)) if self.floor else values

    def unscaled(self, values: Floats) -> Floats:
        return np.exp(np.minimum(values, 700)) if self.floor else values

    def causes(self, history: History) -> Floats:
        inputs, values = self.bends.T
        return np.hstack([history.known, np.maximum(history.known[:, inputs.astype(np.intp)] - values, 0)])

    def smoothed(self, history: History) -> Smoothed:
        effects = self.causes(history) @ self.effects
        values = self.scaled(history.values) - effects
        states = self.smoothing.states(history, values)
        expected = states.expected @ self.shares
        filled = np.where(history.is_present, values, expected)
        return Smoothed(filled, effects, _volatility(history, filled, expected, self.smoothing.season), states)

    def forecasts(self, smoothed: Smoothed, origins: Integers, horizon: int) -> Floats:
        each = (self.smoothing.forecast(smoothed.states, origins, step + 1) for step in range(horizon))
        return np.column_stack([own @ self.shares for own in each])


def _volatility(history: History, values: Floats, expected: Floats, season: int) -> Floats:
    """The recent mean size of the errors of one step. A calm spell must not make the next move look enormous."""
    sizes = np.abs(np.where(history.ages < season, np.diff(values, prepend=0), values - expected))
    counts = history.is_present & (history.ages > 0)
    totals = history.totals(np.column_stack([sizes * counts, counts]))
    span = max(_VOLATILITY_STEPS, _VOLATILITY_SEASONS * season)
    recent = totals - totals[np.arange(len(values)) - np.minimum(history.ages, span)]
    overall, lately = (own[:, 0] / np.maximum(own[:, 1], 1) for own in (totals, recent))
    volatility: Floats = np.maximum(0.75 * lately + 0.25 * overall, np.maximum(1e-9 * np.abs(values), 1e-150))
    return volatility


def _sample(history: History, season: int, horizon: int) -> History:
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


def _bends(history: History) -> Floats:
    known, found = history.known[history.is_present], [np.empty((0, 2))]
    count = min(_MOST_BENDS, len(known) // _VALUES_PER_BEND // max(known.shape[1], 1))
    for index, column in enumerate(known.T):
        values = np.unique(np.quantile(column, np.linspace(0, 1, count + 2), method="nearest"))[1:-1]
        found.append(np.column_stack([np.full(len(values), index), values]))
    return np.vstack(found)


def _effects(base: Base, history: History) -> Floats:
    """Regress what the best smoother misses of the values on what it misses of each known input."""
    both = np.column_stack([base.scaled(history.values), base.causes(history)])
    best = Smoothing(base.smoothing.season, base.smoothing.settings[:, np.full(both.shape[1], base.shares.argmax())])
    missed = both - best.states(history, both).expected
    cells = history.is_present & (history.ages >= best.season)
    sizes = np.sqrt(
        np.bincount(history.series[cells], missed[cells, 0] ** 2) / np.maximum(np.bincount(history.series[cells]), 1)
    )
    missed = missed[cells] / np.maximum(sizes, max(1e-6 * sizes.max(initial=0), 1e-150))[history.series[cells], None]
    y, x = missed[:, 0], missed[:, 1:]
    # Each is shrunk by its own evidence, as in MacKay (1992), so that one which says nothing drops out.
    gram, ridge = x.T @ x, np.einsum("ij,ij->j", x, x) / max(len(y), 1) + 1e-300
    effects = np.zeros(x.shape[1])
    for _ in range(10):
        inverse = np.linalg.pinv(gram + np.diag(ridge), hermitian=True)
        effects = inverse @ (x.T @ y)
        determined = np.clip(1 - ridge * np.diag(inverse), 1e-9, 1)
        noise = np.sum((y - x @ effects) ** 2) / max(len(y) - determined.sum(), 1)
        ridge = np.minimum(noise * determined / np.maximum(effects**2, 1e-300), 1e6 * np.diag(gram)) + 1e-9 * np.diag(
            gram
        )
    return effects


def _mixed(base: Base, history: History, origins: Integers, horizon: int) -> tuple[Base, float]:
    """Weigh every smoother by its errors over the horizon, and return the mix with its own error."""
    smoothing, effects = Smoothing.every(base.smoothing.season), base.causes(history) @ base.effects
    states = smoothing.states(history, base.scaled(history.values) - effects)
    centers = np.bincount(history.series, np.nan_to_num(history.values)) / np.bincount(
        history.series, history.is_present
    )
    moves = np.nan_to_num(np.abs(history.values - centers[history.series]))
    sizes = np.bincount(history.series, moves) / np.bincount(history.series, history.is_present)
    sizes = np.where(sizes > 0, sizes, np.inf)[history.series[origins], None]
    errors = []
    for step in np.unique(np.linspace(1, horizon, _COMPARED_STEPS).round().astype(int)).tolist():
        forecast = base.unscaled(smoothing.forecast(states, origins, step) + effects[origins + step, None])
        errors.append(
            np.clip((forecast - history.values[origins + step, None]) / sizes, -100, 100)[
                history.is_present[origins + step]
            ]
        )
    stacked = np.vstack(errors)
    squares = np.square(stacked).sum(axis=0) + 1e-20
    kept = np.argsort(squares, kind="stable")[:_KEPT]
    shares = shares_by_error(squares[kept], len(origins), horizon)
    mix = replace(base, smoothing=Smoothing(smoothing.season, smoothing.settings[:, kept]), shares=shares)
    return mix, float(np.square(stacked[:, kept] @ shares).sum() + 1e-20)


def shares_by_error(squares: Floats, origins: int, horizon: int) -> Floats:
    """By their likelihoods. Forecasts from neighbouring origins overlap, so they count as fewer."""
    likelihoods = (squares / squares.min()) ** (-min(origins / np.sqrt(horizon) / 4, 30))
    shares: Floats = likelihoods / likelihoods.sum()
    return shares


def _recurring(history: History) -> set[int]:
    """The lags at which the values, less their line, and their differences, are most like themselves."""
    found, parts = set(), [own for own in np.split(history.values, history.starts[1:]) if np.isfinite(own).sum() > 8]
    for takes_differences in (False, True):
        total = np.zeros(_LONGEST_FOUND_SEASON + 2)
        for values in parts:
            values = np.diff(values) if takes_differences else values
            if len(steps := np.flatnonzero(~np.isnan(values))) > 4 and (size := np.ptp(values[steps])):
                left, own = np.zeros(len(values)), (values[steps] - values[steps[0]]) / size
                left[steps] = own - np.polyval(np.polyfit(steps, own, 1), steps)
                power = np.abs(np.fft.rfft(left, len(left) + 2 * len(total))) ** 2
                total += (
                    np.fft.irfft(power, len(left) + 2 * len(total))[: len(total)]
                    / max(float(left @ left), 1e-20)
                    / len(parts)
                )
        lags = np.arange(2, min(_LONGEST_FOUND_SEASON, int(history.lengths.max()) // 3) + 1)
        heights = np.minimum(total[lags], total[lags] - np.minimum.accumulate(total)[lags])
        heights *= (total[lags] > total[lags - 1]) & (total[lags] >= total[lags + 1])
        if heights.max(initial=0) > 0.2 + 2 / np.sqrt(history.is_present.sum()):
            found.add(int(lags[np.argmax(heights > 0.9 * heights.max())]))  # Its multiples are about as high.
    return found


def base_for(history: History, seasons: Sequence[int], horizon: int) -> Base:
    """Try each of the seasons, any that the values show, and none, with logarithms too if all values are above 0."""
    least, sample = float(np.nanmin(history.values)), _sample(history, max([1, *seasons]), horizon)
    expected, longest = seasons, int(sample.ages[sample.is_present].max()) + 1
    seasons = [1, *(season for season in sorted({*seasons, *_recurring(sample)}) if 2 * season + 2 <= longest)]
    # A season is judged once it has been seen twice, if that leaves steps to judge it on.
    origins = sample.origins(max(max(seasons), min(max(2 * max(seasons), 4), longest - max(seasons) - 2)), horizon)
    if not len(origins):
        seasons, origins = [1], sample.origins(1, horizon)
    tried, bends = [], _bends(sample)
    for season in seasons:
        for floor in (0.0, least / 2) if least > 0 else (0.0,):
            start = Base(
                floor, bends, np.zeros(history.known.shape[1] + len(bends)), Smoothing(season, np.empty(0)), np.empty(0)
            )
            base, error = _mixed(start, sample, origins, horizon)
            for _ in range(2 if len(base.effects) else 0):
                base, error = _mixed(replace(base, effects=_effects(base, sample)), sample, origins, horizon)
            # A season that the calendar does not have must be clearly there.
            tried.append((error * (1.0 if season in (1, *expected) else _DOUBT), base))
    return min(tried, key=lambda own: own[0])[1]
