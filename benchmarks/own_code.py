"""Time what users bring themselves: their own formulas, fresh rows at every step, and frozen layers."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import encogpy as eg
from benchmarks.updates import adam

jax.config.update("jax_default_matmul_precision", "highest")

_FORMULA_JOBS = (((32, 32, 32, 1), 1 << 17, None), ((24, 64, 32, 1), 1 << 15, 256), ((512, 512, 512, 10), 4096, None))
_FRESH_SIZES, _FRESH_ROWS, _FRESH_STEPS = (4, 64, 64, 1), 256, 2000
# With this, no time is lost on kernels that serve all shapes.
_LONG_RUN = 10**9


def medians(runs: Sequence[Callable[[], object]], rounds: int) -> list[float]:
    """The seconds of each call. They take turns, so that noise strikes them alike."""

    def timed(run: Callable[[], object]) -> float:
        started = time.perf_counter()
        run()
        return time.perf_counter() - started

    turns = [[timed(run) for run in runs] for _ in range(rounds + 1)]
    return list(map(statistics.median, zip(*turns[1:], strict=True)))


def _rows(sizes: Sequence[int], count: int) -> eg.Dataset:
    x = np.random.default_rng(0).normal(size=(count, sizes[0])).astype(np.float32)
    return eg.Dataset(x, np.sin(x[:, : sizes[-1]] + x[:, -1:]))


def _calls_of(trainers: Sequence[eg.Trainer]) -> list[Callable[[], object]]:
    """Calls of about a quarter of a second each."""
    for trainer in trainers:
        trainer.iterate(3)
    count = max(1, int(0.75 / medians([partial(trainers[0].iterate, 3)], 1)[0]))
    return [partial(trainer.iterate, count) for trainer in trainers]


def time_formulas(device: str, rounds: int) -> None:
    print("| Layers | Rows a step | Engine | Time of the user's mse and tanh over ours |\n|---|---|---|---|")
    for sizes, rows, batch_size in _FORMULA_JOBS:
        data = _rows(sizes, rows * (8 if device == "gpu" else 1))
        options = {"method": "adam", "batch_size": batch_size, "seed": 0, "expected_iterations": _LONG_RUN}
        trainers = [
            eg.Trainer(eg.FlatNetwork(sizes, activation=activation, seed=0), data, loss=loss, device=device, **options)
            for activation, loss in (("tanh", "mse"), (lambda z: np.tanh(z), lambda p, y: (p - y) ** 2))
        ]
        ours, theirs = medians(_calls_of(trainers), rounds)
        print(
            f"| {trainers[0].net.topology} | {batch_size or len(data):,} | {trainers[1].engine} | {theirs / ours:.2f} |"
        )


def time_freezing(device: str, rounds: int) -> None:
    print("\n| Layers | Engine | Time with all but the last frozen, over that with none |\n|---|---|---|")
    for sizes, rows, batch_size in _FORMULA_JOBS:
        data = _rows(sizes, rows * (8 if device == "gpu" else 1))
        options = {"method": "adam", "batch_size": batch_size, "device": device, "expected_iterations": _LONG_RUN}
        trainers = [
            eg.Trainer(eg.FlatNetwork(sizes, seed=0), data, freeze=frozen, **options) for frozen in ([], [0, 1])
        ]
        whole, frozen = medians(_calls_of(trainers), rounds)
        print(f"| {trainers[0].net.topology} | {trainers[1].engine} | {frozen / whole:.2f} |")


def _jax_step(carry: Any, x: Any, y: Any) -> Any:
    def loss_of(weights: list[Any]) -> Any:
        values = x
        for index in range(0, len(weights), 2):
            values = (jnp.tanh(values) if index else values) @ weights[index] + weights[index + 1]
        return jnp.mean((values - y) ** 2)

    weights, means, squares, count = carry
    loss, gradient = jax.value_and_grad(loss_of)(weights)
    moved = (adam(jnp, *arrays, count + 1) for arrays in zip(weights, gradient, means, squares, strict=True))
    return (*map(list, zip(*moved, strict=True)), count + 1), loss


def time_fresh_rows(device: str, rounds: int) -> None:
    """Each step gets two arrays of the host. We also check them, and make a `Dataset` of them."""
    data, net = _rows(_FRESH_SIZES, _FRESH_ROWS * _FRESH_STEPS), eg.FlatNetwork(_FRESH_SIZES, seed=0)
    batches = list(zip(np.split(data.x, _FRESH_STEPS), np.split(data.y, _FRESH_STEPS), strict=True))
    weights = [np.float32(array) for layer in net.layers for array in (layer.weights.T, layer.biases)]
    start = weights, *([np.zeros_like(array) for array in weights] for _ in range(2)), np.float32(0)
    carry, step = jax.device_put(start, jax.devices(device)[0]), jax.jit(_jax_step, donate_argnums=0)
    trainer = eg.Trainer(net, eg.Dataset(*batches[0]), method="adam", device=device)

    def ours(steps: int = _FRESH_STEPS) -> None:
        for x, y in batches[:steps]:
            trainer.iterate(data=eg.Dataset(x, y))

    def in_jax(*, reads_loss: bool, steps: int = _FRESH_STEPS) -> None:
        nonlocal carry
        for x, y in batches[:steps]:
            carry, loss = step(carry, x, y)
            if reads_loss:
                float(loss)
        float(loss)

    ours(20)
    in_jax(reads_loss=True, steps=20)
    if not np.allclose(net.layers[1].weights.T, carry[0][2], atol=1e-4):
        raise SystemExit("JAX has come to other weights.")
    seconds = medians([ours, partial(in_jax, reads_loss=True), partial(in_jax, reads_loss=False)], rounds)
    us, reading, not_reading = (1e6 * each / _FRESH_STEPS for each in seconds)
    print(
        f"\nFresh rows on {trainer.engine}: {us:.0f} µs a step. JAX takes {reading:.0f} µs, or {not_reading:.0f} if it "
        f"reads no loss: {reading / us:.2f} and {not_reading / us:.2f} times as long."
    )


def run_parts(description: str | None, **parts: Callable[[str, int], None]) -> None:
    """A command line for benchmarks that each take the device and the number of rounds."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--device", choices=["cpu", "gpu"], required=True)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--only", choices=parts)
    options = parser.parse_args()
    for name in [options.only] if options.only else parts:
        parts[name](options.device, options.rounds)


if __name__ == "__main__":
    run_parts(__doc__, formulas=time_formulas, freezing=time_freezing, rows=time_fresh_rows)
