"""Look for cliffs: time random jobs on every engine and in JAX, and show how `auto` compares with the fastest."""

import argparse
import json
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np

import encogpy as eg
from benchmarks.contenders import Contender, Encogpy, peers
from benchmarks.race import checked_error, timed
from benchmarks.workloads import Workload
from encogpy.engines.select import engines_for

# The most operations of a step, and about as many as a timed call takes.
_OPERATIONS = {"cpu": 4e9, "gpu": 4e11}
_MOST_STEPS = 400
_MOST_VALUES = 1 << 26
_ROUNDS = 3
# In seconds. No BLAS runs here, whose threads would need longer to come to rest.
_PAUSE = 0.02
# Below these, a job is counted as a cliff.
_LEAST_OVER_ENGINES, _LEAST_OVER_JAX = 0.75, 0.9


def random_jobs(seed: int, device: str) -> Iterator[Workload]:
    random = np.random.default_rng(seed)

    def between(least: int, most: int) -> int:
        return round(np.exp(random.uniform(np.log(least), np.log(most))))

    while True:
        width, classifies = between(4, 700), bool(random.random() < 0.4)
        hidden = [max(2, round(width * random.uniform(0.5, 1))) for _ in range(random.integers(1, 5))]
        sizes = (between(2, 500), *hidden, between(2, 30) if classifies else between(1, 10))
        batch_size = between(16, 2048 if device == "cpu" else 65_536) if random.random() < 0.6 else None
        rows = batch_size * int(random.integers(4, 21)) if batch_size else between(100, 1_000_000)
        members = between(2, 64) if random.random() < 0.35 else 1
        is_half = device == "gpu" and members == 1 and random.random() < 0.3
        job = Workload(
            "-".join(map(str, sizes)),
            sizes,
            rows,
            precision="half" if is_half else "float32",
            activation=str(random.choice(["tanh", "relu"])),
            classifies=classifies,
            batch_size=batch_size,
            members=members,
            dropout=0.1 if batch_size and random.random() < 0.35 else 0.0,
        )
        if job.operations <= _OPERATIONS[device] and rows * members * sum(sizes) <= _MOST_VALUES:
            yield job


def time_job(job: Workload, device: str) -> tuple[str, dict[str, float]]:
    """Return the engine that `auto` takes, and the median seconds of a step for each engine that serves, and JAX."""
    x, y = job.data()
    batches = job.rows // (job.batch_size or job.rows)
    steps = batches * max(1, round(np.clip(_OPERATIONS[device] / job.operations, 4, _MOST_STEPS) / batches))
    auto = Encogpy(job, x, y, steps, device, "auto")
    contenders: dict[str, Contender] = {auto.trainer.engine: auto}
    for engine in engines_for(auto.trainer.device):
        if engine.name not in contenders:
            with suppress(eg.OptionError):  # It declines the job.
                contenders[engine.name] = Encogpy(job, x, y, steps, device, engine.name)
    forms_of_jax = [peer for peer in peers(job, x, y, steps, device) if peer.name.startswith("JAX")]
    checked_error(job, x, y, [auto, *forms_of_jax])
    contenders |= {peer.name: peer for peer in forms_of_jax}
    for contender in contenders.values():
        contender.run()
    turns = [{name: timed(each, device, _PAUSE) for name, each in contenders.items()} for _ in range(_ROUNDS)]
    return auto.trainer.engine, {name: statistics.median(turn[name] for turn in turns) / steps for name in contenders}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, help="also write each job and its times here")
    options = parser.parse_args()
    print(f"| Layers | Rows a step | Members | Also | auto | µs | Fastest engine | Over it | Over JAX |\n{'|---' * 9}|")
    records, over_engines, over_jax = [], [], []
    for _, job in zip(range(options.jobs), random_jobs(options.seed, options.device), strict=False):
        chosen, seconds = time_job(job, options.device)
        ours = {name: value for name, value in seconds.items() if not name.startswith("JAX")}
        fastest = min(ours, key=ours.__getitem__)
        over_engines.append(ours[fastest] / ours[chosen])
        over_jax.append(min(value for name, value in seconds.items() if name not in ours) / ours[chosen])
        traits = {"Adam": job.batch_size, "dropout": job.dropout, "half": job.precision == "half"}
        also = ", ".join([job.activation, *(name for name, applies in traits.items() if applies)])
        print(
            f"| {job.name} | {job.batch_size or job.rows:,} | {job.members} | {also} | {chosen} | "
            f"{1e6 * ours[chosen]:,.0f} | {fastest} | {over_engines[-1]:.2f} | {over_jax[-1]:.2f} |",
            flush=True,
        )
        records.append({"job": asdict(job), "auto": chosen, "seconds": seconds})
        if options.json:
            options.json.write_text(json.dumps(records))
    for name, ratios, least in (
        ("the fastest engine", over_engines, _LEAST_OVER_ENGINES),
        ("JAX", over_jax, _LEAST_OVER_JAX),
    ):
        cliffs = sum(ratio < least for ratio in ratios)
        print(f"Over {name}: median {np.median(ratios):.2f}, least {min(ratios):.2f}, and {cliffs} under {least}.")


if __name__ == "__main__":
    main()
