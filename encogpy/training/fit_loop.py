"""The loop of `fit`: bursts of iterations, and between them the progress bar, callback and checkpoint."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from encogpy.engines.data.examples import Examples
from encogpy.errors import ModelFileError, OpenCLError, warn
from encogpy.formats.atomic import is_refusal_of_access
from encogpy.formats.models import require_no_fitted_model
from encogpy.methods.state import Stop, Stopping
from encogpy.optim.optimizer import Burst
from encogpy.support.arrays import Integers
from encogpy.support.paths import PathLike
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.run import Run

_REASONS = {
    Stop.REACHED_TARGET: "target_loss",
    Stop.OUT_OF_PATIENCE: "patience",
    Stop.DIVERGED: "diverged",
    Stop.CONVERGED: "converged",
}


@dataclass(frozen=True)
class FitLoop:
    """One call of `fit`, with its arguments checked."""

    run: Run
    stopping: Stopping
    validation: Examples | None
    progress: bool | None
    callback: Callable[[EnsembleProgress], object] | None
    checkpoint: PathLike | None

    def __call__(self) -> list[FitResult]:
        """Train until every member has stopped, leave each its best weights, and return how each ended."""
        run = self.run
        if self.checkpoint is not None and self.stopping.checkpoint_every and run.ranks.rank == 0:
            require_no_fitted_model(self.checkpoint)
        bursts: list[Burst] = []
        run.recovery.retry(lambda optimizer: optimizer.drop(run.validation))  # An interrupted run leaves its own.
        run.stopping, run.validation = self.stopping, self.validation
        try:
            with run.moving():
                self._start()
                by_callback = self._loop(bursts)
            ended = run.recovery.counters()
        finally:
            with suppress(OpenCLError):  # If the device has failed, that error is already on its way.
                run.best = run.recovery.best() if run.monitoring else run.best
                run.recovery.end_fit()
            run.monitoring = False

        # Stopped from here on, the run lacks no iteration.
        run.stopping = replace(self.stopping, last_iteration=run.iteration)
        run.kept_iterations = run.best.iteration if run.best else ended["iteration"]
        if run.best and (outdone := run.kept_iterations != ended["iteration"]).any():
            run.restart(run.best.weights, outdone)
        run.carry_on(~run.diverged)
        results = self._results(bursts, ended["stop"], by_callback=by_callback)
        run.best = None  # Only now, so that a checkpoint after a signal still has the kept iterations.
        run.recovery.optimizer.drop(self.validation)
        if run.attachment is None:  # Otherwise the caller's job goes on, and its checkpoint stays unfinished.
            run.stopping, run.validation = Stopping(), None
            if self.checkpoint is not None:
                run.save(self.checkpoint)
        return results

    def _start(self) -> None:
        """Tell the optimizer when to stop, and hand it the best weights of an unfinished run."""
        run = self.run
        # In an unfinished run, a member that had reached its target stays there. The other stops recur by themselves.
        run.carry_on(~run.stopped(Stop.DIVERGED, Stop.REACHED_TARGET))
        self._confirm_targets(always=True)
        run.recovery.start_fit(self.stopping, self.validation, run.best)
        run.monitoring, run.best = run.recovery.monitors, None

    def _loop(self, bursts: list[Burst]) -> bool:
        """Return whether the callback ended the run."""
        run, done = self.run, 0
        iterations = (self.stopping.last_iteration or 0) - run.iteration
        hidden = True if run.ranks.rank else None if self.progress is None else not self.progress
        with tqdm(total=iterations, disable=hidden, desc=run.recovery.device.id, dynamic_ncols=True) as bar:
            while done < iterations and run.stopped(Stop.RUNNING).any():
                burst = run.advance(self._until_next_pause(done, iterations), with_history=True)
                bursts.append(burst)
                done += len(burst.losses)
                self._confirm_targets(always=False)
                if len(burst.losses) and self._after_iterations(burst, done, bar):
                    return True
        return False

    @property
    def _has_batches(self) -> bool:
        return self.run.config.batch_count(self.run.examples.all_rows) > 1

    def _until_next_pause(self, done: int, iterations: int) -> int:
        """The most iterations that the next burst may have."""
        # A member that is sent back to work after its epoch must not have fallen behind the others.
        may_go_on = self.stopping.target_loss is not None and self._has_batches and self.run.members > 1
        period = 1 if self.callback or may_go_on else self.stopping.checkpoint_every or iterations
        return min(iterations - done, period - done % period)

    def _confirm_targets(self, *, always: bool) -> None:
        """An epoch's loss is met by moving weights, so with mini-batches the final ones must prove it."""
        run = self.run
        claims = run.stopped(Stop.REACHED_TARGET)
        if not always:
            claims &= self._has_batches & (run.recovery.counters()["iteration"] == run.iteration)
        if claims.any():
            run.publish()
            short = run.loss() > self.stopping.target
            run.carry_on(claims & short & ~run.diverged)

    def _after_iterations(self, burst: Burst, done: int, bar: "tqdm[Any]") -> bool:
        """Report the latest iteration. Return whether the callback wants the run to stop."""
        run, loss, monitored = self.run, burst.losses[-1], burst.monitored[-1] if self.validation else None
        if not bar.disable:
            active = burst.counts == len(burst.losses)
            shown = {"loss": loss, **({} if monitored is None else {"validation": monitored})}
            parts = [f"{name} {np.median(values[active]):.4g}" for name, values in shown.items()]
            bar.set_postfix_str(
                ", ".join([*parts, f"{active.sum()} running"] if len(active) > 1 else parts), refresh=False
            )
            bar.update(len(burst.losses))
        if self.checkpoint is not None and (every := self.stopping.checkpoint_every) and done % every == 0:
            self._save_on_the_way(self.checkpoint)
        if self.callback is None:
            return False
        run.publish()
        stops = self.callback(EnsembleProgress(run.iteration, loss, monitored))
        run.take_edits()
        return any(run.ranks.gathered(bool(stops)))

    def _save_on_the_way(self, checkpoint: PathLike) -> None:
        """Write a checkpoint. A file that another program holds open does not end the run."""
        self.run.publish()
        try:
            self.run.save(checkpoint)
        except ModelFileError as error:
            if not any(self.run.ranks.gathered(is_refusal_of_access(error))):
                raise
            warn(f"{error} Another program may have it open. The run goes on, and tries again at its next checkpoint.")

    def _results(self, bursts: list[Burst], stops: Integers, *, by_callback: bool) -> list[FitResult]:
        """Each member's losses at its final weights, its history, and why it stopped."""
        run = self.run
        losses = run.loss()
        held_out = run.mean_loss(self.validation) if self.validation else None
        records = {"loss": [burst.losses for burst in bursts]}
        if held_out is not None:
            records["validation_loss"] = [burst.monitored for burst in bursts]
        tables = {name: np.concatenate([np.empty((0, len(losses))), *parts]).T for name, parts in records.items()}

        results = []
        for member, taken in enumerate(~np.isnan(tables["loss"])):
            stop = Stop.DIVERGED if run.diverged[member] else Stop(stops[member])
            last_to_move = by_callback and taken[-1] and stop != Stop.DIVERGED
            reason = "callback" if last_to_move else _REASONS.get(stop, "iterations")
            history = {name: table[member, taken] for name, table in tables.items()}
            validation_loss = None if held_out is None else float(held_out[member])
            results.append(FitResult(float(losses[member]), validation_loss, int(taken.sum()), reason, history))
        return results
