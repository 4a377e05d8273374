"""The loop of `fit`: bursts of iterations, and between them the progress bar, callback and checkpoint."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from encogpy.engines.base import Burst, Stop, Watch
from encogpy.errors import OpenCLError
from encogpy.formats.atomic import PathLike
from encogpy.model.examples import Examples
from encogpy.training.results import FitResult, Progress
from encogpy.training.run import Run


@dataclass(frozen=True)
class Fit:
    """One call of `Trainer.fit`, with its arguments checked."""

    run: Run
    iterations: int
    target_loss: float | None
    validation: Examples | None
    patience: int | None
    progress: bool | None
    callback: Callable[[Progress], object] | None
    checkpoint: PathLike | None
    checkpoint_every: int | None

    def __call__(self) -> FitResult:
        run, watch = self.run, self._watch()
        bursts: list[Burst] = []
        try:
            with run.moving():
                run.optimizer.aim(self.target_loss, watch, run.best)
                run.watching, run.best = watch is not None, None
                run.planned_iterations = run.iteration + self.iterations
                reason = self._loop(bursts)
        finally:
            with suppress(OpenCLError):  # If the device has failed, that error is already on its way.
                run.best = run.optimizer.best() if run.watching else run.best
                run.optimizer.aim(None, None)
            run.watching = False

        if run.best and run.best.iteration != run.iteration:
            run.restart(run.best.weights, run.iteration)
        run.best = run.planned_iterations = None
        history = {"loss": np.concatenate([[], *(burst.losses for burst in bursts)])}
        validation_loss = None
        if self.validation and watch:
            history["validation_loss"] = np.concatenate([[], *(burst.watched for burst in bursts)])
            validation_loss = run.engine.summed_loss(watch.rows, 0, self.validation.rows) / watch.terms
        result = FitResult(run.loss(), validation_loss, len(history["loss"]), reason, history)
        if self.checkpoint is not None:
            run.save(self.checkpoint)
        return result

    def _watch(self) -> Watch[Any] | None:
        run = self.run
        if self.validation:
            terms = self.validation.terms(0, self.validation.rows)
            return Watch(run.engine.load(self.validation), terms, self.patience, with_penalty=False)
        if self.patience:
            return Watch(run.rows, run.examples.terms(0, run.examples.rows), self.patience, with_penalty=True)
        return None

    def _loop(self, bursts: list[Burst]) -> str:
        run, done = self.run, 0
        hidden = None if self.progress is None else not self.progress
        with tqdm(total=self.iterations, disable=hidden, desc=run.engine.device.id, dynamic_ncols=True) as bar:
            while done < self.iterations:
                burst = run.advance(self._until_next_pause(done), with_history=True)
                bursts.append(burst)
                done += len(burst.losses)
                if len(burst.losses) and self._after_iterations(burst, done, bar):
                    return "callback"
                if burst.stop == Stop.OUT_OF_PATIENCE:
                    return "patience"
                if burst.stop == Stop.REACHED_TARGET:
                    if self._is_on_target():
                        return "target_loss"
                    run.optimizer.carry_on()
        return "iterations"

    def _until_next_pause(self, done: int) -> int:
        period = 1 if self.callback else self.checkpoint_every or self.iterations
        return min(self.iterations - done, period - done % period)

    def _is_on_target(self) -> bool:
        """An epoch's loss is met by moving weights, so with mini-batches the final ones must prove it."""
        run = self.run
        if run.recipe.batch_count(run.examples.rows) == 1:
            return True
        run.publish()
        return self.target_loss is not None and run.loss() <= self.target_loss

    def _after_iterations(self, burst: Burst, done: int, bar: "tqdm[Any]") -> bool:
        """Report the latest iteration. Return whether the callback wants the run to stop."""
        run, loss = self.run, float(burst.losses[-1])
        validation_loss = float(burst.watched[-1]) if self.validation else None
        shown = f"loss {loss:.4g}" + ("" if validation_loss is None else f", validation {validation_loss:.4g}")
        bar.set_postfix_str(shown, refresh=False)
        bar.update(len(burst.losses))
        if self.checkpoint is not None and self.checkpoint_every and done % self.checkpoint_every == 0:
            run.publish()
            run.save(self.checkpoint)
        if self.callback is None:
            return False
        run.publish()
        stops = self.callback(Progress(run.iteration, loss, validation_loss))
        run.take_edits()
        return bool(stops)
