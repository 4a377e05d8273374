"""The loop of `fit`: bursts of iterations, and between them the progress bar, callback and checkpoint."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from encogpy.engines.data.examples import Examples
from encogpy.errors import OpenCLError
from encogpy.formats.atomic import PathLike
from encogpy.model.train_state import Stop, Stopping
from encogpy.optim.optimizer import Burst
from encogpy.training.recovery import Aim
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.run import Run

_REASONS = {
    Stop.REACHED_TARGET: "target_loss",
    Stop.OUT_OF_PATIENCE: "patience",
    Stop.DIVERGED: "diverged",
    Stop.CONVERGED: "converged",
}


@dataclass(frozen=True)
class Fit:
    """One call of `fit`, with its arguments checked."""

    run: Run
    iterations: int
    target_loss: float | None
    validation: Examples | None
    patience: int | None
    progress: bool | None
    callback: Callable[[EnsembleProgress], object] | None
    checkpoint: PathLike | None
    checkpoint_every: int | None

    def __call__(self) -> list[FitResult]:
        run = self.run
        bursts: list[Burst] = []
        run.planned_iterations = run.iteration + self.iterations
        try:
            with run.moving():
                self._start()
                called_off = self._loop(bursts)
            ended = run.optimizer.counters()
        finally:
            with suppress(OpenCLError):  # If the device has failed, that error is already on its way.
                run.best = run.optimizer.best() if run.watching else run.best
                run.optimizer.aim(None)
            run.watching = False

        run.planned_iterations = run.iteration  # Stopped from here on, the run lacks no iteration.
        if run.best and (outdone := run.best.iteration != ended["iteration"]).any():
            run.restart(run.best.weights, outdone)
        run.best = None
        run.lift_stops()
        results = self._results(bursts, ended["stop"], called_off)
        run.optimizer.drop_validation()
        if not run.origin:
            run.planned_iterations, run.stopping, run.validation = None, Stopping(), None
            if self.checkpoint is not None:
                run.save(self.checkpoint)
        return results

    def _start(self) -> None:
        run = self.run
        run.stopping = Stopping(self.target_loss, self.patience, None, self.checkpoint_every)
        run.validation = self.validation
        # In an unfinished run, a member that had reached its target stays there. The other stops recur by themselves.
        run.optimizer.carry_on(~run.stopped(Stop.DIVERGED, Stop.REACHED_TARGET))
        self._doubt_targets(always=True)
        aim = Aim(-math.inf if self.target_loss is None else self.target_loss, self.validation, self.patience)
        run.optimizer.aim(aim, run.best)
        run.watching, run.best = aim.watches, None

    def _loop(self, bursts: list[Burst]) -> bool:
        """Return whether the callback ended the run."""
        run, done = self.run, 0
        hidden = True if run.ranks.rank else None if self.progress is None else not self.progress
        with tqdm(total=self.iterations, disable=hidden, desc=run.optimizer.device.id, dynamic_ncols=True) as bar:
            while done < self.iterations and run.stopped(Stop.RUNNING).any():
                burst = run.advance(self._until_next_pause(done), with_history=True)
                bursts.append(burst)
                done += len(burst.losses)
                self._doubt_targets(always=False)
                if len(burst.losses) and self._after_iterations(burst, done, bar):
                    return True
        return False

    @property
    def _has_batches(self) -> bool:
        return self.run.config.batch_count(self.run.examples.all_rows) > 1

    def _until_next_pause(self, done: int) -> int:
        # A member that is sent back to work after its epoch must not have fallen behind the others.
        may_go_on = self.target_loss is not None and self._has_batches and self.run.members > 1
        period = 1 if self.callback or may_go_on else self.checkpoint_every or self.iterations
        return min(self.iterations - done, period - done % period)

    def _doubt_targets(self, always: bool) -> None:
        """An epoch's loss is met by moving weights, so with mini-batches the final ones must prove it."""
        run = self.run
        claims = run.stopped(Stop.REACHED_TARGET)
        if not always:
            claims &= self._has_batches & (run.optimizer.counters()["iteration"] == run.iteration)
        if claims.any():
            run.publish()
            short = run.loss() > (-math.inf if self.target_loss is None else self.target_loss)
            run.optimizer.carry_on(claims & short & ~run.diverged)

    def _after_iterations(self, burst: Burst, done: int, bar: "tqdm[Any]") -> bool:
        """Report the latest iteration. Return whether the callback wants the run to stop."""
        run, loss, monitored = self.run, burst.losses[-1], burst.monitored[-1] if self.validation else None
        if not bar.disable:
            active = burst.counts == len(burst.losses)
            shown = {"loss": loss, **({} if monitored is None else {"validation": monitored})}
            parts = [f"{name} {np.median(values[active]):.4g}" for name, values in shown.items()]
            bar.set_postfix_str(", ".join(parts + [f"{active.sum()} running"] * (len(active) > 1)), refresh=False)
            bar.update(len(burst.losses))
        if self.checkpoint is not None and self.checkpoint_every and done % self.checkpoint_every == 0:
            run.publish()
            run.save(self.checkpoint)
        if self.callback is None:
            return False
        run.publish()
        stops = self.callback(EnsembleProgress(run.iteration, loss, monitored))
        run.take_edits()
        return any(run.ranks.gathered(bool(stops)))

    def _results(self, bursts: list[Burst], stops: Any, called_off: bool) -> list[FitResult]:
        run = self.run
        losses = run.loss()
        held_out = run.optimizer.mean_loss(self.validation) if self.validation else None
        records = {"loss": [burst.losses for burst in bursts]}
        if held_out is not None:
            records["validation_loss"] = [burst.monitored for burst in bursts]
        tables = {name: np.concatenate([np.empty((0, len(losses))), *parts]).T for name, parts in records.items()}

        results = []
        for member, taken in enumerate(~np.isnan(tables["loss"])):
            stop = Stop.DIVERGED if run.diverged[member] else Stop(stops[member])
            last_to_move = called_off and taken[-1] and stop != Stop.DIVERGED
            reason = "callback" if last_to_move else _REASONS.get(stop, "iterations")
            history = {name: table[member, taken] for name, table in tables.items()}
            validation_loss = None if held_out is None else float(held_out[member])
            results.append(FitResult(float(losses[member]), validation_loss, int(taken.sum()), reason, history))
        return results
