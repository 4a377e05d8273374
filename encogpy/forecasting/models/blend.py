"""The proportions in which the parts' forecasts are blended. They follow the backtest's errors so far.

A blend at an origin rests only on values up to that origin, so the backtest scores the choice as well as the parts.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Flags, Floats

PARTS = ("regression", "classical", "brief", "long", "lumpy", "response")
# Every blend in quarters, with the regression alone first.
_BLENDS = np.array([each for each in product(range(4, -1, -1), repeat=len(PARTS)) if sum(each) == 4]) / 4
# Of the errors of steady and of lumpy windows.
_POWERS = np.array([[1], [2]])
# Forecasts that share a time or a series count as fewer, within these limits.
_LEAST_EVIDENCE, _MOST_EVIDENCE = 8, 100
# The regression's, in log-likelihood, for a lone series. It is fitted to that one, so others must be clearly better.
_HEAD_START = 32.0
# In a window's units. One wild value must not decide.
_FARTHEST = 30.0


class Parts(NamedTuple):
    """What the parts forecast from some origins.

    Attributes
    ----------
    forecasts
        Origins by steps by `PARTS`, in the series' units. A part that cannot serve has the classical forecast.
    can_serve
        Origins by `PARTS`.
    units
        For each origin, the size of its series' changes.
    is_lumpy
        For each origin, whether its mean is wanted. The others are judged by their absolute errors.
    """

    forecasts: Floats
    can_serve: Flags
    units: Floats
    is_lumpy: Flags

    def blend(self, evidence: Floats) -> Floats:
        """Origins by steps. `evidence` is as `weigh_blends` gives it: for all the origins, or for each."""
        origins = np.arange(len(self.forecasts))
        evidence = np.broadcast_to(evidence, (len(origins), *evidence.shape[-2:]))[origins, 1 * self.is_lumpy]
        evidence = np.where(~self.can_serve @ (_BLENDS.T > 0), -np.inf, evidence)
        likelihoods = np.exp(evidence - evidence.max(axis=1, keepdims=True))
        proportions = likelihoods @ _BLENDS / likelihoods.sum(axis=1, keepdims=True)
        return np.asarray(np.einsum("osp,op->os", self.forecasts, proportions))


def without_evidence() -> Floats:
    """The evidence that leaves all to the regression, which has chosen within its own training rows."""
    evidence = np.full((2, len(_BLENDS)), -1e9)
    evidence[:, 0] = 0
    return evidence


def mean_proportions(evidence: Floats, can_serve: Flags, *, is_lumpy: bool) -> Floats:
    """The proportion of each of the `PARTS`, at an origin where these can serve."""
    parts = Parts(np.eye(len(PARTS))[None], can_serve[None], np.ones((1, 1)), np.array([is_lumpy]))
    return np.asarray(parts.blend(evidence)[0])


def weigh_blends(parts: Parts, truth: Floats, times: Floats, series: int) -> tuple[Floats, Floats]:
    """The log-likelihood of each blend, for steady and for lumpy windows.

    Parameters
    ----------
    parts : Parts
        Of a backtest.
    truth : ndarray
        Origins by steps, with NaN where nothing is to be learnt.
    times : ndarray
        Of the origins, in steps.
    series : int
        How many the history has.

    Returns
    -------
    so_far : ndarray
        For each origin, by the values up to it.
    final : ndarray
        By all the values.
    """
    horizon = truth.shape[1]
    moments, positions = np.unique(np.rint(times - times.min()), return_inverse=True)
    losses = np.zeros((len(moments) + 1, 2, len(_BLENDS)))
    counts = np.zeros((len(moments) + 1, 2, 1))
    is_judged = parts.can_serve[:, 1:].any(axis=1)
    # Long horizons are judged at some of their steps.
    steps = np.unique(np.linspace(1, horizon, 12).round().astype(int))
    for step in steps.tolist():
        rows = np.flatnonzero(is_judged & ~np.isnan(truth[:, step - 1]))
        missed, units = parts.forecasts[rows, step - 1] - truth[rows, step - 1, None], parts.units[rows]
        errors = np.abs(np.clip(missed, -_FARTHEST * units, _FARTHEST * units) / units @ _BLENDS.T)
        is_lumpy = parts.is_lumpy[rows]
        errors **= _POWERS[1 * is_lumpy]
        known_from = np.searchsorted(moments, moments[positions[rows]] + step), 1 * is_lumpy
        np.add.at(losses, known_from, errors)
        np.add.at(counts, known_from, 1)
    losses, counts = np.cumsum(losses, axis=0) + 1e-20, np.cumsum(counts, axis=0)
    worth = np.clip(counts / len(steps) / np.sqrt(horizon), _LEAST_EVIDENCE, _MOST_EVIDENCE)
    evidence = -worth / _POWERS * np.log(losses / losses.min(axis=2, keepdims=True))
    evidence -= _HEAD_START / series**2 * (1 - _BLENDS[:, 0])
    evidence = np.where(counts > 0, evidence, without_evidence())
    return evidence[positions], evidence[-1]
