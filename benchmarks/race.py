"""Timing encogpy beside its peers on one workload, once all are shown to compute the same gradient."""

import statistics
import time
from dataclasses import dataclass, replace

import numpy as np

import encogpy as eg
from benchmarks.contenders import Contender, Encogpy, peers
from benchmarks.workloads import Array, Workload

# The largest difference from float64, over the largest gradient entry. The peers' is loose: it is there
# to show that they do the same job, and bfloat16 is coarse.
_TOLERANCES = {"float64": (1e-11, 1e-6), "float32": (1e-5, 2e-3), "half": (3e-3, 1e-1)}
# Some of a million rows lie within rounding of relu's kink, and each adds its own small error.
_KINK_ALLOWANCE = {"float64": 0, "float32": 3e-3, "half": 3e-2}
# A step of more operations than this, at full effort, is checked on a sample of its rows.
_LONG_STEP = 1e12
_SAMPLE_ROWS = 20_000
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


def _steps_per_call(workload: Workload, device: str, effort: float) -> int:
    if workload.lone:
        return int(np.clip((3e10 if device == "cpu" else 5e11) / workload.operations, 30, 500))
    if workload.batch_size:
        batches = workload.rows // workload.batch_size
        epochs = max(1, round(_CPU_CALL_OPERATIONS / (batches * workload.operations))) if device == "cpu" else 4
        return batches * epochs
    # Eight steps hide the cost of a call, and so does one that takes a good part of a second.
    fewest = np.clip(effort * 4e11 / workload.operations, 1, 8) if device == "cpu" else 8
    operations = _CPU_CALL_OPERATIONS if device == "cpu" else effort * 5e11
    # However narrow the network, a row's activations and loss take a CPU as long as some hundreds of operations.
    cost = max(workload.operations, 1000 * workload.rows) if device == "cpu" else workload.operations
    return int(np.clip(operations / cost, fewest, 1000 * effort))


def timed(contender: Contender, device: str, pause: float = 0.25) -> float:
    if device == "cpu":
        time.sleep(pause)  # The threads of BLAS and OpenMP spin for a while, and would slow the next contender.
    started = time.perf_counter()
    contender.run()
    return time.perf_counter() - started


def checked_error(workload: Workload, x: Array, y: Array, contenders: list[Contender]) -> float:
    """Stop unless every gradient matches float64, and return the error of the first, which is ours."""
    exact = eg.Trainer(workload.network(), eg.Dataset(x, y), device="numpy").evaluate(size=workload.batch_size)[1]
    errors = [np.abs(contender.gradient() - exact).max() / np.abs(exact).max() for contender in contenders]
    for index, (contender, error) in enumerate(zip(contenders, errors, strict=True)):
        tolerance = _TOLERANCES[workload.precision][index > 0]
        if not error <= tolerance + (workload.activation == "relu") * _KINK_ALLOWANCE[workload.precision]:
            raise SystemExit(f"{workload.name}: the gradient of {contender.name} is off by {error:.1e}.")
    return float(errors[0])


def race(
    workload: Workload, device: str, engine: str, rounds: int, with_peers: bool = True, effort: float = 1
) -> Outcome:
    """Return the median seconds of a step. The contenders take turns, so that noise strikes them alike."""
    x, y = workload.data()
    steps = _steps_per_call(workload, device, effort)
    # A call of `iterate` ends by copying the weights to the host, which the peers are not asked to do.
    spread_over = min(max(steps, 1200), steps * (32 if workload.precision == "half" else 4))
    our_steps = steps if device == "cpu" or workload.lone else spread_over

    def line_up(rows: int) -> tuple[Encogpy, list[Contender]]:
        job = replace(workload, rows=rows), x[:rows], y[:rows]
        return Encogpy(*job, our_steps, device, engine), list(peers(*job, steps, device)) if with_peers else []

    ours, others = line_up(workload.rows)
    is_long = workload.operations > effort * _LONG_STEP
    checked, checked_peers = line_up(_SAMPLE_ROWS) if is_long else (ours, others)
    rows = _SAMPLE_ROWS if is_long else workload.rows
    error = checked_error(workload, x[:rows], y[:rows], [checked, *checked_peers])
    # Seconds of work need no warm-up, once the sample has had the kernels built, and the longest need no repeats.
    takes_seconds = is_long and device == "cpu"
    rounds = int(np.clip(_LONG_STEP / workload.operations, 1, rounds)) if takes_seconds else rounds
    for contender in (checked,) if takes_seconds else (ours, *others):
        contender.run()

    turns = [
        [timed(ours, device) / our_steps, *(timed(peer, device) / steps for peer in others)] for _ in range(rounds)
    ]
    seconds, *rest = map(statistics.median, zip(*turns, strict=True))
    peer_seconds = {peer.name: value for peer, value in zip(others, rest, strict=True)}
    return Outcome(workload, ours.trainer.engine, error, seconds, peer_seconds)
