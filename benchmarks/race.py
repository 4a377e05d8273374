"""Timing encogpy beside its peers on one workload, once all are shown to compute the same gradient."""

import statistics
import time
from dataclasses import dataclass

import numpy as np

import encogpy as eg
from benchmarks.contenders import Contender, Encogpy, peers
from benchmarks.workloads import Workload

# The largest difference from float64, over the largest gradient entry. The peers' is loose: it is there
# to show that they do the same job, and bfloat16 is coarse.
_TOLERANCES = {"float32": (1e-5, 2e-3), "half": (3e-3, 1e-1)}
# Some of a million rows lie within rounding of relu's kink, and each adds its own small error.
_KINK_ALLOWANCE = {"float32": 3e-3, "half": 3e-2}


@dataclass(frozen=True)
class Outcome:
    workload: Workload
    engine: str
    error: float
    seconds: float
    peer_seconds: dict[str, float]

    @property
    def fastest_peer(self) -> str:
        return min(self.peer_seconds, key=self.peer_seconds.__getitem__)

    @property
    def ratio(self) -> float:
        return self.peer_seconds[self.fastest_peer] / self.seconds


def _steps_per_call(workload: Workload, device: str, effort: float) -> int:
    if workload.batch_size:
        return workload.rows // workload.batch_size * (1 if device == "cpu" else 4)
    return int(np.clip(effort * (2e9 if device == "cpu" else 5e11) / workload.operations, 8, 1000 * effort))


def _timed(contender: Contender, device: str) -> float:
    if device == "cpu":
        time.sleep(0.25)  # The threads of BLAS and OpenMP spin for a while, and would slow the next contender.
    started = time.perf_counter()
    contender.run()
    return time.perf_counter() - started


def race(
    workload: Workload, device: str, engine: str, rounds: int, with_peers: bool = True, effort: float = 1
) -> Outcome:
    """Return the median seconds of a step. The contenders take turns, so that noise strikes them alike."""
    x, y = workload.data()
    steps = _steps_per_call(workload, device, effort)
    # A call of `iterate` ends by copying the weights to the host, which the peers are not asked to do.
    our_steps = steps if device == "cpu" else min(max(steps, 1200), steps * (32 if workload.precision == "half" else 4))
    ours = Encogpy(workload, x, y, our_steps, device, engine)
    others = list(peers(workload, x, y, steps, device)) if with_peers else []

    exact = eg.Trainer(workload.network(), eg.Dataset(x, y), device="numpy").evaluate(size=workload.batch_size)[1]
    errors = []
    for contender in (ours, *others):
        errors.append(np.abs(contender.gradient() - exact).max() / np.abs(exact).max())
        tolerance = _TOLERANCES[workload.precision][contender is not ours]
        if not errors[-1] <= tolerance + (workload.activation == "relu") * _KINK_ALLOWANCE[workload.precision]:
            raise SystemExit(f"{workload.name}: the gradient of {contender.name} is off by {errors[-1]:.1e}.")
        contender.run()

    turns = [
        [_timed(ours, device) / our_steps, *(_timed(peer, device) / steps for peer in others)] for _ in range(rounds)
    ]
    seconds, *rest = map(statistics.median, zip(*turns, strict=True))
    peer_seconds = {peer.name: value for peer, value in zip(others, rest, strict=True)}
    return Outcome(workload, ours.trainer.engine, errors[0], seconds, peer_seconds)
