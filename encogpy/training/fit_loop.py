"""The loop of `fit`: bursts of iterations, and between them the progress bar, callback and checkpoint."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
from encogpy.support.arrays import Floats
from encogpy.support.paths import PathLike
from encogpy.training.results import EnsembleProgress, FitResult
from encogpy.training.run import Run

_REASONS = {
    Stop.REACHED_TARGET: "target_loss",
    Stop.OUT_OF_PATIENCE: "patience",
    Stop.DIVERGED: "diverged",
    Stop.CONVERGED: "converged",
}


class _PartFit:
    """One run's share of a `fit`. It has `left` more iterations to do."""

    def __init__(self, run: Run, validation: Examples | None, iterations: int, stopping: Stopping) -> None:
        self.run, self.validation, self.left = run, validation, iterations
        self.stopping = replace(stopping, last_iteration=run.iteration + iterations)
        self.bursts: list[Burst] = []
        run.recovery.retry(lambda optimizer: optimizer.drop(run.validation))  # An interrupted run leaves its own.
        run.stopping, run.validation = self.stopping, validation

    @contextmanager
    def running(self) -> Iterator[None]:
        """Enclose the iterations. Afterwards the run has its best weights, after Ctrl-C too."""
        run = self.run
        try:
            with run.moving():
                self._start()
                yield
            self._ended = run.recovery.counters()
        finally:
            with suppress(OpenCLError):  # If the device has failed, that error is already on its way.
                run.best = run.recovery.best() if run.monitoring else run.best
                run.recovery.end_fit()
            run.monitoring = False

    def _start(self) -> None:
        """Tell the optimizer when to stop, and hand it the best weights of an unfinished run."""
        run = self.run
        # In an unfinished run, a member that had reached its target stays there. The other stops recur by themselves.
        run.carry_on(~run.stopped(Stop.DIVERGED, Stop.REACHED_TARGET))
        self._confirm_targets(always=True)
        run.recovery.start_fit(self.stopping, self.validation, run.best)
        run.monitoring, run.best = run.recovery.monitors, None

    @property
    def is_running(self) -> bool:
        return bool(self.run.stopped(Stop.RUNNING).any())

    @property
    def _has_batches(self) -> bool:
        return self.run.config.batch_count(self.run.examples.all_rows) > 1

    def advance(self, most: int) -> int:
        """Run one burst, and return the iterations that it finished."""
        # A member that is sent back to work after its epoch must not have fallen behind the others.
        may_go_on = self.stopping.target_loss is not None and self._has_batches and self.run.members > 1
        self.bursts.append(burst := self.run.advance(1 if may_go_on else most, with_history=True))
        self.left -= len(burst.losses)
        self._confirm_targets(always=False)
        return len(burst.losses)

    def catch_up(self, left: int) -> None:
        """Go on until this many iterations are left, or all members have stopped."""
        while self.left > left and self.is_running:
            self.advance(self.left - left)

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

    def losses_at(self, left: int) -> tuple[Floats, Floats]:
        """The training and the monitored losses of the iteration that has just ended. NaN if a member had no part."""
        if self.left == left and self.bursts and len(self.bursts[-1].losses):
            return self.bursts[-1].losses[-1], self.bursts[-1].monitored[-1]
        return np.full(self.run.members, np.nan), np.full(self.run.members, np.nan)

    def finish(self, *, by_callback: bool) -> list[FitResult]:
        """Leave each member its best weights, and return how each ended."""
        run, ended = self.run, self._ended
        run.kept_iterations = run.best.iteration if run.best else ended["iteration"]
        if run.best and (outdone := run.kept_iterations != ended["iteration"]).any():
            run.restart(run.best.weights, outdone)
        run.carry_on(~run.diverged)
        results = self._results(by_callback=by_callback)
        run.best = None  # Only now, so that a checkpoint after a signal still has the kept iterations.
        run.recovery.optimizer.drop(self.validation)
        return results

    def _results(self, *, by_callback: bool) -> list[FitResult]:
        """Each member's losses at its final weights, its history, and why it stopped."""
        run = self.run
        losses = run.loss()
        held_out = run.mean_loss(self.validation) if self.validation else None
        records = {"loss": [burst.losses for burst in self.bursts]}
        if held_out is not None:
            records["validation_loss"] = [burst.monitored for burst in self.bursts]
        tables = {name: np.concatenate([np.empty((0, len(losses))), *parts]).T for name, parts in records.items()}

        results = []
        for member, taken in enumerate(~np.isnan(tables["loss"])):
            stop = Stop.DIVERGED if run.diverged[member] else Stop(self._ended["stop"][member])
            last_to_move = by_callback and taken[-1:].any() and stop != Stop.DIVERGED
            reason = "callback" if last_to_move else _REASONS.get(stop, "iterations")
            history = {name: table[member, taken] for name, table in tables.items()}
            validation_loss = None if held_out is None else float(held_out[member])
            results.append(FitResult(float(losses[member]), validation_loss, int(taken.sum()), reason, history))
        return results


@dataclass(frozen=True)
class FitLoop:
    """One call of `fit`, with its arguments checked. A mixture has a run for each part, and they keep in step."""

    runs: Sequence[Run]
    validations: Sequence[Examples | None]
    iterations: int
    stopping: Stopping
    progress: bool | None
    callback: Callable[[EnsembleProgress], object] | None
    checkpoint: PathLike | None
    save: Callable[[PathLike], None]

    def __call__(self) -> list[FitResult]:
        """Train until every member has stopped, leave each its best weights, and return how each ended."""
        if self.checkpoint is not None and self.stopping.checkpoint_every and self.runs[0].ranks.rank == 0:
            require_no_fitted_model(self.checkpoint)
        parts = [
            _PartFit(run, validation, self.iterations + lag, self.stopping)
            for run, validation, lag in zip(self.runs, self.validations, self._lags(), strict=True)
        ]
        with ExitStack() as stack:
            for part in parts:
                stack.enter_context(part.running())
            left_at_callback = self._loop(parts)
        for part in parts:  # Stopped from here on, the runs lack no iteration.
            part.run.stopping = replace(part.stopping, last_iteration=part.run.iteration)
        results = [result for part in parts for result in part.finish(by_callback=part.left == left_at_callback)]
        if self.runs[0].attachment is None:  # Otherwise the caller's job goes on, and its checkpoint stays unfinished.
            for run in self.runs:
                run.stopping, run.validation = Stopping(), None
            if self.checkpoint is not None:
                self.save(self.checkpoint)
        return results

    def _lags(self) -> list[int]:
        """How far each run had fallen behind the others when an earlier `fit` was interrupted."""
        lacking = [max(0, (run.stopping.last_iteration or 0) - run.iteration) for run in self.runs]
        return [count - min(lacking) for count in lacking]

    def _loop(self, parts: list[_PartFit]) -> int | None:
        """If the callback ends the run, return the iterations that were left."""
        first, done = self.runs[0], 0
        period = 1 if self.callback else self.stopping.checkpoint_every or self.iterations
        hidden = True if first.ranks.rank else None if self.progress is None else not self.progress
        for part in parts:
            part.catch_up(self.iterations)
        with tqdm(total=self.iterations, disable=hidden, desc=first.recovery.device.id, dynamic_ncols=True) as bar:
            while done < self.iterations and (leader := next((part for part in parts if part.is_running), None)):
                done += (count := leader.advance(min(self.iterations - done, period - done % period)))
                for part in parts:
                    part.catch_up(self.iterations - done)
                if count and self._after_iterations(parts, done, bar):
                    return self.iterations - done
        return None

    def _after_iterations(self, parts: list[_PartFit], done: int, bar: "tqdm[Any]") -> bool:
        """Report the latest iteration. Return whether the callback wants the run to stop."""
        losses, monitored = zip(*(part.losses_at(self.iterations - done) for part in parts), strict=True)
        loss = np.concatenate(losses)
        validation_loss = np.concatenate(monitored) if self.validations[0] else None
        if not bar.disable:
            _show_losses(bar, loss, validation_loss)
            bar.update(done - bar.n)
        if self.checkpoint is not None and (every := self.stopping.checkpoint_every) and done % every == 0:
            self._save_on_the_way(self.checkpoint)
        if self.callback is None:
            return False
        self._publish()
        stops = self.callback(EnsembleProgress(max(run.iteration for run in self.runs), loss, validation_loss))
        for run in self.runs:
            run.take_edits()
        return any(self.runs[0].ranks.gathered(bool(stops)))

    def _publish(self) -> None:
        for run in self.runs:
            run.publish()

    def _save_on_the_way(self, checkpoint: PathLike) -> None:
        """Write a checkpoint. A file that another program holds open does not end the run."""
        self._publish()
        try:
            self.save(checkpoint)
        except ModelFileError as error:
            if not any(self.runs[0].ranks.gathered(is_refusal_of_access(error))):
                raise
            warn(f"{error} Another program may have it open. The run goes on, and tries again at its next checkpoint.")


def _show_losses(bar: "tqdm[Any]", loss: Floats, validation_loss: Floats | None) -> None:
    """The medians over the members that are still running."""
    active = ~np.isnan(loss)
    shown = {"loss": loss} if validation_loss is None else {"loss": loss, "validation": validation_loss}
    texts = [f"{name} {np.median(values[active]):.4g}" for name, values in shown.items() if active.any()]
    bar.set_postfix_str(", ".join([*texts, f"{active.sum()} running"] if len(active) > 1 else texts), refresh=False)
