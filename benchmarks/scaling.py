"""How time and memory grow with the rows, and how soon a new process trains."""

import argparse
import json
import resource
import subprocess
import sys
import time

import numpy as np

import encogpy as eg

SHAPES = {"small": (32, 32, 32, 1), "layered": (64, 256, 256, 1)}


def measure(name: str, rows: int, device: str) -> dict[str, float]:
    """Runs in a process of its own, so that the peak of its memory is this case's."""
    sizes = SHAPES[name]
    random = np.random.default_rng(0)
    x, y = (random.standard_normal((rows, width), dtype=np.float32) for width in (sizes[0], sizes[-1]))
    engine = "layered" if name == "layered" else "auto"
    trainer = eg.Trainer(eg.FlatNetwork(sizes, seed=0), eg.Dataset(x, y), device=device, engine=engine)
    trainer.iterate()
    first_iteration, times = time.time(), []
    while sum(times) < 0.5 or len(times) < 3:
        started = time.perf_counter()
        trainer.iterate()
        times.append(time.perf_counter() - started)
    # A CPU device's copy of the data lies in this process too. The layered engine pads y to a vector or more.
    data_bytes = (x.nbytes + y.nbytes) * (2 if device == "cpu" else 1)
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"first_iteration": first_iteration, "seconds": min(times), "beyond_data": peak - data_bytes}


def in_new_process(name: str, rows: int, device: str) -> dict[str, float]:
    started = time.time()
    command = [sys.executable, "-m", "benchmarks.scaling", "--device", device, "--case", name, str(rows)]
    figures: dict[str, float] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return {**figures, "start_up": figures["first_iteration"] - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--case", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        print(json.dumps(measure(options.case[0], int(options.case[1]), options.device)))
        return

    print("| Network | Rows | ms an iteration | Growth | Host MiB beyond the data |\n|---|---|---|---|---|")
    for name, counts in (("small", (10**5, 10**6, 10**7)), ("layered", (10**5, 10**6))):
        before = None
        for rows in counts:
            if before is None:
                in_new_process(name, rows, options.device)  # The compiler's memory is not the trainer's.
            now = in_new_process(name, rows, options.device)
            growth = f"{now['seconds'] / before['seconds']:.1f}" if before else ""
            print(f"| {name} | {rows:,} | {1e3 * now['seconds']:.2f} | {growth} | {now['beyond_data'] / 2**20:.0f} |")
            before = now
    _, *warm = (in_new_process("small", 10_000, options.device)["start_up"] for _ in range(4))
    print(f"\nFrom a new process to the end of its first iteration, with a warm cache: {np.median(warm):.2f} s")


if __name__ == "__main__":
    main()
