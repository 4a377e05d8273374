"""Users' own losses and activations on every engine, against a forward pass in plain NumPy."""

import numpy as np
import pytest
from cases import TOLERANCES, assert_close, assert_matches_float64, outputs_of, regression, swept
from expressions import KINKED, SMOOTH, random_activation, random_loss
from numpy.testing import assert_allclose, assert_array_equal
from places import (
    NUMPY,
    OPENCL,
    SIMULATED,
    lacks_float64,
    needs_opencl,
    on_half_engines,
    on_layered_engines,
    on_narrow_engines,
    on_opencl_devices,
    sweeping,
)

import encogpy as eg

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy computes the branch that `where` drops.


def plain_outputs(net, functions, x):
    for layer, function in zip(net.layers, functions, strict=True):
        x = function(x @ layer.weights.T + layer.biases)
    return x


def check_random_job(seed, place, precision, of_rows, targets, of_one=(*SMOOTH, *KINKED), **options):
    random = np.random.default_rng(seed)
    functions = [random_activation(random, of_one) for _ in range(3)]
    loss = random_loss(random, of_rows, of_one)
    net = eg.FlatNetwork([3, 7, 5, 3], activation=functions[:-1], output=functions[-1], seed=seed)
    x, y, row_weights = random.normal(size=(37, 3)), random.normal(size=(37, targets)), random.uniform(0.5, 2, 37)

    def loss_at(weights):
        moved = eg.FlatNetwork(net.sizes, weights=weights)
        return np.average(
            [np.mean(loss(*row)) for row in zip(plain_outputs(moved, functions, x), y, strict=True)], None, row_weights
        )

    data = eg.Dataset(x, y, sample_weight=row_weights)
    trainer = assert_matches_float64(net, data, place, loss=loss, precision=precision, **options)
    (value, gradient), tolerance = trainer.evaluate(), max(TOLERANCES[precision], 1e-7)
    assert value == pytest.approx(loss_at(net.weights), rel=tolerance)
    for move in (gradient, *random.normal(size=(2, len(gradient)))):
        step = 1e-6 * move / np.linalg.norm(move)
        change = (loss_at(net.weights + step) - loss_at(net.weights - step)) / 2
        assert abs(gradient @ step - change) <= 1e-6 * tolerance * np.linalg.norm(gradient)
    assert_close(outputs_of(trainer, x), plain_outputs(net, functions, x), tolerance)


@pytest.mark.simulated
@on_narrow_engines
@pytest.mark.parametrize(("seed", "precision"), swept([(0, "float32"), (1, "float64"), (2, "float32"), (3, "float32")]))
def test_random_elementwise_functions(seed, precision, place):
    if precision == "float64" and lacks_float64(place):
        pytest.skip("this engine has no float64")
    check_random_job(seed, place, precision, of_rows=False, targets=3)


@pytest.mark.simulated
@pytest.mark.parametrize("place", [NUMPY, *OPENCL])
@pytest.mark.parametrize(("seed", "targets"), swept([(4, 19), (5, 1), (6, 3), (7, 4)], 0))
def test_random_losses_of_whole_rows(seed, targets, place):
    if SIMULATED and seed == 6 and place["engine"] not in ("general", "fused_gpu"):
        pytest.skip("Oclgrind gets m & !(a | !b) wrong for vectors, and this loss has that")
    if targets > 3 and place["engine"] in ("general", "epoch_gpu", "epoch_tensor"):
        with pytest.raises(eg.OptionError, match="more targets than outputs"):
            check_random_job(seed, place, "float32", of_rows=True, targets=targets)
        targets = 2
    check_random_job(seed, place, "float32", of_rows=True, targets=targets)


@on_half_engines
def test_random_functions_in_half_precision(place):
    check_random_job(8, place, "half", of_rows=False, targets=3, of_one=SMOOTH)


@on_opencl_devices
def test_every_operation_in_one_kernel(place):
    """Each neuron of the hidden layer has the same sum of all the functions."""

    def everything(z):
        return sum(function(z) for function in (*SMOOTH, *KINKED)) / 9 + np.floor(z / 9) + np.rint(z / 9)

    net = eg.FlatNetwork([3, 9, 2], activation=everything, seed=0)
    assert_matches_float64(net, regression()[1], place, loss=lambda p, y: np.logaddexp(p, y) + np.arctan2(p, 2) * y)


@pytest.mark.simulated
@sweeping(OPENCL, "general", "fused_cpu", "epoch_cpu")
def test_padding_has_no_share_in_a_softmax_loss(place):
    net, data = eg.FlatNetwork([3, 5, 3], output="softmax", seed=0), regression()[1]
    classes = eg.Dataset(data.x, data.x.argmax(axis=1))
    trainer = assert_matches_float64(net, classes, place, loss=lambda p, y: -3 * y * np.log(p))
    for actual, expected in zip(trainer.evaluate(), eg.Trainer(net, classes, device="numpy").evaluate(), strict=True):
        assert_close(actual, expected, 1e-5)


@on_layered_engines
@pytest.mark.sweep
def test_a_loss_of_many_outputs_stays_a_loop(place):
    random = np.random.default_rng(0)
    data = eg.Dataset(random.normal(size=(20, 3)), random.dirichlet(np.ones(500), 20))

    def focal(p, y):
        # A shift by the maximum would have 500 terms cancel in its derivative, which costs float32 two digits.
        logarithms = p - np.log(np.exp(p).sum())
        return p.max() / 500 - np.sum(y * (1 - np.exp(logarithms)) ** 2 * logarithms)

    assert_matches_float64(eg.FlatNetwork([3, 500], seed=0), data, place, loss=focal)


@needs_opencl
@pytest.mark.parametrize("options", swept([{"method": "adam", "batch_size": 16, "dropout": 0.2}, {}], 0), ids=str)
def test_the_users_mse_and_tanh_train_as_ours_do_in_a_streamed_ensemble(options, tmp_path):
    _, data = regression(rows=3000)
    weights = np.random.default_rng(0).integers(0, 3, (2, 3000))
    options = options | {"sample_weight": weights, "seed": 0, "batch_size": 1000}
    options |= {"method": "adam", "engine": "layered", "memory_limit": 200_000}
    trainers = [
        eg.EnsembleTrainer(
            [eg.FlatNetwork([3, 9, 2], activation=a, seed=s) for s in (0, 1)], data, loss=loss, **options
        )
        for a, loss in (("tanh", "mse"), (np.tanh, lambda p, y: (p - y) ** 2))
    ]
    assert trainers[1].streaming
    assert_array_equal(*(trainer.iterate(2) for trainer in trainers))
    trainers[1].save(tmp_path / "run.h5")
    resumed = eg.EnsembleTrainer.resume(tmp_path / "run.h5", data, engine="layered", memory_limit=200_000)
    assert_array_equal(resumed.iterate(2), trainers[0].iterate(2))


@pytest.mark.parametrize("method", ["irprop+", "adam", "backprop", "quickprop", "manhattan", "scg"])
def test_every_first_order_method_takes_them(method):
    _, data = regression()
    ours, theirs = (eg.FlatNetwork([3, 9, 2], activation=activation, seed=0) for activation in ("tanh", np.tanh))
    eg.Trainer(ours, data, method=method, device="numpy").iterate(5)
    eg.Trainer(theirs, data, method=method, loss=lambda p, y: np.mean((p - y) ** 2), device="numpy").iterate(5)
    assert_allclose(theirs.weights, ours.weights, atol=1e-9)


def test_levenberg_marquardt_takes_the_activation_and_refuses_the_loss():
    _, data = regression()
    net = eg.FlatNetwork([3, 9, 2], activation=lambda z: z + np.sin(z) ** 2, seed=0)
    assert eg.Trainer(net, data, method="lm", device="numpy").iterate(20) < 0.01
    with pytest.raises(eg.OptionError, match="not traced"):
        eg.Trainer(net, data, method="lm", loss=np.hypot)


def test_an_elementwise_loss_skips_missing_targets_and_one_of_rows_refuses_them():
    net, data = regression()
    gaps = eg.Dataset(data.x, np.where(data.y > 0.5, np.nan, data.y), allow_gaps=True)
    ours, theirs = (eg.Trainer(net, gaps, loss=loss, device="numpy") for loss in ("l1", lambda p, y: abs(p - y)))
    assert_allclose(theirs.evaluate()[1], ours.evaluate()[1])
    with pytest.raises(eg.DataError, match="needs whole rows"):
        eg.Trainer(net, gaps, loss=lambda p, y: np.linalg.norm(p - y), device="numpy")
