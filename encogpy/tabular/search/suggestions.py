"""`TableModel.suggest`: a batch of runs by expected improvement. All values here are standardised, and low is good."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from encogpy.errors import DataError, OptionError
from encogpy.nn.bundle import current_provenance
from encogpy.nn.ensemble import Model
from encogpy.nn.predictor import gives_probabilities
from encogpy.support.arrays import Floats
from encogpy.support.checks import one_of, whole_number
from encogpy.tables.encoding import Encoding, encoding_of
from encogpy.tables.frames import data_frame
from encogpy.tables.table import listed
from encogpy.tabular.insight.questions import examples_of
from encogpy.tabular.remembered import rows_remembered_by
from encogpy.tabular.search.bounds import Bounds
from encogpy.tabular.search.gaussian_process import GaussianProcess
from encogpy.trace.arrays import special
from encogpy.training.prediction import raw_outputs

_MOST_SUGGESTED = 1000
# Of more runs, half of this many are the best, and the others are spread over the rest.
_MOST_RUNS = 1500
_CANDIDATES = 2000
# More candidates are drawn around the most promising ones, at these shares of the bounds.
_REACHES = (0.2, 0.08, 0.03, 0.01)
_PARENTS = 100
# Two runs of a batch differ by this share of some column's bounds, if they can.
_LEAST_DISTANCE = 0.02


class _Belief(NamedTuple):
    """What is thought of some candidates: points of the cube, with their encoded inputs."""

    points: Floats
    x: Floats
    mean: Floats
    variance: Floats


def expected_improvement(best: float, mean: Floats, variance: Floats) -> Floats:
    """By how much a normal value is expected to lie below `best`, where anything above counts as 0."""
    deviation = np.sqrt(np.maximum(variance, 1e-30))
    z = (best - mean) / deviation
    below = special("erfc", -z / math.sqrt(2)) / 2
    return np.asarray(deviation * (z * below + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)))


class _Surrogate:
    """The process's mean and the networks', each by how well it predicts held-out runs, with the process's variance."""

    def __init__(self, model: Model, encoding: Encoding, table: Any, target: int, sign: int) -> None:
        self._model, self._encoding, self._target = model, encoding, target
        data = examples_of(model, table)
        y = np.asarray(data.y, np.float64).reshape(len(data), -1)[:, target]
        order = np.argsort(sign * y)[: np.count_nonzero(~np.isnan(y))]
        if len(order) < 2:
            raise DataError("A suggestion needs two runs at least that have the target.")
        if len(order) > _MOST_RUNS:
            others = np.linspace(_MOST_RUNS // 2, len(order) - 1, _MOST_RUNS // 2).astype(np.intp)
            order = np.append(order[: _MOST_RUNS // 2], order[others])
        self._center, self._scale = y[order].mean(), sign * (y[order].std() or 1)
        x, y = np.asarray(data.x[order], np.float64), (y[order] - self._center) / self._scale
        widths = [column.width for column in encoding.input_columns]
        self.process = GaussianProcess(np.nan_to_num(x), y, np.repeat(np.arange(len(widths)), widths))
        self._share = self._share_of_networks(float(np.mean(self.process.held_out_errors(y) ** 2)))
        # The process takes what the networks leave, so the mean goes through exact runs.
        self._rest = y - self._share * self._networks_at(x)
        self.best = float(self.belief(x, x).mean.min())

    def _share_of_networks(self, process_error: float) -> float:
        provenance = current_provenance(self._model)
        scores = (provenance and provenance.scores) or {}
        explained = scores.get(f"r2[{self._encoding.targets[self._target]}]", scores.get("r2"))
        return 0.5 if explained is None else process_error**2 / (process_error**2 + (1 - explained) ** 2 or 1)

    def _networks_at(self, x: Floats) -> Floats:
        outputs = raw_outputs(self._model, x, "numpy", "float64", "auto")[0][:, self._target]
        return np.asarray((outputs - self._center) / self._scale)

    def belief(self, points: Floats, x: Floats) -> _Belief:
        known = np.nan_to_num(x)
        mean = self._share * self._networks_at(x) + self.process.mean(known, self._rest)
        return _Belief(points, known, mean, self.process.variance(known))


def _candidates(surrogate: _Surrogate, bounds: Bounds, encoding: Encoding, count: int, seed: int) -> _Belief:
    random = np.random.default_rng(seed)

    def judged(points: Floats) -> _Belief:
        points = np.unique(bounds.snapped(points), axis=0)
        return surrogate.belief(points, encoding.encode_inputs(bounds.runs_at(points)))

    found = judged(random.random((2 * count, len(bounds.names))))
    for reach in _REACHES:
        gains = expected_improvement(surrogate.best, found.mean, found.variance)
        parents = random.choice(np.append(np.argsort(-gains)[:_PARENTS], np.argsort(found.mean)[:_PARENTS]), count)
        more = judged(random.normal(found.points[parents], reach))
        found = _Belief(*map(np.concatenate, zip(found, more, strict=True)))
    return found


def _batch(surrogate: _Surrogate, candidates: _Belief, n: int) -> list[int]:
    """Each choice is taken as made, with the value that is expected. That leaves little to gain near it."""
    points, x, mean, variance = candidates
    best, chosen = surrogate.best, list[int]()
    distances, explained = np.ones(len(points)), np.zeros((n, len(points)))
    while len(chosen) < n and distances.any():
        gains = expected_improvement(best, mean, variance)
        is_apart = distances >= min(_LEAST_DISTANCE, distances.max())
        # Where nothing is expected any more, the least known point is next.
        choice = int(np.lexsort([variance, gains, is_apart])[-1])
        covariance = surrogate.process.covariance(x, x[choice]) - explained[:, choice] @ explained
        explained[len(chosen)] = covariance / math.sqrt(max(covariance[choice], 0) + 1e-8 * surrogate.process.signal)
        variance, best = variance - explained[len(chosen)] ** 2, min(best, mean[choice])
        distances = np.minimum(distances, np.abs(points - points[choice]).max(axis=1))
        chosen.append(choice)
    return chosen


def suggest(
    model: Model, bounds: Mapping[str, Any], n: int, goal: str, table: Any, target: str | None, seed: int
) -> Any:
    """See `TableModel.suggest`."""
    encoding = encoding_of(model)
    if encoding is None or gives_probabilities(model):
        raise OptionError("suggest needs a model of numbers from fit, since it looks for the lowest or highest.")
    if target is None and len(encoding.targets) > 1:
        raise OptionError(f"Name the target to improve, as one of {listed(encoding.targets)}.")
    place = 0 if target is None else encoding.targets.index(one_of("target", target, dict.fromkeys(encoding.targets)))
    n, seed = whole_number("n", n, at_least=1, at_most=_MOST_SUGGESTED), whole_number("seed", seed, at_least=0)
    sign, region = 1 if one_of("goal", goal, ("min", "max")) == "min" else -1, Bounds(bounds, encoding)
    if table is None:
        if (remembered := rows_remembered_by(model)) is None:
            raise OptionError("A saved model keeps none of its rows. Give the runs so far as table=.")
        table = remembered.training
    surrogate = _Surrogate(model, encoding, table, place, sign)
    candidates = _candidates(surrogate, region, encoding, _CANDIDATES, seed)
    return data_frame(list(region.runs_at(candidates.points[_batch(surrogate, candidates, n)]).items()))
