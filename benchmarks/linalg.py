"""The functions of encogpy.linalg beside NumPy, from arrays on the host to arrays on the host."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import encogpy as eg
from benchmarks.kmeans import seconds_of
from encogpy import linalg

Call = Callable[[], np.ndarray]


def batched_shifts(pairs: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """The normal equations, with one inverse for the first round and only the unfinished tiles in the others."""
    steps = np.arange(pairs.max())
    design = ((steps < pairs[:, 1:]) & (steps >= pairs[:, :1])).astype(measured.dtype)
    outer = (design[:, :, None] * design[:, None]).reshape(len(pairs), -1)
    kept = np.ones(measured.shape[:2], measured.dtype)
    active = np.arange(len(measured))
    between = np.linalg.pinv(design) @ measured
    for _ in range(10):
        residuals = design @ between[active] - measured[active]
        squares = kept[active] * (residuals[..., 0] ** 2 + residuals[..., 1] ** 2)
        worst = squares.argmax(axis=1)
        wrong = squares[np.arange(len(active)), worst] > 1
        if not len(active := active[wrong]):
            break
        kept[active, worst[wrong]] = 0
        matrices = (kept[active] @ outer).reshape(len(active), len(steps), -1)
        between[active] = np.linalg.solve(matrices, design.T @ (kept[active, :, None] * measured[active]))
    return between.cumsum(axis=1)


def cases(device: str) -> Iterator[tuple[str, Call, Call]]:
    random = np.random.default_rng(0)
    for frames, pairing in ((10, "full"), (30, "blocks")):
        pairs = linalg.shift_pairs(frames, pairing)
        shifts = random.normal(0, 5, (10_000, frames, 2))
        measured = shifts[:, pairs[:, 1]] - shifts[:, pairs[:, 0]] + random.normal(0, 0.05, (10_000, len(pairs), 2))
        for _ in range(2):
            measured[np.arange(10_000), random.integers(len(pairs), size=10_000)] += random.uniform(4, 30, (10_000, 2))
        for typed_shifts in (measured.astype(np.float32), measured):
            solve = partial(linalg.solve_shifts, pairs, typed_shifts, device)
            name = f"solve_shifts, 10,000 tiles of {frames} frames, {pairing}, {typed_shifts.dtype}"
            yield name, lambda solve=solve: solve().shifts[:, 1:], partial(batched_shifts, pairs, typed_shifts)

    a, b = random.normal(size=(10_000, 30, 6)), random.normal(size=(10_000, 30, 1))

    def by_qr() -> np.ndarray:
        r = np.linalg.qr(np.concatenate([a, b], axis=2), mode="r")
        return np.linalg.solve(r[:, :6, :6], r[:, :6, 6:])

    yield "lstsq, 10,000 of 30 by 6, float64", lambda: linalg.lstsq(a, b, device).x, by_qr
    for dtype, side in (("int8", 1000), ("int32", 1000), ("int64", 1000), ("float32", 3000)):
        left, right = random.integers(-100, 100, (2, side, side)).astype(dtype)
        ours = partial(linalg.matmul, left, right, device)
        yield f"matmul, side {side:,}, {dtype}", ours, partial(np.matmul, left, np.asfortranarray(right))
    packed = random.integers(256, size=(2000, 1024), dtype=np.uint8)

    def by_blas() -> np.ndarray:
        bits = np.unpackbits(packed, axis=1).astype(np.float32)
        return bits[:1000] @ bits[1000:].T

    yield (
        "bit_intersections, 1,000 rows of 8,192 bits",
        partial(linalg.bit_intersections, *np.split(packed, 2), device),
        by_blas,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print("| Job | ms | NumPy, ms | Ratio |")
    for name, *calls in cases(options.device):
        np.testing.assert_allclose(calls[0](), calls[1](), rtol=1e-5, atol=2e-3, err_msg=name)
        turns = [[seconds_of(call) for call in calls] for _ in range(options.rounds)]
        (ours_ms, peer), ratio = (
            1e3 * np.median(turns, axis=0),
            statistics.median(peer / ours_ms for ours_ms, peer in turns),
        )
        print(f"| {name} | {ours_ms:.1f} | {peer:.1f} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
