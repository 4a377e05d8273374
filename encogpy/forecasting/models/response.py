"""Networks that correct each step for its known inputs, as they act with each other, the season and the series.

They minimise a squared error in the series' own scale, so they give the mean, which an effect fitted to logarithms
falls short of. That matters most in a promotion.
"""

import numpy as np

from encogpy.forecasting.history import History, at_most
from encogpy.forecasting.models.base import Base, Smoothed
from encogpy.forecasting.models.networks import Schooling
from encogpy.forecasting.models.outlook import Outlook
from encogpy.nn.dataset import Dataset
from encogpy.nn.ensemble import Ensemble
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Floats, Integers
from encogpy.tabular.learning.recipe import Encoders
from encogpy.tabular.learning.runner import Runner

_SCHOOLING = Schooling((64, 64), steps=800, most_epochs=6, dropout=0.1, weight_decay=1.0)
_MOST_ROWS = 100_000
# The most inputs that are built at once.
_MOST_VALUES = 1 << 22
# In a step's units.
_FARTHEST = 50.0
# A known input is read as it is, against its window's mean, and against its means over so many earlier steps.
_REFERENCE_STEPS = (1, 4, 13)
# The other inputs.
_TRAITS = 8


def count_response_inputs(known_inputs: int) -> int:
    """How many inputs the networks have."""
    return (2 + len(_REFERENCE_STEPS)) * known_inputs + _TRAITS


class Steps:
    """The steps ahead of some origins, as the rows of the networks. A forecast is `anchors` + `units` · outputs."""

    def __init__(self, history: History, base: Base, smoothed: Smoothed, origins: Integers, outlook: Outlook) -> None:
        self._history, self._origins, self._outlook = history, origins, outlook
        self._totals = history.totals(history.known) - history.known
        anchors = outlook.restore(base, outlook.classical)
        self._shape = anchors.shape
        volatility = smoothed.volatility[origins, None]
        level = base.scaled(outlook.sizes * outlook.classical.mean(axis=1, keepdims=True))
        shared = outlook.effects - outlook.responses - outlook.usual_effect
        usual = base.scaled(outlook.sizes * np.nanmean(outlook.adjusted, axis=1, keepdims=True))
        seasonal = base.scaled(outlook.sizes * outlook.classical) - level
        recent = smoothed.values[origins, None] - level
        self._traits = [
            *(np.arcsinh(each / volatility) for each in (outlook.responses, shared, seasonal, level - usual, recent)),
            np.log(outlook.units),
            np.log(outlook.sizes),
            np.linspace(0, 1, anchors.shape[1]),
        ]
        self.anchors = anchors.ravel()
        self.units = (base.slopes(anchors) * volatility).ravel()
        # With these weights the errors add up to 0 in the series' own scale, and not only in their units.
        self.weights = (base.slopes(anchors) / base.slopes(outlook.sizes)).ravel()

    def read(self, rows: Integers) -> Floats:
        """The inputs of these rows."""
        origin, step = np.unravel_index(rows, self._shape)
        cells, usual = self._origins[origin] + step + 1, self._outlook.usual_known[origin]
        traits = [np.broadcast_to(trait, self._shape)[origin, step] for trait in self._traits]
        known, totals = self._history.known[cells], self._totals
        spans = (np.minimum(steps, self._history.ages[cells]) for steps in _REFERENCE_STEPS)
        references = [usual, *((totals[cells] - totals[cells - span]) / span[:, None] for span in spans)]
        return np.column_stack([known, *(known - reference for reference in references), *traits])

    def forecast(self, networks: Ensemble) -> Floats:
        """Origins by steps, in the series' units."""
        count = len(self.anchors)
        blocks = np.array_split(np.arange(count), 1 + count * max(networks.sizes) // _MOST_VALUES)
        outputs = np.concatenate([host_outputs(networks, self.read(rows))[0][:, 0] for rows in blocks])
        return np.reshape(self.anchors + self.units * outputs, self._shape)

    def train(self, truth: Floats, members: int, seed: int, runner: Runner) -> Ensemble:
        """Train networks on the steps that have a value."""
        most = min(_MOST_ROWS, 2 * _MOST_VALUES // count_response_inputs(self._totals.shape[1]))
        rows = at_most(np.flatnonzero(~np.isnan(truth)), most)
        missed, units = truth.ravel()[rows] - self.anchors[rows], self.units[rows]
        targets = np.clip(missed, -_FARTHEST * units, _FARTHEST * units) / units
        data = Dataset(self.read(rows), targets[:, None], sample_weight=self.weights[rows])
        return _SCHOOLING.train(data, "mse", members, seed, runner, encoders=Encoders())
