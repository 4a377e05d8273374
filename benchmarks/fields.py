"""Time a hash grid on an image beside the same model in JAX and PyTorch, and score it on photographs.

The peers' Adam moves the whole table, as their libraries have it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import encogpy as eg
from benchmarks.own_code import medians, run_parts
from benchmarks.updates import adam

_SIZES = (2, 64, 64, 3)
_SECOND_PRIME = 2_654_435_761
# scikit-image ships these. The first chose the defaults.
_PHOTOGRAPHS = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry")


def _places(side: int) -> np.ndarray:
    return np.float32(np.indices((side, side)).reshape(2, -1).T / (side - 1))


def _network(x: np.ndarray, **grid: int) -> eg.FlatNetwork:
    return eg.FlatNetwork(_SIZES, activation="relu", embedding=eg.HashGrid(x, **grid), seed=0)


def _outputs(xp: Any, to_index: Callable[[Any], Any], grid: dict[str, Any], weights: list[Any], x: Any) -> Any:
    """The network for any array library `xp`, with all levels and corners at once."""
    places = x[:, None, None] * grid["cells"]
    cell = xp.minimum(xp.floor(places), grid["cells"] - 1)
    shares = xp.where(grid["offsets"] > 0, places - cell, 1 - (places - cell))
    terms = to_index(cell + grid["offsets"]) * grid["factors"]
    entries = xp.where(grid["is_hashed"], (terms[..., 0] ^ terms[..., 1]) & grid["mask"], terms[..., 0] + terms[..., 1])
    values = (weights[-1][entries + grid["starts"]] * (shares[..., :1] * shares[..., 1:])).sum(2).reshape(len(x), -1)
    for index in range(0, len(weights) - 1, 2):
        values = (xp.where(values > 0, values, 0) if index else values) @ weights[index] + weights[index + 1]
    return values


def _arrays_of(net: eg.FlatNetwork) -> tuple[dict[str, Any], list[np.ndarray]]:
    described = net.embedding.describe()
    cells, is_hashed = (
        described["cells"][:, None],
        np.prod(described["cells"] + 1, axis=1)[:, None] > described["table_size"],
    )
    second = np.where(is_hashed, _SECOND_PRIME, cells[..., 0] + 1)
    grid = {
        "cells": np.float32(cells),
        "offsets": np.float32([(0, 0), (0, 1), (1, 0), (1, 1)]),
        "factors": np.dstack([np.ones_like(second), second]).astype(np.uint32).view(np.int32),
        "is_hashed": is_hashed,
        "mask": np.int32(described["table_size"] - 1),
        "starts": np.int32(net.embedding.table.starts[:-1, None]),
    }
    layers = [array for layer in net.layers for array in (layer.weights.T, layer.biases)]
    return grid, [
        np.array(array, np.float32, order="C") for array in (*layers, net.embedding.parameters(net.weights)["table"])
    ]


def _in_jax(net: eg.FlatNetwork, batches: list[np.ndarray], device: str) -> tuple[np.ndarray, Callable[[], object]]:
    """The table's first gradient, and a call that runs an epoch."""
    (grid, weights), place = _arrays_of(net), jax.devices(device)[0]

    def loss_of(weights: list[Any], x: Any, y: Any) -> Any:
        return jnp.mean((_outputs(jnp, lambda values: values.astype(jnp.int32), grid, weights, x) - y) ** 2)

    def step(carry: Any, batch: Any) -> Any:
        *arrays, count = carry
        gradient = jax.grad(loss_of)(arrays[0], *batch)
        moved = (adam(jnp, w, g, m, s, count + 1) for g, w, m, s in zip(gradient, *arrays, strict=True))
        return (*map(list, zip(*moved, strict=True)), count + 1), None

    zeros = ([np.zeros_like(array) for array in weights] for _ in range(2))
    carry, data = jax.device_put(((weights, *zeros, np.float32(0)), batches), place)
    gradient = np.asarray(jax.jit(jax.grad(loss_of))(carry[0], data[0][0], data[1][0])[-1])
    epoch = jax.jit(lambda carry, data: jax.lax.scan(step, carry, data)[0], donate_argnums=0)

    def run() -> None:
        nonlocal carry
        carry = jax.block_until_ready(epoch(carry, data))

    return gradient, run


def _in_torch(net: eg.FlatNetwork, batches: list[np.ndarray], device: str) -> tuple[np.ndarray, Callable[[], object]]:
    on_gpu = device == "gpu"
    tensor = partial(torch.tensor, device="cuda" if on_gpu else "cpu")
    arrays, first = _arrays_of(net)
    grid, weights = (
        {name: tensor(values) for name, values in arrays.items()},
        [tensor(a, requires_grad=True) for a in first],
    )
    data = list(map(tensor, batches))
    x, y = (values[0].clone() for values in data)
    optimizer = torch.optim.Adam(weights, fused=True, capturable=on_gpu)

    def step() -> None:
        optimizer.zero_grad()
        ((_outputs(torch, torch.Tensor.int, grid, weights, x) - y) ** 2).mean().backward()
        optimizer.step()

    with torch.cuda.stream(torch.cuda.Stream() if on_gpu else None):
        step()
        gradient = weights[-1].grad.cpu().numpy().copy()
    if on_gpu:
        torch.cuda.synchronize()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()

    def run() -> None:
        for batch_x, batch_y in zip(*data, strict=True):
            x.copy_(batch_x), y.copy_(batch_y)
            graph.replay() if on_gpu else step()
        weights[0].sum().item()

    return gradient, run


def time_image(device: str, rounds: int) -> None:
    print("| Image | Rows a step | Values | µs a step | JAX | PyTorch | Over the fastest peer |\n" + "|---" * 7 + "|")
    for side, batch_size in (
        ((1024, 1 << 14), (1024, 1 << 16), (1024, 1 << 18)) if device == "gpu" else ((256, 1024), (1024, 1 << 14))
    ):
        x = np.random.default_rng(0).permutation(_places(side))
        y = 0.5 + 0.5 * np.sin(200 * x[:, :1] * x[:, 1:] + np.float32([0, 1, 2]))
        net, steps = _network(x), len(x) // batch_size
        batches = [values.reshape(steps, batch_size, -1) for values in (x, y)]
        peers = [peer(net, batches, device) for peer in (_in_jax, _in_torch)]
        trainer = eg.Trainer(net, eg.Dataset(x, y), method="adam", batch_size=batch_size, device=device)
        ours = net.embedding.parameters(trainer.evaluate(size=batch_size)[1])["table"]
        if any(np.linalg.norm(gradient - ours) > 1e-2 * np.linalg.norm(ours) for gradient, _ in peers):
            raise SystemExit("A peer has another gradient.")
        epochs = 8 if device == "gpu" else 1
        seconds = medians([partial(trainer.iterate, epochs), *(run for _, run in peers)], rounds)
        us, *others = (1e6 * each / steps / count for each, count in zip(seconds, (epochs, 1, 1), strict=True))
        times = " | ".join(f"{each:,.0f}" for each in (us, *others))
        print(f"| {side}² | {batch_size:,} | {ours.size:,} | {times} | {min(others) / us:.2f} |")


def time_table_sizes(device: str, rounds: int) -> None:
    print("\n| Values in the table | µs a step of 1,024 rows | The same, one call each |\n|---|---|---|")
    x = np.random.default_rng(0).random((1 << 16, 2), np.float32)
    data = eg.Dataset(x, np.sin(9 * x[:, [0, 1, 0]]))
    for power in (12, 17, 22):
        nets = [_network(x, levels=8, coarsest=256, finest=1 << 14, table_size=1 << power) for _ in range(2)]
        in_batches = eg.Trainer(nets[0], data, method="adam", batch_size=1024, device=device)
        singly = eg.Trainer(nets[1], data.take(slice(1024)), method="adam", device=device)

        def one_call_each(trainer: eg.Trainer = singly) -> None:
            for start in range(0, len(x), 1024):
                trainer.iterate(data=data.take(slice(start, start + 1024)))

        times = " | ".join(f"{1e6 * each / 64:,.0f}" for each in medians([in_batches.iterate, one_call_each], rounds))
        print(f"| {nets[0].embedding.parameter_count:,} | {times} |")


def score_photographs(device: str, rounds: int) -> None:
    from skimage import data, transform

    methods = {"adam": eg.Adam(), "Adam(0.01)": eg.Adam(0.01), "Adam(0.03)": eg.Adam(0.03)}
    print(f"\n| dB after 1,920 steps of 1,024 | {' | '.join(methods)} |\n" + "|---" * 4 + "|")
    for name in _PHOTOGRAPHS:
        pixels = eg.Dataset(_places(256), transform.resize(getattr(data, name)(), (256, 256)).reshape(-1, 3))
        scores = []
        for method in methods.values():
            trainer = eg.Trainer(_network(pixels.x), pixels, method=method, batch_size=1024, seed=0, device=device)
            trainer.iterate(30)
            scores.append(f"{-10 * np.log10(np.mean((trainer.net.predict(pixels.x) - pixels.y) ** 2)):.1f}")
        print(f"| {name} | {' | '.join(scores)} |")


if __name__ == "__main__":
    run_parts(__doc__, image=time_image, table=time_table_sizes, photographs=score_photographs)
