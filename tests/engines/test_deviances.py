"""The Poisson, Tweedie and gamma losses, and the exp output."""

import pickle

import numpy as np
import pytest
from cases import Case, assert_close, assert_matches_float64, swept
from numpy.testing import assert_allclose
from places import OPENCL, on_epoch_engines, on_half_engines, sweeping
from sklearn.metrics import mean_tweedie_deviance

import encogpy as eg
from encogpy.engines.engine import Job
from encogpy.engines.minibatch.shared import shared_defines
from encogpy.nn.losses.catalog import as_loss
from encogpy.nn.network import topology_of

POWERS = {"poisson": 1, "tweedie": 1.5, "gamma": 2, eg.Tweedie(1.001): 1.001, eg.Tweedie(1.9): 1.9}


def problem(loss, output, outputs=2, missing=0.0):
    net, data = Case((3, 9, outputs), output=output, rows=45, weighted=True).build()
    random = np.random.default_rng(1)
    y = random.gamma(1.5, size=(45, outputs))
    y[(random.random(y.shape) < 0.4) & (loss != "gamma")] = 0
    y[random.random(y.shape) < missing] = np.nan
    return net, eg.Dataset(data.x, y, sample_weight=data.sample_weight, allow_gaps=True)


def constant(logarithm):
    net = eg.FlatNetwork([1, 1], output="exp")
    net.weights[:] = 0, logarithm
    return net


@pytest.mark.parametrize("output", ["exp", "linear"])
@pytest.mark.parametrize("loss", POWERS, ids=str)
def test_the_loss_is_scikit_learns_deviance_and_the_gradient_its_slope(loss, output):
    net, data = problem(loss, output, outputs=1)
    outputs = net.predict(data.x)
    means = outputs if output == "exp" else np.exp(outputs)
    expected = mean_tweedie_deviance(data.y, means, sample_weight=data.sample_weight, power=POWERS[loss])
    trainer = eg.Trainer(net, data, loss=loss, device="numpy")
    found, gradient = trainer.evaluate()
    assert found == pytest.approx(expected, rel=1e-6)
    resolved = as_loss(loss, net.activations[-1])
    assert np.average(resolved.of_outputs(outputs, data.y)[:, 0], None, data.sample_weight) == pytest.approx(found)
    assert_allclose(resolved.estimates(outputs), means)

    direction = np.random.default_rng(0).normal(0, 1e-6, net.weights.size)
    net.weights += direction
    above = trainer.evaluate()[0]
    net.weights -= 2 * direction
    assert_close((above - trainer.evaluate()[0]) / 2, gradient @ direction, 1e-6)


@sweeping(OPENCL, "fused_cpu", "layered")
@pytest.mark.parametrize(
    ("loss", "output"),
    swept([("tweedie", "exp"), ("poisson", "linear"), ("gamma", "exp"), (eg.Tweedie(1.001), "exp"), ("mse", "exp")], 0),
    ids=str,
)
def test_kernels_match_float64(loss, output, place):
    assert_matches_float64(*problem(loss, output, missing=0.2), place, loss=loss, slices=[(0, None), (3, 20)])


@on_half_engines
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_tensor_cores_match_float64(loss, place):
    assert_matches_float64(*problem(loss, "exp"), place, loss=loss, precision="half")


@on_epoch_engines
@pytest.mark.parametrize("output", ["exp", "linear"])
@pytest.mark.parametrize("loss", POWERS, ids=str)
def test_the_shared_build_has_every_deviance(loss, output, place):
    net, data = problem(loss, output)
    assert_matches_float64(net, data, place, loss=loss)

    def defines(net, loss):
        return shared_defines(Job(topology_of(net), as_loss(loss, net.activations[-1]), "float32", 45, 1.0))

    assert defines(net, loss) == defines(problem(loss, "linear")[0], "mse")


@on_epoch_engines
@pytest.mark.parametrize("logarithm", [-300, 300])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_training_comes_back_from_where_exp_overflows(loss, logarithm, place):
    y = np.array([1e-30, 0.5, 2, 9.5]) if loss == "gamma" else np.array([0, 1e-30, 2, 10])
    net, data = constant(logarithm), eg.Dataset(np.zeros((4, 1)), y)
    trainer = eg.Trainer(net, data, loss=loss, **place)
    expected = eg.Trainer(net.copy(), data, loss=loss, device="numpy").evaluate()
    assert_allclose(np.hstack(trainer.evaluate()), np.hstack(expected), rtol=1e-4)
    trainer.iterate(200)
    assert net.weights[1] == pytest.approx(np.log(3), abs=0.01)


@pytest.mark.parametrize("loss", POWERS, ids=str)
def test_a_perfect_fit_has_no_loss_and_nan_survives(loss):
    measure = as_loss(loss, eg.Activation("exp")).measure
    y = np.array([1e-9, 1.0, 7e6])
    assert_allclose(measure(np.log(y), y)[0], 0, atol=1e-20)
    assert np.isnan(measure(np.full(2, np.nan), np.array([0.0, 1.0]))).all()


@on_epoch_engines
def test_nan_survives_the_kernel(place):
    """The two terms lie far apart, because tensor cores would add neighbours up without overflowing."""
    net = eg.FlatNetwork([40, 1], output="exp")
    net.weights[[0, 39]] = 3e38, -3e38
    data = eg.Dataset([[9.0] * 40], [0.0])
    with pytest.raises(eg.DivergenceError):
        eg.Trainer(net, data, loss="tweedie", **place).iterate(2)


def test_checkpoints_and_pickles_keep_the_power(tmp_path):
    net, data = problem("tweedie", "exp")
    trainer = eg.Trainer(net, data, loss=eg.Tweedie(1.2), device="numpy")
    trainer.save(tmp_path / "run.h5")
    assert eg.Trainer.resume(tmp_path / "run.h5", data, device="numpy").iterate(3) == trainer.iterate(3)
    assert pickle.loads(pickle.dumps(eg.Tweedie(1.2))) == eg.Tweedie(1.2)


def test_what_a_deviance_cannot_measure_is_refused():
    for loss, y, problem_text in (("poisson", -1, "-1.* row 1.*0 or more"), ("gamma", 0, "0.* row 1.*above 0")):
        with pytest.raises(eg.DataError, match=problem_text):
            eg.Trainer(constant(0), eg.Dataset([0, 0], [1, y]), loss=loss, device="numpy")
    with pytest.raises(eg.OptionError, match="needs an exp output"):
        eg.Trainer(*problem("poisson", "tanh"), loss="poisson", device="numpy")
    with pytest.raises(eg.OptionError, match="not poisson"):
        eg.Trainer(*problem("poisson", "exp"), loss="poisson", method="lm", device="numpy")
    for power in (0.5, 2.5):
        with pytest.raises(eg.OptionError, match="power"):
            eg.Tweedie(power)
