"""A trainer takes the rows that a data set has now, on every device."""

import tracemalloc

import numpy as np
import pytest
from cases import assert_close
from numpy.testing import assert_array_equal
from places import needs_opencl

import encogpy as eg
from encogpy.support import watch
from encogpy.support.piecewise import Piecewise

NUMPY, DEVICE = {"device": "numpy"}, {"device": "cpu", "engine": "general"}
on_both = pytest.mark.parametrize("place", [NUMPY, pytest.param(DEVICE, marks=needs_opencl)], ids=["numpy", "device"])


def rows(count=50, seed=0):
    random = np.random.default_rng(seed)
    return eg.Dataset(
        random.normal(size=(count, 3)), random.normal(size=(count, 1)), sample_weight=random.random(count)
    )


def network(seed=0):
    return eg.FlatNetwork([3, 4, 1], seed=seed)


def mse(net, data, weights=1):
    return np.average((net.predict(data.x) - data.y).ravel() ** 2, weights=data.sample_weight * weights)


@on_both
@pytest.mark.parametrize("count", [50, 5000])
@pytest.mark.parametrize("name", ["x", "y", "sample_weight"])
def test_an_edit_of_one_row_is_seen(name, count, place):
    net, training, other = network(), rows(count), rows(count, seed=1)
    trainer = eg.Trainer(net, training, **place)
    for data in (training, other):
        before = trainer.evaluate(data=data)[0]
        getattr(data, name)[7] += 900
        assert trainer.evaluate(data=data)[0] == pytest.approx(mse(net, data), rel=1e-5) != before


@on_both
def test_a_rule_goes_on_with_its_state_on_the_new_rows(place):
    net, on_host, data, change = network(), network(), rows(), 0
    trainer = eg.Trainer(net, data, method=eg.Backprop(0.1, 0.9), **place)
    for seed in (1, 2, 3):
        data.x[:] = rows(seed=seed).x
        trainer.iterate()
        change = 0.9 * change - 0.1 * eg.Trainer(on_host, data, **NUMPY).evaluate()[1]
        on_host.weights += change
    assert_close(net.weights, on_host.weights, 1e-5)
    assert trainer.iteration == 3


@pytest.mark.parametrize("method", ["scg", "lm"])
def test_the_other_methods_start_afresh(method):
    net, data = network(), rows()
    trainer = eg.Trainer(net, data, method=method, **NUMPY)
    trainer.iterate(3)
    data.y[:] += 5
    fresh = eg.Trainer(net.copy(), data, method=method, **NUMPY)
    assert trainer.iterate(3) == fresh.iterate(3)


@on_both
def test_a_callback_may_refill_the_validation_rows_and_the_members_weights(place):
    nets, data, validation, shares = [network(0), network(1)], rows(), rows(seed=1), np.ones((2, 50))
    trainer = eg.EnsembleTrainer(nets, data, sample_weight=shares, **place)

    def refill(progress):
        assert_close(progress.validation_loss, [mse(net, validation) for net in nets], 1e-5)
        validation.y[:] += 1
        shares[0, progress.iteration] = 30

    for net, share, result in zip(nets, shares, trainer.fit(3, validation=validation, callback=refill), strict=True):
        assert result.loss == pytest.approx(mse(net, data, share), rel=1e-5)
        assert result.validation_loss == pytest.approx(mse(net, validation), rel=1e-5)


def test_rows_are_encoded_again():
    data = eg.Dataset(rows().x, rows().y)
    table = {**dict(zip("abc", data.x.T, strict=True)), "y": data.y.ravel()}
    model = eg.fit(table, "y", hidden=2, iterations=1, ensemble=1, verbose=False, **NUMPY)
    trainer = eg.Trainer(model, data, **NUMPY)
    data.x[:] *= 3
    assert trainer.evaluate()[0] == eg.Trainer(model, eg.Dataset(data.x.copy(), data.y), **NUMPY).evaluate()[0]


@on_both
def test_bad_new_values_are_refused_and_nothing_is_lost(place, tmp_path):
    data = rows()
    trainer, unbroken = (eg.Trainer(network(), given, **place) for given in (data, rows()))
    assert trainer.iterate(2) == unbroken.iterate(2)
    value, data.x[4, 1] = data.x[4, 1], np.nan
    for call in (trainer.iterate, trainer.evaluate, trainer.fit):
        with pytest.raises(eg.DataError, match=r"has changed .* nan at row 4, column 1"):
            call()
    trainer.save(tmp_path / "run.h5")
    assert trainer.evaluate(data=rows())[0] == unbroken.evaluate()[0]
    data.x[4, 1] = value
    assert trainer.iterate(2) == unbroken.iterate(2)
    assert_array_equal(trainer.net.weights, unbroken.net.weights)


def test_a_quick_loop_on_large_rows_sees_a_refill_at_once_and_owns_up_to_a_late_edit(monkeypatch):
    monkeypatch.setattr(watch, "_BURST_BYTES", 0)
    monkeypatch.setattr(watch, "_BYTES_PER_SECOND", 1)
    net, data, checksums, take = network(), rows(5000), [], watch._checksum_of
    refilled, edited = (eg.Trainer(net, data, **NUMPY) for _ in range(2))
    monkeypatch.setattr(watch, "_checksum_of", lambda array: checksums.append(1) or take(array))
    data.y[7] += 900
    edited.evaluate()
    assert not checksums
    with pytest.warns(eg.EncogWarning, match="may have run on the old"):
        edited.fit(0)
    data.x[:, 1] *= 3
    assert refilled.evaluate()[0] == pytest.approx(mse(net, data))


@pytest.mark.parametrize("kind", ["rows", "columns", "strided", "memory map", "file"])
def test_any_layout_is_watched_without_a_copy_or_a_lock(kind, tmp_path):
    shape = 200_000, 10
    values = np.memmap(tmp_path / "x", float, "w+", shape=shape) if kind == "memory map" else np.zeros(shape)
    values = {"columns": values.T, "strided": values[:, :9]}.get(kind, values)
    watched = Piecewise(shape, float, lambda piece: values[piece]) if kind == "file" else values
    tracemalloc.start()
    guard = watch.Watch(watched, is_strict=True)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < values.nbytes / 100
    assert not guard.has_changed()
    values[3, 3] = 1
    assert guard.has_changed()
