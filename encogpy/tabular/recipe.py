"""The default recipe: which networks to train on a table, and which of them to keep."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from encogpy.engines.data.fingerprint import fingerprint_of
from encogpy.engines.select import PRECOMPILED
from encogpy.errors import DataError, DivergenceError, OptionError
from encogpy.formats.hdf5.checkpoint import Checkpoint
from encogpy.model.activations import Activation
from encogpy.model.ensemble import Model, members_of
from encogpy.model.methods import as_method
from encogpy.model.network import FlatNetwork, topology_of
from encogpy.model.rules import Adam, Backprop, Method
from encogpy.support.arrays import Flags, Integers
from encogpy.support.checks import whole_number
from encogpy.support.ranks import ALONE
from encogpy.tabular.problem import Problem
from encogpy.training.ensemble_trainer import EnsembleTrainer
from encogpy.training.results import FitResult

HIDDEN = (64, 32)
# The L2 penalty is one of these over the training rows. The weak one suits data with little noise.
_STRONG_PENALTY, _WEAK_PENALTY = 2.0, 0.02
# From this many rows on, mini-batches get there sooner, and more members add little.
LARGE_TABLE = 10_000
_MOST_TRIES = 10_000
# Up to this many operations in an iteration, training on the general kernel ends before another would be compiled.
_SMALL_JOB = 2 * 10**8


@dataclass(frozen=True)
class Plan:
    """What the user has asked of the training. What is None is settled by `completed`."""

    hidden: tuple[int, ...]
    activation: str | Activation | Iterable[str | Activation]
    members: int | None
    restarts: int
    method: str | Method | None
    batch_size: int | None
    l2: float | None
    iterations: int | None
    patience: int | None

    def __post_init__(self) -> None:
        for name, least in (("members", 1), ("restarts", 1), ("iterations", 0), ("patience", 1)):
            if (value := getattr(self, name)) is not None:
                whole_number("ensemble" if name == "members" else name, value, at_least=least)
        if (self.members or 5) * self.restarts > _MOST_TRIES:
            raise OptionError(f"ensemble times restarts must be at most {_MOST_TRIES:,}.")

    def completed(self, rows: int) -> "Plan":
        large = rows >= LARGE_TABLE
        method = self.method or (Adam(0.003) if large or self.batch_size else "irprop+")
        takes_batches = large and isinstance(as_method(method), Adam | Backprop)
        batch_size = self.batch_size or (max(200, min(2000, rows // 250)) if takes_batches else None)
        most_iterations, patience = (200, 10) if batch_size and large else (1000, 50)
        return replace(
            self,
            members=self.members or (2 if large else 5),
            method=method,
            batch_size=batch_size,
            iterations=most_iterations if self.iterations is None else self.iterations,
            patience=self.patience or patience,
        )


@dataclass(frozen=True)
class Trained:
    """The members, and the networks to score, each with its rows. One whose every try diverged is left out."""

    nets: list[FlatNetwork]
    results: list[FitResult]
    scored: list[tuple[FlatNetwork, Flags]]
    l2: float

    def describe(self) -> str:
        counts = [result.iterations for result in self.results]
        span = f"{min(counts):,}" + f" to {max(counts):,}" * (min(counts) < max(counts))
        unfinished = sum(result.reason == "iterations" for result in self.results)
        hint = f" {unfinished} had not stopped improving; more --iterations may help." if unfinished else ""
        return f"Kept {len(counts)} with l2 = {self.l2:.3g}, after {span} iterations.{hint}"


@dataclass(frozen=True)
class Checkpoints:
    """How the command line keeps a fit's work. `on_saved` gets the iteration at which it was interrupted."""

    path: str
    every: int | None
    origin: tuple[str, ...]
    on_saved: Callable[[int], None]
    resumed: tuple[Model, Checkpoint] | None = None
    further_iterations: int | None = None


class Training:
    """All tries at once: each member and each judge, with each penalty, from each start."""

    def __init__(
        self, plan: Plan, problem: Problem, seed: int, checkpoints: Checkpoints | None = None, **options: Any
    ) -> None:
        self._plan, self._problem, self._checkpoints = plan, problem, checkpoints
        held_out, judges = problem.split.held_out, problem.scoring_folds
        self._stopping = np.vstack([held_out, judges.stopping])
        self._penalties = _penalties(plan, problem)
        tries = plan.restarts * len(self._stopping)

        resumed = checkpoints and checkpoints.resumed
        nets = self._stored(*resumed, tries) if resumed else self._drawn(seed, tries)
        is_small = len(nets) * len(problem.data) * topology_of(nets[0]).operations_per_row <= _SMALL_JOB
        if options["engine"] == "auto" and is_small and options["precision"] != "half":
            options["engine"] = PRECOMPILED
        if resumed:
            where = {name: options[name] for name in ("device", "engine", "memory_limit")}
            self.trainer = EnsembleTrainer._restored(*resumed, problem.data, ALONE, **where)
            return
        self.trainer = EnsembleTrainer(
            nets,
            problem.data,
            method=plan.method or "irprop+",
            batch_size=plan.batch_size,
            seed=seed,
            l2=np.repeat(self._penalties, tries),
            sample_weight=self._for_each_try(~np.vstack([held_out, judges.stopping | judges.scored])),
            **options,
        )

    def _drawn(self, seed: int, tries: int) -> Sequence[FlatNetwork]:
        encoding, activation = self._problem.encoding, self._plan.activation
        sizes = [encoding._widths[0], *self._plan.hidden, encoding._widths[1]]
        output = "linear" if encoding.classes is None else "softmax"
        seeds = np.random.default_rng([seed, 1]).integers(2**62, size=tries).tolist() * len(self._penalties)
        return [FlatNetwork(sizes, activation=activation, output=output, seed=s, encoding=encoding) for s in seeds]

    def _stored(self, model: Model, checkpoint: Checkpoint, tries: int) -> Sequence[FlatNetwork]:
        nets, problem = members_of(model), self._problem
        found = (tries * len(self._penalties), problem.encoding, fingerprint_of(problem.data, ALONE))
        if found != (len(nets), model.encoding, checkpoint.fingerprint):
            raise DataError("The unfinished fit was on other rows. Give the same tables, or run `encogpy fit` anew.")
        return nets

    @contextmanager
    def kept_on_interruption(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            if self._checkpoints and self.trainer._run.planned_iterations is not None:
                self.trainer.save(self._checkpoints.path)
                self._checkpoints.on_saved(self.trainer.iteration)
            raise

    def _for_each_try(self, rows: Flags) -> Flags:
        return np.tile(rows, (len(self._penalties) * self._plan.restarts, 1))

    def describe(self) -> str:
        trainer, plan = self.trainer, self._plan
        count, shape = len(trainer.nets), topology_of(trainer.nets[0])
        batches = f" in batches of {plan.batch_size:,}" if plan.batch_size else ""
        method = as_method(plan.method or "irprop+").name
        rest = f" The model takes {plan.members}; the others serve to compare and to score." * (count != plan.members)
        return (
            f"Training {count} network{'s' * (count > 1)} of {shape} by {method}{batches}, on {trainer.device}.{rest}"
        )

    def run(self, target_loss: float | None, progress: bool | None) -> Trained:
        plan, trainer, members = self._plan, self.trainer, len(self._problem.split.held_out)
        stopping = self._for_each_try(self._stopping)
        iterations, saving = plan.iterations or 0, dict[str, Any]()
        if kept := self._checkpoints:
            run, saving = trainer._run, {"checkpoint": kept.path, "checkpoint_every": kept.every}
            run.origin = kept.origin
            if kept.resumed:
                lacking = max(0, (run.planned_iterations or 0) - run.iteration)
                iterations = lacking if kept.further_iterations is None else kept.further_iterations
        results = trainer.fit(
            iterations, target_loss, None, plan.patience, progress, validation_weight=stopping, **saving
        )
        losses = np.array([np.nan if r.reason == "diverged" else r.validation_loss for r in results], dtype=np.float64)
        losses = np.where(np.isfinite(losses), losses, np.inf).reshape(len(self._penalties), plan.restarts, -1)

        def best_tries(slots: Integers) -> list[tuple[int, int]]:
            """Each slot's best start, under the penalty that does best over all of them."""
            best = losses[..., slots].min(axis=1)
            sound = np.isfinite(best)
            penalty = min(range(len(best)), key=lambda index: (-sound[index].sum(), best[index][sound[index]].sum()))
            kept = slots[sound[penalty]]
            tries = np.ravel_multi_index((penalty, losses[penalty].argmin(axis=0)[kept], kept), losses.shape)
            return list(zip(kept.tolist(), np.ravel(tries).tolist(), strict=True))

        chosen = best_tries(np.arange(members))
        scored = [(trainer.nets[index], self._stopping[slot]) for slot, index in chosen]
        if len(rows := self._problem.scoring_folds.scored):
            # The judges of one half choose without those of the other, whose stopping rows they are scored on.
            halves = (best_tries(np.arange(members + half, len(self._stopping), 2)) for half in (0, 1))
            scored = [(trainer.nets[index], rows[slot - members]) for half in halves for slot, index in half]
        if not (chosen and scored):
            raise DivergenceError("No network has a finite loss on its held-out rows. Look for extreme values in them.")
        indices = [index for _, index in chosen]
        nets = [trainer.nets[index] for index in indices]
        return Trained(nets, [results[index] for index in indices], scored, float(np.median(trainer.l2[indices])))


def _penalties(plan: Plan, problem: Problem) -> list[float]:
    if plan.l2 is not None or getattr(plan.method, "bayesian", False):
        return [0.0 if plan.l2 is None else plan.l2]
    strengths = [_STRONG_PENALTY, _WEAK_PENALTY] if problem.encoding.classes is None else [_STRONG_PENALTY]
    if plan.batch_size and len(problem) >= LARGE_TABLE:
        strengths = [_WEAK_PENALTY]
    training_rows = len(problem.data) - problem.split.held_out.sum(axis=1).mean()
    return [strength / training_rows for strength in strengths]
