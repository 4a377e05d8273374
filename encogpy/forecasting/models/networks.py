"""Networks that learn from the windows of all series at once, as in N-BEATS (Oreshkin and others, 2020).

Each corrects a simple forecast, in units of its window's own changes. They differ in what they read, in how far back,
and in their loss, and their median is taken.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from encogpy.forecasting.models.outlook import Lookout, Outlook
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Floats
from encogpy.tabular.learning.folds import Folds
from encogpy.tabular.learning.networks import TrainingSet
from encogpy.tabular.learning.portfolio import adamw
from encogpy.tabular.learning.recipe import Encoders, Keep, Recipe, Start, Stop, Training
from encogpy.tabular.learning.runner import Runner

_BATCH_ROWS = 128
_LEARNING_RATE = 2e-3
# In a window's units. A jump after a dead calm is cut off here.
_FARTHEST = 50.0
# Windows that stand still teach nothing.
_LEAST_UNIT = 1e-9
_LEAST_WINDOWS = 300


def _read_adjusted(outlook: Outlook, steps: int, season: int) -> tuple[Floats, list[Floats]]:
    """The classical forecast, with the values less their season, and where its methods disagree."""
    anchor, level = outlook.classical, outlook.values[:, -season:].mean(axis=1, keepdims=True)
    disagreement = [(outlook.theta - other)[:, -1:] for other in (outlook.damped, outlook.flat)]
    centred = outlook.adjusted[:, -steps:] - outlook.flat.mean(axis=1, keepdims=True)
    return anchor, [centred, anchor - level, *disagreement]


def _read_plain(outlook: Outlook, steps: int, season: int) -> tuple[Floats, list[Floats]]:
    """The classical forecast, with the values about their level."""
    anchor, level = outlook.classical, outlook.values[:, -season:].mean(axis=1, keepdims=True)
    return anchor, [outlook.values[:, -steps:] - level, anchor - level]


def _read_changes(outlook: Outlook, steps: int, season: int) -> tuple[Floats, list[Floats]]:
    """The last season again, with the changes over a season."""
    values, last = outlook.values, outlook.values[:, -season:]
    anchor = last[:, np.arange(outlook.flat.shape[1]) % season]
    changes = values[:, -steps:] - values[:, -steps - season : -season]
    return anchor, [changes, outlook.classical - anchor, last - last.mean(axis=1, keepdims=True)]


# Each gives the forecast that is corrected, and the inputs.
VIEWS: dict[str, Callable[[Outlook, int, int], tuple[Floats, list[Floats]]]] = {
    "adjusted": _read_adjusted,
    "plain": _read_plain,
    "changes": _read_changes,
}


class Reading(NamedTuple):
    """A view, its look-back in horizons, and the error that is minimised: "mase", "mape" or "mse"."""

    view: str
    horizons: int
    error: str = "mase"


@dataclass(frozen=True)
class Schooling:
    """How networks are trained: for `steps` steps, but for at most `most_epochs`."""

    hidden: tuple[int, ...]
    steps: int
    most_epochs: int
    dropout: float
    weight_decay: float

    def train(
        self, data: Dataset, loss: str, members: int, seed: int, runner: Runner, *, encoders: Encoders | None = None
    ) -> Ensemble:
        """Train so many networks on all the rows. Their outputs start at 0."""
        rows = len(data)
        batch_size = max(1, min(_BATCH_ROWS, rows // 16))
        epochs = max(1, min(self.most_epochs, round(self.steps * batch_size / rows)))
        training = Training(adamw(_LEARNING_RATE, self.weight_decay, epochs), loss, batch_size, dropout=self.dropout)
        recipe = Recipe("series", self.hidden, "relu", encoders, training, Stop(epochs, Keep.LAST), Start.ZERO_OUTPUT)
        # Windows overlap, so none is held out. The backtest judges the networks, and a few rows show divergence.
        watched = np.tile(np.arange(rows) < batch_size, (members, 1))
        folds = Folds(held_out=np.zeros_like(watched), stopping=watched, scored=watched)
        (outcome,) = runner.train([recipe], TrainingSet(data, np.zeros(data.x.shape[1], np.bool_), seed), folds)
        if outcome.failure:
            raise outcome.failure
        return Ensemble(net for net, loss in zip(outcome.nets, outcome.losses, strict=True) if np.isfinite(loss))


class Team(NamedTuple):
    """Networks that are trained alike, on the lumpy windows or on the others, if there are so many."""

    readings: tuple[Reading, ...]
    schooling: Schooling
    is_for_lumpy: bool = False
    least_windows: int = _LEAST_WINDOWS


# Noisy series, such as an economy's, reward brief training, and regular ones, such as a machine's, long training.
_BRIEF = Schooling((128, 128), steps=1000, most_epochs=10, dropout=0.15, weight_decay=1.0)
_LONG = Schooling((128, 128), steps=5000, most_epochs=24, dropout=0.05, weight_decay=0.1)
TEAMS = {
    "brief": Team(
        (Reading("plain", 2), Reading("adjusted", 3), Reading("plain", 3, "mape"), Reading("plain", 5)), _BRIEF
    ),
    "long": Team((Reading("adjusted", 3), Reading("plain", 2), Reading("changes", 4)), _LONG, least_windows=8000),
    "lumpy": Team((Reading("plain", 2, "mse"), Reading("adjusted", 4, "mse")), _BRIEF, is_for_lumpy=True),
}


@dataclass(frozen=True, eq=False)
class Pool:
    """The `networks` of one reading in a `team`, which look back so many `steps`."""

    team: str
    view: str
    steps: int
    networks: Ensemble


def read_windows(outlook: Outlook, view: str, steps: int, season: int) -> tuple[Floats, Floats]:
    """The forecast that a view's networks correct, and their inputs."""
    anchor, parts = VIEWS[view](outlook, steps, season)
    units = outlook.units
    level = np.maximum(np.abs(outlook.values[:, -season:].mean(axis=1, keepdims=True)), units)
    lately = np.abs(np.diff(outlook.adjusted[:, -max(season, 4) - 1 :])).mean(axis=1, keepdims=True)
    traits = [
        np.log(units / level) / 2 + 1,
        np.mean(np.isnan(outlook.values[:, -steps:]), axis=1, keepdims=True),
        np.log(outlook.roughness / units),
        np.log(np.maximum(lately / units, 1e-2)),
    ]
    inputs = np.hstack([np.arcsinh(np.hstack(parts) / units), *traits])
    return anchor, np.nan_to_num(inputs).clip(-6, 6)


def forecast_by_team(pools: Sequence[Pool], outlook: Outlook, season: int) -> Floats:
    """The median of all the networks' forecasts, in the outlook's sizes."""
    each = []
    for pool in pools:
        anchor, inputs = read_windows(outlook, pool.view, pool.steps, season)
        each += [anchor + outlook.units * host_outputs(net, inputs)[0] for net in pool.networks]
    return np.asarray(np.median(each, axis=0))


def train_pools(
    outlook: Outlook, truth: Floats, weights: Floats, lookout: Lookout, members: int, seed: int, runner: Runner
) -> list[Pool]:
    """Train each team that has enough windows. `truth` is in the outlook's sizes, and NaN where it is missing."""
    pools: list[Pool] = []
    for name, team in TEAMS.items():
        rows = (outlook.is_lumpy == team.is_for_lumpy) & (outlook.units[:, 0] > _LEAST_UNIT)
        if rows.sum() < team.least_windows:
            continue
        seen = outlook.take(rows)
        # An input that few windows have would keep its random weights.
        longest = int(np.quantile(np.sum(~np.isnan(seen.values), axis=1), 0.9))
        for view, horizons, error in team.readings:
            steps = min(lookout.count_steps(horizons, truth.shape[1]), longest)
            anchor, inputs = read_windows(seen, view, steps, lookout.season)
            targets = np.clip((truth[rows] - anchor) / seen.units, -_FARTHEST, _FARTHEST)
            row_weights = weights[rows] * (np.minimum(seen.units[:, 0], 1) if error == "mape" else 1)
            if error == "mse":  # The first sale after a long calm is many units, and would drown the others.
                row_weights = row_weights / np.maximum(np.nanmax(np.abs(seen.values), axis=1) / seen.units[:, 0], 4)
            data = Dataset(inputs, targets, sample_weight=row_weights / row_weights.mean(), allow_gaps=True)
            networks = team.schooling.train(data, "mse" if error == "mse" else "l1", members, seed + len(pools), runner)
            pools.append(Pool(name, view, steps, networks))
    return pools
