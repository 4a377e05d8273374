"""Failures of the driver, injected at every call in turn, and the lifetime of trainers."""

import gc
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import numpy as np
import pytest
from cases import assert_close, regression, swept
from numpy.testing import assert_array_equal
from places import OPENCL_DEVICES, needs_opencl, on_all_devices, on_opencl_devices, on_opencl_engines

import encogpy as eg
from encogpy.engines import opencl, select
from encogpy.engines.packing import Packing
from encogpy.optim import optimizer
from encogpy.runtime import queue
from encogpy.runtime.driver import opencl as pyopencl
from encogpy.runtime.failures import translated
from encogpy.training import self_check

_CALLS = (
    "Buffer",
    "Kernel",
    "enqueue_fill_buffer",
    "enqueue_copy",
    "enqueue_map_buffer",
    "enqueue_marker",
    "enqueue_nd_range_kernel",
)


class Faults:
    """Makes the driver's calls fail, if `when` says so of their number."""

    def __init__(self, monkeypatch):
        self.arm(lambda _: False)
        for name in _CALLS:
            monkeypatch.setattr(pyopencl(), name, self._wrapped(name, getattr(pyopencl(), name)))
        monkeypatch.setattr(pyopencl().CommandQueue, "finish", self._wrapped("finish", pyopencl().CommandQueue.finish))
        monkeypatch.setattr(queue, "built", translated("building")(self._wrapped("build", queue.built)))
        monkeypatch.setattr(optimizer, "BURST_SECONDS", 1e3)  # Bursts then do not depend on the clock.

    def arm(self, when, code=-4, only=None, late=False):
        """A `late` launch is dropped without a word, and the next copy or wait reports it."""
        self._when, self._code, self._only, self._late, self._pending = when, code, only, late, False
        self._numbers, self.struck = count(), False

    def _wrapped(self, name, function):
        def call(*arguments, **options):
            strikes = self._only in (None, name) and self._when(next(self._numbers))
            self.struck |= strikes
            if strikes and self._late:
                self._pending = True
                return None
            if strikes or (self._pending and name in ("enqueue_copy", "finish")):
                self._pending = False
                raise type("Injected", (pyopencl().Error,), {"code": self._code, "__str__": lambda _: "injected"})()
            return function(*arguments, **options)

        return call


@pytest.fixture
def faults(monkeypatch):
    with warnings.catch_warnings(action="ignore", category=eg.EncogWarning):
        yield Faults(monkeypatch)


def whole_run(net, place, rows=60, **options):
    data, validation = regression(rows)[1], regression(seed=1)[1]
    with eg.Trainer(net, data, precision="float64", seed=0, **place, **options) as trainer:
        gradient = trainer.evaluate()[1]
        trainer.iterate(2)
        result = trainer.fit(3, validation=validation)
    return np.hstack([gradient, result.loss, *result.history.values(), net.weights])


@on_opencl_devices
@pytest.mark.parametrize(
    ("options", "code"),
    swept(
        [
            ({"method": "adam", "batch_size": 25}, -4),
            ({"method": "adam", "batch_size": 25}, -36),
            ({"method": "backprop", "rows": 1500, "memory_limit": 70_000}, -5),
            ({"method": "scg"}, -6),
            ({"method": "lm"}, -5),
        ],
        0,
        1,
    ),
    ids=str,
)
def test_one_failure_at_each_call(options, code, place, faults):
    expected, errors = whole_run(regression()[0], place, **options), 0
    for number in count(step=3 if "rows" in options else 1):
        faults.arm(number.__eq__, code)
        net = regression()[0]
        try:
            assert_close(whole_run(net, place, **options), expected, 1e-7)
        except eg.OpenCLError as error:
            errors += 1
            assert error.code == code  # noqa: PT017
            # The network has the weights of some step of the run, so it is no worse than at the start.
            losses = [
                eg.Trainer(model, regression()[1], device="numpy").evaluate()[0] for model in (net, regression()[0])
            ]
            assert losses[0] <= losses[1]
        if not faults.struck:
            break
    assert number > 60
    assert (errors > number // 2) if code == -36 else errors == 0


@on_opencl_devices
def test_a_launch_that_fails_unseen_leaves_no_trace(place, faults):
    options = {"method": "adam", "batch_size": 25}
    expected = whole_run(regression()[0], place, **options)
    for number in count():
        faults.arm(number.__eq__, -5, "enqueue_nd_range_kernel", late=True)
        try:
            assert_close(whole_run(regression()[0], place, **options), expected, 1e-7)
        except eg.OutOfOpenCLResources:
            assert faults.struck
        if not faults.struck:
            break
    assert number > 30


@on_opencl_engines
@pytest.mark.parametrize("late", [False, True])
def test_a_lone_step_that_fails_at_any_call_is_taken_once(late, place, faults):
    """It has no snapshot but the one that its own update takes."""
    unbroken = eg.Trainer(*regression(), method="adam", **place)
    unbroken.iterate(3)
    for number in count():
        trainer = eg.Trainer(*regression(), method="adam", **place)
        trainer.iterate(), trainer.iterate()
        faults.arm(number.__eq__, -5, "enqueue_nd_range_kernel" if late else None, late)
        # Only a snapshot that is a launch of its own can be lost.
        with suppress(*[eg.OutOfOpenCLResources] * (place["engine"] in ("epoch_gpu", "epoch_tensor") and number == 0)):
            trainer.iterate()
            assert trainer.iteration == 3
            assert_close(trainer.net.weights, unbroken.net.weights, 1e-6)
        if not faults.struck:
            break
        faults.arm(lambda _: False)
    assert number > (0 if late else 1)


@on_opencl_devices
@pytest.mark.parametrize(("code", "kind"), [(-4, eg.OutOfOpenCLResources), (-36, eg.OpenCLError)])
def test_a_run_outlives_a_device_that_fails_for_a_while(code, kind, place, faults, tmp_path):
    trainer, unbroken = (eg.Trainer(*regression(), method="adam", **place) for _ in range(2))
    trainer.iterate(3)
    faults.arm(lambda number: number > 12, code, "enqueue_nd_range_kernel")
    with pytest.raises(kind):
        trainer.iterate(100)
    trainer.save(tmp_path / "run.h5")
    faults.arm(lambda _: False)
    unbroken.iterate(trainer.iteration)
    assert_array_equal(trainer.net.weights, unbroken.net.weights)
    resumed = eg.Trainer.resume(tmp_path / "run.h5", regression()[1], **place)
    assert trainer.iterate(5) == unbroken.iterate(5) == resumed.iterate(5)


@on_opencl_devices
def test_a_device_that_is_gone_leaves_the_last_weights(place, faults):
    trainer = eg.Trainer(*regression(), **place)
    trainer.iterate(3)
    before = trainer.net.weights.copy()
    faults.arm(lambda number: number > 3, -5)
    with pytest.raises(eg.OutOfOpenCLResources):
        trainer.iterate(100)
    faults.arm(lambda _: False)
    with pytest.raises(eg.OpenCLError, match="lost its state"):
        trainer.iterate()
    trainer.close()
    assert_array_equal(trainer.net.weights, before)


@on_opencl_devices
def test_a_long_pass_is_queued_in_bounded_parts(place, monkeypatch):
    """As if each row took a millisecond."""
    monkeypatch.setattr(opencl.OpenCLEngine, "_row_seconds", 1e-3)
    trainer, queued = eg.Trainer(*regression(20_000), **place), [0]
    enqueue, wait = queue.Queue._enqueue, queue.Queue.wait

    def counting(self, launch):
        queued[-1] += launch.arguments[2] if launch.kernel.name == "general" else 0
        return enqueue(self, launch)

    monkeypatch.setattr(queue.Queue, "_enqueue", counting)
    monkeypatch.setattr(queue.Queue, "wait", lambda self: queued.append(0) or wait(self))
    trainer.iterate()
    trainer.evaluate()
    assert sum(queued) == 40_000
    assert max(queued) <= 400


@on_all_devices
def test_closing(place):
    with eg.Trainer(*regression(), **place) as trainer:
        trainer.iterate(2)
        engine, weights = weakref.ref(trainer._recovery.optimizer.engine), trainer.net.weights.copy()
    trainer.close()
    assert engine() is None
    assert (trainer.iteration, trainer.engine) == (2, place["engine"])
    assert place["engine"] in repr(trainer)
    for action in (trainer.iterate, trainer.evaluate, trainer.fit, lambda: trainer.save("run.h5")):
        with pytest.raises(eg.OptionError, match="closed"):
            action()
    assert_array_equal(trainer.net.weights, weights)


@on_opencl_devices
@pytest.mark.parametrize("options", [{}, {"method": "lm"}, {"memory_limit": 60_000}], ids=str)
def test_a_dropped_trainer_frees_its_buffers_without_the_collector(options, place):
    gc.disable()
    try:
        trainer = eg.Trainer(*regression(4000), **place, **options)
        trainer.fit(2, validation=regression()[1])
        buffers = trainer._recovery.optimizer.engine.queue._buffers
        assert len(buffers) > 5
        del trainer
        assert not buffers
    finally:
        gc.enable()


@on_opencl_devices
@pytest.mark.sweep
def test_making_and_dropping_trainers_takes_no_more_memory(place):
    held = []
    tracemalloc.start()
    try:
        for _ in range(3):
            for _ in range(30):
                eg.Trainer(*regression(), **place).iterate()
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[2] - held[1] < 30_000


@on_opencl_devices
def test_iterating_takes_no_more_memory(place):
    trainer = eg.Trainer(*regression(4000), method="adam", memory_limit=60_000, batch_size=1000, **place)
    held = []
    tracemalloc.start()
    try:
        for _ in range(3):
            trainer.iterate(40)
            held.append((tracemalloc.get_traced_memory()[0], trainer._recovery.optimizer.engine.queue.demand))
    finally:
        tracemalloc.stop()
    assert held[2][0] - held[1][0] < 20_000
    assert held[2][1] == held[1][1]


@on_opencl_devices
def test_streaming_trainers_in_threads(place):
    def run(seed):
        trainer = eg.Trainer(*regression(4000, seed), memory_limit=60_000, **place)
        trainer.iterate(10)
        return trainer.net.weights

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(run, range(4))), list(map(run, range(4))))


@needs_opencl
def test_check_command_passes_sound_engines_and_fails_a_wrong_one(command, monkeypatch):
    monkeypatch.setattr(self_check, "engines_for", lambda _: [select.ENGINES["general"]])
    out = command("devices --check").out
    assert out.startswith(f"encogpy {eg.__version__}, Python")
    assert out.count(" ok ") == sum(1 + device.has_float64 for device in OPENCL_DEVICES)

    read = opencl.OpenCLEngine._read_totals
    monkeypatch.setattr(opencl.OpenCLEngine, "_read_totals", lambda engine: (read(engine)[0], 1.001 * read(engine)[1]))
    assert " FAILED " in command("devices --check", status=1).out


@on_opencl_devices
def test_a_host_that_runs_out_while_setting_up_gives_the_typed_error(place, monkeypatch):
    monkeypatch.setattr(Packing, "__init__", lambda *_: np.empty(2**58))
    with pytest.raises(eg.OutOfOpenCLResources, match="host's memory is full"):
        eg.Trainer(*regression(), **place)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(eg.EncogWarning, match="too coarse") as caught:
        eg.Trainer(*regression(), device="numpy", method="scg", precision="half")
    assert caught[0].filename == __file__


def test_too_many_columns_are_refused(tmp_path):
    (tmp_path / "wide.csv").write_text(f"{'1,' * 100_001}1\n" * 3)
    for table in (tmp_path / "wide.csv", dict.fromkeys(range(100_001), (1, 2, 3))):
        with pytest.raises(eg.DataError, match="100,000 columns"):
            eg.fit(table, target="0")
