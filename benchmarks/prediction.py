"""Time prediction: by the default model of `fit`, between host arrays beside JAX and PyTorch, and of one row."""

import argparse
import os
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import encogpy as eg
from benchmarks.contenders import CHUNK_ROWS
from benchmarks.workloads import Array, layers_of, standard

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
Predict = Callable[[Array], Array]


def forward(tanh: Any, weights: list[Any], x: Any) -> Any:
    for index in range(0, len(weights), 2):
        x = (tanh(x) if index else x) @ weights[index] + weights[index + 1]
    return x


def jax_predictor(net: eg.FlatNetwork, kind: str) -> Predict:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    weights = jax.device_put(layers_of(net), jax.devices(kind)[0])
    compiled = jax.jit(partial(forward, jax.numpy.tanh))
    return lambda x: np.asarray(compiled(weights, x))


def torch_predictor(net: eg.FlatNetwork, kind: str) -> Predict:
    import torch

    device = "cpu" if kind == "cpu" else "cuda"
    weights = [torch.from_numpy(array).to(device) for array in layers_of(net)]

    def predict(x: Array) -> Array:
        chunks = torch.from_numpy(x).to(device).split(CHUNK_ROWS if kind == "cpu" else len(x))
        return torch.cat([forward(torch.tanh, weights, chunk) for chunk in chunks]).cpu().numpy()

    return predict


def _seconds(predict: Predict, x: Array) -> float:
    time.sleep(0.1)  # The last contender's threads spin for a while.
    return timeit.timeit(partial(predict, x), number=3) / 3


def many_rows(name: str, net: eg.FlatNetwork, x: Array, device: str) -> str:
    contenders = partial(eg.predict, net, device=device), jax_predictor(net, device), torch_predictor(net, device)
    if not all(np.abs(predict(x)[-4096:] - net.predict(x[-4096:])).max() < 1e-4 for predict in contenders):
        raise SystemExit(f"{name}: the predictions differ.")
    turns = [[_seconds(predict, x) for predict in contenders] for _ in range(5)]
    ours, *peers = (1e3 * statistics.median(seconds) for seconds in zip(*turns, strict=True))
    return f"| {name} | {ours:.1f} | {peers[0]:.1f} | {peers[1]:.1f} | {min(peers) / ours:.2f} |"


def one_row(name: str, net: eg.FlatNetwork, x: Array) -> str:
    weights = [array.astype(np.float64) for array in layers_of(net)]
    row = x[:1].astype(np.float64)
    ours, plain = (
        1e6 * min(timeit.repeat(partial(predict, row), number=200, repeat=9)) / 200
        for predict in (net.predict, partial(forward, np.tanh, weights))
    )
    return f"| {name} | {ours:.1f} | {plain:.1f} | {ours / plain:.1f} |"


def mixed_table(rows: int) -> pd.DataFrame:
    """Thirty columns of numbers, ten of labels, and a target with steps, waves and noise."""
    random = np.random.default_rng(0)
    x, codes = random.normal(size=(rows, 30)), random.integers(6, size=(rows, 10))
    y = np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2] + (x[:, 3] > 0.5) + codes[:, 0] % 2 + random.normal(0, 0.3, rows)
    labels = pd.DataFrame(np.array(list("abcdef"))[codes]).add_prefix("label ")
    return pd.DataFrame(x).add_prefix("number ").join(labels).assign(y=y)


def default_model(device: str) -> list[str]:
    """The process time of the default fit of a table, and of its model's answers for DataFrames."""
    table = mixed_table(8000)
    started = time.process_time()
    model = eg.fit(table, "y", device=device, verbose=False)
    seconds = {f"`fit`, for {len(model)} networks": time.process_time() - started}
    calls = {
        "`predict`, one row": (model.predict, 1, 200),
        "`predict_interval`, one row": (model.predict_interval, 1, 200),
        "`predict`, 8,000 rows": (model.predict, len(table), 3),
    }
    for name, (method, rows, repeats) in calls.items():
        turns = timeit.repeat(partial(method, table[:rows]), timer=time.process_time, number=1, repeat=repeats)
        seconds[name] = statistics.median(turns)
    return [f"| {name} | {1e3 * value:,.1f} |" for name, value in seconds.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--no-peers", action="store_true", help="time only the default model of fit")
    options = parser.parse_args()
    device, lines = options.device, []
    print("| The default model | Process time, ms |\n|---|---|", *default_model(device), "", sep="\n", flush=True)
    if options.no_peers:
        return
    print("| Workload | `eg.predict`, ms | JAX | PyTorch | Over the fastest peer |\n|---|---|---|---|---|")
    for workload in standard(device)[1:5]:
        job = workload.name, workload.network(), workload.data()[0]
        print(many_rows(*job, device), flush=True)
        lines.append(one_row(*job))
    print("\n| Workload | One row, µs | NumPy | Times NumPy's |\n|---|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
