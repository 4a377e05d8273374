"""`iterate(data=...)`: new rows for a live trainer."""

import numpy as np
import pytest
from cases import assert_close, regression
from numpy.testing import assert_allclose, assert_array_equal
from places import NUMPY, OPENCL, needs_opencl, on_all_devices, sweeping

import encogpy as eg
from encogpy.engines import select
from encogpy.runtime import programs
from encogpy.runtime.queue import Queue

on_most_engines = sweeping([NUMPY, *OPENCL], "fused_cpu")


def forbid(monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


def batches_of(data, size):
    return [data.take(slice(start, start + size)) for start in range(0, len(data), size)]


@pytest.mark.simulated
@on_most_engines
def test_batches_one_by_one_give_the_weights_of_the_same_given_in_advance(place, monkeypatch):
    net, data = regression(rows=64)
    in_advance = net.copy()
    eg.Trainer(in_advance, data, method="adam", batch_size=16, shuffle=False, l2=0.01, **place).iterate()
    first, *others = batches_of(data, 16)
    trainer = eg.Trainer(net, first, method="adam", l2=0.01, **place)
    trainer.iterate()
    for owner, name in ((Queue, "kernel"), (Queue, "allocate"), (select, "_build_engine")):
        forbid(monkeypatch, owner, name)
    for batch in others:
        trainer.iterate(data=batch)
    assert trainer.iteration == 4
    assert_array_equal(net.weights, in_advance.weights)


@on_most_engines
@pytest.mark.parametrize("options", [{}, {"batch_size": 16}], ids=str)
def test_any_number_of_rows_needs_no_new_kernel(options, place, monkeypatch):
    net, data = regression(rows=200)
    weighted = eg.Dataset(data.x[:50], data.y[:50], sample_weight=np.arange(50))
    trainers = [
        eg.Trainer(network, data.take(slice(40)), method="adam", seed=0, l2=0.01, **options, **where)
        for network, where in ((net.copy(), {"device": "numpy"}), (net, place))
    ]
    trainers[1].evaluate()  # It has a kernel of its own.
    forbid(monkeypatch, programs, "_build")
    forbid(monkeypatch, select, "_build_engine")
    for rows in (data.take(slice(7)), data.take(slice(40, 80)), data, weighted, data.take([3]), data.take(slice(33))):
        assert_close(*(trainer.iterate(2, data=rows) for trainer in trainers), 1e-4)
    assert_close(*(trainer.iterate() for trainer in trainers), 1e-4)
    assert_close(*(trainer.evaluate()[1] for trainer in trainers), 1e-4)


@needs_opencl
def test_rows_far_beyond_the_plan_get_a_new_one_and_keep_the_state():
    net, data = regression(rows=20_000)
    trainers = [
        eg.Trainer(network, data.take(slice(8)), method="adam", **where)
        for network, where in ((net.copy(), {"device": "numpy"}), (net, {"engine": "general", "memory_limit": 400_000}))
    ]
    for rows, is_streamed in ((data.take(slice(8)), False), (data, True), (data.take(slice(9)), False)):
        assert_close(*(trainer.iterate(2, data=rows) for trainer in trainers), 1e-4)
        assert trainers[1].streaming == is_streamed


@on_all_devices
@pytest.mark.parametrize("method", ["scg", "lm"])
def test_scg_and_lm_start_afresh_on_new_rows(method, place):
    net, data = regression()
    old, new = batches_of(data, 30)
    trainer = eg.Trainer(net, old, method=method, **place)
    trainer.iterate(2)
    fresh = eg.Trainer(net.copy(), new, method=method, **place)
    assert trainer.iterate(2, data=new) == pytest.approx(fresh.iterate(2), rel=1e-4)


@on_all_devices
def test_refused_rows_leave_the_trainer_as_it_was(place):
    net, data = regression()
    trainer, untouched = (eg.Trainer(network, data, method="adam", **place) for network in (net, net.copy()))
    refused = [eg.Dataset(data.x[:, :2], data.y), eg.Dataset(data.x, data.y[:, 0]), (data.x, data.y)]
    refused += [eg.Dataset(-data.x, 1e300 * data.y)] * (place["device"] != "numpy")
    for rows in refused:
        assert trainer.iterate() == untouched.iterate()
        with pytest.raises((eg.DataError, eg.OptionError)):
            trainer.iterate(data=rows)
    assert trainer.iterate(2) == untouched.iterate(2)
    with pytest.raises(eg.OptionError, match="callback cannot give its trainer new rows"):
        trainer.fit(2, callback=lambda _: trainer.iterate(data=data))


@on_all_devices
def test_edits_of_the_weights_and_of_the_new_arrays_are_honoured(place):
    net, data = regression()
    old, new = batches_of(data, 30)
    trainer = eg.Trainer(net, old, method="adam", **place)
    trainer.iterate(data=old)
    trainer.iterate(data=new)
    for edit in (lambda: net.layers[0].biases.fill(1), lambda: new.y.fill(3)):
        for rows in (None, new):
            edit()
            expected = np.mean((net.predict(new.x) - new.y) ** 2)
            assert trainer.iterate(data=rows) == pytest.approx(expected, rel=1e-5)


@on_all_devices
def test_a_run_on_new_rows_resumes_on_any_others(place, tmp_path):
    net, data = regression()
    first, second, third = batches_of(data, 20)
    trainer = eg.Trainer(net, first, method="adam", **place)
    trainer.iterate(3, data=second)
    trainer.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", third, **place).iterate(3) == trainer.iterate(3, data=third)


def test_members_with_their_own_row_weights_need_new_ones():
    net, data = regression()
    old, new = batches_of(data, 30)
    trainer = eg.EnsembleTrainer([net, net.copy()], old, sample_weight=np.ones((2, 30)), device="numpy")
    with pytest.raises(eg.OptionError, match="Give sample_weight"):
        trainer.iterate(data=new)
    errors, weights = ((net.predict(new.x) - new.y) ** 2).mean(axis=1), np.eye(2, 30)
    assert_allclose(trainer.iterate(data=new, sample_weight=weights), errors[:2])
