"""Look for cliffs: time random jobs on every engine and in JAX, and show how `auto` compares with the fastest."""

import argparse
import json
import multiprocessing
import os
import statistics
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import encogpy as eg
from benchmarks.contenders import Contender, Encogpy, forms_of_jax
from benchmarks.race import checked_errors, timed
from benchmarks.workloads import Workload
from encogpy.engines.select import engines_for

# The most operations of a step, and about as many as a timed call takes.
_OPERATIONS = {"cpu": 4e9, "gpu": 4e11}
_MOST_STEPS = 400
_MOST_VALUES = 1 << 26
# The jobs that each of several workers compiles for, before they take turns to time them.
_JOBS_HELD = 6
_ROUNDS = {"cpu": 7, "gpu": 3}
# An engine that is this many times slower than the fastest in the first round is not timed again.
_HOPELESS = 3
# In seconds. No BLAS runs here, whose threads would need longer to come to rest.
_PAUSE = 0.01
# Below these, a job is counted as a cliff.
_LEAST_OVER_ENGINES, _LEAST_OVER_JAX = 0.75, 0.9


def random_jobs(seed: int, device: str) -> Iterator[Workload]:
    random = np.random.default_rng(seed)

    def between(least: int, most: int) -> int:
        return round(np.exp(random.uniform(np.log(least), np.log(most))))

    while True:
        width, classifies = between(4, 700), bool(random.random() < 0.4)
        hidden = [max(2, round(width * random.uniform(0.5, 1))) for _ in range(random.integers(1, 5))]
        ramps = between(4, 48) * (random.random() < 0.15)
        sizes = (between(2, 40 if ramps else 500), *hidden, between(2, 30) if classifies else between(1, 10))
        batch_size = between(16, 2048 if device == "cpu" else 65_536) if random.random() < 0.6 else None
        rows = batch_size * int(random.integers(4, 21)) if batch_size else between(100, 1_000_000)
        method = str(random.choice(["adam", "adam", "backprop"] if batch_size else ["irprop+", "irprop+", "adam"]))
        job = Workload(
            "-".join(map(str, sizes)),
            sizes,
            rows,
            precision=str(
                random.choice(["float32", "float64", "half" if device == "gpu" else "float32"], p=[0.7, 0.1, 0.2])
            ),
            activation=str(random.choice(["tanh", "relu"])),
            classifies=classifies,
            batch_size=batch_size,
            members=between(2, 64) if random.random() < 0.35 else 1,
            method=method,
            dropout=0.1 if method != "irprop+" and random.random() < 0.35 else 0.0,
            ramps=ramps,
        )
        if job.operations <= _OPERATIONS[device] and rows * job.members * sum(job.widths) <= _MOST_VALUES:
            yield job


@dataclass(frozen=True)
class Result:
    """The engine that `auto` takes, and the median seconds of a step for each engine and each form of JAX."""

    job: Workload
    chosen: str
    ours: dict[str, float]
    jax: dict[str, float]
    # What the check of the gradients found, if it failed.
    fault: str = ""

    @property
    def over_engines(self) -> float:
        return min(self.ours.values()) / self.ours[self.chosen]

    @property
    def over_jax(self) -> float:
        return min(self.jax.values(), default=np.nan) / self.ours[self.chosen]

    def __str__(self) -> str:
        job = self.job
        traits = [
            job.activation,
            job.method,
            job.precision,
            *["dropout"] * bool(job.dropout),
            *["ramps"] * bool(job.ramps),
        ]
        cells = (job.name, f"{job.batch_size or job.rows:,}", job.members, ", ".join(traits), self.chosen)
        times = (f"{1e6 * self.ours[self.chosen]:,.0f}", min(self.ours, key=self.ours.__getitem__))
        return (
            f"| {' | '.join(map(str, (*cells, *times)))} | {self.over_engines:.2f} | {self.over_jax:.2f} |{self.fault}"
        )


class LineUp:
    """A job's contenders, compiled, and with their gradients checked."""

    def __init__(self, job: Workload, device: str, with_jax: bool) -> None:
        self._job, self._device = job, device
        x, y = job.data()
        batches = job.rows // (job.batch_size or job.rows)
        self._steps = batches * max(1, round(np.clip(_OPERATIONS[device] / job.operations, 4, _MOST_STEPS) / batches))
        auto = Encogpy(job, x, y, self._steps, device, "auto")
        self._chosen = auto.trainer.engine
        self._ours: dict[str, Contender] = {self._chosen: auto}
        for engine in engines_for(auto.trainer.device):
            with suppress(eg.OptionError):  # It declines the job.
                if engine.name != self._chosen:
                    rival = Encogpy(job, x, y, self._steps, device, engine.name)
                    if rival.trainer.precision == auto.trainer.precision:
                        self._ours[engine.name] = rival
        self._jax = {peer.name: peer for peer in forms_of_jax(job, x, y, self._steps, device)} if with_jax else {}
        self._fault = ""
        try:
            checked_errors(job, x, y, [auto], [*self._jax.values()])
        except SystemExit as fault:
            self._fault = f" {fault}"

    def _timed(self, contender: Contender) -> float:
        # Checking the data for edits is no part of a step. As in a long run, it is seldom due, and then comes first.
        with patch("encogpy.support.watch._BURST_BYTES", 0):
            if isinstance(contender, Encogpy):
                contender.trainer.iterate()
            return timed(contender, self._device, _PAUSE)

    def race(self) -> Result:
        contenders = self._ours | self._jax
        times = {name: [self._timed(each)] for name, each in contenders.items()}
        hopeless = _HOPELESS * times[self._chosen][0]
        for _ in range(_ROUNDS[self._device] - 1):
            for name in (name for name in contenders if times[name][0] < hopeless or name in self._jax):
                times[name].append(self._timed(contenders[name]))
        ours, jax = (
            {name: statistics.median(times[name]) / self._steps for name in side} for side in (self._ours, self._jax)
        )
        return Result(self._job, self._chosen, ours, jax, self._fault)


def _work(jobs: Any, device: str, with_jax: bool, all_compiled: Any, turn: Any, results: Any) -> None:
    """Compile for jobs while the other workers do, and then time them while all others wait."""
    warnings.simplefilter("ignore", eg.EncogWarning)
    try:
        line_ups = [LineUp(job, device, with_jax) for job in iter(jobs.get, None)]
        all_compiled.wait()
        with turn:
            for line_up in line_ups:
                results.put(line_up.race())
    except BaseException as error:
        results.put(error)
        raise
    all_compiled.wait()


def results_of(jobs: list[Workload], device: str, with_jax: bool, workers: int) -> Iterator[Result]:
    if workers == 1:
        yield from (LineUp(job, device, with_jax).race() for job in jobs)
        return
    for first in range(0, len(jobs), workers * _JOBS_HELD):
        yield from _shared_out(jobs[first : first + workers * _JOBS_HELD], device, with_jax, workers)


def _shared_out(jobs: list[Workload], device: str, with_jax: bool, workers: int) -> Iterator[Result]:
    context = multiprocessing.get_context("spawn")
    waiting, results = context.Queue(), context.Queue()
    for job in (*jobs, *[None] * workers):
        waiting.put(job)
    shared = (waiting, device, with_jax, context.Barrier(workers), context.Lock(), results)
    for _ in range(workers):
        context.Process(target=_work, args=shared, daemon=True).start()
    for _ in jobs:
        if isinstance(result := results.get(), BaseException):
            raise result
        yield result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="leave JAX out")
    parser.add_argument("--workers", type=int, default=1, help="processes that compile at once")
    parser.add_argument("--json", type=Path, help="also write each job and its times here")
    options = parser.parse_args()
    # JAX would otherwise try many kernels of Triton's for each product, which takes minutes for one job.
    os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    warnings.simplefilter("ignore", eg.EncogWarning)  # Some engines run half in float32.
    print(f"| Layers | Rows a step | Members | Also | auto | µs | Fastest engine | Over it | Over JAX |\n{'|---' * 9}|")
    jobs, results = list(islice(random_jobs(options.seed, options.device), options.jobs)), []
    for result in results_of(jobs, options.device, not options.alone, options.workers):
        print(result, flush=True)
        results.append(result)
        if options.json:
            options.json.write_text(json.dumps(list(map(asdict, results))))
    for name, ratios, least in (
        ("the fastest engine", [result.over_engines for result in results], _LEAST_OVER_ENGINES),
        ("JAX", [result.over_jax for result in results], _LEAST_OVER_JAX),
    )[: 2 - options.alone]:
        cliffs = sum(ratio < least for ratio in ratios)
        print(f"Over {name}: median {np.median(ratios):.2f}, least {min(ratios):.2f}, and {cliffs} under {least}.")
    if faults := sum(bool(result.fault) for result in results):
        raise SystemExit(f"{faults} jobs have a wrong gradient.")


if __name__ == "__main__":
    main()
