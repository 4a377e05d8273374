"""A lone step and a prediction: what they ask of the driver, and what must hold though they ask so little."""

import copy
import gc
import pickle
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from cases import Case, assert_close, regression
from numpy.testing import assert_array_equal
from places import (
    HAS_GPU,
    OPENCL,
    TENSOR_DEVICES,
    on_all_devices,
    on_opencl_devices,
    on_opencl_engines,
    sweeping,
    swept_if_simulated,
)

import encogpy as eg
from encogpy.engines import ready
from encogpy.engines.data import prediction_rows
from encogpy.engines.packing import Packing
from encogpy.runtime.driver import opencl
from encogpy.runtime.queue import Marker


@pytest.fixture
def asked(monkeypatch):
    """Count all that a call makes, queues and waits for."""
    calls, cl = [], opencl()

    def count(owner, name, kinds):
        function = getattr(owner, name)

        def counted(*arguments, **options):
            calls.extend(kinds(*arguments, **options))
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    def copies(queue, target, source, is_blocking=True, **_):
        kind = "read" if isinstance(target, np.ndarray) else "write" if isinstance(source, np.ndarray) else "copy"
        return [kind, *["wait"] * (is_blocking and kind != "copy")]

    count(cl.CommandQueue, "finish", lambda *_: ["wait"])
    count(cl.Event, "wait", lambda *_: ["wait"])
    count(Packing, "unpack", lambda *_: ["unpack"])
    for name in ("Buffer", "Kernel", "CommandQueue", *(name for name in dir(cl) if name.startswith("enqueue_"))):
        kind = "launch" if name == "enqueue_nd_range_kernel" else name
        count(cl, name, copies if name == "enqueue_copy" else lambda *_, kind=kind, **__: [kind])

    def during(call):
        calls.clear()
        call()
        # A wait that directly follows another finds nothing to wait for.
        return Counter(kind for last, kind in pairwise([None, *calls]) if not last == kind == "wait")

    return during


@pytest.mark.simulated
@swept_if_simulated
@on_opencl_engines
def test_a_lone_step_waits_once_and_allocates_nothing(place, asked):
    trainer = eg.Trainer(*regression(), **place)
    trainer.iterate(3)
    trainer.net.predict(np.zeros(3))
    # A pass and an update. The layered engines launch a few for each layer, and a GPU's epoch ones a snapshot.
    allowed = Counter(
        launch={"layered": 15, "layered_tensor": 15, "epoch_gpu": 3, "epoch_tensor": 3}.get(place["engine"], 2),
        read=2,
        wait=1,
    )
    assert Counter(launch=1, wait=1) <= asked(trainer.iterate) <= allowed


@pytest.fixture
def large():
    """A network whose weights come to the host in the background."""
    return Case((3, 150, 150, 2), rows=40).build


@on_opencl_devices
def test_large_weights_are_neither_waited_for_nor_swept(large, place, asked):
    trainer, control = eg.Trainer(*large(), **place), eg.Trainer(*large(), **place)
    trainer.iterate(3)
    assert Counter(launch=2, wait=1) <= asked(trainer.iterate) <= Counter(launch=2, read=3, wait=1)
    for _ in range(3):
        trainer.iterate()
    control.iterate(7)
    assert_array_equal(trainer.net.weights, control._recovery.state().weights[0])


@on_opencl_devices
def test_large_weights_outlive_their_trainer_and_hold_nothing_of_it(large, place):
    trainer = eg.Trainer(*large(), **place)
    trainer.iterate(2)
    net, expected = trainer.net, trainer._recovery.state().weights[0]
    mirror = trainer._recovery.optimizer._mirror
    held = [weakref.ref(part) for part in (mirror._blocks[0], mirror._queue)]
    del trainer, mirror
    gc.collect()
    assert [reference() for reference in held] == [None, None]
    assert_array_equal(net.weights, expected)


@on_opencl_devices
def test_a_forked_child_finds_large_weights_current(place, python):
    script = f"""
        import os, encogpy as eg
        from cases import Case
        trainer = eg.Trainer(*Case((3, 150, 150, 2), rows=40).build(), **{place})
        trainer.iterate(2)
        expected = trainer._recovery.state().weights[0]
        if os.fork() == 0:
            os._exit(7 * int((trainer.net.weights == expected).all()))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert python(script).stdout == "7\n"


@sweeping(OPENCL, "fused_cpu")
def test_large_weights_that_overflow_in_the_last_step_are_never_shown(large, place):
    net, data = large()
    before, data = net.weights.copy(), eg.Dataset(data.x, 1e4 * data.y)
    with pytest.raises(eg.DivergenceError):
        eg.Trainer(net, data, method=eg.Backprop(1e37), **place).iterate()
    assert_close(net.weights, before, 1e-7)


@on_opencl_devices
def test_large_weights_that_are_lost_on_their_way_leave_those_before(large, place, monkeypatch):
    trainer, control = eg.Trainer(*large(), **place), eg.Trainer(*large(), **place)
    assert trainer.iterate(2) == control.iterate(2)
    trainer.iterate()
    expected = control.net.weights
    monkeypatch.setattr(Marker, "wait", Mock(side_effect=eg.OpenCLError("injected")))
    with pytest.warns(eg.EncogWarning, match="lost with their device"):
        assert_array_equal(trainer.net.weights, expected)


@on_opencl_devices
def test_a_callback_adds_one_wait_to_an_iteration(place, asked):
    trainer = eg.Trainer(*regression(), **place)
    trainer.fit(1)
    few, more = (asked(lambda n=n: trainer.fit(n, callback=lambda _: None)) for n in (2, 12))
    assert Counter(launch=20, wait=10) <= more - few <= Counter(launch=20, read=30, wait=10)


def test_epochs_share_a_launch(asked, monkeypatch):
    monkeypatch.setattr("encogpy.optim.optimizer.BURST_SECONDS", 1e3)
    trainer = eg.Trainer(*regression(), method="adam", batch_size=10)
    trainer.iterate(200)
    # A snapshot, the orders of the rows, and the steps. The ring of orders may come round once.
    assert asked(lambda: trainer.iterate(20)) <= Counter(launch=5, read=2, wait=1)


@on_all_devices
@pytest.mark.parametrize(
    "take", [lambda weights: weights, lambda weights: weights[2:][:4], memoryview], ids=["all", "view", "buffer"]
)
def test_weights_that_were_taken_earlier_stay_current_and_editable(take, place):
    (net, data), other = regression(), regression()[0]
    trainer, control = eg.Trainer(net, data, **place), eg.Trainer(other, data, **place)
    held = take(net.weights)
    assert trainer.iterate(2) == control.iterate(2)
    assert_array_equal(held, take(other.weights))
    held[1] = take(other.weights)[1] = 3.0
    del held
    assert trainer.iterate() == control.iterate()
    assert_array_equal(net.weights, other.weights)
    assert take(net.weights)[1] == pytest.approx(3, abs=0.1)


@on_opencl_devices
@pytest.mark.parametrize(
    "look", [copy.copy, copy.deepcopy, eg.FlatNetwork.copy, lambda net: pickle.loads(pickle.dumps(net))]
)
def test_weights_that_nobody_has_looked_at_are_current_after_the_trainer_has_gone(look, place):
    net, data = regression()
    with eg.Trainer(net, data, **place) as trainer:
        trainer.iterate(5)
        loss = trainer._runs[0].mean_loss(trainer._runs[0].examples)[0]
    assert np.mean((look(net).predict(data.x) - data.y) ** 2) == pytest.approx(loss, rel=1e-5)


@on_all_devices
def test_two_trainers_of_one_network_see_each_others_steps(place):
    net, data = regression()
    first, second = (eg.Trainer(net, data, method=eg.Backprop(0.1, 0), **place) for _ in range(2))
    losses = [trainer.iterate() for trainer in (first, second, first, second)]
    alone = eg.Trainer(*regression(), method=eg.Backprop(0.1, 0), **place)
    assert_close(np.array(losses), np.array([alone.iterate() for _ in losses]), 1e-6)


@on_opencl_devices
def test_a_second_prediction_makes_nothing_and_copies_x_once_for_an_ensemble(place, asked):
    model, x = eg.Ensemble(regression(seed=seed)[0] for seed in range(3)), regression()[1].x
    eg.predict(model[0], x, **place)
    model[0].weights[0] += 1
    assert asked(lambda: eg.predict(model[0], x, **place)) == Counter(write=2, launch=1, read=1, wait=3)
    assert asked(lambda: eg.predict(model, x, **place)) == Counter(write=4, launch=3, read=3, wait=7)
    assert_close(eg.predict(model[0], x, **place), model[0].predict(x), 1e-5)


@on_opencl_engines
@pytest.mark.parametrize("pinned_bytes", [0, np.inf])
def test_blocks_of_any_array_give_the_hosts_answer(pinned_bytes, place, monkeypatch):
    monkeypatch.setattr(prediction_rows, "BLOCK_VALUES", {"cpu": 2000, "gpu": 2000})
    monkeypatch.setattr(prediction_rows, "PINNED_BYTES", {"cpu": pinned_bytes, "gpu": pinned_bytes})
    monkeypatch.setattr(prediction_rows, "_PIECE_BYTES", 1000)
    model, x = eg.Ensemble(regression(seed=seed)[0] for seed in range(2)), regression(1501)[1].x
    single = x.astype(np.float32)
    single.flags.writeable = False
    for rows in (x, single[1:], single[::-1], np.asfortranarray(single)):
        for predictor in (model, model[0]):
            assert_close(eg.predict(predictor, rows, **place), predictor.predict(rows), 1e-5)
    for row in (0, 1400, 1500):
        spoilt = single.copy()
        spoilt[row, 1] = np.inf
        with pytest.raises(eg.DataError, match=f"inf at row {row}, column 1"):
            eg.predict(model, spoilt, **place)
    eg.predict(model, single, **place)
    kept = weakref.ref(single)
    del single, rows
    gc.collect()
    assert kept() is None


@on_opencl_devices
def test_threads_predict_at_once_and_few_engines_are_kept(place):
    nets = [eg.FlatNetwork([3, 1 + seed % 12, 2], seed=seed) for seed in range(48)]
    x = regression()[1].x
    with ThreadPoolExecutor(6) as pool:
        for net, outputs in zip(nets, pool.map(lambda network: eg.predict(network, x, **place), nets), strict=True):
            assert_close(outputs, net.predict(x), 1e-5)
    assert len(ready._idle) == ready.MOST_ENGINES


@on_opencl_devices
def test_ready_engines_keep_to_their_memory(place, monkeypatch):
    net, data = regression()
    eg.predict(net, data.x, **place)
    monkeypatch.setattr(ready, "MOST_BYTES", 1.5 * ready._idle[0][1].queue.held)
    eg.predict(eg.FlatNetwork(net.sizes, activation="relu"), data.x, **place)
    assert [engine.job.topology.activations[0].name for _, engine, _ in ready._idle] == ["relu"]


@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU, whose engines take much scratch")
@pytest.mark.parametrize("engine", ["auto", "epoch_gpu"])
def test_a_wide_networks_engine_is_kept_ready_too(engine):
    net, data = Case((512, 1024, 1024, 10), rows=70_000).build()
    assert_close(eg.predict(net, data.x, "gpu", engine=engine)[::70], net.predict(data.x[::70]), 1e-5)
    assert len(ready._idle) == 1


def test_a_weight_that_is_spoilt_after_a_prediction_is_noticed():
    net, data = regression()
    net.predict(data.x)
    net.weights[-1] = np.inf
    with pytest.raises(eg.DataError, match="must be finite"):
        net.predict(data.x)


@pytest.mark.parametrize("embedded", [False, True])
def test_a_few_rows_get_the_answers_that_they_get_among_many(embedded):
    x = regression()[1].x
    net = eg.FlatNetwork([3, 7, 4], output="softmax", embedding=eg.Embedding(x) if embedded else None, seed=0)
    net.weights += 0.1
    assert_close(net.predict(x[:2]), net.predict(x)[:2], 1e-14)


@pytest.mark.skipif(not TENSOR_DEVICES, reason="needs NVIDIA's barrier across groups")
def test_two_processes_that_share_a_gpu_get_the_bits_of_one(python):
    script = """
        import zlib, encogpy as eg
        from cases import Case
        net, data = Case((48, 256, 256, 1), rows=25_600).build()
        trainer = eg.Trainer(net, data, method="adam", batch_size=256, seed=0, device="gpu")
        trainer.iterate(800)
        print(trainer.engine, zlib.crc32(net.weights))
    """
    alone = python(script).stdout
    with ThreadPoolExecutor(2) as pool:
        assert [done.stdout for done in pool.map(python, [script] * 2)] == [alone] * 2
    assert alone.startswith("epoch_")
