"""Built kernels that allow smaller groups than their device does, as one that needs many registers may."""

from types import SimpleNamespace

import numpy as np
import pytest
from cases import regression
from mock_devices import mock_device
from places import OPENCL_DEVICES, needs_opencl, only_simulated

import encogpy as eg
from encogpy.cluster.points import Points
from encogpy.cluster.schedules import lloyd_on
from encogpy.linalg.operands import item_kernel
from encogpy.runtime import driver, queue

pytestmark = needs_opencl

BATCHES = {"method": "adam", "batch_size": 256}


@pytest.fixture
def limited_gpu(monkeypatch):
    """Returns a function that gives a GPU, where `limit_of(name, source)` is the largest group of a kernel."""

    def present(limit_of):
        def program(_device, source, **_options):
            def take_kernel(name):
                answers = {driver.opencl().kernel_work_group_info.WORK_GROUP_SIZE: limit_of(name, source)}
                handle = SimpleNamespace(get_work_group_info=lambda what, _: answers.get(what, 0))
                return SimpleNamespace(handle=handle, give_back=lambda: None)

            return SimpleNamespace(take_kernel=take_kernel)

        monkeypatch.setattr(queue, "built", program)
        return mock_device(monkeypatch, "plain GPU")

    return present


def optimizer_of(trainer):
    return trainer._recovery.optimizer


def has_all_its_memory(trainer):
    job = optimizer_of(trainer).engine.job
    return job.memory_budget > 7 << 30 and not trainer._recovery.streams


def test_epoch_gpu_takes_the_groups_that_its_kernel_with_the_update_allows(limited_gpu):
    device = limited_gpu(lambda name, source: 128 if name == "epoch_gpu" and "#define RULE " in source else 1024)
    trainer = eg.Trainer(*regression(2000), device=device, engine="epoch_gpu", **BATCHES)
    assert optimizer_of(trainer)._persistent.kernel.group_size == 128
    assert has_all_its_memory(trainer)


@pytest.mark.parametrize(
    ("engine", "limit"),
    [("auto", 16), ("auto", 64), ("epoch_gpu", 32), ("fused_gpu", 16), ("layered", 8), ("general", 64), ("general", 1)],
)
def test_every_kernel_of_a_mini_batch_heeds_its_limit(engine, limit, limited_gpu):
    trainer = eg.Trainer(
        *regression(2000), device=limited_gpu(lambda *_: limit), engine=engine, expected_iterations=10**9, **BATCHES
    )
    assert trainer.engine == engine or (engine == "auto" and trainer.engine != "general")
    assert optimizer_of(trainer)._orders._kernel.group_size == limit
    assert has_all_its_memory(trainer)


def test_a_kernel_that_is_first_built_during_the_run_heeds_it_too(limited_gpu):
    device = limited_gpu(lambda name, _: 64 if name == "fold" else 1024)
    trainer = eg.Trainer(*regression(2000), device=device, engine="layered")
    trainer.evaluate()
    assert optimizer_of(trainer).engine.reduction._fold.group_size == 64
    assert has_all_its_memory(trainer)


def test_products_and_clusters_heed_it(limited_gpu):
    limited_queue = queue.Queue(limited_gpu(lambda *_: 16))
    assert item_kernel(limited_queue, "linalg/add.cl", "add", {}).group_size == 8
    points = Points.framed(np.random.default_rng(0).normal(size=(50, 3)), None)[0]
    assert lloyd_on(limited_queue, points, 4, "auto", "float32")._assigner.group_size == 8


@pytest.mark.simulated
@pytest.mark.sweep
@only_simulated
@pytest.mark.parametrize(("engine", "limit"), [("epoch_gpu", 32), ("fused_gpu", 16), ("layered", 16)])
def test_small_groups_take_the_steps_that_numpy_does(engine, limit, monkeypatch):
    cl, asked = driver.opencl(), driver.opencl().Kernel.get_work_group_info

    def limited(kernel, what, device):
        return limit if what == cl.kernel_work_group_info.WORK_GROUP_SIZE else asked(kernel, what, device)

    monkeypatch.setattr(cl.Kernel, "get_work_group_info", limited)
    (net, data), (expected, _) = regression(40), regression(40)
    options = {"method": eg.Backprop(0.1), "batch_size": 16, "seed": 0}
    eg.Trainer(net, data, device=OPENCL_DEVICES[0], engine=engine, **options).iterate()
    eg.Trainer(expected, data, device="numpy", **options).iterate()
    np.testing.assert_allclose(net.weights, expected.weights, atol=1e-5)
