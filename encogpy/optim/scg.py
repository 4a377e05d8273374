"""Scaled conjugate gradient, after Møller (1993), section 4."""

import numpy as np

from encogpy.engines.engine import Rows
from encogpy.methods.state import picked
from encogpy.optim.on_host import HostOptimizer, Move
from encogpy.support.arrays import Flags, Floats

# How far along the direction the second gradient is taken. In float32, the published 1e-4 would drown in rounding.
_PROBE_LENGTH = {"float64": 1e-4, "float32": 1e-2}
_MIN_DAMPING = 1e-30
_MAX_DAMPING = 1e20
# The comparison that an overflow counts as, which makes the next step a tenth as long.
_OVERFLOW = -8.0


def _dot(a: Floats, b: Floats) -> Floats:
    products: Floats = np.sum(a * b, axis=1)
    return products


class ConjugateOptimizer(HostOptimizer[Rows]):
    """The state's `curvature` is Møller's δ without its damping, which takes the place of his λ-bar."""

    def _loss_and_gradient(self, running: Flags) -> tuple[Floats, Floats]:
        counters = self._state.counters
        gradient = self._state.rule_state["gradient"]
        fresh = running & (counters["steps"] == 0)
        if not fresh.any():
            return counters["last_step_loss"], gradient
        loss, first_gradient = self._gradient_at(self._state.weights, fresh)
        return np.where(fresh, loss, counters["last_step_loss"]), picked(fresh, first_gradient, gradient)

    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move:
        weights = self._state.weights
        state = self._state.rule_state
        steps = self._state.counters["steps"]
        direction = picked(steps == 0, -gradient, state["direction"])
        length = _dot(direction, direction)
        slope = -_dot(direction, gradient)
        trying = moving & (state["damping"] < _MAX_DAMPING) & (length > 0)

        curvature, damping = state["curvature"], state["damping"]
        if (probing := trying & (state["succeeded"] != 0)).any():
            reach = _PROBE_LENGTH[self.engine.precision] / np.sqrt(length)
            probed = self._gradient_at(weights + reach[:, None] * direction, probing)[1]
            measured = _dot(direction, probed - gradient) / reach
            curvature = np.where(probing, np.where(np.isfinite(measured), measured, 0), curvature)
        damping = np.where(trying & (curvature + damping * length <= 0), -2 * curvature / length, damping)
        damped = curvature + damping * length

        trial = weights + (slope / damped)[:, None] * direction
        new_loss, new_gradient = self._gradient_at(trial, trying) if trying.any() else (loss, gradient)
        comparison = 2 * damped * (loss - new_loss) / slope**2
        comparison = np.where(np.isfinite(comparison), comparison, _OVERFLOW)
        succeeded = trying & (comparison >= 0)

        conjugacy = _dot(new_gradient, new_gradient - gradient) / slope
        restarts = (steps + 1) % weights.shape[1] == 0
        new_direction = np.where(restarts, 0, conjugacy)[:, None] * direction - new_gradient
        damping = np.where(succeeded & (comparison >= 0.75), damping / 4, damping)
        damping = np.where(trying & (comparison < 0.25), damping + damped * (1 - comparison) / length, damping)
        new_state = {
            "gradient": picked(succeeded, new_gradient, gradient),
            "direction": picked(succeeded, new_direction, direction),
            "damping": np.clip(damping, _MIN_DAMPING, _MAX_DAMPING),
            "curvature": curvature,
            "succeeded": succeeded.astype(np.float64),
        }
        loss = np.where(succeeded, new_loss, loss)
        return Move(picked(succeeded, trial, weights), new_state, loss, loss, converged=~trying)
