"""Small tables with little noise, which Levenberg-Marquardt fits far more closely than any recipe with batches.

Physical laws are often products of powers, so it is also tried on the logarithms of the positive inputs.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.methods.catalog import LevenbergMarquardt
from encogpy.nn.network import FlatNetwork
from encogpy.nn.predictor import host_outputs
from encogpy.support.arrays import Flags, Floats
from encogpy.tables.columns.column import CATEGORY, NUMBER
from encogpy.tabular.learning.table_training import Trained
from encogpy.tabular.problem import Problem
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult

_HIDDEN, _MOST_INPUTS, _MOST_OUTPUTS, _MOST_CELLS = 16, 16, 8, 5000
# As a share of the targets' variance.
_MOST_NOISE = 0.05
# Rows times iterations, and the bounds of the iterations.
_WORK, _LEAST_ITERATIONS, _MOST_ITERATIONS = 300_000, 60, 150
# Float32 holds the inputs no closer than this.
_EXACT = 1e-12
_METHOD = LevenbergMarquardt(bayesian=True)
_FIXING = ("hidden", "activation", "method", "loss", "batch_size", "iterations", "patience", "target_loss", "l2")


def suits(problem: Problem, losses: Floats) -> bool:
    """`losses` are those of the best recipe's members. What a user has fixed, this must not replace."""
    settings, encoding = problem.settings, problem.encoding
    inputs, outputs = encoding.widths
    return bool(
        encoding.classes is None
        and losses.mean() < _MOST_NOISE
        and (inputs <= _MOST_INPUTS and outputs <= _MOST_OUTPUTS and len(problem.data) * outputs <= _MOST_CELLS)
        and all(own.kind in (NUMBER, CATEGORY) for own in encoding.input_columns)
        and not (settings.monotonic or settings.l1 or np.isnan(problem.data.x).any())
        and all(getattr(settings, name) is None for name in _FIXING)
    )


@dataclass(frozen=True)
class Challenge:
    """Each member is judged on its `monitored` rows, as the recipes' were."""

    monitored: Flags
    scored: Flags
    placement: dict[str, Any]
    say: Callable[[str], None]

    def beating(self, problem: Problem, losses: Floats) -> Trained | None:
        """One member tries each form of the inputs. Only the best, if it beats the recipes, gets the others."""
        positive = [own.column.name for own in problem.inputs if own.ends and own.ends[0] > 0]
        tries = []
        for logged in ([], positive) if positive else ([],):
            variant = problem.with_plain_inputs(logged)
            first = self._members(variant, range(1))
            tries.append((self._losses(variant, first)[0], logged, variant, first))
            self.say(f"  {_name(logged)}: held-out loss {tries[-1][0]:.4g} in one fold, against {losses[0]:.4g}")
        loss, logged, variant, first = min(tries, key=lambda own: own[0])
        if not loss < losses[0]:
            return None
        members = first + self._members(variant, range(1, len(losses)))
        own_losses = self._losses(variant, members)
        self.say(f"  {_name(logged)}: held-out loss {own_losses.mean():.4g}")
        return self._trained(variant, logged, members) if own_losses.sum() < losses.sum() else None

    def _members(self, problem: Problem, members: Sequence[int]) -> list[tuple[FlatNetwork, FitResult | None]]:
        if not members:
            return []
        (inputs, outputs), data = problem.encoding.widths, problem.data
        seeds = np.random.default_rng([problem.settings.seed, 2]).integers(2**62, size=max(members) + 1).tolist()
        nets = [FlatNetwork([inputs, _HIDDEN, outputs], seed=seeds[own], encoding=problem.encoding) for own in members]
        # NumPy has finished before the kernels of this method would be compiled.
        is_free = self.placement["device"] == self.placement["engine"] == "auto"
        placement: dict[str, Any] = self.placement | ({"device": "numpy"} if is_free else {"engine": "auto"})
        iterations = int(np.clip(_WORK // len(data), _LEAST_ITERATIONS, _MOST_ITERATIONS))
        training = ~problem.split.held_out[list(members)]
        with EnsembleTrainer(nets, data, method=_METHOD, sample_weight=training, **placement) as trainer:
            try:
                return list(zip(nets, trainer.fit(iterations, _EXACT, progress=False), strict=True))
            except DivergenceError:
                return [(net, None) for net in nets]

    @np.errstate(all="ignore")
    def _losses(self, problem: Problem, members: list[tuple[FlatNetwork, FitResult | None]]) -> Floats:
        losses = []
        for (net, result), rows in zip(members, self.monitored, strict=False):
            data = problem.data.take(rows)
            errors = np.ma.array(np.square(host_outputs(net, data.x)[0] - data.y), mask=np.isnan(data.y))
            weights = None if data.sample_weight is None else np.broadcast_to(data.sample_weight[:, None], errors.shape)
            is_sound = result is not None and result.reason != "diverged"
            losses.append(float(np.ma.average(errors, weights=weights)) if is_sound else np.inf)
        return np.nan_to_num(losses, nan=np.inf, posinf=np.inf)

    def _trained(
        self, problem: Problem, logged: Collection[str], members: list[tuple[FlatNetwork, FitResult | None]]
    ) -> Trained:
        nets, results = [net for net, _ in members], [result for _, result in members if result]
        scored = list(zip(nets[: problem.settings.folds], self.scored, strict=False))
        options, again = {"method": _METHOD, "patience": 20}, partial(self._again, logged)
        return Trained(problem, nets, results, scored, f"The recipe '{_name(logged)}' won.", options, again)

    def _again(self, logged: Collection[str], problem: Problem) -> Trained:
        logged = [
            own.column.name for own in problem.inputs if own.column.name in logged and own.ends and own.ends[0] > 0
        ]
        variant = problem.with_plain_inputs(logged)
        return self._trained(variant, logged, self._members(variant, range(len(problem.split.held_out))))


def _name(logged: Collection[str]) -> str:
    return "Levenberg-Marquardt" + (" on logarithms" if logged else "")
