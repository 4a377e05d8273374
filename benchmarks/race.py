"""Timing encogpy beside its peers on one workload, once all are shown to compute the same gradient."""

import statistics
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import numpy as np

import encogpy as eg
from benchmarks.contenders import Contender, Encogpy, peers
from benchmarks.workloads import Array, Workload
from encogpy.runtime.devices import Limits, limits_of

# The largest difference from float64, over the largest gradient entry. The peers' is loose: it is there
# to show that they do the same job, and bfloat16 is coarse.
_TOLERANCES = {"float64": (1e-11, 1e-6), "float32": (1e-5, 2e-3), "half": (3e-3, 1e-1)}
# Some of a million rows lie within rounding of relu's kink, and each adds its own small error.
_KINK_ALLOWANCE = {"float64": 0, "float32": 3e-3, "half": 3e-2}
# After a pause, a CPU's threads take some milliseconds to find a core each, so a call must be much longer.
_CPU_CALL_OPERATIONS = 1e10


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


def _steps_per_call(workload: Workload, device: str) -> int:
    if workload.lone:
        return int(np.clip((3e10 if device == "cpu" else 5e11) / workload.operations, 30, 500))
    if workload.batch_size:
        batches = workload.rows // workload.batch_size
        epochs = max(1, round(_CPU_CALL_OPERATIONS / (batches * workload.operations))) if device == "cpu" else 4
        return batches * epochs
    # Eight steps hide the cost of a call, and so does one that takes a good part of a second.
    fewest = np.clip(4e11 / workload.operations, 1, 8) if device == "cpu" else 8
    operations = _CPU_CALL_OPERATIONS if device == "cpu" else 5e11
    # However narrow the network, a row's activations and loss take a CPU as long as some hundreds of operations.
    cost = max(workload.operations, 1000 * workload.rows) if device == "cpu" else workload.operations
    return int(np.clip(operations / cost, fewest, 1000))


def timed(contender: Contender, device: str, pause: float = 0.25) -> float:
    if device == "cpu":
        time.sleep(pause)  # The threads of BLAS and OpenMP spin for a while, and would slow the next contender.
    started = time.perf_counter()
    contender.run()
    return time.perf_counter() - started


def checked_errors(
    workload: Workload, x: Array, y: Array, ours: Sequence[Contender], others: Sequence[Contender]
) -> list[float]:
    """Stop unless every gradient matches float64, and return the errors of ours."""
    exact = eg.Trainer(workload.network(), eg.Dataset(x, y), device="numpy").evaluate(size=workload.batch_size)[1]
    errors = []
    for contenders, tolerance in zip((ours, others), _TOLERANCES[workload.precision], strict=True):
        for contender in contenders:
            errors.append(float(np.abs(contender.gradient() - exact).max() / np.abs(exact).max()))
            if not errors[-1] <= tolerance + (workload.activation == "relu") * _KINK_ALLOWANCE[workload.precision]:
                raise SystemExit(f"{workload.name}: the gradient of {contender.name} is off by {errors[-1]:.1e}.")
    return errors[: len(ours)]


@contextmanager
def as_another_make(kilobytes: int) -> Iterator[None]:
    """Trainers that are made inside leave out NVIDIA's own instructions, and give a group this much local memory."""

    def portable(**facts: Any) -> Limits:
        make = facts["make"]._replace(unit_kilobytes=Limits(**facts).unit_local_memory >> 10)
        return Limits(**facts | {"nvidia_capability": 0, "local_memory": kilobytes << 10, "make": make})

    limits_of.cache_clear()
    with patch("encogpy.runtime.devices.Limits", portable):
        yield
    limits_of.cache_clear()


def race(
    workload: Workload, device: str, engine: str, rounds: int, *, with_peers: bool, caps: Iterable[int] = ()
) -> list[Outcome]:
    """Return the median seconds of a step: as it is, and then by the portable kernels with each cap on local memory.

    The contenders take turns, so that noise strikes them alike.
    """
    x, y = workload.data()
    steps = _steps_per_call(workload, device)
    # A call of `iterate` ends by copying the weights to the host, which the peers are not asked to do.
    spread_over = min(max(steps, 1200), steps * (32 if workload.precision == "half" else 4))
    our_steps = steps if device == "cpu" or workload.lone else spread_over
    ours = [Encogpy(workload, x, y, our_steps, device, engine)]
    for kilobytes in caps:
        with as_another_make(kilobytes):
            ours.append(Encogpy(workload, x, y, our_steps, device, engine))
    others = list(peers(workload, x, y, steps, device)) if with_peers else []
    errors = checked_errors(workload, x, y, ours, others)
    for contender in (*ours, *others):
        contender.run()
    turns = [[timed(contender, device) for contender in (*ours, *others)] for _ in range(rounds)]
    medians = list(map(statistics.median, zip(*turns, strict=True)))
    peer_seconds = {peer.name: seconds / steps for peer, seconds in zip(others, medians[len(ours) :], strict=True)}
    return [
        Outcome(workload, contender.trainer.engine, error, seconds / our_steps, peer_seconds)
        for contender, error, seconds in zip(ours, errors, medians, strict=False)
    ]
