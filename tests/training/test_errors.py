"""Bad input gets a typed error that says what to do, and harms nothing."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import regression
from numpy.testing import assert_array_equal
from places import on_all_devices, on_all_engines, on_opencl_devices

import encogpy as eg

X, Y = np.zeros((4, 3)), np.zeros((4, 2))


def spoiled(array, value):
    array = array.copy()
    array[2, 1] = value
    return array


def train(x=X, y=Y, output="linear", **options):
    net = eg.FlatNetwork([3, 2], output=output)
    return eg.Trainer(net, eg.Dataset(x, y), **{"device": "numpy", **options})


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: eg.Dataset(spoiled(X, np.nan), Y), "x has nan at row 2, column 1"),
        (lambda: eg.Dataset(X, spoiled(Y, -np.inf)), "y has -inf at row 2, column 1"),
        (lambda: eg.Dataset(np.r_[np.zeros(10**6), np.inf], np.zeros(10**6 + 1)), "row 1000000, column 0"),
        (lambda: eg.Dataset([[1, None]], [1]), "nan at row 0, column 1"),
        (lambda: eg.Dataset(np.ma.masked_equal([1, 2], 2), [1, 2]), "masked"),
        (lambda: eg.Dataset([[1, 2], [3]], [1, 2]), "rows of equal length"),
        (lambda: eg.Dataset([["a"]], [1]), "real numbers"),
        (lambda: eg.Dataset([1j], [1]), "real numbers"),
        (lambda: eg.Dataset(X[:0], Y[:0]), "no rows"),
        (lambda: eg.Dataset(X[:, :0], Y), "no columns"),
        (lambda: eg.Dataset(np.zeros((4, 2, 2)), Y), "Flatten"),
        (lambda: eg.Dataset(X, Y[:3]), "x has 4 rows but y has 3"),
        (lambda: eg.Dataset(X, Y, sample_weight=[1, 1]), "each of 4 rows"),
        (lambda: eg.Dataset(X, Y, sample_weight=[1, -1, 1, 1]), "-1 at row 1"),
        (lambda: eg.Dataset(X, Y, sample_weight=[0] * 4), "Every sample_weight is zero"),
        (lambda: train(x=X[:, :2]), "2 columns, but the 3-2 network has 3 inputs"),
        (lambda: train(y=[0, 1, 1, 0]), "Class indices need output='softmax'"),
        (lambda: train(y=[0, 1, 2, 0], output="softmax"), "2 at row 2.* class index from 0 to 1"),
        (lambda: train(y=[0, 0.5, 1, 0], output="softmax"), "0.5 at row 1.* class index"),
        (lambda: train(y=spoiled(Y, -1), output="sigmoid", loss="cross_entropy"), "probability"),
        (lambda: train().fit(validation=eg.Dataset(Y, Y)), "In the validation data, x has 2 columns"),
        (lambda: train().evaluate(2, 3), "has 4 rows"),
        (lambda: train().evaluate(4), "has 4 rows"),
        (lambda: eg.FlatNetwork([3, 2]).predict(Y), r"shape \(rows, 3\), not \(4, 2\)"),
        (lambda: eg.predict(eg.FlatNetwork([3, 2]), spoiled(X, np.nan)), "row 2, column 1"),
        (lambda: eg.FlatNetwork([1, 1], weights=[1e300, 0]).predict([0, 1e300]), "overflows.*row 1"),
        (lambda: eg.FlatNetwork([1, 1], weights=[1, 2, 3]), "2 weights"),
        (lambda: eg.FlatNetwork([1, 1], weights=[1, np.nan]), "Weight 1 is nan"),
    ],
)
def test_bad_data(action, message):
    with pytest.raises(eg.DataError, match=message):
        action()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: eg.FlatNetwork([3, 2, 1], activation="rellu"), "Did you mean 'relu'.*linear, sigmoid, tanh"),
        (lambda: eg.FlatNetwork([3, 2, 1], activation=["relu", "relu"]), "2 functions for 1 hidden"),
        (lambda: eg.FlatNetwork([3]), "sizes must list"),
        (lambda: eg.FlatNetwork([3, 0, 1]), "at least 1, not 0"),
        (lambda: eg.FlatNetwork([3, 2.5]), "whole number"),
        (lambda: eg.FlatNetwork([10**6, 10**6]), "at most 268,435,456 weights"),
        (lambda: eg.Activation("leaky_relu", alpha=1), "Choose from: slope"),
        (lambda: train(method="sgd"), r"irprop\+, irprop-, rprop\+, rprop-, backprop, adam"),
        (lambda: train(loss="MSE"), "Did you mean 'mse'"),
        (lambda: train(loss="cross_entropy"), "softmax or sigmoid"),
        (lambda: train(precision="double"), "float32, half, float64"),
        (lambda: train(device="cuda"), "auto, gpu, cpu, numpy"),
        (lambda: train(engine="fast"), "Choose from: auto, "),
        (lambda: train(engine="general"), "does not run on numpy"),
        (lambda: train(batch_size=0), "batch_size"),
        (lambda: train(l2=-1), "l2 must be at least 0"),
        (lambda: train(seed=-1), "seed"),
        (lambda: train().iterate(0), "at least 1"),
        (lambda: train().fit(target_loss=np.nan), "finite"),
        (lambda: train().fit(checkpoint_every=5), "checkpoint="),
        (lambda: eg.Trainer(eg.FlatNetwork([3, 2]), (X, Y)), r"Dataset\(x, y\)"),
        (lambda: eg.Rprop("arprop"), "irprop"),
        (lambda: eg.Backprop(0.1, 1), "momentum must be below 1"),
        (lambda: eg.Adam("0.1"), "learning_rate"),
    ],
)
def test_bad_option(action, message):
    with pytest.raises(eg.OptionError, match=message):
        action()


def test_slice_of_weightless_rows():
    trainer = eg.Trainer(eg.FlatNetwork([3, 2]), eg.Dataset(X, Y, sample_weight=[1, 0, 0, 1]), device="numpy")
    with pytest.raises(eg.DataError, match="Rows 1 to 2"):
        trainer.evaluate(1, 2)


@on_opencl_devices
def test_numbers_too_large_for_float32(place):
    with pytest.raises(eg.DataError, match=r"x has 1e\+39 at row 2, column 1.*float32"):
        train(x=spoiled(X, 1e39), **place)
    trainer = train(**place)
    trainer.net.weights[0] = 1e39
    with pytest.raises(eg.DataError, match="too large for float32"):
        trainer.iterate()


@on_all_engines
@pytest.mark.parametrize("call", ["iterate", "fit"])
@pytest.mark.parametrize("batch_size", [None, 16])
def test_divergence_leaves_the_last_finite_weights(place, call, batch_size):
    net, data = regression()
    trainer = eg.Trainer(net, data, method=eg.Backprop(1e4, 0), batch_size=batch_size, seed=0, **place)
    with pytest.raises(eg.DivergenceError, match="Lower the learning rate"):
        getattr(trainer, call)(500)
    assert np.abs(net.weights).max() > 1e6
    assert np.isfinite(net.predict(data.x)).all()
    assert np.isfinite(trainer.evaluate(0, 1)[0])
    net.weights = regression()[0].weights
    assert trainer.evaluate()[0] < 2


@on_opencl_devices
@pytest.mark.parametrize("method", ["irprop+", "backprop", "adam"])
def test_infinite_gradient_with_a_finite_loss_is_divergence(place, method):
    net = eg.FlatNetwork([1, 1], weights=[0, 0.5])
    trainer = eg.Trainer(net, eg.Dataset([3e38], [10]), method=method, **place)
    with pytest.raises(eg.DivergenceError):
        trainer.iterate()
    assert_array_equal(net.weights, [0, 0.5])


def test_divergence_names_a_loss_of_the_user_as_a_suspect():
    trainer = eg.Trainer(*regression(), loss=lambda p, y: p - y * np.log(p), device="numpy")
    for call in (trainer.evaluate, trainer.iterate):
        with pytest.raises(eg.DivergenceError, match="check its logarithms"):
            call()


@on_opencl_devices
def test_loss_that_overflows_at_once_leaves_the_network_untouched(place):
    net, data = regression()
    start = net.weights.copy()
    trainer = eg.Trainer(net, eg.Dataset(data.x, data.y * 1e30), **place)
    for call in (trainer.evaluate, trainer.fit):
        with pytest.raises(eg.DivergenceError, match="Scale the inputs and targets"):
            call()
    assert_array_equal(net.weights, start)


def test_hierarchy():
    for kind in (eg.OutOfOpenCLResources, eg.DeviceNotFoundError, eg.KernelBuildError):
        assert issubclass(kind, eg.OpenCLError)
    for kind in (eg.DataError, eg.ModelFileError, eg.OptionError):
        assert issubclass(kind, ValueError)
    for kind in (eg.OpenCLError, eg.DataError, eg.ModelFileError, eg.OptionError, eg.DivergenceError):
        assert issubclass(kind, eg.EncogError)


@on_all_devices
def test_threads_take_turns_at_one_trainer(place):
    shared, alone = (eg.Trainer(*regression(), **place) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(lambda _: (shared.iterate(2), shared.iteration)[1], range(200)))
    alone.iterate(400)
    assert (shared.iteration, min(seen) >= 2) == (400, True)
    assert np.array_equal(shared.net.weights, alone.net.weights)


@pytest.mark.parametrize(
    ("misuse", "kind"),
    [
        (lambda trainer: setattr(trainer, "batch_size", 10), AttributeError),
        (lambda trainer: setattr(trainer, "method", "adam"), AttributeError),
        (lambda trainer: trainer.fit(3, callback=lambda _: trainer.close()), AttributeError),
        (copy.deepcopy, TypeError),
        (lambda _: regression()[1].take([99_999]), IndexError),
    ],
)
def test_misuse_raises_our_error_of_pythons_kind_and_spoils_nothing(misuse, kind):
    trainer = eg.Trainer(*regression(), device="numpy")
    with pytest.raises(kind) as raised:
        misuse(trainer)
    assert isinstance(raised.value, eg.EncogError)
    assert trainer.iterate() > trainer.iterate(20)
