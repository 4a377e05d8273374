"""Memory over a thousand trainers and 100,000 iterations, and the time that Ctrl-C takes. For Linux."""

import argparse
import mmap
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np

import encogpy as eg


def memory(device: str) -> str:
    host = int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20
    if device != "gpu":
        return f"{host:.1f}"
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return f"{host:.1f} + {subprocess.check_output(query, text=True).split()[0]}"


def rows_for(net: eg.FlatNetwork, rows: int) -> eg.Dataset:
    random = np.random.default_rng(0)
    return eg.Dataset(*(random.random((rows, width), np.float32) for width in (net.sizes[0], net.sizes[-1])))


def interruption_seconds(trainer: eg.Trainer, after: float) -> float:
    threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT]).start()
    started = time.perf_counter()
    try:
        trainer.iterate(10**9)
    except KeyboardInterrupt:
        return time.perf_counter() - started - after
    raise AssertionError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    device = parser.parse_args().device
    net = eg.FlatNetwork([21, 16, 3], seed=0)
    print("MiB on the host + on the device" if device == "gpu" else "MiB on the host")
    data, marks = rows_for(net, 20_000), []
    for index in range(1, 1001):
        eg.Trainer(net, data, device=device, memory_limit=1 << 20 if index % 10 == 0 else None).iterate()
        marks += [memory(device)] if index in (100, 500, 1000) else []
    print(f"after 100, 500 and 1,000 trainers: {', '.join(marks)}")
    trainer = eg.Trainer(net, data.take(slice(3600)), device=device)
    marks = []
    for steps in (10_000, 40_000, 50_000):
        trainer.iterate(steps)
        marks.append(memory(device))
    print(f"after 10,000, 50,000 and 100,000 iterations: {', '.join(marks)}")

    net = eg.FlatNetwork([8, 1024, 1024, 1], seed=0)
    data = rows_for(net, 30_000_000 if device == "gpu" else 1_000_000)
    for options in ({}, {"memory_limit": 1 << 27}, {"engine": "general"}, {"precision": "float64"}):
        with eg.Trainer(net, data, device=device, **options) as trainer:
            trainer.evaluate(0, 100)
            slowest = max(interruption_seconds(trainer, after) for after in (0.5, 0.63, 0.77))
        print(f"Ctrl-C during a pass of several seconds, {options}: at most {slowest:.2f} s")


if __name__ == "__main__":
    main()
