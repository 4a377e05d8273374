"""Data that is larger than the device, a buffer, or the host's memory."""

import os
import pickle
import sys
import tracemalloc
from dataclasses import replace

import h5py
import numpy as np
import pytest
from cases import TOLERANCES, assert_close, regression
from legacy import ODD_NETWORKS
from numpy.testing import assert_array_equal
from places import DEVICES, HALF, OPENCL, SIMULATED, needs_pocl, on_all_devices, on_opencl_devices, on_opencl_engines

import encogpy as eg
from encogpy.formats import data as data_files
from encogpy.runtime import queue
from encogpy.support import piecewise

LIMIT = 200_000
ROWS = 4 * LIMIT // 20


def weighted(rows=ROWS):
    net, data = regression(rows)
    return net, eg.Dataset(data.x, data.y, sample_weight=np.arange(rows) % 3)


@pytest.fixture
def held_bytes(monkeypatch):
    """Records what a queue holds after each allocation."""
    records, allocate = [], queue.Queue.allocate

    def recording(self, *arguments):
        buffer = allocate(self, *arguments)
        records.append(self.held)
        return buffer

    monkeypatch.setattr(queue.Queue, "allocate", recording)
    return records


@pytest.mark.parametrize(
    ("place", "precision"),
    [
        pytest.param(*p.values, name, id=f"{p.id}-{name}")
        for all_, name in ((OPENCL, "float32"), (HALF, "half"))
        for p in all_
    ],
)
def test_data_four_times_the_limit_gives_the_resident_gradient(place, precision, held_bytes):
    net, data = weighted()
    streamed = eg.Trainer(net, data, memory_limit=LIMIT, precision=precision, **place)
    found = [streamed.evaluate(*rows) for rows in ((0, None), (7, ROWS // 2), (ROWS - 3, 3))]
    assert max(held_bytes) <= LIMIT
    resident = eg.Trainer(net, data, precision=precision, **place)
    assert (streamed.streaming, resident.streaming) == (True, False)
    for actual, rows in zip(found, ((0, None), (7, ROWS // 2), (ROWS - 3, 3)), strict=True):
        for value, expected in zip(actual, resident.evaluate(*rows), strict=True):
            assert_close(value, expected, TOLERANCES[precision])


@on_opencl_devices
@pytest.mark.parametrize(
    "options",
    [
        {"method": "backprop"},
        pytest.param({"method": "adam", "batch_size": 70}, marks=pytest.mark.simulated),
        {"method": "adam", "batch_size": 70, "shuffle": False},
        {"method": "backprop", "batch_size": 2500},
        {"method": "scg"},
        {"method": "lm"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_every_kind_of_step_trains_as_with_resident_data(options, place, monkeypatch):
    rows = 90 if SIMULATED else 6000
    data, validation = weighted(rows)[1], regression(rows // 2, seed=1)[1]
    member_weights = np.random.default_rng(0).integers(3, size=(2, rows))

    def trained(limit):
        nets = [regression(seed=seed)[0] for seed in range(2)]
        more = {"sample_weight": member_weights, "memory_limit": limit, "seed": 0, "precision": "float64"}
        trainer = eg.EnsembleTrainer(nets, data, **options, **more, **place)
        assert trainer.streaming == bool(limit)
        results = trainer.fit(1 if SIMULATED else 4, validation=validation)
        return np.array(
            [[*result.history["validation_loss"], *net.weights] for result, net in zip(results, nets, strict=True)]
        )

    expected = trained(None)
    monkeypatch.setattr("encogpy.engines.select.with_budget", lambda job, _: replace(job, memory_budget=50 * rows))
    assert_close(trained(10**9), expected, 1e-8)


@on_opencl_devices
@pytest.mark.parametrize(
    "stored",
    [
        np.float32,
        np.float16,
        np.int8,
        np.asfortranarray,
        lambda x: x.astype(">f8"),
        lambda x: np.hstack([x, x])[:, 1:4],
    ],
)
def test_any_type_and_layout_streams(stored, place):
    net, plain = regression(ROWS)
    x = stored(plain.x)
    x.flags.writeable = False
    for data in (eg.Dataset(x, plain.y), eg.Dataset(x[::-1], plain.y[:, ::-1])):
        expected = eg.Trainer(net, data, device="numpy").evaluate()[1]
        assert_close(eg.Trainer(net, data, memory_limit=LIMIT, **place).evaluate()[1], expected, 1e-5)


@on_opencl_devices
def test_context_carries_over_between_slices(place):
    net, data = ODD_NETWORKS["elman"](), regression(6000)[1]
    trainer, reference = eg.Trainer(net, data, memory_limit=60_000, **place), eg.Trainer(net, data, device="numpy")
    assert trainer.streaming
    for rows in ((0, None), (3000, 10)):
        assert_close(trainer.evaluate(*rows)[1], reference.evaluate(*rows)[1], 1e-5)


@on_opencl_engines
def test_a_streamed_run_resumes_with_the_same_bits(place, tmp_path):
    options = {"memory_limit": LIMIT, **place}
    trainer = eg.Trainer(*weighted(), method="adam", batch_size=900, **options)
    trainer.iterate()
    trainer.save(tmp_path / "run.h5")
    resumed = eg.Trainer.resume(tmp_path / "run.h5", weighted()[1], **options)
    assert resumed.iterate(2) == trainer.iterate(2)
    assert_array_equal(resumed.net.weights, trainer.net.weights)


@on_opencl_devices
def test_data_larger_than_one_buffer_streams(place, monkeypatch):
    limits_of = queue.limits_of
    monkeypatch.setattr(queue, "limits_of", lambda device: replace(limits_of(device), largest_buffer=LIMIT))
    trainer = eg.Trainer(*weighted(), **place)
    assert trainer.streaming
    assert_close(trainer.evaluate()[1], eg.Trainer(*weighted(), device="numpy").evaluate()[1], 1e-5)


@on_opencl_devices
def test_refusals(place):
    net, data = weighted()
    with pytest.raises(eg.OutOfOpenCLResources, match="memory limit allows 500 bytes"):
        eg.Trainer(net, data, memory_limit=500, **place)
    with pytest.raises(eg.OptionError, match="memory_limit"):
        eg.Trainer(net, data, memory_limit="1G", **place)
    data.x[-1, 2] = 1e60
    with pytest.raises(eg.DataError, match=f"row {ROWS - 1}, column 2"):
        eg.Trainer(net, data, memory_limit=LIMIT, **place)


@pytest.mark.parametrize("place", DEVICES)
def test_command_takes_a_size(place, command):
    net, data = weighted()
    eg.save(net, "model.h5")
    eg.save_data(data, "data.h5")
    line = f"train model.h5 data.h5 --iterations 1 --device {place['device']} --engine general --memory-limit"
    assert "in slices" in command(f"{line} 0.2MiB").err
    assert "in slices" not in command(f"{line} 2G").err


@pytest.fixture
def small_host(monkeypatch):
    """Arrays of over 100 kB count as too large for the memory."""
    monkeypatch.setattr(piecewise, "host_memory", lambda: 400_000)
    monkeypatch.setattr(data_files, "LARGE_ARRAY", 100_000)


@pytest.mark.usefixtures("small_host")
@on_all_devices
@pytest.mark.parametrize("source", ["data.h5", "data.egb", "h5py", "memmap"])
def test_files_train_as_arrays_do(source, place, tmp_path):
    data = weighted()[1]
    for name in ("data.h5", "data.egb"):
        eg.save_data(data, tmp_path / name)
    np.save(tmp_path / "x.npy", data.x)

    def trained(rows):
        model = eg.fit(dict(zip("abcuv", [*data.x[:50].T, *data.y[:50].T], strict=True)), ["u", "v"], **quick)
        trainer = eg.Trainer(model, rows.take(slice(5, None)), batch_size=5000, seed=0, memory_limit=LIMIT, **place)
        trainer.iterate()
        return model.weights

    quick = {"effort": "quick", "hidden": 9, "ensemble": 1, "iterations": 0, "device": "numpy", "verbose": False}
    with h5py.File(tmp_path / "data.h5") as file:
        x = {"h5py": file["x"], "memmap": np.load(tmp_path / "x.npy", mmap_mode="r")}.get(source)
        rows = eg.load_data(tmp_path / source) if x is None else eg.Dataset(x, data.y, sample_weight=data.sample_weight)
        assert_array_equal(trained(rows), trained(data))
        assert getattr(rows.x, "_whole", None) is None


@pytest.mark.usefixtures("small_host")
def test_an_array_left_in_its_file_serves_as_an_ndarray(tmp_path):
    data, path = weighted()[1], tmp_path / "data.h5"
    eg.save_data(eg.Dataset(data.x, data.y[:, 0]), path)
    uses = [
        *(lambda a: a[7:20], lambda a: a[-3:], lambda a: a[5:2], lambda a: a[[9, -1, 9, 2]], lambda a: a[3], len),
        *(lambda a: a[::-2], lambda a: a[np.arange(ROWS) % 7 == 0], lambda a: a[..., 1], lambda a: a.mean(axis=0)),
        *(lambda a: 2 * a - a, np.std, lambda a: a.T, lambda a: pickle.loads(pickle.dumps(a)), lambda a: a.shape),
    ]
    for use in uses:
        loaded = eg.load_data(path)
        assert_array_equal(use(loaded.x), use(data.x))
        assert_array_equal(use(loaded.y), use(data.y[:, 0]))
    x = eg.load_data(path).x
    x[0] = 5
    x *= 2
    assert_array_equal(x[:2], [[10] * 3, 2 * data.x[1]])

    x = eg.load_data(path).x
    eg.save_data(regression()[1], path)
    assert_array_equal(x[:9], data.x[:9])


@pytest.mark.usefixtures("small_host")
def test_a_file_that_changes_while_in_use_is_an_error(tmp_path):
    eg.save_data(weighted()[1], tmp_path / "data.h5")
    data = eg.load_data(tmp_path / "data.h5")
    os.truncate(tmp_path / "data.h5", 5000)
    with pytest.raises(eg.DataError, match="changed while in use"):
        data.x[:5]


@on_opencl_devices
def test_a_large_file_is_never_in_memory(place, tmp_path, monkeypatch):
    monkeypatch.setattr(data_files, "LARGE_ARRAY", 100_000)
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file.update(x=np.ones((4_000_000, 3), np.float32), y=np.ones((4_000_000, 2), np.float32))
    tracemalloc.start()
    try:
        eg.Trainer(regression()[0], eg.load_data(tmp_path / "data.h5"), memory_limit=2**23, **place).iterate()
        assert tracemalloc.get_traced_memory()[1] < 16e6
    finally:
        tracemalloc.stop()


@needs_pocl
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.sweep
def test_really_exhausted_memory_leads_to_slices_or_to_an_error(python):
    python("""
        import mmap, pathlib, resource, encogpy as eg, numpy as np, pytest
        options, column = {"device": "cpu", "engine": "general"}, np.broadcast_to(np.int8(1), 3 * 10**7)
        part = eg.Dataset(column[: 10**6], column[: 10**6])
        eg.Trainer(eg.FlatNetwork([1, 1]), part, memory_limit=10**6, **options).iterate()
        data, wide = eg.Dataset(column, column), eg.FlatNetwork([1, 2000, 2000, 1])
        used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, resource.RLIM_INFINITY))
        with pytest.warns(eg.EncogWarning, match="smaller slices.*status -6"):
            trainer = eg.Trainer(eg.FlatNetwork([1, 1], weights=[2, 1]), data, **options)
        assert trainer.streaming
        assert np.allclose(np.hstack(trainer.evaluate()), 4, rtol=1e-5)
        with pytest.raises(eg.OutOfOpenCLResources, match="memory is full"):
            eg.Trainer(wide, eg.Dataset([0], [0]), **options)
        assert trainer.iterate() == pytest.approx(4)
    """)
