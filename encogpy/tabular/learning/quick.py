"""The effort "quick": which networks to train on a table, and which of them to keep."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from encogpy.errors import DivergenceError
from encogpy.formats.hdf5.attachment import Attachment
from encogpy.methods.catalog import suited_to_sines
from encogpy.nn.ensemble import members_of
from encogpy.nn.first_weights import highest_frequency
from encogpy.nn.network import FlatNetwork, made_monotonic, topology_of
from encogpy.support.arrays import Flags, Integers
from encogpy.tabular.learning.baseline import baseline_like
from encogpy.tabular.learning.table_training import Checkpoints, TableTraining, Trained
from encogpy.tabular.problem import Problem
from encogpy.tabular.settings import HIDDEN, LARGE_TABLE
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult

# The L2 penalty is one of these over the training rows. The weak one suits data with little noise.
STRONG_PENALTY, _WEAK_PENALTY = 2.0, 0.02
# Early stopping usually ends a run within this many iterations, so a small table is not worth compiling a kernel for.
_EXPECTED_ITERATIONS = 500
_TRAINER_OPTIONS = ("method", "loss", "batch_size", "shuffle", "seed", "l1", "precision")


class QuickTraining(TableTraining):
    """All tries at once: each member and each scoring fold, with each penalty, from each start."""

    trainer: EnsembleTrainer

    def __init__(self, problem: Problem, checkpoints: Checkpoints | None = None, **placement: Any) -> None:
        super().__init__(problem, checkpoints, placement)
        settings, held_out, folds = problem.settings, problem.split.held_out, problem.scoring_folds
        self._stopping = np.vstack([held_out, folds.stopping])
        self._penalties = _penalties(problem)
        tries = settings.restarts * len(self._stopping)

        resumed = checkpoints and checkpoints.resumed
        nets = members_of(resumed[0]) if resumed else self._drawn(settings.seed, tries)
        placement["expected_iterations"] = _EXPECTED_ITERATIONS
        if resumed:
            self.trainer = self._resumed(tries * len(self._penalties))
            return
        options = {name: getattr(settings, name) for name in _TRAINER_OPTIONS}
        if problem.given.method is None:
            options["method"] = suited_to_sines(options["method"], highest_frequency(topology_of(nets[0])))
        self.trainer = EnsembleTrainer(
            nets,
            problem.data,
            l2=np.repeat(self._penalties, tries),
            sample_weight=self._for_each_try(~np.vstack([held_out, folds.stopping | folds.scored])),
            **options,
            **placement,
        )

    def _drawn(self, seed: int, tries: int) -> Sequence[FlatNetwork]:
        encoding, activation = self._problem.encoding, self._settings.activation or "tanh"
        sizes = [
            encoding.widths[0],
            *(HIDDEN if self._settings.hidden is None else self._settings.hidden),
            encoding.widths[1],
        ]
        output = "linear" if encoding.classes is None else "softmax"
        seeds = np.random.default_rng([seed, 1]).integers(2**62, size=tries).tolist() * len(self._penalties)
        nets = (FlatNetwork(sizes, activation=activation, output=output, seed=s, encoding=encoding) for s in seeds)
        return [made_monotonic(net, self._problem.monotonicity) for net in nets]

    def _for_each_try(self, rows: Flags) -> Flags:
        return np.tile(rows, (len(self._penalties) * self._settings.restarts, 1))

    def describe(self) -> str:
        trainer, settings = self.trainer, self._settings
        count, shape, members = len(trainer.nets), topology_of(trainer.nets[0]), settings.ensemble
        how = str(settings.method and settings.method.name) + (
            f" in batches of {settings.batch_size:,}" if settings.batch_size else ""
        )
        rest = "" if count == members else f" The model takes {members}; the others serve to compare and to score."
        return f"Training {count} network{'s' if count > 1 else ''} of {shape} by {how}, on {trainer.device}.{rest}"

    def run(self, progress: bool | None, say: Callable[[str], None]) -> Trained:
        settings, trainer, members = self._settings, self.trainer, len(self._problem.split.held_out)
        iterations, options = (
            settings.iterations or 0,
            dict[str, Any](validation_weight=self._for_each_try(self._stopping)),
        )
        if saving := self._checkpoints:
            trainer.attach(Attachment(saving.fit_settings))
            self._is_attached = True
            options.update(checkpoint=saving.path, checkpoint_every=saving.every)
            if saving.resumed:
                further = saving.further_iterations
                iterations = saving.resumed[1].lacking_iterations if further is None else further
        results = trainer.fit(iterations, settings.target_loss, None, settings.patience, progress, **options)
        tried = [
            net if kept_iteration or not trainer.iteration else baseline_like(net, self._problem)
            for net, kept_iteration in zip(trainer.nets, trainer.kept_iterations, strict=True)
        ]
        losses = np.array([np.nan if r.reason == "diverged" else r.validation_loss for r in results], dtype=np.float64)
        losses = np.where(np.isfinite(losses), losses, np.inf).reshape(len(self._penalties), settings.restarts, -1)

        def best_tries(slots: Integers) -> list[tuple[int, int]]:
            """Each slot's best start, under the penalty that does best over all of them."""
            best = losses[..., slots].min(axis=1)
            sound = np.isfinite(best)
            penalty = min(range(len(best)), key=lambda index: (-sound[index].sum(), best[index][sound[index]].sum()))
            kept = slots[sound[penalty]]
            tries = np.ravel_multi_index((penalty, losses[penalty].argmin(axis=0)[kept], kept), losses.shape)
            return list(zip(kept.tolist(), np.ravel(tries).tolist(), strict=True))

        chosen = best_tries(np.arange(members))
        scored = [(tried[index], self._stopping[slot]) for slot, index in chosen]
        if len(rows := self._problem.scoring_folds.scored):
            # The networks of one half choose without those of the other, whose stopping rows they are scored on.
            halves = (best_tries(np.arange(members + half, len(self._stopping), 2)) for half in (0, 1))
            scored = [(tried[index], rows[slot - members]) for half in halves for slot, index in half]
        if not (chosen and scored):
            raise DivergenceError("No network has a finite loss on its held-out rows. Look for extreme values in them.")
        indices = [index for _, index in chosen]
        nets, results = [tried[index] for index in indices], [results[index] for index in indices]
        l2, kept = float(np.median(trainer.l2[indices])), ("method", "loss", "batch_size", "l1", "patience")
        options = {name: getattr(settings, name) for name in kept}
        options["l2"] = 0.0 if getattr(settings.method, "bayesian", False) else l2
        return Trained(self._problem, nets, results, scored, _summary(results, l2), options, partial(self._again, l2))

    def _again(self, l2: float, problem: Problem) -> Trained:
        if not getattr(problem.settings.method, "bayesian", False):
            problem.settings = replace(problem.settings, l2=l2)
        return QuickTraining(problem, None, **self._placement).quietly()


def _summary(results: list[FitResult], l2: float) -> str:
    counts = [result.iterations for result in results]
    span = f"{min(counts):,} to {max(counts):,}" if min(counts) < max(counts) else f"{min(counts):,}"
    unfinished = sum(result.reason == "iterations" for result in results)
    hint = f" {unfinished} had not stopped improving; more --iterations may help." if unfinished else ""
    return f"Kept {len(counts)} with l2 = {l2:.3g}, after {span} iterations.{hint}"


def _penalties(problem: Problem) -> list[float]:
    settings = problem.settings
    if settings.l2 is not None or getattr(settings.method, "bayesian", False):
        return [0.0 if settings.l2 is None else settings.l2]
    strengths = [STRONG_PENALTY, _WEAK_PENALTY] if problem.encoding.classes is None else [STRONG_PENALTY]
    if settings.batch_size and len(problem) >= LARGE_TABLE:
        strengths = [_WEAK_PENALTY]
    training_rows = len(problem.data) - problem.split.held_out.sum(axis=1).mean()
    return [strength / training_rows for strength in strengths]
