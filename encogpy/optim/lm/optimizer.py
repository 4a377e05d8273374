"""Levenberg-Marquardt, with Bayesian regularisation as an option."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, islice, repeat
from operator import mul
from typing import NamedTuple

import numpy as np

from encogpy.engines.data.examples import Examples
from encogpy.engines.engine import Engine, Rows
from encogpy.errors import OptionError
from encogpy.methods.catalog import LevenbergMarquardt
from encogpy.methods.state import TrainingConfig, TrainState
from encogpy.nn.equations.terms import JetLoss
from encogpy.nn.features import Feature
from encogpy.nn.losses.cross_entropy import CrossEntropy
from encogpy.nn.losses.elementwise import SquaredError
from encogpy.nn.topology import Topology
from encogpy.optim.lm.curvature import curvature_for
from encogpy.optim.lm.geodesic import accelerated_steps
from encogpy.optim.lm.matrix import Matrix
from encogpy.optim.lm.residuals import residuals_for
from encogpy.optim.lm.solvers import solver_for
from encogpy.optim.on_host import HostOptimizer, Move
from encogpy.support.arrays import Flags, Floats

# The solve takes the cube of the weights in time, and the matrix their square in memory.
MAX_WEIGHTS = 5000
MAX_LAYERS = 50
_MIN_DAMPING = 1e-20
_MAX_DAMPING = 1e25
# The published factor finds the damping's scale quickly. In a long valley it leaves the steps too short.
_COARSE_FACTOR = 10.0
_COARSE_STEPS = 50
_FINE_FACTOR = 2.0
# Bayesian regularisation starts with this fraction of its first estimate.
_FIRST_PENALTY_FRACTION = 1e-4
# It grows by at most this factor in an iteration.
_PENALTY_GROWTH = 1.25
# Members take their steps together while their matrices fit in this many values.
_HELD_VALUES = 1 << 25


def require_suitable(method: LevenbergMarquardt, config: TrainingConfig, topology: Topology) -> None:
    """Raise an `OptionError` for a network, a loss or a penalty that the method cannot take."""
    others = "Use method 'scg' or 'irprop+'."
    if topology.encoder:
        raise OptionError(f"Levenberg-Marquardt does not support {Feature.ENCODER}. {others}")
    if topology.weight_count > MAX_WEIGHTS or len(topology.layers) > MAX_LAYERS:
        raise OptionError(
            f"Levenberg-Marquardt takes at most {MAX_WEIGHTS:,} weights in {MAX_LAYERS} layers, and this network has "
            f"{topology.weight_count:,} in {len(topology.layers)}. {others}"
        )
    squares = isinstance(config.loss, SquaredError)
    if not (squares or isinstance(config.loss, CrossEntropy)):
        raise OptionError(f"Levenberg-Marquardt minimises mse or cross_entropy, not {config.loss.name}. {others}")
    if np.any(config.l1):
        raise OptionError(f"Levenberg-Marquardt takes an l2 penalty, but not l1. {others}")
    if method.bayesian and not squares:
        raise OptionError(f"Bayesian regularisation needs the loss mse, not {config.loss.name}.")
    if method.bayesian and np.any(config.l2):
        raise OptionError("Bayesian regularisation sets l2 itself. Leave l2 at 0, or turn bayesian off.")


class _Reached(NamedTuple):
    """The loss and the gradient that a step's trials have found at its end, for the members that took the step."""

    config: TrainingConfig
    members: Flags
    weights: Floats
    loss: Floats
    gradient: Floats


class MarquardtOptimizer(HostOptimizer[Rows]):
    """Levenberg-Marquardt. Its equations are those of the summed squares, with row weights of mean 1."""

    _reached: _Reached | None = None
    # A lone member's matrix at the weights that were reached, if it was begun ahead of its step.
    _next_matrix: Matrix | None = None

    def __init__(self, engine: Engine[Rows], examples: Examples, rows: Rows, config: TrainingConfig) -> None:
        super().__init__(engine, examples, rows, config)
        assert isinstance(config.first_method, LevenbergMarquardt)
        self._method = config.first_method
        has_jets = isinstance(engine.job.loss, JetLoss)
        self._solver = solver_for(engine, solves_again=has_jets)
        self._residuals = residuals_for(engine, examples, rows, self._solver.at_once) if has_jets else None
        self._curvature = self._residuals.curvature if self._residuals else curvature_for(engine, examples, rows)
        if self._method.bayesian:
            # Free biases in the hidden layers would fit the noise, so the prior covers them too.
            self._penalised[engine.job.topology.layers[-1].weight_count :] = True
            self._penalised[engine.job.topology.frozen_weights] = False
        self._half_terms = examples.terms / 2
        # A weight of 2 must equal a repeated row, for the damping and for the count of the data too.
        self._mean_weights = np.broadcast_to(np.clip(examples.given_mean_weights(), 1e-100, 1e100), self._members)
        rows_counted = np.maximum(examples.all_rows * self._mean_weights, examples.present_rows)
        self._observations = rows_counted * engine.job.topology.sizes[-1]

    def l2(self) -> Floats:
        return self._state.rule_state.get("l2", super().l2())

    def restore(self, state: TrainState, chosen: Flags | None = None) -> None:
        self._reached = self._next_matrix = None  # The rows may have changed.
        super().restore(state, chosen)

    def _loss_and_gradient(self, running: Flags) -> tuple[Floats, Floats]:
        reached, weights = self._reached, self._state.weights
        is_current = reached and reached.config is self._config and np.array_equal(reached.weights, weights)
        if reached and is_current and reached.members[running].all():
            return reached.loss, reached.gradient
        self._next_matrix = None
        return self._gradient_at(weights, running)

    def _move(self, loss: Floats, gradient: Floats, moving: Flags) -> Move:
        state = {name: values.copy() for name, values in self._state.rule_state.items()}
        move = Move(self._state.weights.copy(), state, loss.copy(), loss, converged=self._everyone.copy())
        members = np.flatnonzero(moving & (state["damping"] <= _MAX_DAMPING)).tolist()
        together = max(1, min(_HELD_VALUES, self.engine.job.workspace // 8) // gradient.shape[1] ** 2)
        gradient = gradient.copy()
        for first in range(0, len(members), together):
            self._search_damping(members[first : first + together], gradient, move)
        if not self._method.bayesian:  # That changes the penalty after the trials.
            self._reached = _Reached(self._config, moving, move.weights, move.loss, gradient)
            if self._steps_left and self._members == 1 and members and not move.converged[0]:
                # The device then works while the host finishes this step.
                self._next_matrix = self._curvature(move.weights[0], 0, 0)
        return replace(move, epoch_share=move.loss)

    def _search_damping(self, members: list[int], gradient: Floats, move: Move) -> None:
        """Damp each member more until its loss falls or its step vanishes. `move` and `gradient` get the outcome."""
        start = self._state.weights
        damping = move.rule_state["damping"]
        slots = reversed(range(len(members)))
        begun, self._next_matrix = self._next_matrix, None
        matrices = {
            member: self._curvature(start[member], member, slot) if begun is None else begun
            for member, slot in zip(members, slots, strict=True)
        }
        steps = {member: self._steps(member, matrix, gradient[member]) for member, matrix in matrices.items()}
        while matrices:
            trial = start.copy()
            wanted = ~self._everyone
            for member in matrices:
                trial[member] -= next(steps[member])
                wanted[member] = np.isfinite(trial[member]).all()
            losses, gradients = self._gradient_at(trial, wanted) if wanted.any() else (move.loss, gradient)
            for member in list(matrices):
                if losses[member] < move.loss[member]:
                    move.weights[member], move.loss[member] = trial[member], losses[member]
                    gradient[member] = gradients[member]
                    move.converged[member] = False
                    damping[member] = max(damping[member] / self._damping_factor(member), _MIN_DAMPING)
                else:
                    vanished = np.array_equal(*(w[member].astype(self._limits.dtype) for w in (trial, start)))
                    damping[member] = self._damping_factor(member) * (_MAX_DAMPING if vanished else damping[member])
                    if damping[member] <= _MAX_DAMPING:
                        continue
                matrix = matrices.pop(member)
                # Reading the matrix is slow, so only a failure asks. No entry is larger than the diagonal's largest.
                if damping[member] > _MAX_DAMPING and not np.isfinite(matrix.diagonal()).all():
                    move.weights[member], move.converged[member] = math.nan, False
                elif self._method.bayesian:
                    self._update_penalty(member, matrix, move)

    def _damping_factor(self, member: int) -> float:
        return _COARSE_FACTOR if self._state.counters["steps"][member] < _COARSE_STEPS else _FINE_FACTOR

    def _steps(self, member: int, matrix: Matrix, gradient: Floats) -> Iterator[Floats]:
        """Yield the step for the present damping, and then for each larger one."""
        dampings = accumulate(
            repeat(self._damping_factor(member)), mul, initial=self._state.rule_state["damping"][member]
        )
        weights, right = self._state.weights[member], self._half_terms * gradient
        while True:
            batch = np.fromiter(islice(dampings, self._solver.at_once), np.float64) / self._mean_weights[member]
            system = matrix, self._ridge(member) + batch[:, None], right
            if self._residuals:
                yield from accelerated_steps(self.engine.job, self._solver, system, self._residuals, weights, member)
            else:
                yield from self._solver.solve(*system)

    def _ridge(self, member: int) -> Floats:
        """What the L2 penalty adds to the diagonal."""
        ridge: Floats = self._half_terms * self.l2()[member] * self._penalised
        return ridge

    def _update_penalty(self, member: int, matrix: Matrix, move: Move) -> None:
        """MacKay's update of the penalty, from how many of the weights the data determines."""
        squares = float(np.sum((move.weights[member] * self._penalised) ** 2))
        old = self.l2()[member]
        error = move.loss[member] - 0.5 * old * squares
        # Curvature below the rounding of the matrix says nothing.
        ridge = self._ridge(member) + self._limits.eps * matrix.diagonal().sum()
        determined = np.clip(1 - ridge * self._solver.inverse_diagonal(matrix, ridge), 0, 1)
        spare = max(self._observations[member] - determined.sum(), 1.0)
        l2 = 2 * determined[self._penalised].sum() * error / (spare * squares)
        if not 0 <= l2 < math.inf:
            return
        if not move.converged[member]:
            # The estimate holds at a minimum. Taken at once, it would call all that is not yet fitted noise.
            l2 = min(l2, _PENALTY_GROWTH * old if old else _FIRST_PENALTY_FRACTION * l2)
        elif math.isclose(l2, old, rel_tol=0.05) or l2 * squares <= self._limits.eps * error:
            return
        else:
            move.converged[member], move.rule_state["damping"][member] = False, self._method.damping
        move.rule_state["l2"][member], move.loss[member] = l2, error + 0.5 * l2 * squares
