"""Training on data four times the memory limit, beside the same with the data on the device."""

import argparse
import statistics
import time
from functools import partial

import numpy as np

import encogpy as eg
from encogpy.runtime.driver import opencl
from encogpy.runtime.programs import context_of

NETWORKS = {"tiny": (21, 16, 3), "small": (32, 32, 32, 1), "mid": (64, 64, 64, 64, 16), "fashion": (784, 128, 10)}


def seconds_of(action: partial) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def bus_rate(device: eg.Device) -> float:
    """The bytes a second of one large copy from pinned memory."""
    cl = opencl()
    context = context_of(device)
    size = 1 << 28
    queue = cl.CommandQueue(context)
    pinned = cl.Buffer(context, cl.mem_flags.ALLOC_HOST_PTR, size)
    host = cl.enqueue_map_buffer(queue, pinned, cl.map_flags.WRITE, 0, size, np.uint8)[0]
    copy = partial(cl.enqueue_copy, queue, cl.Buffer(context, cl.mem_flags.READ_WRITE, size), host)
    return size / min(seconds_of(copy) for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default=eg.devices()[0].kind)
    parser.add_argument("--megabytes", type=int, help="the size of the data (default: 256, or 2,048 on a GPU)")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--float64", action="store_true", help="keep the data in float64, to be converted on the way")
    options = parser.parse_args()
    device = next(found for found in eg.devices() if found.kind == options.device)
    on_gpu = options.device == "gpu"
    size = (options.megabytes or (2048 if on_gpu else 256)) << 20
    bus = bus_rate(device) if on_gpu else None
    rounds = 6 if on_gpu else 16
    values = np.random.default_rng(0).random(size // 4, dtype=np.float32) - 0.5
    values = values.astype(np.float64) if options.float64 else values

    print(f"{device}, {size >> 20:,} MiB of data" + (f", bus {bus / 1e9:.1f} GB/s" if bus else ""))
    print("| Workload | Resident, ms | Streamed, ms | Share of resident speed | GB/s | Share of the bus | Difference |")
    for name, sizes in NETWORKS.items():
        rows = len(values) // (sizes[0] + sizes[-1])
        data = eg.Dataset(values[: rows * sizes[0]].reshape(rows, -1), values[-rows * sizes[-1] :].reshape(rows, -1))
        make = partial(eg.Trainer, data=data, device=device, batch_size=options.batch_size, method="adam", seed=0)
        with (
            make(eg.FlatNetwork(sizes, seed=0)) as resident,
            make(resident.net.copy(), memory_limit=size // 4) as streamed,
        ):
            assert streamed.streaming
            expected = resident.evaluate()[1]
            actual = streamed.evaluate()[1]
            turns = [
                [seconds_of(partial(trainer.iterate, 3)) / 3 for trainer in (resident, streamed)] for _ in range(rounds)
            ]
        whole, sliced = map(statistics.median, zip(*turns[1:], strict=True))
        share = f"{size / sliced / bus:.0%}" if bus else ""
        difference = np.abs(actual - expected).max() / np.abs(expected).max()
        cells = f"{1e3 * whole:.1f} | {1e3 * sliced:.1f} | {whole / sliced:.0%} | {size / sliced / 1e9:.1f} | {share}"
        print(f"| {name} | {cells} | {difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
