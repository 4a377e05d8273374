"""Events: values of a known input under which a series leaves its usual course, as on a closed day or a holiday.

Other known effects add or multiply, and so keep the season. An event may replace it. Its steps are hidden from all the
other parts, and are forecast from what those expect of an ordinary step.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.history import History
from encogpy.forecasting.models.base import Base, Smoothed
from encogpy.support.arrays import Flags, Floats, Integers

# An event's value is a weighted sum of: the ordinary forecast, the level, the season's quietest like step, and 1.
REFERENCES = 4
# The forms that are averaged: whether the ordinary forecast is kept, and the references that are fitted to the rest.
_FORMS = ((0, [0]), (0, [1]), (0, [2]), (0, [3]), (1, [1]), (1, [3]), (0, [0, 1]), (0, [0, 2]))
# A flag that is on more often than this leaves too few ordinary steps.
_MOST_FREQUENT = 1 / 3
# An event's squared error must be below this proportion of that of an effect which keeps the season.
_LEAST_GAIN = 0.8
# Zeros that would come together by chance this rarely are a closure.
_CHANCE = 0.01
_LEAST_VALUES = 8


@dataclass(frozen=True, eq=False)
class Events:
    """Each array but `ordinary` has a row for each event. The first that matches a cell applies.

    Attributes
    ----------
    inputs, values
        The known input's index, and its value during the event.
    coefficients
        Of the references.
    spreads
        The size of its errors, as a proportion of the ordinary ones.
    ordinary
        For each known input, the one value that it has outside events, or NaN if it has several.
    stride
        The steps between like steps of a season, such as the same hour on each day of a week.
    """

    inputs: Integers
    values: Floats
    coefficients: Floats
    spreads: Floats
    ordinary: Floats
    stride: int = 1

    @classmethod
    def none(cls, known_inputs: int) -> "Events":
        """No events, among so many known inputs."""
        nothing = np.empty(0)
        return cls(np.empty(0, np.intp), nothing, np.empty((0, REFERENCES)), nothing, np.full(known_inputs, np.nan))

    def __len__(self) -> int:
        return len(self.inputs)

    def match(self, history: History) -> Integers:
        """Each cell's event, or -1."""
        found = np.full(len(history.values), -1)
        for event in reversed(range(len(self))):
            found[np.isclose(history.known[:, self.inputs[event]], self.values[event])] = event
        return found

    def hide(self, history: History) -> History:
        """The history as if there had been no events, and their values were missing."""
        if not len(self):
            return history
        known = np.where(np.isnan(self.ordinary), history.known, self.ordinary)
        is_event = self.match(history) >= 0
        known = np.where(is_event[:, None], known, history.known)
        return replace(history, values=np.where(is_event, np.nan, history.values), known=known)

    def apply(self, events: Integers, references: Floats) -> Floats:
        """Forecast cells with these `events`, as `match` gives them. The references are along the last axis."""
        if not len(self):
            return references[..., 0]
        return np.where(events >= 0, np.sum(self.coefficients[events] * references, axis=-1), references[..., 0])

    def spreads_of(self, events: Integers) -> Floats:
        """The factor of the band at cells with these `events`."""
        return np.append(self.spreads, 1.0)[events]

    def read_references(self, base: Base, smoothed: Smoothed, origins: Integers, ordinary: Floats) -> Floats:
        """Origins by steps by references, given the `ordinary` forecasts."""
        period, steps = base.smoothing.season, np.arange(ordinary.shape[1])
        states = smoothed.states.values
        season = (states.season @ base.shares)[origins[:, None] + np.arange(1 - period, 1)]
        level = (states.level[origins] @ base.shares)[:, None] + smoothed.effects[origins[:, None] + 1 + steps]
        quietest = season.reshape(len(origins), -1, self.stride).min(axis=1)[:, steps % self.stride]
        levels = (base.unscaled(level + offset) for offset in (season.mean(axis=1, keepdims=True), quietest))
        return np.stack([ordinary, *levels, np.ones(ordinary.shape)], axis=-1)


class _Suspect(NamedTuple):
    """A value of a known input that may be an event."""

    input: int
    value: float
    is_closure: bool


def _list_suspects(history: History) -> Iterator[_Suspect]:
    """The values at which the series are always 0, and the rarer value of each flag."""
    is_zero = history.values[history.is_present] == 0
    for index, column in enumerate(history.known[history.is_present].T):
        ends = np.unique([column.min(), column.max()]).tolist()
        is_flag = np.isin(column, ends).all()
        for value in ends if len(ends) == 2 else ():
            is_on = column == value
            if (
                is_zero[is_on].all()
                and is_zero[~is_on].mean() ** is_on.sum() < _CHANCE
                and (is_flag or is_on.sum() > 2)
            ):
                yield _Suspect(index, value, is_closure=True)
            elif is_flag and is_on.mean() <= _MOST_FREQUENT:
                yield _Suspect(index, value, is_closure=False)


def _gather_events(history: History, suspects: Sequence[_Suspect]) -> Events:
    """These suspects as events that forecast 0. There are none if they would leave too little."""
    count = len(suspects)
    inputs = np.array([suspect.input for suspect in suspects], np.intp)
    values = np.array([suspect.value for suspect in suspects])
    events = Events(inputs, values, np.zeros((count, REFERENCES)), np.zeros(count), np.empty(0))
    is_ordinary = history.is_present & (events.match(history) < 0)
    if not count or np.bincount(history.series, is_ordinary).max() < _LEAST_VALUES:
        return Events.none(history.known.shape[1])
    known = history.known[is_ordinary]
    return replace(events, ordinary=np.where(np.ptp(known, axis=0) == 0, known[0], np.nan))


def find_closures(history: History) -> Events:
    """The events during which every value is 0."""
    return _gather_events(history, [suspect for suspect in _list_suspects(history) if suspect.is_closure])


def suspect_events(history: History) -> Events:
    """The closures, and after them every rare flag, the rarest first."""
    counts = {
        suspect: np.sum(history.known[history.is_present, suspect.input] == suspect.value)
        for suspect in _list_suspects(history)
    }
    return _gather_events(history, sorted(counts, key=lambda suspect: (not suspect.is_closure, counts[suspect])))


def _fit_forms(references: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Average the forms by their evidence. Return the coefficients, and each value's error if it is left out."""
    count = len(values)
    coefficients, errors, evidence = [], [], []
    for keeps, read in _FORMS:
        if len(read) < count:
            x, y = references[:, read], values - keeps * references[:, 0]
            sizes = np.abs(x).max(axis=0) + 1e-300
            inverse = np.linalg.pinv(x / sizes, rcond=1e-6) / sizes[:, None]
            form = keeps * np.eye(REFERENCES)[0]
            form[read] += inverse @ y
            missed = (values - references @ form) / np.maximum(1 - np.einsum("ij,ji->i", x, inverse), 0.05)
            coefficients.append(form)
            errors.append(missed)
            evidence.append(-count / 2 * np.log(missed @ missed + 1e-12) - len(read) / 2 * np.log(count))
    proportions = np.exp(evidence - np.max(evidence))
    proportions /= proportions.sum()
    return proportions @ np.array(coefficients), proportions @ np.array(errors)


def fit_events(events: Events, history: History, base: Base, seasons: Sequence[int]) -> tuple[Events, Floats]:
    """Fit the events, given the base of the history without them.

    Returns
    -------
    events : Events
    errors : ndarray
        For each cell that an event was fitted to, its error in the series' units. The others have NaN.
    """
    period = base.smoothing.season
    events = replace(
        events, stride=max([1, *(season for season in seasons if season < period and period % season == 0)])
    )
    hidden = events.hide(history)
    has_begun = hidden.has_begun
    hidden, values, matched = hidden.take(has_begun), history.values[has_begun], events.match(history)[has_begun]
    smoothed = base.smoothed(hidden)
    coefficients, spreads = events.coefficients.copy(), events.spreads.copy()
    errors = np.full(len(values), np.nan)
    for event in range(len(events)):
        is_on = (matched == event) & ~np.isnan(values)
        cells = np.flatnonzero(is_on & (hidden.ages > 1.5 * period))
        if not np.any(history.values[history.is_present & (events.match(history) == event)]):
            errors[is_on] = 0
        elif len(cells) > 1:
            ordinary = base.unscaled(base.forecasts(smoothed, cells - 1, 1) + smoothed.effects[cells, None])
            references = events.read_references(base, smoothed, cells - 1, ordinary)[:, 0]
            units = base.slopes(ordinary[:, 0]) * smoothed.volatility[cells - 1]
            units = np.maximum(units, 1e-6 * np.abs(values[cells]))
            coefficients[event], missed = _fit_forms(references / units[:, None], values[cells] / units)
            spreads[event] = (np.abs(missed).sum() + 1) / len(cells)
            errors[cells] = missed * units
        else:
            coefficients[event, 0] = spreads[event] = 1
    by_cell = np.full(len(history.values), np.nan)
    by_cell[has_begun] = errors
    return replace(events, coefficients=coefficients, spreads=spreads), by_cell


def keep_better_events(events: Events, errors: Floats, history: History, rival_errors: Floats) -> Events:
    """Keep the closures, and the events whose `errors` are clearly below those of effects that keep the season."""
    matched = events.match(history)
    sizes = np.bincount(history.series, np.abs(np.nan_to_num(rival_errors)))[history.series] + 1e-300
    kept = []
    for event in range(len(events)):
        is_on: Flags = (matched == event) & ~np.isnan(errors)
        ours, theirs = (np.nansum(np.square(each[is_on] / sizes[is_on])) for each in (errors, rival_errors))
        is_closure = not events.coefficients[event].any()
        if is_on.any() and (is_closure or ours < _LEAST_GAIN * theirs):
            kept.append(_Suspect(int(events.inputs[event]), float(events.values[event]), is_closure))
    return _gather_events(history, kept)
