"""`iterate`, `evaluate` and `fit` as users see them."""

import _thread
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from cases import assert_close, regression
from numpy.testing import assert_array_equal
from places import on_all_devices, on_all_engines

import encogpy as eg


def mse(net, data):
    return np.mean((net.predict(data.x) - data.y) ** 2)


def overfitting(place, **options):
    net, data = regression(rows=15)
    return eg.Trainer(net, data, **place, **options), regression(rows=40, seed=1)[1]


@on_all_engines
def test_training_learns(place):
    net, data = regression(rows=500)
    result = eg.Trainer(net, data, **place).fit(400)
    assert result.loss == pytest.approx(mse(net, data), rel=1e-5)
    assert result.loss < 0.02
    assert (result.reason, result.iterations, result.validation_loss) == ("iterations", 400, None)
    assert list(result.history) == ["loss"]


@on_all_devices
@pytest.mark.parametrize("batch_size", [None, 16])
def test_many_iterations_equal_single_ones(place, batch_size):
    one, many, fitted = (eg.Trainer(*regression(), batch_size=batch_size, seed=3, **place) for _ in range(3))
    losses = [one.iterate() for _ in range(12)]
    assert many.iterate(12) == losses[-1]
    assert_array_equal(fitted.fit(12).history["loss"], losses)
    assert_array_equal(one.net.weights, many.net.weights)
    assert_array_equal(one.net.weights, fitted.net.weights)
    assert one.iteration == many.iteration == fitted.iteration == 12


@on_all_devices
def test_history_longer_than_the_devices_ring(place):
    net = eg.FlatNetwork([1, 1], weights=[0, 1])
    result = eg.Trainer(net, eg.Dataset([0], [0]), method=eg.Backprop(1e-4, 0), **place).fit(9000)
    np.testing.assert_allclose(result.history["loss"], (1 - 2e-4) ** (2 * np.arange(9000)), rtol=1e-4)


@on_all_devices
def test_iterate_returns_the_loss_before_its_update(place):
    trainer = eg.Trainer(*regression(), l2=0.1, **place)
    before = trainer.evaluate()[0]
    assert trainer.iterate() == pytest.approx(before, rel=1e-6)
    assert trainer.evaluate()[0] < before


@on_all_devices
def test_evaluate_changes_nothing(place):
    disturbed, plain = (eg.Trainer(*regression(), batch_size=16, seed=0, **place) for _ in range(2))
    start = disturbed.net.weights.copy()
    disturbed.evaluate()
    assert_array_equal(disturbed.net.weights, start)
    for _ in range(3):
        disturbed.iterate()
        disturbed.evaluate(5, 20)
    plain.iterate(3)
    assert_array_equal(disturbed.net.weights, plain.net.weights)


@on_all_devices
def test_edits_between_calls_are_honoured(place):
    net, data = regression()
    view, trainer = net.weights, eg.Trainer(net, data, **place)
    trainer.iterate(3)
    view *= 0.5
    assert trainer.evaluate()[0] == pytest.approx(mse(net, data), rel=1e-5)
    net.weights = np.zeros(view.size)
    assert trainer.iterate() == pytest.approx(np.mean(data.y**2), rel=1e-5)
    assert net.weights is view


def test_order_depends_on_the_seed_unless_shuffle_is_off():
    def weights(**options):
        net, data = regression()
        eg.Trainer(net, data, device="numpy", method="adam", batch_size=7, **options).iterate(2)
        return net.weights.tolist()

    assert weights(seed=1) == weights(seed=1) != weights(seed=2)
    assert weights() != weights()
    assert weights(seed=1, shuffle=False) == weights(seed=2, shuffle=False)


@on_all_engines
def test_an_epoch_meets_every_row_once(place):
    net, data = regression()
    trainer = eg.Trainer(net, data, method=eg.Backprop(0, 0), batch_size=7, **place)
    assert trainer.iterate(2) == pytest.approx(mse(net, data), rel=1e-6)


@on_all_devices
@pytest.mark.parametrize("options", [{}, {"batch_size": 16, "method": eg.Adam(0.02), "seed": 0}])
def test_target_loss(place, options):
    net, data = regression()
    trainer = eg.Trainer(net, data, **place, **options)
    result = trainer.fit(2000, target_loss=0.05)
    assert result.reason == "target_loss"
    assert 0.03 < result.loss <= 0.05
    assert result.loss == pytest.approx(mse(net, data), rel=1e-5)
    assert len(result.history["loss"]) == result.iterations == trainer.iteration
    assert trainer.fit(5).iterations == 5


@on_all_devices
def test_epoch_that_reaches_the_target_is_validated_too(place):
    net, data = regression()
    trainer = eg.Trainer(net, data, method=eg.Adam(0.02), batch_size=16, seed=0, **place)
    result = trainer.fit(2000, target_loss=0.1, validation=data)
    assert result.reason == "target_loss"
    assert result.history["validation_loss"][-1] == pytest.approx(result.loss, rel=1e-5)
    assert result.loss <= 0.1


@on_all_devices
def test_patience_stops_and_restores_the_best_weights(place):
    trainer, validation = overfitting(place, l2=1e-5)
    result = trainer.fit(3000, validation=validation, patience=20)
    watched = result.history["validation_loss"]
    assert result.reason == "patience"
    assert len(watched) == result.iterations == np.argmin(watched) + 1 + 20
    assert result.validation_loss == pytest.approx(watched.min(), rel=1e-6)
    assert result.validation_loss == pytest.approx(mse(trainer.net, validation), rel=1e-5)
    assert result.loss == pytest.approx(trainer.evaluate()[0], rel=1e-6)


@on_all_devices
def test_restoring_the_best_resets_the_update_state(place):
    trainer, validation = overfitting(place)
    trainer.fit(300, validation=validation)
    best = trainer.net.weights.copy()
    trainer.iterate()
    np.testing.assert_allclose(np.abs(trainer.net.weights - best), 0.01, rtol=1e-3)


@on_all_devices
def test_start_is_kept_if_nothing_beats_it(place):
    net, data = regression()
    start, validation = net.weights.copy(), eg.Dataset(data.x, net.predict(data.x))
    result = eg.Trainer(net, data, **place).fit(50, validation=validation, patience=4)
    assert (result.reason, result.iterations) == ("patience", 4)
    assert_close(net.weights, start, 1e-7)


@on_all_devices
def test_patience_alone_watches_the_training_loss(place):
    result = eg.Trainer(*regression(), method=eg.Backprop(0.6, 0.95), l2=0.01, **place).fit(500, patience=3)
    assert result.reason == "patience"
    assert result.loss == pytest.approx(result.history["loss"].min(), rel=1e-6)
    assert result.validation_loss is None


@on_all_devices
def test_callback_sees_each_iteration_and_can_stop(place):
    trainer, validation = overfitting(place)
    seen = []

    def callback(progress):
        assert progress.validation_loss == pytest.approx(mse(trainer.net, validation), rel=1e-5)
        seen.append((progress.iteration, progress.loss))
        return progress.iteration == 4

    result = trainer.fit(100, validation=validation, callback=callback)
    assert (result.reason, result.iterations) == ("callback", 4)
    assert seen == list(enumerate(result.history["loss"], start=1))


@on_all_devices
def test_callback_that_raises_leaves_a_usable_trainer(place):
    trainer, validation = overfitting(place)
    with pytest.raises(ZeroDivisionError):
        trainer.fit(100, target_loss=0.2, validation=validation, patience=1, callback=lambda _: 1 / 0)
    trainer.iterate(300)
    assert trainer.iteration == 301


def test_progress_goes_to_standard_error_when_asked(capsys):
    trainer = eg.Trainer(*regression(), device="numpy")
    trainer.fit(3)
    assert capsys.readouterr() == ("", "")
    trainer.fit(3, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "3/3" in err
    assert "loss" in err


@on_all_devices
def test_interrupted_run_goes_on_as_if_unbroken(place, request):
    # A background job starts with SIGINT ignored.
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )
    broken, unbroken = (eg.Trainer(*regression(), method="adam", batch_size=7, seed=0, **place) for _ in range(2))
    broken.iterate()
    threading.Timer(0.1, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        broken.iterate(10**9)
    broken.iterate(2)
    unbroken.iterate(broken.iteration)
    assert_array_equal(broken.net.weights, unbroken.net.weights)


@on_all_engines
def test_trainers_work_in_separate_threads(place):
    def train(seed):
        return eg.Trainer(*regression(seed=seed), **place).iterate(30)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(train, range(8))) == list(map(train, range(8)))


@on_all_engines
def test_predict_on_a_device(place):
    net, data = regression()
    assert_close(eg.predict(net, data.x, **place), net.predict(data.x), 1e-5)
    assert eg.predict(net, np.empty((0, 3)), **place).shape == (0, 2)


@on_all_devices
def test_arrays_as_users_have_them(place):
    net, data = regression()
    x, y = np.round(data.x * 10), data.y > 0
    expected = eg.Trainer(net, eg.Dataset(x, y.astype(float)), **place).evaluate()[1]
    strided = np.repeat(x, 2, axis=1).astype(np.float32)[:, ::2]
    for form in (x.tolist(), x.astype(np.int16), x.astype(">f4"), x.astype(object), np.asfortranarray(x), strided):
        assert_close(eg.Trainer(net, eg.Dataset(form, y), **place).evaluate()[1], expected, 1e-14)
