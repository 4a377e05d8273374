"""How fast each device and engine trains a given network."""

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from encogpy.engines.select import engines_for
from encogpy.errors import EncogError, EncogWarning
from encogpy.methods.rules import Backprop
from encogpy.nn.dataset import Dataset, marked
from encogpy.nn.ensemble import Model, members_of
from encogpy.runtime.devices import Device
from encogpy.training.ensemble_trainer import EnsembleTrainer

_SECONDS = 0.3
# Iterations beside which no compiling counts, so that a trainer starts on the kernels of a long run.
ENDLESS = 10**12


@dataclass(frozen=True)
class Timing:
    """The seconds of an iteration, or why there are none. `chosen` marks the engine that "auto" takes there."""

    device: Device
    engine: str
    chosen: bool = False
    precision: str = ""
    seconds: float | None = None
    problem: str = ""


def random_rows(net: Model, rows: int) -> Dataset:
    """Return made-up rows that a model can train on, whatever its loss."""
    random = np.random.default_rng(0)
    x = random.standard_normal((rows, net.sizes[0]), dtype=np.float32)
    y = random.random((rows, net.sizes[-1]), dtype=np.float32) / net.sizes[-1]
    return marked(Dataset(x, y), net.encoding.digest if net.encoding else None)


def time_engines(net: Model, data: Dataset, device: Device, precision: str, batch_size: int | None) -> Iterator[Timing]:
    """Time an iteration on each engine of a device."""

    def trainer(engine: str) -> EnsembleTrainer:
        with warnings.catch_warnings(action="ignore", category=EncogWarning):  # The results say what ran.
            # With a rate of 0 the work is the same, and no engine can diverge on the made-up targets.
            return EnsembleTrainer(
                members_of(net.copy()),
                data,
                device=device,
                engine=engine,
                precision=precision,
                batch_size=batch_size,
                method=Backprop(0),
                expected_iterations=ENDLESS,
            )

    try:
        chosen = trainer("auto").engine
    except EncogError as error:
        yield Timing(device, "auto", problem=str(error))
        return
    for engine in engines_for(device):
        try:
            running = trainer(engine.name)
            yield Timing(device, engine.name, engine.name == chosen, running.precision, iteration_seconds(running))
        except EncogError as error:
            yield Timing(device, engine.name, problem=str(error))


def iteration_seconds(trainer: EnsembleTrainer, about: float = _SECONDS) -> float:
    """Return the mean time of an iteration, in a run of `about` this many seconds after one to warm up."""
    trainer.iterate()
    count = 1
    while True:
        started = time.perf_counter()
        trainer.iterate(count)
        seconds = time.perf_counter() - started
        if seconds >= about / 3:
            return seconds / count
        count = min(100 * count, round(count * about / seconds))
