"""Levenberg-Marquardt by variable projection, for one hidden layer of tanh units and linear outputs, on the host.

For given hidden weights, the best output layer is a ridge regression. So only the hidden weights are searched (Golub
and Pereyra, 1973), with Kaufman's approximation of the curvature (1975). The equations are then as small for hundreds
of outputs as for one, and the hidden units find the outputs' common components by themselves. The penalty on both
layers follows the evidence, as in MacKay (1992).
"""

import math
from typing import NamedTuple

import numpy as np

from encogpy.support.arrays import Floats

# The penalty starts high and falls, so that the network passes from smooth functions to detailed ones.
_FIRST_PENALTY = 0.1
_LEAST_PENALTY = 1e-10
_PENALTY_GROWTH = 3.0
_STEPS_PER_PENALTY = 5
_DAMPING_FALL, _DAMPING_RISE = 3.0, 4.0
_LEAST_DAMPING, _GREATEST_DAMPING = 1e-12, 1e6
_MOST_TRIALS = 8
# Training ends once the steps with one penalty lower the objective by less than this proportion.
_LEAST_GAIN = 3e-3
# Or once it is this small for each row. Float32 holds the rows little closer.
_EXACT = 1e-11


class ShallowFit(NamedTuple):
    """The two layers, each as neurons by their inputs and a bias, with the last penalty and each step's loss."""

    hidden: Floats
    output: Floats
    penalty: float
    losses: Floats


class _Point(NamedTuple):
    """Hidden weights, with the output layer that is best for them. The arrays of rows include the rows' weights."""

    hidden: Floats
    activations: Floats
    centered: Floats
    inverse: Floats
    output: Floats
    residuals: Floats
    objective: float


def operations_per_step(rows: int, inputs: int, width: int, outputs: int) -> int:
    """Return about how many multiplications one step takes."""
    unknowns = width * (inputs + 1)
    return unknowns**2 * (rows + unknowns) + 4 * rows * width * outputs


def fit_shallow(
    x: Floats, y: Floats, row_weights: Floats, *, width: int, steps: int, random: np.random.Generator
) -> ShallowFit:
    """Fit a network with one hidden layer by least squares.

    Parameters
    ----------
    x, y : ndarray
        Rows by inputs and rows by targets, both of about unit size. A target may be NaN.
    row_weights : ndarray
        Each is above 0.
    width : int
        The tanh units.
    steps : int
        The most steps.
    random : Generator
        Draws the first weights.
    """
    hidden = random.normal(0, 0.5, (width, x.shape[1] + 1))
    hidden[:, :-1] *= 1.5 / math.sqrt(x.shape[1])
    search = _Search(x, y, row_weights, hidden)
    losses: list[float] = []
    while len(losses) < steps:
        before, penalty = search.point.objective, search.penalty
        for _ in range(_STEPS_PER_PENALTY):
            curvature = search.step()
            losses.append(search.point.objective / len(x))
        has_stalled = search.point.objective > (1 - _LEAST_GAIN) * before
        search.update_penalty(curvature)
        if (has_stalled and search.penalty > 0.9 * penalty) or search.point.objective < _EXACT * len(x):
            break
    return ShallowFit(search.point.hidden, search.output_layer(), search.penalty, np.array(losses))


class _Search:
    """The state of one training. The targets are scaled to a total variance of about 1, however many they are."""

    def __init__(self, x: Floats, y: Floats, row_weights: Floats, hidden: Floats) -> None:
        self._x = np.column_stack([x, np.ones(len(x))])
        self._shares = row_weights / row_weights.sum()
        self._roots = np.sqrt(len(x) * self._shares)[:, None]
        self._scale = math.sqrt(y.shape[1])
        self._is_missing = np.isnan(y)
        self._y = np.nan_to_num(y.astype(np.float64)) / self._scale
        self._damping = 1.0
        self.penalty = _FIRST_PENALTY
        self.point = self._project(hidden)

    def _center(self, values: Floats) -> Floats:
        """Take out what the output biases can fit, and weigh the rows."""
        centered: Floats = (values - self._shares @ values) * self._roots
        return centered

    def _project(self, hidden: Floats) -> _Point:
        activations = np.tanh(self._x @ hidden.T)
        centered, targets = self._center(activations), self._center(self._y)
        inverse = np.linalg.inv(centered.T @ centered + self.penalty * np.eye(len(hidden)))
        output = inverse @ (centered.T @ targets)
        residuals = targets - centered @ output
        objective = np.sum(residuals**2) + self.penalty * (np.sum(output**2) + np.sum(hidden**2))
        return _Point(hidden, activations, centered, inverse, output, residuals, float(objective))

    def step(self) -> Floats:
        """Damp more until the objective falls, and return the curvature by the hidden weights."""
        if self._is_missing.any():
            # A missing target becomes its prediction, as in expectation-maximisation.
            self._y -= self._is_missing * self.point.residuals / self._roots
            self.point = self._project(self.point.hidden)
        point = self.point
        width, columns = point.hidden.shape
        slopes = 1 - point.activations**2
        derivatives = self._center((slopes[:, :, None] * self._x[:, None]).reshape(len(slopes), -1))
        shared = point.centered.T @ derivatives
        projected = derivatives.T @ derivatives - shared.T @ point.inverse @ shared
        products = point.output @ point.output.T
        curvature = (projected.reshape(width, columns, width, columns) * products[:, None, :, None]).reshape(
            projected.shape
        )
        descent = (point.residuals @ point.output.T * slopes * self._roots).T @ self._x - self.penalty * point.hidden
        for _ in range(_MOST_TRIALS):
            damped = curvature + (self._damping + self.penalty) * np.eye(len(curvature))
            trial = self._project(point.hidden + np.linalg.solve(damped, descent.ravel()).reshape(width, columns))
            if trial.objective < point.objective:
                self.point, self._damping = trial, max(self._damping / _DAMPING_FALL, _LEAST_DAMPING)
                break
            self._damping = min(self._damping * _DAMPING_RISE, _GREATEST_DAMPING)
        return curvature

    def update_penalty(self, curvature: Floats) -> None:
        """Set the penalty to the noise over the weights' variance, each by its degrees of freedom."""
        point, penalty = self.point, self.penalty
        # Outputs whose residuals go together count as one.
        by_outputs = point.residuals.T @ point.residuals
        error = np.trace(by_outputs)
        outputs = error**2 / max(np.sum(by_outputs**2), np.finfo(np.float64).tiny)
        free_hidden = len(curvature) - penalty * np.trace(np.linalg.inv(curvature + penalty * np.eye(len(curvature))))
        determined = free_hidden + outputs * (len(point.hidden) - penalty * np.trace(point.inverse))
        noise = error / max(outputs * len(self._x) * (1 - self._is_missing.mean()) - determined, 1)
        squares = max(np.sum(point.output**2) + np.sum(point.hidden**2), np.finfo(np.float64).tiny)
        self.penalty = float(np.clip(noise * determined / squares, _LEAST_PENALTY, _PENALTY_GROWTH * penalty))
        self.point = self._project(point.hidden)

    def output_layer(self) -> Floats:
        """Return the outputs' weights and biases, in the units of the given targets."""
        point = self.point
        biases = self._shares @ (self._y - point.activations @ point.output)
        return self._scale * np.column_stack([point.output.T, biases])
