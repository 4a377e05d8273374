"""Time prediction from an array on the host to an array on the host, beside JAX."""

import argparse
import os
import timeit
from functools import partial
from typing import Any

import numpy as np

import encogpy as eg
from benchmarks.workloads import Array, layers_of, standard

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def jax_predictor(net: eg.FlatNetwork, kind: str) -> Any:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")
    weights = jax.device_put(layers_of(net), jax.devices(kind)[0])

    @jax.jit
    def forward(weights: list[Any], x: Any) -> Any:
        for index in range(0, len(weights), 2):
            x = (jax.numpy.tanh(x) if index else x) @ weights[index] + weights[index + 1]
        return x

    def predict(x: Array) -> Array:
        return np.asarray(forward(weights, x))

    return predict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    device = parser.parse_args().device
    print("| Workload | `eg.predict`, ms | JAX, ms | `net.predict`, ms | Over JAX |\n|---|---|---|---|---|")
    for workload in standard(device)[1:5]:
        net, x = workload.network(), workload.data()[0]
        contenders = partial(eg.predict, net, device=device), jax_predictor(net, device), net.predict
        exact = net.predict(x[:4096])
        if not all(np.abs(predict(x)[:4096] - exact).max() < 1e-4 for predict in contenders[:2]):
            raise SystemExit(f"{workload.name}: the predictions differ.")
        ours, peer, host = (
            1e3 * min(timeit.repeat(partial(predict, x), number=1, repeat=repeats))
            for predict, repeats in zip(contenders, (5, 5, 1), strict=True)
        )
        print(f"| {workload.name} | {ours:.1f} | {peer:.1f} | {host:,.0f} | {peer / ours:.2f} |", flush=True)


if __name__ == "__main__":
    main()
