"""Threads that are the first to need something that the whole process shares."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from cases import regression
from places import OPENCL_DEVICES, needs_opencl

import encogpy as eg
from encogpy.runtime import devices, driver
from encogpy.runtime.once import MadeOnce

THREADS = 4


def together(call):
    start = threading.Barrier(THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(lambda _: (start.wait(), call())[1], range(THREADS)))


@needs_opencl
def test_first_calls_share_one_context_and_one_build_of_each_program(monkeypatch):
    """Under another name the device is new to every cache. Its platform is unknown, so it gets a trial launch too."""
    device, cl, made = replace(OPENCL_DEVICES[0], id="cpu:7", platform="unknown"), driver.opencl(), []
    handle = devices.handle_of(OPENCL_DEVICES[0])
    monkeypatch.setattr(devices, "_opencl_devices", lambda: {device: handle})
    monkeypatch.setattr("encogpy.runtime.programs._cache_file", lambda *_: None)

    def slow(kind):
        real = getattr(cl, kind)
        monkeypatch.setattr(cl, kind, lambda *given: (made.append(kind), time.sleep(0.02), real(*given))[-1])

    slow("Context"), slow("Program")
    net, data = regression()
    for outputs in together(lambda: eg.predict(net, data.x, device, engine="general")):
        np.testing.assert_allclose(outputs, net.predict(data.x), atol=1e-5)
    assert made == ["Context", "Program", "Program"]


def test_a_failure_to_make_something_is_not_kept():
    answers = iter([1 / 2, 0, 1 / 4])
    inverse = MadeOnce(lambda _key: 1 / next(answers))
    assert inverse("a") == 2
    with pytest.raises(ZeroDivisionError):
        inverse("b")
    assert (inverse("b"), inverse("a"), inverse("b")) == (4, 2, 4)


@needs_opencl
@pytest.mark.sweep
def test_a_process_may_begin_with_every_kind_of_call_at_once(python):
    python(
        """
        import threading, numpy as np, encogpy as eg
        from concurrent.futures import ThreadPoolExecutor
        from cases import regression
        from encogpy.cluster import KMeans
        from encogpy.linalg import matmul

        def trained(device, engine="auto"):
            net, data = regression()
            options = {"method": eg.Backprop(0.1), "batch_size": 20, "seed": 0}
            eg.Trainer(net, data, device=device, engine=engine if device == "auto" else "auto", **options).iterate(3)
            return net.weights

        net, data = regression()
        calls = [
            trained,
            lambda device: trained(device, "general"),
            lambda device: trained(device, "layered"),
            lambda device: eg.predict(net, data.x, device),
            lambda device: matmul(data.x.T, data.x, device=device),
            lambda device: KMeans(3, data.x[:3], device=device).fit(data.x).cluster_centers_,
        ] * 2
        start = threading.Barrier(len(calls))
        with ThreadPoolExecutor(len(calls)) as pool:
            found = list(pool.map(lambda call: (start.wait(), call("auto"))[1], calls))
        for call, result in zip(calls, found):
            np.testing.assert_allclose(result, call("numpy"), atol=1e-4)
    """,
        PYTHONWARNINGS="error",
    )
